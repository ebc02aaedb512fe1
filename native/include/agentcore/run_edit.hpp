// How an edit rewrites the planned step. Part of run.hpp; include that.
#pragma once

#include <list>
#include <set>

#include "agentcore/run.hpp"

namespace agentcore {

template <class Value>
void Run<Value>::commit_edit() {
  const std::span<const Task<Value>> edits = step_.tasks();
  const auto is_edited = [&](std::optional<NodeId> node) {
    return std::ranges::any_of(edits, [&](const Task<Value>& edit) { return edit.node == node; });
  };
  apply(edits);
  schedule_woken();
  std::vector<Task<Value>> finished;
  if (edits.empty()) {
    consume();
  } else {
    // A Send outlives the edit, unless the edit stands in for its node or runs its router again.
    std::erase_if(agenda_.sends,
                  [&](auto& send) { return is_edited(send.node) || is_edited(send.routed_by); });
    agenda_.input = {};
    agenda_.schedule.triggered.clear();
    const std::size_t kept = agenda_.sends.size();
    for (const Task<Value>& edit : edits) follow(edit);
    inherit_serials(kept);
    for (Task<Value>& task : edited_step_) {
      if (task.status != TaskStatus::kDone || (!task.send && is_edited(task.node))) continue;
      task.outcome.writes.clear();
      finished.push_back(task);
    }
  }
  carry_over(finished);
  edited_step_.clear();
  announce_checkpoint(Source::kUpdate, edited_lineage());
}

// A Send that the edit has made again is the same work as before, wherever it now stands.
template <class Value>
void Run<Value>::inherit_serials(std::size_t first_new) {
  std::set<std::uint64_t> kept;
  for (const Send<Value>& send : std::span(agenda_.sends).first(first_new)) kept.insert(send.serial);
  std::list<const Task<Value>*> dropped;
  for (const Task<Value>& old : edited_step_) {
    if (old.send && !kept.contains(old.serial)) dropped.push_back(&old);
  }
  for (Send<Value>& send : std::span(agenda_.sends).subspan(first_new)) {
    const auto found = std::ranges::find_if(dropped, [&](const Task<Value>* old) {
      return old->node == send.node && host_.same_input(old->input, send.input);
    });
    if (found == dropped.end()) continue;
    send.serial = (*found)->serial;
    dropped.erase(found);
  }
}

// If some of the edited step is still to run, its finished tasks stay in the plan, as finished. If not,
// that step is over, and their edges are followed now.
template <class Value>
void Run<Value>::carry_over(std::span<Task<Value>> finished) {
  const auto same_work = [](const Task<Value>& left, const Task<Value>& right) {
    return left.node == right.node && left.send.has_value() == right.send.has_value() &&
           left.serial == right.serial;
  };
  // Marks one planned task as done for each of the finished, and returns those that have no match.
  const auto match = [&] {
    std::vector<const Task<Value>*> unmatched;
    for (const Task<Value>& old : finished) {
      const auto found = std::ranges::find_if(step_.tasks(), [&](const Task<Value>& task) {
        return task.status == TaskStatus::kPending && same_work(task, old);
      });
      if (found == step_.tasks().end()) {
        unmatched.push_back(&old);
      } else {
        recall(*found, old.performer, old.outcome);
      }
    }
    return unmatched;
  };
  const auto is_left_over = [&](const Task<Value>& task) {
    return task.status == TaskStatus::kPending &&
           std::ranges::any_of(edited_step_, [&](const Task<Value>& old) {
             return old.status != TaskStatus::kDone && old.node == task.node;
           });
  };

  plan();
  const std::vector<const Task<Value>*> unmatched = match();
  const bool step_goes_on =
      unmatched.size() < finished.size() || std::ranges::any_of(step_.tasks(), is_left_over);
  for (const Task<Value>* task : unmatched) {
    step_goes_on ? schedule_again(*task) : follow(*task);
    if (step_goes_on && task->send) agenda_.sends.back().serial = task->serial;
  }
  release_if_idle();
  plan();
  if (step_goes_on) match();
}

}  // namespace agentcore
