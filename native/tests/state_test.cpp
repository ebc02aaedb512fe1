// How writes change the state.
#include "driver.hpp"

TEST(writes_commit_by_node_name_then_sends_as_made) {
  Flow flow{{"a2"}, {"a10"}, {"B"}};
  flow.sends("__start__", {{"z", "1"}, {"A", "2"}});
  Driver driver(flow);
  driver.start();
  CHECK_EQ(driver.log(), "B a10 a2 z:1 A:2");
}

TEST(the_order_of_finishing_does_not_matter) {
  Flow flow{{"a"}, {"b"}};
  Driver driver(flow);
  driver.by_hand = true;
  CHECK_EQ(driver.start(), Stop::kWaiting);
  Job* first = driver.run.step().claim();
  driver.perform(*driver.run.step().claim());
  CHECK_EQ(driver.run.advance(), Stop::kWaiting);
  CHECK(!driver.log());
  driver.perform(*first);
  CHECK_EQ(driver.run.advance(), Stop::kDone);
  CHECK_EQ(driver.ran, "b a");
  CHECK_EQ(driver.log(), "a b");
}

TEST(the_first_write_to_an_absent_key_skips_the_reducer) {
  Flow flow{{"a"}};
  Driver absent(flow);
  absent.start();
  CHECK_EQ(absent.log(), "a");
  CHECK_EQ(absent.reductions, 0);

  Driver preset(flow);
  preset.run.state().set(kLog, "preset");
  preset.start("input");
  CHECK_EQ(preset.log(), "preset input a");
}

TEST(a_plain_key_keeps_the_latest_steps_write) {
  Flow flow{{"a", "b", "c"}};
  flow.writes("a", kNote, "old");
  flow.writes("b", kNote, "new");
  Driver driver(flow);
  driver.start();
  CHECK_EQ(driver.note(), "new");
}

TEST(two_writes_to_a_plain_key_conflict_and_change_nothing) {
  Flow flow{{"a"}, {"b"}};
  flow.writes("a", kNote, "same");
  flow.writes("b", kNote, "same");
  Driver driver(flow);
  const auto conflict = check::thrown<WriteConflict>([&] { driver.start("input"); });
  CHECK(conflict && conflict->key == kNote && !conflict->overwrites);
  CHECK_EQ(driver.log(), "input");
  CHECK(!driver.note());
}

TEST(a_reducer_that_throws_changes_nothing) {
  Flow flow{{"a"}, {"b"}};
  flow.writes("a", kNote, "note");
  flow.writes("b", kLog, "poison");
  Driver driver(flow);
  CHECK(check::thrown<std::invalid_argument>([&] { driver.start("input"); }));
  CHECK_EQ(driver.log(), "input");
  CHECK(!driver.note());
}

TEST(an_overwrite_beats_earlier_and_later_writes_of_its_step_only) {
  Flow flow{{"a"}, {"b", "d"}, {"c"}};
  flow.writes("b", kLog, "fresh", WriteMode::kOverwrite);
  Driver driver(flow);
  driver.start("input");
  CHECK_EQ(driver.log(), "fresh d");
}

TEST(two_overwrites_conflict) {
  Flow flow{{"a"}, {"b"}};
  flow.writes("a", kLog, "one", WriteMode::kOverwrite);
  flow.writes("b", kLog, "two", WriteMode::kOverwrite);
  const auto conflict = check::thrown<WriteConflict>([&] { Driver(flow).start(); });
  CHECK(conflict && conflict->key == kLog && conflict->overwrites);
}

TEST(merges_let_branches_share_a_plain_key) {
  Flow flow{{"b"}, {"a"}};
  flow.writes("a", kNote, "1", WriteMode::kMerge);
  flow.writes("b", kNote, "2", WriteMode::kMerge);
  Driver driver(flow);
  driver.start();
  CHECK_EQ(driver.note(), "a=1;b=2;");
}

TEST(keys_past_the_graphs_own_are_plain) {
  Flow flow{{"a", "b"}};
  flow.writes("a", 7, "old");
  flow.writes("b", 7, "new");
  Driver driver(flow);
  CHECK(!driver.run.state().get(7));
  driver.start();
  CHECK_EQ(driver.run.state().get(7), "new");
}

TEST(a_peek_shows_own_writes_and_no_siblings) {
  Flow flow{{"a"}, {"b"}};
  Driver driver(flow);
  Text seen;
  flow.on("b", [&](Job& task) {
    task.outcome.writes.push_back({kLog, "again"});
    driver.run.state().peek(task.outcome.writes);
    seen = task.outcome.writes.back().folded;
  });
  driver.start("input");
  CHECK_EQ(seen, "input b again");
  CHECK_EQ(driver.log(), "input a b again");
}

TEST(a_peek_respects_an_overwrite) {
  Flow flow;
  Driver driver(flow);
  std::vector<Write<Text>> writes{{kLog, "early"}, {kLog, "fresh", WriteMode::kOverwrite}, {kLog, "late"}};
  driver.run.state().peek(writes);
  CHECK_EQ(writes.back().folded, "fresh");
}

TEST(a_commit_reuses_what_a_peek_reduced) {
  Flow flow{{"a"}};
  Driver driver(flow);
  flow.on("a", [&](Job& task) { driver.run.state().peek(task.outcome.writes); });
  driver.start("input");
  CHECK_EQ(driver.log(), "input a");
  CHECK_EQ(driver.reductions, 1);
}

TEST(a_checkpoint_lists_each_key_written_since_the_last) {
  Flow flow{{"a", "c"}, {"b"}};
  flow.writes("a", kNote, "note");
  History history;
  Driver(flow, history).start();
  CHECK(history[1].written.empty());
  CHECK(history[2].written == std::vector{kLog, kNote});
  CHECK(history[3].written == std::vector{kLog});
}

TEST(a_step_key_expires_in_the_first_step_that_does_not_write_it) {
  Flow flow{{"a", "b"}};
  flow.graph.expire_after_step(kNote);
  flow.writes("a", kNote, "x");
  Driver driver(flow);
  driver.run.break_before(flow.node("b"));
  CHECK_EQ(driver.start(), Stop::kBreakpoint);
  CHECK(driver.run.state().get(kNote).has_value());

  Driver whole(flow);
  CHECK_EQ(whole.start(), Stop::kDone);
  CHECK(!whole.run.state().get(kNote));
}
