// Which nodes run, and in which step.
#include "driver.hpp"

TEST(a_node_triggered_twice_in_a_step_runs_once) {
  Flow flow{{"a", "x"}, {"a", "y"}, {"b", "x"}};
  CHECK_EQ(steps_of(flow), "a b | x y");
}

TEST(branches_of_unequal_length_each_run_their_target) {
  Flow flow{{"a", "end"}, {"b", "b2", "end"}};
  CHECK_EQ(steps_of(flow), "a b | b2 end | end");
}

TEST(a_goto_adds_to_the_edges) {
  Flow flow{{"a", "b"}};
  flow.on("a", [extra = flow.node("extra")](Job& task) { task.outcome.gotos.push_back(extra); });
  CHECK_EQ(steps_of(flow), "a | b extra");
}

TEST(a_join_waits_across_steps) {
  Flow flow{{"a"}, {"b", "b2"}};
  flow.graph.add_join({flow.node("a"), flow.node("b2")}, flow.node("end"));
  CHECK_EQ(steps_of(flow), "a b | b2 | end");
}

TEST(a_join_counts_a_source_once_however_often_it_runs) {
  Flow flow{{"a"}, {"b", "a"}};
  flow.graph.add_join({flow.node("a"), flow.node("never")}, flow.node("end"));
  CHECK_EQ(steps_of(flow), "a b | a");
}

TEST(a_join_waits_across_runs_and_then_resets) {
  Flow flow;
  flow.graph.add_join({flow.node("a"), flow.node("b")}, flow.node("end"));
  flow.routers[kStart] = [&](Job& task) { task.outcome.gotos.push_back(flow.node(*task.stand_in)); };
  History history;
  const auto run_with = [&](const char* input) {
    Driver driver(flow, history);
    driver.start(input);
    return driver.ran;
  };
  CHECK_EQ(run_with("a"), "a");
  CHECK_EQ(run_with("b"), "b | end");
  CHECK_EQ(run_with("b"), "b");
  CHECK_EQ(run_with("a"), "a | end");
}

TEST(an_edge_bypasses_a_join_and_leaves_it_waiting) {
  Flow flow{{"a", "end"}, {"b", "b2", "b3"}};
  flow.graph.add_join({flow.node("a"), flow.node("b3")}, flow.node("end"));
  CHECK_EQ(steps_of(flow), "a b | b2 end | b3 | end");
}

TEST(a_deferred_node_runs_once_when_nothing_else_can) {
  Flow flow;
  flow.node("late", {.deferral = 1});
  flow.path({"a", "late"});
  flow.path({"b", "b2", "late"});
  flow.sends("b2", {{"worker", "1"}});
  CHECK_EQ(steps_of(flow), "a b | b2 | worker:1 | late");
}

TEST(deferred_nodes_go_tier_by_tier) {
  Flow flow;
  flow.node("a", {.deferral = 2});
  flow.node("b", {.deferral = 1});
  flow.node("c", {.deferral = 1});
  flow.path({"a"});
  flow.path({"b", "after_b"});
  flow.path({"c"});
  CHECK_EQ(steps_of(flow), "b c | after_b | a");
}

TEST(a_join_can_lead_to_a_deferred_node) {
  Flow flow{{"a", "a2"}, {"b"}};
  flow.graph.add_join({flow.node("a"), flow.node("b")}, flow.node("late", {.deferral = 1}));
  CHECK_EQ(steps_of(flow), "a b | a2 | late");
}

TEST(each_send_is_a_task_and_their_edge_fires_once) {
  Flow flow{{"split"}};
  flow.sends("split", {{"worker", "2"}, {"worker", "1"}, {"worker", "1"}});
  flow.graph.add_edge(flow.node("worker"), flow.node("gather"));
  CHECK_EQ(steps_of(flow), "split | worker:2 worker:1 worker:1 | gather");
}

TEST(a_send_ignores_deferral) {
  Flow flow{{"a", "b"}};
  flow.node("late", {.deferral = 1});
  flow.sends("a", {{"late", "now"}});
  CHECK_EQ(steps_of(flow), "a | b late:now");
}

TEST(a_run_of_n_steps_needs_a_limit_of_n_plus_one) {
  Flow flow{{"a", "b", "c"}};
  const auto run_with = [&](int limit) {
    Driver driver(flow);
    driver.run.limit_steps(limit);
    const bool is_out = driver.start() == Stop::kOutOfSteps;
    return driver.ran + (is_out ? " (out)" : "");
  };
  CHECK_EQ(run_with(4), "a | b | c");
  CHECK_EQ(run_with(3), "a | b | c (out)");
  CHECK_EQ(run_with(2), "a | b (out)");
}

TEST(the_step_limit_counts_from_the_start_of_each_run) {
  Flow flow{{"a", "a"}};
  History history;
  for (int turn = 0; turn < 2; ++turn) {
    Driver driver(flow, history);
    std::string left;
    flow.on("a", [&](Job&) { append(left, std::to_string(driver.run.steps_left())); });
    driver.run.limit_steps(3);
    CHECK_EQ(driver.start(), Stop::kOutOfSteps);
    CHECK_EQ(left, "3 2 1");
  }
}

TEST(a_graph_refuses_ids_that_it_did_not_hand_out) {
  Graph graph;
  CHECK(check::thrown<std::out_of_range>([&] { graph.add_edge(kStart, 1); }));
  CHECK(check::thrown<std::out_of_range>([&] { graph.add_edge(1, kStart); }));
  CHECK(check::thrown<std::out_of_range>([&] { graph.add_join({kStart, 1}, kStart); }));
  CHECK(graph.node(kStart).edges.empty() && graph.node(kStart).feeds.empty());
}

TEST(the_largest_step_limit_is_no_limit) {
  Flow flow{{"a"}};
  History history;
  for (int turn = 0; turn < 2; ++turn) {
    Driver driver(flow, history);
    driver.run.limit_steps(INT64_MAX);
    CHECK_EQ(driver.start(), Stop::kDone);
  }
}
