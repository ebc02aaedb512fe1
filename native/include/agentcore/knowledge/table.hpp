// The records of one kind, and their indexes.
#pragma once

#include <compare>
#include <functional>
#include <tuple>

#include "agentcore/knowledge/mentions.hpp"

namespace agentcore::knowledge {

// They are good while the table that gave them, or a copy of it, lives unchanged.
using Records = std::vector<const Record*>;

inline constexpr std::size_t kNoLimit = SIZE_MAX;

// kRank is for tasks (by status, priority, confidence) and memories (by importance). Ties go to the lower id.
enum class Order : std::uint8_t { kId, kRank };

class Table {
 public:
  // Makes the record of the change's key if there is none, and sets the fields that were given.
  void upsert(const Record& change, Mentions& mentions);

  [[nodiscard]] std::size_t size() const { return by_revision_.size(); }
  // No less than the bytes that its records are stored in.
  [[nodiscard]] std::size_t weight() const { return weight_; }
  [[nodiscard]] const Record* find(std::string_view key) const;
  // These go through the index of the most selective term.
  [[nodiscard]] Records select(const Match& match, Order order = Order::kId,
                               std::size_t limit = kNoLimit) const;
  [[nodiscard]] std::size_t count(const Match& match, std::size_t limit = kNoLimit) const;
  // In id order. `earlier` is this table as it once was.
  [[nodiscard]] Records changed_since(const Table& earlier) const;

 private:
  // Every record is listed under these two as well: in one list, and in the order of the keys.
  static constexpr std::size_t kAll = Record::kSlots, kByKey = kAll + 1;

  // A term as the indexes sort it. Going by its hash first spares a search from reading records.
  struct Heading {
    explicit Heading(Match::Term term)
        : tag((term.slot < kAll ? std::hash<std::string_view>()(term.text) << 3 : 0) | term.slot),
          text(term.text) {}

    std::size_t tag;
    std::string_view text;
  };
  struct Posting {
    std::size_t tag;
    const Record* record;

    [[nodiscard]] std::string_view text() const {
      return tag == kAll ? std::string_view() : record->text_at(tag == kByKey ? 0 : tag & 7);
    }
    [[nodiscard]] std::strong_ordering compare(const Heading& heading) const {
      return tag != heading.tag ? tag <=> heading.tag : text().compare(heading.text) <=> 0;
    }
  };
  static bool precedes(const Record& left, const Record& right, Order order);
  template <Order order>
  struct PostingLess {
    bool operator()(const Posting& left, const Posting& right) const {
      if (left.tag != right.tag) return left.tag < right.tag;
      const int by_text = left.text().compare(right.text());
      return by_text != 0 ? by_text < 0 : precedes(*left.record, *right.record, order);
    }
  };
  struct Owned {
    std::uint64_t revision;
    std::shared_ptr<const Record> record;

    bool operator<(const Owned& other) const { return revision < other.revision; }
  };

  static void scan(const auto& index, Match::Term term, const auto& visit) {
    const std::size_t tag = Heading(term).tag;
    scan_tags(index, tag, tag, [&](const Record& record) {
      return Posting{tag, &record}.text() != term.text || visit(record);
    });
  }
  void for_each_posting(const Record& record, const auto& apply);
  [[nodiscard]] std::size_t count_of(Match::Term term) const;

  SharedSet<Owned, std::less<>> by_revision_;
  SharedSet<Posting, PostingLess<Order::kId>> by_id_;
  SharedSet<Posting, PostingLess<Order::kRank>> by_rank_;
  std::uint64_t revision_ = 0;
  std::size_t weight_ = 0;
};

}  // namespace agentcore::knowledge
