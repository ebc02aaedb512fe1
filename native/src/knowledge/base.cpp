#include "agentcore/knowledge/base.hpp"

#include <stdexcept>
#include <unordered_set>
#include <utility>

namespace agentcore::knowledge {
namespace {

// The first stored byte. Records follow, each of which is upserted in turn.
constexpr char kFormat = 1;

}  // namespace

void Base::upsert(Record change) {
  if (change.kind() == Kind::kTriple) {
    std::string key;
    for (const Field part : {Field::kSubject, Field::kRelation, Field::kObject}) {
      const std::string_view text = change.text(part);
      if (text.empty()) throw std::invalid_argument("A triple needs a subject, a relation and an object.");
      key.append(std::to_string(text.size())).append(1, ':').append(text);
    }
    change.set(Field::kKey, std::move(key));
    for (const Field end : {Field::kSubject, Field::kObject}) {
      upsert(Record(Kind::kEntity).set(Field::kKey, std::string(change.text(end))));
    }
  }
  if (change.key().empty()) throw std::invalid_argument("A record needs a key or a label that is not empty.");
  tables_[index_of(change.kind())].upsert(change, mentions_);
}

void Base::merge(const Base& patch) {
  if (std::ranges::all_of(tables_, [](const Table& each) { return each.size() == 0; })) {
    *this = patch;
    return;
  }
  for (std::size_t kind = 0; kind < kKindCount; ++kind) {
    const Table changes = patch.tables_[kind];  // a copy, in case the patch is this base
    for (const Record* change : changes.changed_since({})) tables_[kind].upsert(*change, mentions_);
  }
}

Base Base::graph() const {
  Base graph;
  for (const Kind kind : {Kind::kEntity, Kind::kTriple}) graph.tables_[index_of(kind)] = table(kind);
  return graph;
}

Selection Base::query(const Filter& filter, std::size_t limit) const {
  Selection found;
  for (std::size_t index = 0; index < kKindCount; ++index) {
    const auto kind = static_cast<Kind>(index);
    if (filter.covers(kind)) found[index] = table(kind).select({kind, filter}, Order::kId, limit);
  }
  return found;
}

std::size_t Base::count(const Filter& filter, std::size_t limit) const {
  std::size_t total = 0;
  for (std::size_t index = 0; index < kKindCount; ++index) {
    const auto kind = static_cast<Kind>(index);
    if (filter.covers(kind)) total += table(kind).count({kind, filter}, limit - total);
  }
  return total;
}

Records Base::neighborhood(std::string_view entity, const Filter& filter, std::size_t hops,
                           std::size_t limit) const {
  Records found;
  std::unordered_set<const Record*> taken;
  std::unordered_set<std::string_view> reached{entity};
  std::vector<std::string_view> frontier{entity};
  for (; hops > 0 && !frontier.empty(); --hops) {
    const std::vector<std::string_view> labels = std::exchange(frontier, {});
    for (const Field end : {Field::kSubject, Field::kObject}) {
      Records triples;
      for (const std::string_view label : labels) {
        Match match(Kind::kTriple, filter);
        match.terms.push_back({*schema_of(Kind::kTriple).slot_of(end), label});
        std::ranges::copy(table(Kind::kTriple).select(match, Order::kId, limit), std::back_inserter(triples));
      }
      std::ranges::sort(triples, {}, &Record::id);
      for (const Record* triple : triples) {
        if (found.size() == limit) return found;
        if (taken.insert(triple).second) found.push_back(triple);
        const std::string_view other =
            triple->text(end == Field::kSubject ? Field::kObject : Field::kSubject);
        if (reached.insert(other).second) frontier.push_back(other);
      }
    }
  }
  return found;
}

bool Base::has_changed(const Filter& filter, const Base& earlier) const {
  for (std::size_t index = 0; index < kKindCount; ++index) {
    const auto kind = static_cast<Kind>(index);
    if (!filter.covers(kind)) continue;
    const Match match(kind, filter);
    for (const Record* record : table(kind).changed_since(earlier.table(kind))) {
      if (!match(*record)) continue;
      const Record* before = earlier.table(kind).find(record->key());
      if (before == nullptr || !before->reads_like(*record)) return true;
    }
  }
  return false;
}

std::string Base::bytes_since(const Base& earlier) const {
  std::string bytes;
  for (std::size_t kind = 0; kind < kKindCount; ++kind) {
    for (const Record* record : tables_[kind].changed_since(earlier.tables_[kind])) record->append_to(bytes);
  }
  return bytes;
}

std::string Base::to_bytes() const { return kFormat + bytes_since({}); }

Base Base::from_bytes(std::string_view bytes) {
  if (!bytes.starts_with(kFormat)) {
    throw std::invalid_argument(
        "its knowledge is not in format 1, which this release reads; upgrade AgentCore");
  }
  Base base;
  for (bytes.remove_prefix(1); !bytes.empty();) base.upsert(Record::read_from(bytes));
  return base;
}

std::size_t Base::weight() const {
  std::size_t bytes = sizeof kFormat;
  for (const Table& each : tables_) bytes += each.weight();
  return bytes;
}

}  // namespace agentcore::knowledge
