// A run's values, and the rules by which writes change them.
#pragma once

#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "agentcore/host.hpp"

namespace agentcore {

// Two writes in one step both claim to set a key.
class WriteConflict : public std::runtime_error {
 public:
  WriteConflict(KeyId key, bool overwrites)
      : std::runtime_error("two writes to one key in one step"), key(key), overwrites(overwrites) {}

  KeyId key;
  bool overwrites;  // two overwrites of a reduced key, as against two writes to a plain one
};

template <class Value>
class State {
 public:
  State(const Graph& graph, Host<Value>& host) : graph_(graph), host_(host), slots_(graph.key_count()) {}

  [[nodiscard]] const Value& get(KeyId key) const {
    return key < slots_.size() ? slots_[key].value : absent_;
  }
  [[nodiscard]] std::size_t size() const { return slots_.size(); }

  // Sets a starting or restored value. That is not a write.
  void set(KeyId key, Value value) { slot(key).value = std::move(value); }

  // The keys written since the last checkpoint. One that has expired is among them, and has no value.
  [[nodiscard]] std::span<const KeyId> written() const { return written_; }

  // Fills in each write's `folded`, which shows a task the state with its own writes and no sibling's.
  // A commit reuses those values, so a reducer runs once unless another task wrote the key first.
  // If the task `has_siblings`, reducers get copies, in case they work in place.
  void peek(std::span<Write<Value>> writes, bool has_siblings = false) const {
    // Among a few writes, looking for an earlier one to the same key is quicker than keeping track.
    std::vector<bool> seen(writes.size() > 16 ? graph_.key_count() : 0);
    for (auto write = writes.begin(); write != writes.end(); ++write) {
      const bool is_reduced = graph_.is_reduced(write->key);
      const bool may_repeat = is_reduced && (seen.empty() || seen[write->key]);
      if (is_reduced && !seen.empty()) seen[write->key] = true;
      if (write->folded) continue;
      const Write<Value>* last = nullptr;
      bool overwritten = false;
      if (may_repeat) {
        for (auto earlier = writes.begin(); earlier != write; ++earlier) {
          if (earlier->key != write->key) continue;
          last = &*earlier;
          overwritten |= earlier->mode == WriteMode::kOverwrite;
        }
      }
      const Value& current = last ? last->folded : get(write->key);
      const bool is_shared = has_siblings && !last && current && is_reduced;
      write->folded = overwritten ? current : fold(is_shared ? host_.copy(current) : current, *write);
    }
  }

  // Applies the finished tasks' writes, in order. If that throws, no key has changed.
  // If that `ends_step`, the graph's step keys that none of the tasks wrote expire.
  void commit(std::span<const Task<Value>> tasks, bool ends_step = true) {
    try {
      for (const Task<Value>& task : tasks) {
        if (task.status != TaskStatus::kDone) continue;
        for (const Write<Value>& write : task.outcome.writes) stage(task, write);
      }
    } catch (...) {
      for (const KeyId key : staged_) slots_[key].staging = {};
      staged_.clear();
      throw;
    }
    if (ends_step) stage_expiries();
    for (const KeyId key : staged_) {
      Slot& target = slots_[key];
      target.value = std::exchange(target.staging, {}).value;
      if (!std::exchange(target.written, true)) written_.push_back(key);
    }
    staged_.clear();
  }

  void visit_values(const auto& visit) const {
    for (const Slot& slot : slots_) visit(slot.value);
  }

  void forget_written() {
    for (const KeyId key : written_) slots_[key].written = false;
    written_.clear();
  }

 private:
  struct Staging {
    Value value = {};
    const Task<Value>* first_writer = nullptr;
    bool overwritten = false;
  };
  struct Slot {
    Value value = {};
    Staging staging = {};
    bool written = false;
  };

  Slot& slot(KeyId key) {
    if (key >= slots_.size()) slots_.resize(key + 1);
    return slots_[key];
  }

  [[nodiscard]] bool needs_reducer(const Value& current, const Write<Value>& write) const {
    return write.mode == WriteMode::kUpdate && graph_.is_reduced(write.key) && current;
  }

  [[nodiscard]] Value fold(const Value& current, const Write<Value>& write) const {
    return needs_reducer(current, write) ? host_.reduce(write.key, current, write.value) : write.value;
  }

  // What is staged for such a key is absent.
  void stage_expiries() {
    for (const KeyId key : graph_.step_keys()) {
      if (slots_[key].value && !slots_[key].staging.first_writer) staged_.push_back(key);
    }
  }

  void stage(const Task<Value>& task, const Write<Value>& write) {
    Slot& target = slot(write.key);
    Staging& staging = target.staging;
    if (!staging.first_writer) {
      staged_.push_back(write.key);
      staging = {target.value, &task};
    } else if (write.mode != WriteMode::kMerge && !graph_.is_reduced(write.key)) {
      throw WriteConflict(write.key, false);
    }
    if (write.mode == WriteMode::kOverwrite) {
      if (std::exchange(staging.overwritten, true)) throw WriteConflict(write.key, true);
      staging.value = write.value;
    } else if (staging.overwritten) {
      return;
    } else if (write.mode == WriteMode::kMerge) {
      staging.value = host_.merge(task.node, write.key, staging.value, write.value);
    } else if (write.folded && staging.first_writer == &task) {
      staging.value = write.folded;
    } else if (needs_reducer(staging.value, write)) {
      staging.value = host_.accumulate(write.key, std::move(staging.value), write.value);
    } else {
      staging.value = write.value;
    }
  }

  const Graph& graph_;
  Host<Value>& host_;
  std::vector<Slot> slots_;
  std::vector<KeyId> staged_;
  std::vector<KeyId> written_;
  const Value absent_ = {};
};

}  // namespace agentcore
