// Checkpoints, and carrying on from one: pauses, breakpoints, steering and forks.
#include "driver.hpp"

TEST(a_run_checkpoints_its_input_and_every_step) {
  Flow flow{{"a"}};
  History history;
  Driver(flow, history).start("one");
  Driver(flow, history).start("two");
  std::string steps;
  for (const Checkpoint& saved : history)
    append(steps, std::to_string(saved.position.step) + (saved.source == Source::kInput ? ":input" : ""));
  CHECK_EQ(steps, "-1:input 0 1 2:input 3 4");
  CHECK_EQ(history[3].agenda.input, "two");
  CHECK_EQ(history[3].log, "one a");
  CHECK_EQ(history[5].log, "one a two a");
}

TEST(a_pause_lets_siblings_finish_and_a_resume_does_not_repeat_them) {
  Flow flow{{"ask", "after_ask"}, {"pay", "after_pay"}};
  flow.asks("ask");
  History history;
  Driver first(flow, history);
  CHECK_EQ(first.start(), Stop::kPaused);
  CHECK_EQ(first.ran, "ask pay");
  CHECK_EQ(first.task("ask").signal, "why?");

  flow.answered = true;
  Driver second(flow, history);
  CHECK_EQ(second.run.advance(), Stop::kDone);
  CHECK_EQ(second.ran, "ask | after_ask after_pay");
  CHECK_EQ(second.log(), "ask pay after_ask after_pay");
}

TEST(a_run_restored_at_any_checkpoint_ends_the_same) {
  Flow flow{{"a"}, {"b", "b2"}};
  flow.graph.add_join({flow.node("a"), flow.node("worker")}, flow.node("joined"));
  flow.graph.add_edge(flow.node("a"), flow.node("late", {.deferral = 1}));
  flow.sends("b2", {{"worker", "1"}, {"worker", "2"}});
  History whole;
  Driver(flow, whole).start("input");
  CHECK_EQ(whole.back().log, "input a b b2 worker:1 worker:2 joined late");

  for (History cut = whole; !cut.empty(); cut.pop_back()) {
    History history = cut;
    history.back().finished.clear();
    CHECK_EQ(Driver(flow, history).run.advance(), Stop::kDone);
    CHECK_EQ(history.size(), whole.size());
    CHECK_EQ(history.back().log, whole.back().log);
    CHECK(history.back().position.lineage == whole.back().position.lineage);
  }
}

TEST(a_new_input_drops_the_paused_step) {
  Flow flow{{"a", "ask"}};
  flow.asks("ask");
  History history = paused(flow);
  Driver driver(flow, history);
  CHECK_EQ(driver.start(), Stop::kPaused);
  CHECK_EQ(driver.ran, "a | ask");
}

TEST(a_breakpoint_before_a_node_stops_its_whole_step_each_time_it_comes) {
  Flow flow{{"a", "b", "a"}, {"a", "sibling"}};
  History history;
  Driver first(flow, history);
  first.run.break_before(flow.node("b"));
  CHECK_EQ(first.start(), Stop::kBreakpoint);
  CHECK_EQ(first.ran, "a");

  Driver second(flow, history);
  second.run.break_before(flow.node("b"));
  CHECK_EQ(second.run.advance(), Stop::kBreakpoint);
  CHECK_EQ(second.ran, "b sibling | a");
}

TEST(a_breakpoint_after_a_node_stops_once_its_step_has_committed) {
  Flow flow{{"a", "c"}, {"b"}};
  History history;
  Driver driver(flow, history);
  driver.run.break_after(flow.node("a"));
  CHECK_EQ(driver.start(), Stop::kBreakpoint);
  CHECK_EQ(history.back().log, "a b");
  CHECK_EQ(driver.next(), "c");
}

TEST(a_rearmed_run_stops_at_the_breakpoint_that_it_was_restored_to) {
  Flow flow{{"a", "b"}};
  for (const bool is_after : {false, true}) {
    const auto set_breakpoint = [&](Driver& driver) {
      is_after ? driver.run.break_after(flow.node("a")) : driver.run.break_before(flow.node("b"));
    };
    History history;
    Driver first(flow, history);
    set_breakpoint(first);
    CHECK_EQ(first.start(), Stop::kBreakpoint);
    CHECK_EQ(first.run.stops(), is_after);

    Driver second(flow, history);
    set_breakpoint(second);
    second.run.rearm(first.run.stops());
    CHECK_EQ(second.run.advance(), Stop::kBreakpoint);
    CHECK_EQ(second.ran, "");
  }
}

TEST(a_task_that_waits_commits_and_is_planned_again_without_its_edges) {
  Flow flow{{"poll", "after"}};
  flow.sends("__start__", {{"poll", "1"}});
  flow.on("poll", [](Job& task) { task.outcome.waits = true; });
  Driver driver(flow);
  CHECK_EQ(driver.start(), Stop::kBreakpoint);
  CHECK_EQ(driver.log(), "poll poll:1");
  CHECK_EQ(driver.next(), "poll poll:1");
}

TEST(steering_adds_writes_and_work_and_keeps_finished_tasks) {
  Flow flow{{"ask"}, {"pay"}};
  flow.asks("ask");
  const NodeId extra = flow.node("extra");
  History history = paused(flow);
  const std::size_t checkpoints = history.size();

  flow.answered = true;
  Driver driver(flow, history);
  driver.run.steer({.writes = {{kLog, "steered"}}, .gotos = {extra}, .sends = {{extra, "1"}}});
  CHECK_EQ(history.size(), checkpoints);
  CHECK_EQ(driver.run.advance(), Stop::kDone);
  CHECK_EQ(driver.ran, "ask extra extra:1");
  CHECK_EQ(driver.log(), "steered ask extra pay extra:1");
}

TEST(a_fork_runs_the_later_nodes_again_on_a_new_branch) {
  Flow flow{{"a", "b"}};
  History history;
  Driver(flow, history).start();
  Driver driver(flow, history, 2);
  driver.run.fork();
  CHECK_EQ(history.back().source, Source::kFork);
  CHECK_EQ(history.back().position.ordinal, 5u);
  CHECK_EQ(history.back().position.step, 2);
  CHECK_EQ(driver.run.advance(), Stop::kDone);
  CHECK_EQ(driver.ran, "b");
  CHECK_EQ(driver.log(), "a b");
}

TEST(each_fork_of_an_older_checkpoint_is_new_work) {
  Flow flow{{"a", "pay"}};
  History history;
  Driver(flow, history).start();
  const auto activation = [&](bool forks) {
    Driver driver(flow, history, 2);
    if (forks) driver.run.fork();
    return driver.run.activation(driver.task("pay"));
  };
  const Id original = activation(false), first = activation(true), second = activation(true);
  CHECK(first != original && second != original && first != second);
}

TEST(a_reentered_step_keeps_its_tasks_and_leads_to_new_work) {
  Flow flow{{"a", "call", "pay"}};
  History history;
  std::vector<Id> payments;
  const Driver* running = nullptr;
  flow.on("pay", [&](Job& task) { payments.push_back(running->run.activation(task)); });
  Driver first(flow, history);
  running = &first;
  first.start();

  Driver driver(flow, history, 2);
  running = &driver;
  const Id id = driver.run.task_id(driver.task("call"));
  const Id activation = driver.run.activation(driver.task("call"));
  driver.run.reenter();
  CHECK_EQ(history.back().source, Source::kFork);
  CHECK(driver.run.task_id(driver.task("call")) == id);
  CHECK(driver.run.activation(driver.task("call")) == activation);
  CHECK_EQ(driver.run.advance(), Stop::kDone);
  CHECK(payments.size() == 2 && payments[0] != payments[1]);
}

TEST(every_task_of_a_run_has_an_activation_of_its_own) {
  Flow flow{{"a", "a"}, {"b"}};
  flow.sends("b", {{"a", "1"}, {"a", "1"}});
  Driver driver(flow);
  std::vector<Id> seen;
  flow.on("a", [&](Job& task) { seen.push_back(driver.run.activation(task)); });
  driver.run.limit_steps(3);
  driver.start();
  CHECK_EQ(seen.size(), 5u);
  for (const Id id : seen) CHECK_EQ(std::ranges::count(seen, id), 1);
}

TEST(threads_with_equal_histories_share_activations_but_not_task_ids) {
  Flow flow{{"ask"}};
  flow.asks("ask");
  History left_history, right_history;
  Driver left(flow, left_history, {}, Id{}.derive("left"));
  Driver right(flow, right_history, {}, Id{}.derive("right"));
  left.start();
  right.start();
  CHECK(left.run.activation(left.task("ask")) == right.run.activation(right.task("ask")));
  CHECK(left.run.task_id(left.task("ask")) != right.run.task_id(right.task("ask")));
}

TEST(steering_an_idle_thread_to_a_deferred_node_runs_it) {
  Flow flow{{"a"}};
  const NodeId late = flow.node("late", {.deferral = 1});
  History history;
  Driver(flow, history).start();
  Driver driver(flow, history);
  driver.run.steer({.gotos = {late}});
  CHECK_EQ(driver.run.advance(), Stop::kDone);
  CHECK_EQ(driver.ran, "late");
}

TEST(a_finished_tasks_peek_does_not_undo_a_later_steer) {
  Flow flow{{"a"}, {"ask"}};
  flow.asks("ask");
  History history;
  Driver first(flow, history);
  flow.on("a", [&](Job& task) { first.run.state().peek(task.outcome.writes); });
  first.start("input");

  flow.answered = true;
  Driver second(flow, history);
  second.run.steer({.writes = {{kLog, "steered"}}});
  second.run.advance();
  CHECK_EQ(second.log(), "input steered a ask");
}
