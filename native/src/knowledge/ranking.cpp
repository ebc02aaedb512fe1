#include "agentcore/knowledge/ranking.hpp"

#include <cmath>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace agentcore::knowledge {
namespace {

using enum Kind;

// `visit` is given the index of the name, and a link that has it.
void for_each_link(const Base& base, std::span<const Name> names, const auto& visit) {
  base.mentions().scan_each(names, kEvidence, kMemory, [&](std::size_t index, const Record& link) {
    visit(index, link);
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

struct Backed {
  const Record* record;
  Backing backing;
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
  for (const Item& item : items) ranked.emplace_back(rank_of(item), ~item.record->id(), item.record);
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
  Name name;
  bool is_exact = false, is_direct = false, is_followed = false, is_gathered = false;
  Backing backing = {};
};

// A record, and the places of the task and the claim that it names, or is.
struct Member {
  const Record* record;
  std::uint32_t id;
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
    places_.reserve(2 * kLeastCap);
    queued_.reserve(kLeastCap);
    queued_names_.reserve(kLeastCap);
    for (const Kind end : kEnds) {
      if (const std::string* key = filter.wanted(field_naming(end))) place_of({end, *key}).is_exact = true;
    }
  }

  // Once for each kind. With `anchors`, the seeds, or the tasks and claims that they name, are direct
  // matches.
  void seed(Kind kind, const Match& match, std::size_t limit, bool anchors) {
    const Order order = kind == kTask || kind == kMemory ? Order::kRank : Order::kId;
    for (const Record* record : base_.table(kind).select(match, order, limit)) {
      for (Place* place : admit(*record).places) {
        if (place) place->is_direct |= anchors;
        if (place && kind < kEvidence) place->is_followed = true;
      }
    }
    sort(kind);
  }

  // Goes two hops from the seeds, drops what scores too low, and adds up the links' support.
  void grow(const auto& is_aligned) {
    follow_links();
    for (int hop = 0; hop < 2; ++hop) {
      for (const Kind end : kEnds) gather_links(end);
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
          if (!link.at(end)->name.key.empty()) link.at(end)->backing.add(support, is_aligned(link, end));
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

  Place& place_of(const Name& name) { return places_.try_emplace(name, Place{name}).first->second; }

  // It goes at the end, until `sort`. `known` is one of its places.
  const Member& admit(const Record& record, Place* known = nullptr) {
    Member& member = members(record.kind()).emplace_back(Member{&record, record.id()});
    for (const Kind end : kEnds) {
      if (record.kind() != end && record.kind() < kEvidence) continue;
      member.places[index_of(end)] = known && known->name.end == end ? known : &place_of({record, end});
    }
    return member;
  }

  void sort(Kind kind) {
    if (std::exchange(sorted_[index_of(kind)], members(kind).size()) < members(kind).size()) {
      std::ranges::sort(members(kind), {}, &Member::id);
    }
  }

  // As of the last `sort`.
  bool has(const Record& record) {
    const std::span sorted(members(record.kind()).data(), sorted_[index_of(record.kind())]);
    return std::ranges::binary_search(sorted, record.id(), {}, &Member::id);
  }

  void follow_links() {
    for (const Kind kind : kLinkKinds) {
      for (const Kind end : kEnds) queue(kind, end, &Place::is_followed);
    }
    scan_queue(kTask, kClaim, [&](Place& place, const Record& record) {
      if (has_room(record.kind())) admit(record, &place);
      return false;
    });
    for (const Kind end : kEnds) sort(end);
  }

  // A link has one place at each end, so this meets none twice.
  void gather_links(Kind end) {
    queue(end, end, &Place::is_gathered);
    scan_queue(kEvidence, kMemory, [&](Place& place, const Record& link) { return gather(place, link); });
    for (const Kind kind : kLinkKinds) sort(kind);
  }

  // Once a kind is full, it starts anew at the next, so as not to pass over all the links of a hub.
  bool gather(Place& place, const Record& link) {
    if (has_room(link.kind())) {
      if (!has(link)) admit(link, &place);
      return true;
    }
    if (link.kind() < kMemory) {
      base_.mentions().scan(place.name, static_cast<Kind>(index_of(link.kind()) + 1), kMemory,
                            [&](const Record& later) { return gather(place, later); });
    }
    return false;
  }

  void queue(Kind kind, Kind end, bool Place::* is_queued) {
    for (const Member& member : members(kind)) {
      if (std::exchange(member.at(end)->*is_queued, true)) continue;
      queued_.push_back(member.at(end));
      queued_names_.push_back(member.at(end)->name);
    }
  }

  void scan_queue(Kind first, Kind last, const auto& visit) {
    base_.mentions().scan_each(queued_names_, first, last, [&](std::size_t index, const Record& record) {
      return visit(*queued_[index], record);
    });
    queued_.clear();
    queued_names_.clear();
  }

  struct HashOfName {
    std::size_t operator()(const Name& name) const noexcept { return name.hash; }
  };

  const Base& base_;
  const Filter& filter_;
  std::array<std::vector<Member>, kIntelligenceKinds.size()> members_;
  std::array<std::size_t, kIntelligenceKinds.size()> sorted_ = {};
  std::unordered_map<Name, Place, HashOfName> places_;
  std::vector<Place*> queued_;
  std::vector<Name> queued_names_;
};

Filter without_status(Filter filter) {
  std::erase_if(filter.equal, [](const auto& term) { return term.first == Field::kStatus; });
  return filter;
}

}  // namespace

Selection related(const Base& base, const Filter& anchors, std::size_t hops, std::size_t limit) {
  Selection found;
  std::unordered_set<const Record*> seen;
  std::vector<Name> frontier;
  const auto take = [&](const Record* record) {
    if (record == nullptr || !seen.insert(record).second) return false;
    if (Records& records = found[index_of(record->kind())]; records.size() < limit) records.push_back(record);
    return true;
  };
  const auto reach = [&](Kind end, std::string_view key) {
    if (const Name name(end, key); take(base.mentions().find(name))) frontier.push_back(name);
  };
  for (const Kind end : kEnds) {
    if (const std::string* key = anchors.wanted(field_naming(end))) reach(end, *key);
  }
  for (; hops > 0 && !frontier.empty(); --hops) {
    Records links;
    for_each_link(base, std::exchange(frontier, {}),
                  [&](std::size_t, const Record& link) { links.push_back(&link); });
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
    for_each_link(base, std::array{Name(kTask, *task)}, [&](std::size_t, const Record& link) {
      const Record* claim = base.mentions().find({link, kClaim});
      if (claim && match(*claim)) claims.push_back(claim);
    });
    std::ranges::sort(claims, {}, &Record::id);
    claims.erase(std::unique(claims.begin(), claims.end()), claims.end());
  }
  std::vector<Name> names;
  std::vector<Backed> backed;
  names.reserve(claims.size());
  backed.reserve(claims.size());
  for (const Record* claim : claims) {
    names.emplace_back(*claim, kClaim);
    backed.push_back({claim, {support_of(*claim), support_of(*claim)}});
  }
  for_each_link(base, names, [&](std::size_t index, const Record& link) {
    backed[index].backing.add(support_of(link), !task || named(link, kTask) == *task);
  });
  return best(backed, limit, [](const Backed& claim) {
    return std::tuple(claim.backing.aligned, claim.backing.total, merit(*claim.record),
                      thousandths(*claim.record));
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
