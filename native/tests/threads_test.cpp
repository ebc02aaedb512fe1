// The threading contract, with real threads, for the thread sanitizer to check.
#include <condition_variable>
#include <latch>
#include <mutex>
#include <thread>

#include "driver.hpp"

namespace {

constexpr int kWorkers = 4;

// Workers claim and settle tasks under a mutex, and run them outside it.
class Pool final : Host<Text> {
 public:
  Pool(const Graph& graph, std::function<void(Job&, const Text& log)> body)
      : run_(graph, *this), body_(std::move(body)) {}

  // The final log, or nothing if the run stopped early.
  Text run() {
    run_.begin("");
    std::vector<std::thread> workers;
    for (int i = 0; i < kWorkers; ++i) workers.emplace_back([this] { work(); });
    std::unique_lock lock(mutex_);
    Stop stop;
    while ((stop = run_.advance()) == Stop::kWaiting) settled_.wait(lock);
    is_over_ = true;
    claimable_.notify_all();
    lock.unlock();
    for (std::thread& worker : workers) worker.join();
    return stop == Stop::kDone ? run_.state().get(kLog) : Text{};
  }

 private:
  void work() {
    std::unique_lock lock(mutex_);
    while (!is_over_) {
      Job* task = run_.step().claim();
      if (!task) {
        claimable_.wait(lock);
        continue;
      }
      const Text& log = run_.state().get(kLog);  // no step commits while a task runs
      lock.unlock();
      body_(*task, log);
      lock.lock();
      run_.step().finish(*task);
      settled_.notify_one();
    }
  }

  void dispatch() override { claimable_.notify_all(); }
  Text reduce(KeyId, const Text& current, const Text& update) override { return *current + *update; }
  std::string session(const Job& task) override { return *task.input; }

  Run<Text> run_;
  std::function<void(Job&, const Text&)> body_;
  std::mutex mutex_;
  std::condition_variable claimable_;
  std::condition_variable settled_;
  bool is_over_ = false;
};

}  // namespace

TEST(tasks_that_overlap_on_threads_commit_in_order) {
  Flow flow{{"d", "end"}, {"c", "end"}, {"b", "end"}, {"a", "end"}};
  const NodeId end = flow.node("end");
  std::latch all_running(kWorkers);
  Pool pool(flow.graph, [&](Job& task, const Text& log) {
    if (task.node == kStart) return;
    if (task.node != end) all_running.arrive_and_wait();
    task.outcome.writes.push_back({kLog, flow.label(task) + '(' + log.value_or("") + ')'});
  });
  CHECK_EQ(pool.run(), "a()b()c()d()end(a()b()c()d())");
}

TEST(runs_on_several_threads_share_a_graph_and_sessions_need_no_lock) {
  Flow flow;
  const NodeId chat = flow.node("chat", {.has_sessions = true});
  const auto run_sessions = [&] {
    std::array<int, 3> turns{};
    const auto body = [&](Job& task, const Text&) {
      if (task.node == kStart) {
        for (int i = 0; i < 300; ++i) task.outcome.sends.push_back({chat, std::to_string(i % 3)});
      } else {
        task.outcome.writes.push_back({kLog, std::to_string(turns.at(std::stoul(*task.input))++)});
      }
    };
    return Pool(flow.graph, body).run();
  };
  Text elsewhere;
  std::thread other([&] { elsewhere = run_sessions(); });
  const Text here = run_sessions();
  other.join();

  std::string expected;
  for (int i = 0; i < 300; ++i) expected += std::to_string(i / 3);
  CHECK_EQ(here, expected);
  CHECK_EQ(elsewhere, expected);
}
