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

class Mentions {
 public:
  // `old` is the record's last version, if it has one.
  void replace(const Record* old, const Record& record) {
    for (const Kind end : kEnds) {
      if (old && !named(*old, end).empty()) set_.erase({tag_of(end, named(*old, end), old->kind()), old});
      if (!named(record, end).empty()) set_.insert({tag_of(end, named(record, end), record.kind()), &record});
    }
  }

  // Visits the records of the kinds from `first` to `last`, by kind and id, for as long as `visit` returns
  // true.
  void scan(Kind end, std::string_view key, Kind first, Kind last, const auto& visit) const {
    const std::size_t low = tag_of(end, key, first), high = low - index_of(first) + index_of(last);
    // A few at a time, so that their records are fetched from memory together.
    std::array<const Record*, 8> batch;
    std::size_t size = 0;
    const auto visit_batch = [&] {
      return std::all_of(batch.data(), batch.data() + std::exchange(size, 0),
                         [&](const Record* record) { return named(*record, end) != key || visit(*record); });
    };
    set_.scan([&](const Mention& each) { return each.tag < low; },
              [&](const Mention& each) {
                if (each.tag > high) return false;
                prefetch(batch[size++] = each.record, sizeof(Record));
                return size < batch.size() || visit_batch();
              });
    visit_batch();
  }

  [[nodiscard]] const Record* find(Kind end, std::string_view key) const {
    const Record* found = nullptr;
    scan(end, key, end, end, [&](const Record& record) {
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

  static std::size_t tag_of(Kind end, std::string_view key, Kind kind) {
    return std::hash<std::string_view>()(key) << 4 | index_of(end) << 3 | index_of(kind);
  }

  SharedSet<Mention, std::less<>> set_;
};

}  // namespace agentcore::knowledge
