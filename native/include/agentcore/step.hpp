// The tasks of one step, from planned to settled.
#pragma once

#include <algorithm>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "agentcore/host.hpp"

namespace agentcore {

// A driver claims a task, runs it, and settles it with `finish`, `pause` or `fail`. Calls on a Step must
// not overlap, but a claimed task belongs to its claimant, who may fill in its outcome on any thread.
template <class Value>
class Step {
 public:
  Step(const Graph& graph, Host<Value>& host) : graph_(graph), host_(host) {}

  // In commit order. The tasks keep their addresses until the step commits.
  [[nodiscard]] std::span<Task<Value>> tasks() { return {tasks_.data(), size_}; }
  [[nodiscard]] std::span<const Task<Value>> tasks() const { return {tasks_.data(), size_}; }

  [[nodiscard]] std::size_t unclaimed() const { return is_open_ && !halted_ ? queue_.size() - claimed_ : 0; }
  [[nodiscard]] std::size_t running() const { return running_; }
  [[nodiscard]] bool halted() const { return halted_; }
  // The error of the first task that failed for good, or absent.
  [[nodiscard]] const Value& error() const { return error_; }

  // Caps the tasks that are claimed at once. 0 is no cap.
  void set_concurrency(std::size_t limit) { concurrency_ = limit > 0 ? limit : SIZE_MAX; }
  // How many more tasks could be claimed right now.
  [[nodiscard]] std::size_t claimable() const {
    return std::min(unclaimed(), concurrency_ - std::min(running_, concurrency_));
  }

  // The next task to run, or null.
  Task<Value>* claim() {
    if (claimable() == 0) return nullptr;
    Task<Value>& task = tasks_[queue_[claimed_++]];
    task.status = TaskStatus::kRunning;
    ++running_;
    return &task;
  }

  void finish(Task<Value>& task) {
    if (task.successor) queue_.push_back(*task.successor);
    settle(task, TaskStatus::kDone);
  }

  // The task asked a question. It starts again when the run is resumed.
  void pause(Task<Value>& task, Value question) {
    task.signal = std::move(question);
    settle(task, TaskStatus::kPaused);
  }

  // After an error: true if the task, still claimed, is to run again, as a retry after `task.delay`
  // or as its error handler. `policy` is the retry policy that covers the error, if one does.
  bool recover(Task<Value>& task, Id task_id, const Value& error, const RetryPolicy* policy) {
    if (halted_) return false;
    const auto delay = policy ? policy->delay_after(task.attempt, task_id) : std::nullopt;
    const auto handler = graph_.node(task.performer).options.error_handler;
    if (!delay && !handler) return false;
    task.outcome.clear();
    task.delay = delay.value_or(0);
    task.attempt = delay ? task.attempt + 1 : 1;
    if (!delay) {
      task.performer = *handler;
      task.signal = error;
    }
    return true;
  }

  void fail(Task<Value>& task, Value error) {
    if (!error_) error_ = error;
    task.signal = std::move(error);
    settle(task, TaskStatus::kFailed);
  }

  // Starts nothing more, for good.
  void halt() { halted_ = true; }

  // The rest is for Run, which plans the step.

  Task<Value>& add(NodeId node) {
    if (size_ == tasks_.size()) tasks_.emplace_back();
    Task<Value>& task = tasks_[size_++];
    task.node = task.performer = node;
    return task;
  }

  // Queues the pending tasks; of those that share a session, only the first.
  void open() {
    for (std::uint32_t index = 0; index < size_; ++index) {
      const Task<Value>& task = tasks_[index];
      if (task.status != TaskStatus::kPending) continue;
      if (size_ > 1 && graph_.node(task.node).options.has_sessions && !task.stand_in) {
        const auto [tail, is_first] =
            sessions_.emplace(std::to_string(task.node) + ':' + host_.session(task), index);
        if (!is_first) {
          tasks_[std::exchange(tail->second, index)].successor = index;
          continue;
        }
      }
      queue_.push_back(index);
    }
    is_open_ = true;  // not sooner: a task that finished before it had its successor would never queue that
  }

  void clear() {
    for (Task<Value>& task : tasks()) {
      task.outcome.clear();
      task = {.outcome = std::move(task.outcome)};
    }
    if (!sessions_.empty()) sessions_.clear();
    queue_.clear();
    size_ = claimed_ = 0;
    is_open_ = false;
  }

 private:
  void settle(Task<Value>& task, TaskStatus status) {
    task.status = status;
    --running_;
  }

  const Graph& graph_;
  Host<Value>& host_;
  std::vector<Task<Value>> tasks_;  // the first `size_` are in use
  std::vector<std::uint32_t> queue_;
  std::unordered_map<std::string, std::uint32_t> sessions_;  // the last task of each
  std::size_t size_ = 0;
  std::size_t claimed_ = 0;
  std::size_t running_ = 0;
  std::size_t concurrency_ = SIZE_MAX;
  bool is_open_ = false;
  bool halted_ = false;
  Value error_ = {};
};

}  // namespace agentcore
