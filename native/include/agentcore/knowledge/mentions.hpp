// An index across kinds: each task and claim, and beside it the records that name it. One search finds all.
#pragma once

#include <functional>

#include "agentcore/knowledge/record.hpp"
#include "agentcore/knowledge/shared_set.hpp"

namespace agentcore::knowledge {

// Evidence, decisions and memories are links. A link's two ends name a task and a claim.
inline constexpr std::array kLinkKinds{Kind::kEvidence, Kind::kDecision, Kind::kMemory};
inline constexpr std::array kEnds{Kind::kTask, Kind::kClaim};

constexpr Field field_naming(Kind end) { return end == Kind::kTask ? Field::kTaskKey : Field::kClaimKey; }

// The key of the task or the claim that a record names, or is.
inline std::string_view named(const Record& record, Kind end) {
  return record.kind() == end ? record.key() : record.text(field_naming(end));
}

// A few records that are fetched from memory together, before any is read.
class Batch {
 public:
  // Returns whether there is room for more.
  bool add(const Record* record) {
    prefetch(records_[size_++] = record, sizeof(Record));
    return has_room();
  }
  [[nodiscard]] bool has_room() const { return size_ < records_.size(); }
  // Empties it. Returns whether `visit` was true of all.
  bool drain(const auto& visit) {
    return std::all_of(records_.data(), records_.data() + std::exchange(size_, 0),
                       [&](const Record* record) { return visit(*record); });
  }

 private:
  std::array<const Record*, 12> records_;
  std::size_t size_ = 0;
};

// Visits the records of an index's tags from `low` to `high`, for as long as `visit` returns true.
void scan_tags(const auto& index, std::size_t low, std::size_t high, const auto& visit) {
  Batch batch;
  index.scan(
      [&](const auto& each) { return each.tag < low; },
      [&](const auto& each) { return each.tag <= high && (batch.add(each.record) || batch.drain(visit)); });
  batch.drain(visit);
}

// The key of a task or a claim, which may have no record.
struct Name {
  Name(Kind end, std::string_view key)
      : hash(std::hash<std::string_view>()(key) << 1 | index_of(end)), end(end), key(key) {}
  Name(const Record& record, Kind end) : Name(end, named(record, end)) {}

  bool operator==(const Name&) const = default;
  [[nodiscard]] std::size_t tag(Kind kind) const { return hash << 3 | index_of(kind); }

  std::size_t hash;
  Kind end;
  std::string_view key;
};

class Mentions {
  // Two names may have one hash.
  static auto only_of(const Name& name, const auto& visit) {
    return [&](const Record& record) { return named(record, name.end) != name.key || visit(record); };
  }

 public:
  // `old` is the record's last version, if it has one.
  void replace(const Record* old, const Record& record) {
    for (const Kind end : kEnds) {
      if (old && !named(*old, end).empty()) set_.erase({Name(*old, end).tag(old->kind()), old});
      if (!named(record, end).empty()) set_.insert({Name(record, end).tag(record.kind()), &record});
    }
  }

  // Visits the records of the kinds from `first` to `last`, by kind and id, for as long as `visit` returns
  // true.
  void scan(const Name& name, Kind first, Kind last, const auto& visit) const {
    scan_tags(set_, name.tag(first), name.tag(last), only_of(name, visit));
  }

  // The same as `scan` for each name in turn, but sooner. `visit` is given the name's index as well.
  void scan_each(std::span<const Name> names, Kind first, Kind last, const auto& visit) const {
    std::array<Set::Part, 16> parts;
    for (std::size_t start = 0; start < names.size(); start += parts.size()) {
      const std::span some = names.subspan(start, std::min(parts.size(), names.size() - start));
      const auto is_before = [&](std::size_t i, const Mention& each) {
        return each.tag < some[i].tag(first);
      };
      const auto is_after = [&](std::size_t i, const Mention& each) { return each.tag > some[i].tag(last); };
      set_.narrow({parts.data(), some.size()}, is_before, is_after);
      std::array<Batch, parts.size()> batches;
      for (std::size_t i = 0; i < some.size(); ++i) {
        parts[i].scan([&](const Mention& each) { return is_before(i, each); },
                      [&](const Mention& each) { return !is_after(i, each) && batches[i].add(each.record); });
      }
      for (std::size_t i = 0; i < some.size(); ++i) {
        const auto visit_one = [&](const Record& record) { return visit(start + i, record); };
        if (batches[i].has_room()) {
          batches[i].drain(only_of(some[i], visit_one));
        } else {
          scan(some[i], first, last, visit_one);
        }
      }
    }
  }

  [[nodiscard]] const Record* find(const Name& name) const {
    const Record* found = nullptr;
    scan(name, name.end, name.end, [&](const Record& record) {
      found = &record;
      return false;
    });
    return found;
  }

 private:
  struct Mention {
    std::size_t tag;
    const Record* record;

    bool operator<(const Mention& other) const {
      return tag != other.tag ? tag < other.tag : record->id() < other.record->id();
    }
  };
  using Set = SharedSet<Mention, std::less<>>;

  Set set_;
};

}  // namespace agentcore::knowledge
