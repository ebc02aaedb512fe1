#include "agentcore/knowledge/ranking.hpp"

#include <cmath>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace agentcore::knowledge {
namespace {

using enum Kind;

void for_each_link(const Base& base, Kind end, std::string_view key, const auto& visit) {
  base.mentions().scan(end, key, kEvidence, kMemory, [&](const Record& link) {
    visit(link);
    return true;
  });
}

struct Support {
  std::int64_t decisive = 0, weight = 0, links = 0;

  Support operator+(const Support& other) const {
    return {decisive + other.decisive, weight + other.weight, links + other.links};
  }
  auto operator<=>(const Support&) const = default;
};

struct Backing {
  Support aligned, total;

  void add(const Support& support, bool is_aligned) {
    total = total + support;
    if (is_aligned) aligned = aligned + support;
  }
};

// What a record of one status or layer is worth. Weights are in thousandths.
struct Worth {
  std::int64_t decisive;
  std::array<double, 2> bonus_from;  // each score that it reaches adds a decisive point
  std::int64_t weight;
  std::int64_t divisor = 1;  // of its score, which is added to the weight
};

constexpr double kNever = 2;
// By kind, then in the order of its schema's standings.
constexpr Worth kWorths[][5] = {
    {},
    {{4, {0.9, kNever}, 3600},
     {2, {0.95, kNever}, 2200},
     {0, {0.92, kNever}, 900},
     {0, {kNever, kNever}, 240, 2},
     {0, {kNever, kNever}, 60, 4}},
    {{0, {0.75, 0.9}, 200}},
    {{4, {0.9, kNever}, 4000},
     {0, {0.92, kNever}, 1000},
     {0, {kNever, kNever}, 240, 2},
     {0, {kNever, kNever}, 40, 4}},
    {{0, {0.85, kNever}, 320}, {0, {0.85, kNever}, 280}, {0, {0.97, kNever}, 180}, {0, {0.97, kNever}, 120}},
};

std::int64_t thousandths(const Record& record) { return std::lround(record.score() * 1000); }

Support support_of(const Record& record) {
  const Worth& worth = kWorths[index_of(record.kind())][record.standing()];
  const auto bonus =
      std::ranges::count_if(worth.bonus_from, [&](double from) { return record.score() >= from; });
  return {worth.decisive + bonus, worth.weight + thousandths(record) / worth.divisor, 1};
}

std::int64_t merit(const Record& record) { return -static_cast<std::int64_t>(record.standing()); }

// The records of the items with the greatest `rank_of`, best first. Ties go to the lower id.
template <class Item>
Records best(const std::vector<Item>& items, std::size_t limit, const auto& rank_of) {
  std::vector<std::tuple<decltype(rank_of(items[0])), std::uint32_t, const Record*>> ranked;
  ranked.reserve(items.size());
  for (const Item& item : items) ranked.emplace_back(rank_of(item), ~item->id(), &*item);
  Records top(std::min(limit, ranked.size()));
  std::partial_sort(ranked.begin(), ranked.begin() + std::ssize(top), ranked.end(), std::greater());
  for (std::size_t i = 0; i < top.size(); ++i) top[i] = std::get<2>(ranked[i]);
  return top;
}

bool is_wanted(const Filter& filter, Field field, std::string_view text) {
  const std::string* wanted = filter.wanted(field);
  return wanted != nullptr && *wanted == text;
}

// What is known of one key of a task or a claim.
struct Place {
  std::string_view key;
  bool is_exact = false, is_direct = false, is_followed = false, is_gathered = false;
  Backing backing = {};
};

// A record, and the places of the task and the claim that it names, or is.
struct Member {
  const Record* record;
  std::array<Place*, kEnds.size()> places = {};

  const Record& operator*() const { return *record; }
  const Record* operator->() const { return record; }
  [[nodiscard]] Place* at(Kind end) const { return places[index_of(end)]; }

  // Whether it has the very task or claim of the filter, and whether a direct match.
  [[nodiscard]] std::pair<bool, bool> closeness() const {
    const auto any = [&](bool Place::* flag) {
      return std::ranges::any_of(places, [&](const Place* place) { return place && place->*flag; });
    };
    return {any(&Place::is_exact), any(&Place::is_direct)};
  }

  [[nodiscard]] Backing backing() const {
    Backing sum;
    for (const Place* place : places) {
      if (place) sum = {sum.aligned + place->backing.aligned, sum.total + place->backing.total};
    }
    return sum;
  }
};

// The bounded neighbourhood that action_candidates and focus rank, with the support inside it.
class Vicinity {
 public:
  Vicinity(const Base& base, const Filter& filter, std::size_t limit)
      : cap(std::max(8 * std::min(limit, kNoLimit / 8), kLeastCap)), base_(base), filter_(filter) {
    for (std::vector<Member>& each : members_) each.reserve(kLeastCap);
    for (const Kind end : kEnds) {
      places_[index_of(end)].reserve(kLeastCap);
      if (const std::string* key = filter.wanted(field_naming(end))) place_of(end, *key).is_exact = true;
    }
  }

  // With `anchors`, the seeds, or the tasks and claims that they name, are direct matches.
  void seed(Kind kind, const Match& match, std::size_t limit, bool anchors) {
    const Order order = kind == kTask || kind == kMemory ? Order::kRank : Order::kId;
    for (const Record* record : base_.table(kind).select(match, order, limit)) {
      for (Place* place : admit(*record).places) {
        if (place) place->is_direct |= anchors;
        if (place && kind < kEvidence) place->is_followed = true;
      }
    }
  }

  // Goes two hops from the seeds, drops what scores too low, and adds up the links' support.
  void grow(const auto& is_aligned) {
    follow_links();
    for (int hop = 0; hop < 2; ++hop) {
      gather_links();
      follow_links();
    }
    for (const Kind kind : kIntelligenceKinds) {
      std::erase_if(members(kind),
                    [&](const Member& each) { return each->score() < filter_.min_score(kind); });
    }
    for (const Kind kind : kLinkKinds) {
      for (const Member& link : members(kind)) {
        const Support support = support_of(*link);
        for (const Kind end : kEnds) {
          if (!link.at(end)->key.empty()) link.at(end)->backing.add(support, is_aligned(link, end));
        }
      }
    }
  }

  // In id order.
  std::vector<Member>& members(Kind kind) { return members_[index_of(kind)]; }

  const std::size_t cap;

 private:
  static constexpr std::size_t kLeastCap = 32;

  bool has_room(Kind kind) { return members(kind).size() < cap; }

  Place& place_of(Kind end, std::string_view key) {
    return places_[index_of(end)].try_emplace(key, Place{key}).first->second;
  }

  const Member& admit(const Record& record) {
    std::vector<Member>& others = members(record.kind());
    const auto next =
        std::ranges::lower_bound(others, record.id(), {}, [](auto& each) { return each->id(); });
    if (next != others.end() && next->record == &record) return *next;
    Member member{&record};
    for (const Kind end : kEnds) {
      if (record.kind() == end || record.kind() >= kEvidence) {
        member.places[index_of(end)] = &place_of(end, named(record, end));
      }
    }
    return *others.insert(next, member);
  }

  void follow_links() {
    for (const Kind kind : kLinkKinds) {
      for (const Member& link : members(kind)) {
        for (const Kind end : kEnds) {
          Place& place = *link.at(end);
          if (!has_room(end) || std::exchange(place.is_followed, true)) continue;
          if (const Record* record = base_.mentions().find(end, place.key)) admit(*record);
        }
      }
    }
  }

  void gather_links() {
    for (const Kind end : kEnds) {
      for (const Member& member : members(end)) {
        if (!std::exchange(member.at(end)->is_gathered, true)) gather(end, member->key(), kEvidence);
      }
    }
  }

  // Once a kind is full, it starts anew at the next, so as not to pass over all the links of a hub.
  void gather(Kind end, std::string_view key, Kind first) {
    base_.mentions().scan(end, key, first, kMemory, [&](const Record& link) {
      const bool fits = has_room(link.kind());
      if (fits) admit(link);
      if (!fits && link.kind() < kMemory) gather(end, key, static_cast<Kind>(index_of(link.kind()) + 1));
      return fits;
    });
  }

  const Base& base_;
  const Filter& filter_;
  std::array<std::vector<Member>, kIntelligenceKinds.size()> members_;
  std::array<std::unordered_map<std::string_view, Place>, kEnds.size()> places_;
};

Filter without_status(Filter filter) {
  std::erase_if(filter.equal, [](const auto& term) { return term.first == Field::kStatus; });
  return filter;
}

}  // namespace

Selection related(const Base& base, const Filter& anchors, std::size_t hops, std::size_t limit) {
  Selection found;
  std::unordered_set<const Record*> seen;
  Records frontier;
  const auto take = [&](const Record* record) {
    if (record == nullptr || !seen.insert(record).second) return false;
    if (Records& records = found[index_of(record->kind())]; records.size() < limit) records.push_back(record);
    return true;
  };
  const auto reach = [&](Kind end, std::string_view key) {
    if (const Record* record = base.mentions().find(end, key); take(record)) frontier.push_back(record);
  };
  for (const Kind end : kEnds) {
    if (const std::string* key = anchors.wanted(field_naming(end))) reach(end, *key);
  }
  for (; hops > 0 && !frontier.empty(); --hops) {
    Records links;
    for (const Record* record : std::exchange(frontier, {})) {
      for_each_link(base, record->kind(), record->key(), [&](const Record& link) { links.push_back(&link); });
    }
    std::ranges::sort(links, {}, [](const Record* link) { return std::pair(link->kind(), link->id()); });
    for (const Record* link : links) {
      if (!take(link)) continue;
      for (const Kind end : kEnds) reach(end, named(*link, end));
    }
  }
  return found;
}

Records supporting_claims(const Base& base, const Filter& filter, std::size_t limit) {
  const std::string* task = filter.wanted(Field::kTaskKey);
  const Match match(kClaim, filter);
  Records claims = task ? Records() : base.table(kClaim).select(match);
  if (task) {
    for_each_link(base, kTask, *task, [&](const Record& link) {
      const Record* claim = base.mentions().find(kClaim, named(link, kClaim));
      if (claim && match(*claim)) claims.push_back(claim);
    });
    std::ranges::sort(claims, {}, &Record::id);
    claims.erase(std::unique(claims.begin(), claims.end()), claims.end());
  }
  return best(claims, limit, [&](const Record* claim) {
    Backing backing;
    backing.add(support_of(*claim), true);
    for_each_link(base, kClaim, claim->key(), [&](const Record& link) {
      backing.add(support_of(link), !task || named(link, kTask) == *task);
    });
    return std::tuple(backing.aligned, backing.total, merit(*claim), thousandths(*claim));
  });
}

Records action_candidates(const Base& base, const Filter& filter, std::size_t limit) {
  Vicinity vicinity(base, filter, limit);
  const Filter general = without_status(filter);
  for (const Kind kind : kIntelligenceKinds) {
    const Match match(kind, kind == kTask ? filter : general);
    const bool is_asked_for = !match.terms.empty() || (kind == kMemory && filter.min_importance > 0);
    if (is_asked_for) vicinity.seed(kind, match, vicinity.cap, kind != kDecision);
  }
  vicinity.grow([](const Member& link, Kind) { return link.closeness().second; });

  for (const Field field : {Field::kOwner, Field::kStatus}) {
    if (const std::string* wanted = filter.wanted(field)) {
      std::erase_if(vicinity.members(kTask),
                    [&](const Member& task) { return task->text(field) != *wanted; });
    }
  }
  return best(vicinity.members(kTask), limit, [](const Member& task) {
    const auto [aligned, total] = task.backing();
    return std::tuple(task.closeness(), aligned, merit(*task), total, task->priority(), task->score());
  });
}

Selection focus(const Base& base, const Filter& filter, std::size_t limit) {
  Vicinity vicinity(base, filter, limit);
  const Filter general = without_status(filter);
  for (const Kind kind : kIntelligenceKinds) {
    const Match match(kind, kind == kTask ? filter : general);
    const bool is_asked_for = !match.terms.empty() || !filter.key_prefix.empty();
    vicinity.seed(kind, match, limit, kind < kEvidence && is_asked_for);
  }
  vicinity.grow(
      [](const Member& link, Kind end) { return link.at(end == kTask ? kClaim : kTask)->is_direct; });

  Selection found;
  const auto rank = [&](Kind kind, const auto& rest_of) {
    found[index_of(kind)] = best(vicinity.members(kind), limit, [&](const Member& member) {
      return std::pair(member.closeness(), rest_of(*member, member.backing()));
    });
  };
  for (const Kind end : kEnds) {
    rank(end, [](const Record& record, const Backing& backing) {
      return std::tuple(backing.aligned, merit(record), record.priority(), backing.total, record.score());
    });
  }
  rank(kEvidence, [&](const Record& record, const Backing& backing) {
    const bool has_source = is_wanted(filter, Field::kSource, record.text(Field::kSource));
    return std::tuple(has_source, backing.aligned, record.score(), backing.total);
  });
  rank(kDecision, [](const Record& record, const Backing& backing) {
    return std::tuple(backing.aligned, merit(record), record.score(), backing.total);
  });
  rank(kMemory, [&](const Record& record, const Backing&) {
    return std::pair(is_wanted(filter, Field::kScope, record.text(Field::kScope)), record.score());
  });
  return found;
}

}  // namespace agentcore::knowledge
