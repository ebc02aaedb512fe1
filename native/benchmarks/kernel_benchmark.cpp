// What the kernel itself costs, with nodes that only add one to a counter.
//
//   kernel_benchmark [TASKS]    about how many tasks each timed run has
#include <agentcore/run.hpp>
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>

namespace {

using namespace agentcore;
using Count = std::optional<long>;

enum class Shape { kLoop, kBranches, kSends };

constexpr long kWidth = 100;

// `hub` runs again and again: straight after itself, after a join of branches, or after Sends.
struct Workload {
  explicit Workload(Shape shape) : shape(shape) {
    graph.add_edge(kStart, hub);
    if (shape == Shape::kLoop) targets.push_back(hub);
    if (shape == Shape::kBranches) {
      for (long i = 0; i < kWidth; ++i) targets.push_back(graph.add_node("branch" + std::to_string(i)));
      graph.add_join(targets, hub);
    }
    if (shape == Shape::kSends) {
      targets.assign(kWidth, graph.add_node("worker"));
      graph.add_edge(targets.front(), hub);
    }
  }

  Shape shape;
  Graph graph;
  KeyId count = graph.add_key(/*reduced=*/true);
  NodeId hub = graph.add_node("hub");
  std::vector<NodeId> targets;
};

struct Timing {
  double per_step;
  double per_task;
};

class Counter final : Host<Count> {
 public:
  Counter(const Workload& work, long goal) : work_(work), goal_(goal), run_(work.graph, *this) {}

  Timing time() {
    const auto start = std::chrono::steady_clock::now();
    run_.begin(0);
    const Stop stop = run_.advance();
    const std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
    if (stop != Stop::kDone || run_.state().get(work_.count) != tasks_ || tasks_ < goal_) {
      std::fputs("The run gave a wrong result.\n", stderr);
      std::exit(1);
    }
    return {spent.count() / static_cast<double>(run_.position().step + 1),
            spent.count() / static_cast<double>(tasks_)};
  }

 private:
  Count reduce(KeyId, const Count& current, const Count& update) override { return *current + *update; }

  void dispatch() override {
    while (Task<Count>* task = run_.step().claim()) {
      ++tasks_;
      task->outcome.writes.push_back({work_.count, 1});
      if (task->node == work_.hub) route(task->outcome);
      run_.step().finish(*task);
    }
  }

  void route(Outcome<Count>& outcome) {
    run_.state().peek(outcome.writes);
    if (outcome.writes.back().folded >= goal_) return;
    for (const NodeId target : work_.targets) {
      if (work_.shape == Shape::kSends) {
        outcome.sends.push_back({target, 0});
      } else {
        outcome.gotos.push_back(target);
      }
    }
  }

  const Workload& work_;
  long goal_;
  long tasks_ = 0;
  Run<Count> run_;
};

void report(const char* name, Shape shape, long tasks) {
  const Workload work(shape);
  std::array<Timing, 9> timings;
  for (Timing& timing : timings) timing = Counter(work, tasks).time();
  std::ranges::sort(timings, {}, &Timing::per_step);
  const Timing median = timings[timings.size() / 2];
  std::printf("%-10s %8.1f ns/step %6.1f ns/task\n", name, median.per_step, median.per_task);
}

}  // namespace

int main(int argc, char** argv) {
  const long tasks = argc > 1 ? std::atol(argv[1]) : 1'000'000;
  if (tasks <= 0) {
    std::fputs("Usage: kernel_benchmark [TASKS], where TASKS is a positive number.\n", stderr);
    return 2;
  }
  report("loop", Shape::kLoop, tasks);
  report("branches", Shape::kBranches, tasks);
  report("sends", Shape::kSends, tasks);
}
