#include "agentcore/knowledge/table.hpp"

namespace agentcore::knowledge {

bool Table::precedes(const Record& left, const Record& right, Order order) {
  if (order == Order::kId) return left.id() < right.id();
  const auto rank = [](const Record& record) {
    const std::size_t status = record.kind() == Kind::kTask ? record.standing() : 0;
    return std::tuple(status, ~record.priority(), -record.score(), record.id());
  };
  return rank(left) < rank(right);
}

void Table::for_each_posting(const Record& record, const auto& apply) {
  const std::span<const Field> fields = schema_of(record.kind()).fields;
  const bool is_ranked = record.kind() == Kind::kTask || record.kind() == Kind::kMemory;
  const auto list = [&](Match::Term term) {
    const Posting posting{Heading(term).tag, &record};
    apply(by_id_, posting);
    if (is_ranked && term.slot > 0) apply(by_rank_, posting);  // A key has one record, and nothing to rank.
  };
  list({kAll, {}});
  apply(by_id_, Posting{kByKey, &record});
  for (std::size_t slot = 0; slot < fields.size(); ++slot) {
    if (is_indexed(fields[slot]) && !record.text_at(slot).empty()) list({slot, record.text_at(slot)});
  }
}

void Table::upsert(const Record& change, Mentions& mentions) {
  const Record* old = find(change.key());
  const auto record = std::make_shared<Record>(old ? *old : change);
  if (old) {
    record->take(change);
    if (record->given_ == old->given_ && record->reads_like(*old)) return;
    weight_ -= old->weight();
    for_each_posting(*old, [](auto& index, const Posting& posting) { index.erase(posting); });
    mentions.replace(old, *record);
    by_revision_.erase({old->revision_, nullptr});
  } else {
    record->id_ = static_cast<std::uint32_t>(size() + 1);
    mentions.replace(nullptr, *record);
  }
  record->revision_ = ++revision_;
  weight_ += record->weight();
  by_revision_.insert({revision_, record});
  for_each_posting(*record, [](auto& index, const Posting& posting) { index.insert(posting); });
}

const Record* Table::find(std::string_view key) const {
  const Record* found = nullptr;
  scan(by_id_, {0, key}, [&](const Record& record) {
    found = &record;
    return false;
  });
  return found;
}

// Under kByKey, of the keys that start with the text.
std::size_t Table::count_of(Match::Term term) const {
  const Heading heading(term);
  const auto is_not_past = [&](const Posting& each) {
    return each.compare(heading) <= 0 ||
           (term.slot == kByKey && each.tag == kByKey && each.text().starts_with(term.text));
  };
  return by_id_.count_before(is_not_past) -
         by_id_.count_before([&](const Posting& each) { return each.compare(heading) < 0; });
}

Records Table::select(const Match& match, Order order, std::size_t limit) const {
  Records found;
  if (limit == 0) return found;
  const bool has_choice = match.terms.size() > 1 || !match.key_prefix.empty();
  Match::Term best{kAll, {}};
  std::size_t fewest = size();
  for (const Match::Term& term : match.terms) {
    if (term.text.empty()) continue;  // Unset fields are not indexed.
    const std::size_t count = has_choice ? count_of(term) : 0;
    if (count <= fewest) std::tie(best, fewest) = std::pair(term, count);
  }

  // A prefix's records all have to be read and sorted. If they are common, the limit ends a scan sooner.
  const Heading prefix({kByKey, match.key_prefix});
  const std::size_t prefixed = prefix.text.empty() ? fewest : count_of({kByKey, prefix.text});
  if (prefixed < fewest && prefixed * prefixed / fewest <= limit) {
    by_id_.scan([&](const Posting& each) { return each.compare(prefix) < 0; },
                [&](const Posting& each) {
                  if (each.tag != kByKey || !each.text().starts_with(prefix.text)) return false;
                  if (match(*each.record)) found.push_back(each.record);
                  return true;
                });
    std::ranges::sort(found, [&](const Record* a, const Record* b) { return precedes(*a, *b, order); });
    found.resize(std::min(limit, found.size()));
    return found;
  }

  const auto collect = [&](const Record& record) {
    if (match(record)) found.push_back(&record);
    return found.size() < limit;
  };
  order == Order::kRank&& best.slot > 0 ? scan(by_rank_, best, collect) : scan(by_id_, best, collect);
  return found;
}

std::size_t Table::count(const Match& match, std::size_t limit) const {
  if (match.min_score == 0 && match.key_prefix.empty()) {
    if (match.terms.empty()) return std::min(limit, size());
    if (match.terms.size() == 1 && !match.terms[0].text.empty())
      return std::min(limit, count_of(match.terms[0]));
  }
  return select(match, Order::kId, limit).size();
}

Records Table::changed_since(const Table& earlier) const {
  Records changed;
  by_revision_.scan([&](const Owned& each) { return each.revision <= earlier.revision_; },
                    [&](const Owned& each) {
                      changed.push_back(each.record.get());
                      return true;
                    });
  std::ranges::sort(changed, {}, &Record::id);
  return changed;
}

}  // namespace agentcore::knowledge
