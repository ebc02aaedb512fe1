// Editing a thread as one of its nodes.
#include "driver.hpp"

// Resumes a thread with its questions answered, and returns what ran.
static std::string finish(Flow& flow, History& history) {
  flow.answered = true;
  Driver driver(flow, history);
  CHECK_EQ(driver.run.advance(), Stop::kDone);
  return driver.ran;
}

TEST(an_edit_stands_in_for_its_node) {
  Flow flow{{"a", "ask", "b"}};
  flow.asks("ask");
  History history = paused(flow);
  Driver editor(flow, history);
  editor.edit({"ask"});
  CHECK_EQ(editor.ran, "");
  CHECK_EQ(history.back().source, Source::kUpdate);
  CHECK_EQ(history.back().log, "a edited");
  CHECK_EQ(finish(flow, history), "b");
}

TEST(an_edit_of_an_empty_thread_is_step_zero) {
  Flow flow{{"a", "b"}};
  Driver editor(flow);
  editor.edit({"a"});
  CHECK_EQ(editor.run.position().step, 0);
  CHECK_EQ(editor.next(), "b");
}

TEST(an_edit_decides_gotos_afresh) {
  Flow flow{{"a"}};
  const NodeId ask = flow.node("ask"), other = flow.node("other");
  flow.routers[flow.node("a")] = [=](Job& task) {
    task.outcome.gotos.push_back(task.stand_in ? other : ask);
  };
  flow.asks("ask");
  History history = paused(flow);
  Driver(flow, history).edit({"a"});
  CHECK_EQ(finish(flow, history), "other");
}

TEST(an_edit_as_no_node_clears_what_is_next) {
  Flow flow{{"ask"}, {"pay", "after_pay"}};
  flow.sends("__start__", {{"ask", "1"}});
  flow.asks("ask");
  History history = paused(flow);
  Driver(flow, history).edit({});
  CHECK_EQ(history.back().log, "pay ask:1");
  CHECK_EQ(finish(flow, history), "");
}

TEST(an_edit_that_ends_a_step_keeps_a_finished_siblings_writes_and_edges) {
  Flow flow{{"ask", "after_ask"}, {"pay", "after_pay"}};
  flow.asks("ask");
  History history = paused(flow);
  Driver(flow, history).edit({"ask"});
  CHECK_EQ(finish(flow, history), "after_ask after_pay");
  CHECK_EQ(history.back().log, "pay edited after_ask after_pay");
}

TEST(edits_that_plan_a_step_again_do_not_repeat_a_finished_sibling) {
  Flow flow{{"a", "ask"}, {"a", "pay", "after_pay"}};
  flow.asks("ask");
  History history = paused(flow);
  Driver(flow, history).edit({"a"});
  Driver(flow, history).edit({"a"});
  CHECK_EQ(finish(flow, history), "ask | after_pay");
  CHECK_EQ(history.back().log, "a pay edited edited ask after_pay");
}

TEST(a_finished_siblings_edges_wait_for_the_rest_of_its_step) {
  Flow flow{{"a", "ask"}, {"b", "pay", "after_pay"}};
  flow.asks("ask");
  History history = paused(flow);
  Driver(flow, history).edit({"a"});
  CHECK_EQ(finish(flow, history), "ask | after_pay");
}

TEST(an_edit_keeps_the_sends_of_other_nodes) {
  Flow flow{{"split"}};
  flow.sends("split", {{"worker", "1"}, {"worker", "2"}});
  flow.asks("worker", "2");
  History history = paused(flow);
  Driver(flow, history).edit({"unrelated"});
  CHECK_EQ(finish(flow, history), "worker:2");
  CHECK_EQ(history.back().log, "split worker:1 edited worker:2");
}

TEST(an_edit_that_routes_again_repeats_no_finished_send) {
  Flow flow{{"split"}};
  flow.sends("split", {{"worker", "1"}, {"worker", "2"}});
  flow.asks("worker", "2");
  History history = paused(flow);
  flow.sends("split", {{"worker", "3"}, {"worker", "1"}});
  Driver(flow, history).edit({"split"});
  CHECK_EQ(finish(flow, history), "worker:3");
  CHECK_EQ(history.back().log, "split worker:1 edited worker:3");
}

TEST(an_edit_as_the_target_of_sends_replaces_them) {
  Flow flow{{"split"}};
  flow.sends("split", {{"worker", "1"}, {"worker", "2"}});
  flow.graph.add_edge(flow.node("worker"), flow.node("gather"));
  flow.asks("worker", "2");
  History history = paused(flow);
  Driver(flow, history).edit({"worker"});
  CHECK_EQ(finish(flow, history), "gather");
  CHECK_EQ(history.back().log, "split worker:1 edited gather");
}

TEST(an_edit_counts_towards_a_join) {
  Flow flow{{"ask"}, {"pay"}};
  flow.graph.add_join({flow.node("ask"), flow.node("pay")}, flow.node("end"));
  flow.asks("ask");
  History history = paused(flow);
  Driver(flow, history).edit({"ask"});
  CHECK_EQ(finish(flow, history), "end");
}

TEST(an_edit_of_the_head_keeps_activations_and_an_older_one_does_not) {
  Flow flow{{"a", "ask"}};
  flow.asks("ask");
  History history = paused(flow);
  const std::size_t original = history.size() - 1;
  Driver head(flow, history);
  const Id activation = head.run.activation(head.task("ask")), id = head.run.task_id(head.task("ask"));
  head.edit({"a"});
  CHECK(head.run.activation(head.task("ask")) == activation);
  CHECK(head.run.task_id(head.task("ask")) != id);

  Driver older(flow, history, original);
  older.edit({"a"});
  CHECK(older.run.activation(older.task("ask")) != activation);
}

TEST(an_edit_that_ends_a_step_releases_a_finished_siblings_deferred_target) {
  Flow flow{{"ask"}};
  flow.node("late", {.deferral = 1});
  flow.path({"pay", "late"});
  flow.asks("ask");
  History history = paused(flow);
  Driver(flow, history).edit({"ask"});
  CHECK_EQ(finish(flow, history), "late");
}

TEST(an_edit_holds_a_deferred_node_until_a_finished_siblings_branch_ends) {
  Flow flow{{"pay", "after_pay"}};
  flow.node("late", {.deferral = 1});
  flow.path({"ask", "late"});
  flow.asks("ask");
  History history = paused(flow);
  Driver(flow, history).edit({"ask"});
  CHECK_EQ(finish(flow, history), "after_pay | late");
}

TEST(an_edit_that_replaces_one_nodes_sends_keeps_the_activations_of_the_rest) {
  Flow flow{{"split"}};
  flow.sends("split", {{"ask", "0"}, {"pay", "1"}, {"pay", "2"}});
  flow.on("pay", [](Job&) { throw Question{}; });
  History history = paused(flow);
  Driver editor(flow, history);
  const Id first = editor.run.activation(editor.task("pay:1"));
  editor.edit({"ask"});
  CHECK(editor.run.activation(editor.task("pay:2")) != first);
  CHECK(editor.run.activation(editor.task("pay:1")) == first);
}
