// Claiming and settling tasks: failures, retries, handlers, sessions and the concurrency cap.
#include "driver.hpp"

static void always_fail(Job&) { throw std::runtime_error("boom"); }

TEST(a_failure_stops_the_run_and_resuming_runs_only_the_rest) {
  Flow flow{{"a", "c"}, {"b"}};
  flow.on("a", always_fail);
  History history;
  Driver first(flow, history);
  CHECK_EQ(first.start(), Stop::kFailed);
  CHECK_EQ(first.run.step().error(), "boom");
  CHECK(!first.log());

  flow.bodies.clear();
  Driver second(flow, history);
  CHECK_EQ(second.run.advance(), Stop::kDone);
  CHECK_EQ(second.ran, "a | c");
  CHECK_EQ(second.log(), "a b c");
}

TEST(the_first_failure_is_the_error_and_outranks_a_pause) {
  Flow flow{{"a"}, {"b"}, {"c"}};
  flow.asks("a");
  flow.on("b", always_fail);
  flow.on("c", [](Job&) { throw std::runtime_error("later"); });
  Driver driver(flow);
  CHECK_EQ(driver.start(), Stop::kFailed);
  CHECK_EQ(driver.run.step().error(), "boom");
}

TEST(retries_back_off_and_drop_the_failed_attempts_writes) {
  Flow flow{{"a"}};
  flow.retry = {
      .initial_interval = 1, .backoff_factor = 3, .max_interval = 5, .max_attempts = 4, .jitter = false};
  std::vector<double> delays;
  flow.on("a", [&](Job& task) {
    delays.push_back(task.delay);
    if (task.attempt < 4) always_fail(task);
  });
  Driver driver(flow);
  CHECK_EQ(driver.start(), Stop::kDone);
  CHECK(delays == std::vector<double>{0, 1, 3, 5});
  CHECK_EQ(driver.log(), "a");
}

TEST(retries_end_at_max_attempts) {
  Flow flow{{"a"}};
  flow.retry = RetryPolicy{};
  flow.on("a", always_fail);
  Driver driver(flow);
  CHECK_EQ(driver.start(), Stop::kFailed);
  CHECK_EQ(driver.ran, "a a a");
}

TEST(jitter_is_under_a_second_and_set_by_the_task) {
  const RetryPolicy policy;
  for (std::uint64_t task = 0; task < 100; ++task) {
    const auto delay = policy.delay_after(1, Id{}.derive(task));
    CHECK(delay >= 0.5 && delay < 1.5);
    CHECK(delay == policy.delay_after(1, Id{}.derive(task)));
    CHECK(delay != policy.delay_after(1, Id{}.derive(task + 1)));
  }
}

TEST(an_error_handler_takes_over_after_retries_with_its_own_edges) {
  Flow flow;
  flow.node("a", {.error_handler = flow.node("handler")});
  flow.path({"a", "skipped"});
  flow.graph.add_edge(flow.node("handler"), flow.node("cleanup"));
  flow.retry = {.max_attempts = 2};
  flow.on("a", always_fail);
  flow.on("handler", [](Job& task) { task.outcome.writes.push_back({kNote, task.signal}); });
  Driver driver(flow);
  CHECK_EQ(driver.start(), Stop::kDone);
  CHECK_EQ(driver.ran, "a a handler | cleanup");
  CHECK_EQ(driver.log(), "handler cleanup");
  CHECK_EQ(driver.note(), "boom");
}

TEST(an_error_handler_that_fails_fails_the_run) {
  Flow flow;
  flow.node("a", {.error_handler = flow.node("handler")});
  flow.path({"a"});
  flow.on("a", always_fail);
  flow.on("handler", [](Job&) { throw std::runtime_error("worse"); });
  Driver driver(flow);
  CHECK_EQ(driver.start(), Stop::kFailed);
  CHECK_EQ(driver.run.step().error(), "worse");
}

TEST(tasks_of_one_session_take_turns_while_other_sessions_overlap) {
  Flow flow;
  flow.node("chat", {.has_sessions = true});
  flow.sends("__start__", {{"chat", "x1"}, {"chat", "x2"}, {"chat", "y1"}, {"chat", "x3"}});
  Driver driver(flow);
  driver.by_hand = true;
  driver.start();
  Step<Text>& step = driver.run.step();
  CHECK(step.claim() == &driver.task("chat:x1"));
  CHECK(step.claim() == &driver.task("chat:y1"));
  for (const auto& [earlier, later] : {std::pair{"chat:x1", "chat:x2"}, {"chat:x2", "chat:x3"}}) {
    CHECK(!step.claim());
    driver.perform(driver.task(earlier));
    CHECK(step.claim() == &driver.task(later));
  }
}

TEST(a_pause_holds_back_the_rest_of_its_session) {
  Flow flow;
  flow.node("chat", {.has_sessions = true});
  flow.sends("__start__", {{"chat", "x1"}, {"chat", "x2"}, {"chat", "y1"}});
  flow.asks("chat", "x1");
  History history = paused(flow);

  flow.answered = true;
  Driver driver(flow, history);
  CHECK_EQ(driver.run.advance(), Stop::kDone);
  CHECK_EQ(driver.ran, "chat:x1 chat:x2");
  CHECK_EQ(driver.log(), "chat:x1 chat:x2 chat:y1");
}

TEST(no_more_tasks_run_at_once_than_the_cap) {
  Flow flow{{"a"}, {"b"}, {"c"}};
  Driver driver(flow);
  driver.by_hand = true;
  Step<Text>& step = driver.run.step();
  step.set_concurrency(2);
  driver.start();
  CHECK_EQ(step.claimable(), 2u);
  CHECK(step.claim() && step.claim() && !step.claim());
  CHECK_EQ(step.unclaimed(), 1u);
  driver.perform(driver.task("b"));
  CHECK(step.claim() == &driver.task("c"));
}

TEST(a_halt_waits_for_running_tasks_and_starts_nothing_more) {
  Flow flow{{"a"}, {"b"}};
  flow.retry = RetryPolicy{};
  Driver driver(flow);
  driver.by_hand = true;
  driver.start();
  Step<Text>& step = driver.run.step();
  Job& running = *step.claim();
  step.halt();
  CHECK(!step.claim());
  CHECK(!step.recover(running, {}, "boom", &*flow.retry));
  CHECK_EQ(driver.run.advance(), Stop::kWaiting);
  driver.perform(running);
  CHECK_EQ(driver.run.advance(), Stop::kHalted);
  CHECK(!driver.log());
}

TEST(an_exit_ends_the_run_without_a_commit) {
  Flow flow{{"a", "b"}};
  flow.on("a", [](Job& task) { task.outcome.exit = "to the parent"; });
  Driver driver(flow);
  CHECK_EQ(driver.start("input"), Stop::kExited);
  CHECK_EQ(driver.task("a").outcome.exit, "to the parent");
  CHECK_EQ(driver.log(), "input");
}

TEST(a_run_yields_before_and_after_each_step_when_asked) {
  Flow flow{{"a"}};
  Driver driver(flow);
  driver.yields = true;
  std::string seen;
  for (Stop stop = driver.start("input"); stop == Stop::kYielded; stop = driver.run.advance())
    append(seen, driver.log().value_or("nothing"), ", ");
  CHECK_EQ(seen, "nothing, input, input, input a");
}

TEST(no_task_can_be_claimed_until_its_step_is_announced_and_queued) {
  struct Watcher : Driver {
    using Driver::Driver;
    void step_started() override { claimable += run.step().claimable(); }
    std::string session(const Job& task) override {
      claimable += run.step().claimable();
      return Driver::session(task);
    }
    std::size_t claimable = 0;
  };
  Flow flow;
  flow.node("a", {.has_sessions = true});
  flow.sends(flow.graph.node(kStart).name, {{"a", "x1"}, {"a", "x2"}, {"a", "y1"}});
  Watcher driver(flow);
  driver.yields = true;
  for (Stop stop = driver.start(); stop == Stop::kYielded; stop = driver.run.advance())
    CHECK(driver.run.step().claim() == nullptr);
  CHECK_EQ(driver.claimable, 0U);
  CHECK_EQ(driver.ran, "a:x1 a:y1 a:x2");
}
