// A knowledge graph and intelligence records, as one value that a run's state can hold.
#pragma once

#include "agentcore/knowledge/table.hpp"

namespace agentcore::knowledge {

// By kind.
using Selection = std::array<Records, kKindCount>;

// A copy takes constant time and never sees the original's later changes. Any number of threads may read a
// base and its copies, but a change must overlap with no other call on any of them.
//
// A patch is a Base too, which holds only what was written. So `merge` is the reducer of a state's key.
class Base {
 public:
  // A triple needs no key, and makes its two entities. Throws std::invalid_argument, and changes nothing.
  void upsert(Record change);
  void merge(const Base& patch);

  [[nodiscard]] const Table& table(Kind kind) const { return tables_[index_of(kind)]; }
  [[nodiscard]] const Mentions& mentions() const { return mentions_; }
  // Only the entities and triples.
  [[nodiscard]] Base graph() const;

  // In id order. The limit is for each kind.
  [[nodiscard]] Selection query(const Filter& filter, std::size_t limit = kNoLimit) const;
  // It stops counting at the limit.
  [[nodiscard]] std::size_t count(const Filter& filter, std::size_t limit = kNoLimit) const;
  // The triples within `hops` of an entity, hop by hop: the outgoing ones, then the incoming, each in id
  // order.
  [[nodiscard]] Records neighborhood(std::string_view entity, const Filter& filter, std::size_t hops,
                                     std::size_t limit = kNoLimit) const;

  // In these two, `earlier` is this base as it once was.

  // Whether a record that matches is new, or reads differently.
  [[nodiscard]] bool has_changed(const Filter& filter, const Base& earlier) const;
  // What to append to the stored bytes of `earlier`, to make them this one's.
  [[nodiscard]] std::string bytes_since(const Base& earlier) const;

  [[nodiscard]] std::string to_bytes() const;
  // Throws std::invalid_argument for damaged bytes, or a newer format.
  static Base from_bytes(std::string_view bytes);
  // About the size of `to_bytes`, and no less.
  [[nodiscard]] std::size_t weight() const;

 private:
  std::array<Table, kKindCount> tables_;
  Mentions mentions_;
};

}  // namespace agentcore::knowledge
