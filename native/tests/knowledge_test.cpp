// The knowledge base from C++: its shared tree, its stored bytes, and its place in a run.
#include <random>
#include <set>

#include "agentcore/knowledge/ranking.hpp"
#include "driver.hpp"

using knowledge::Base;
using knowledge::Field;
using knowledge::Kind;
using knowledge::Record;

static Record keyed(Kind kind, const std::string& key) { return Record(kind).set(Field::kKey, key); }

static std::string keys_of(const knowledge::Records& records) {
  std::string keys;
  for (const Record* record : records) append(keys, std::string(record->key()));
  return keys;
}

TEST(a_shared_set_and_each_of_its_copies_agree_with_std_set) {
  using Shared = knowledge::SharedSet<unsigned, std::less<>>;
  std::vector<std::pair<Shared, std::set<unsigned>>> versions;
  Shared shared;
  std::set<unsigned> plain;
  std::mt19937 random(7);
  for (unsigned turn = 0; turn < 60'000; ++turn) {
    const bool grows = turn / 15'000 % 2 == 0;  // so that it empties, and fills again
    const auto item = static_cast<unsigned>(random() % 1'500);
    if (grows && plain.insert(item).second) shared.insert(item);
    if (!grows && plain.erase(item) > 0) shared.erase(item);
    if (turn % 500 == 0) versions.emplace_back(shared, plain);
  }
  for (const auto& [copy, expected] : versions) {
    const auto from = static_cast<unsigned>(random() % 1'500);
    const auto is_before = [&](unsigned item) { return item < from; };
    std::vector<unsigned> rest;
    copy.scan(is_before, [&](unsigned item) {
      rest.push_back(item);
      return true;
    });
    CHECK(rest == std::vector(expected.lower_bound(from), expected.end()));
    CHECK_EQ(copy.count_before(is_before), expected.size() - rest.size());
    CHECK_EQ(copy.size(), expected.size());

    std::array<Shared::Part, 40> parts;
    const auto low = [&](std::size_t i) { return static_cast<unsigned>((from + 37 * i) % 1'500); };
    const auto high = [&](std::size_t i) { return static_cast<unsigned>(low(i) + i); };
    copy.narrow(
        parts, [&](std::size_t i, unsigned item) { return item < low(i); },
        [&](std::size_t i, unsigned item) { return item > high(i); });
    for (std::size_t i = 0; i < parts.size(); ++i) {
      std::vector<unsigned> range;
      parts[i].scan([&](unsigned item) { return item < low(i); },
                    [&](unsigned item) {
                      if (item <= high(i)) range.push_back(item);
                      return item <= high(i);
                    });
      CHECK(range == std::vector(expected.lower_bound(low(i)), expected.upper_bound(high(i))));
    }
  }
}

TEST(a_patch_changes_only_its_given_fields_and_no_earlier_copy) {
  Base base, patch;
  base.upsert(keyed(Kind::kTask, "a").set(Field::kOwner, "ann").set(Field::kStatus, "blocked"));
  const Base before = base;
  patch.upsert(keyed(Kind::kTask, "b").set(Field::kOwner, "ann"));
  patch.upsert(keyed(Kind::kTask, "a").set_priority(9));
  base.merge(patch);

  const knowledge::Filter anns{.equal = {{Field::kOwner, "ann"}}};
  CHECK_EQ(keys_of(base.query(anns)[0]), "a b");
  CHECK_EQ(keys_of(knowledge::action_candidates(base, anns, 5)), "b a");
  CHECK_EQ(keys_of(before.query(anns)[0]), "a");
  CHECK_EQ(before.table(Kind::kTask).find("a")->priority(), 0);
  CHECK(base.has_changed(anns, before) && !base.has_changed(anns, base));
}

TEST(a_link_that_is_moved_leaves_its_old_claim) {
  Base base;
  for (const char* key : {"old", "new"}) base.upsert(keyed(Kind::kClaim, key));
  base.upsert(keyed(Kind::kEvidence, "e").set(Field::kClaimKey, "old").set_score(1));
  base.upsert(keyed(Kind::kEvidence, "e").set(Field::kClaimKey, "new"));
  CHECK_EQ(keys_of(knowledge::supporting_claims(base, {})), "new old");
}

TEST(stored_bytes_grow_by_appending_and_damage_is_refused_or_harmless) {
  Base base;
  base.upsert(keyed(Kind::kTask, "a").set_priority(-1).set_score(0.5));
  const Base before = base;
  base.upsert(
      Record(Kind::kTriple).set(Field::kSubject, "s").set(Field::kRelation, "r").set(Field::kObject, "o"));
  base.upsert(keyed(Kind::kTask, "a").set(Field::kStatus, "blocked"));
  const std::string bytes = before.to_bytes() + base.bytes_since(before);
  CHECK_EQ(Base::from_bytes(bytes).to_bytes(), base.to_bytes());
  CHECK(base.to_bytes().size() <= base.weight());

  std::size_t refused = 0;
  for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::string damaged = bytes;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
    refused += check::thrown<std::invalid_argument>([&] { Base::from_bytes(damaged); }).has_value();
  }
  CHECK(refused > bytes.size());
}

TEST(a_woken_node_is_in_the_checkpoint_and_outlives_an_edit) {
  struct Waking : Driver {
    using Driver::Driver;
    void wake(const Text& before, const Text& after, std::vector<NodeId>& woken) override {
      if (before != after) woken.push_back(subscriber);
    }
    NodeId subscriber = kStart;
  };
  Flow flow{{"a", "b"}};
  flow.graph.watch(kNote);
  flow.writes("a", kNote, "news");
  const NodeId subscriber = flow.node("watch");
  History history;
  Waking first(flow, history);
  first.subscriber = subscriber;
  first.run.break_after(flow.node("a"));
  CHECK_EQ(first.start(), Stop::kBreakpoint);

  Driver(flow, history).edit({"b"});
  Driver second(flow, history);
  CHECK_EQ(second.run.advance(), Stop::kDone);
  CHECK_EQ(second.ran, "watch");
}
