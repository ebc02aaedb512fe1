// The state machine of one run: plan a step, let its tasks run, commit their writes, and again.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "agentcore/schedule.hpp"
#include "agentcore/state.hpp"
#include "agentcore/step.hpp"

namespace agentcore {

// Why `advance` returned.
enum class Stop : std::uint8_t {
  kYielded,     // the host asked; advance again
  kWaiting,     // tasks are running or unclaimed; advance again when one has settled
  kDone,        // nothing is left to run
  kPaused,      // a task asked a question
  kBreakpoint,  // stopped between steps, by a breakpoint or a task that waits
  kExited,      // a task's outcome has an `exit`
  kFailed,      // see Step::error
  kOutOfSteps,
  kHalted,
};

// Where a checkpoint stands in its namespace.
struct Position {
  std::uint64_t ordinal = 0;  // counts the namespace's checkpoints, on all branches; 0 is before the first
  std::int64_t step = -2;     // counts along this branch; an input to an empty thread is -1
  Id lineage = {};            // see Run::activation
};

// Says that a checkpoint goes back into a step that an older one planned; see Run::reenter. 0 is for none.
struct Reentry {
  std::uint64_t ids_from = 0;  // the ordinal that its tasks' ids derive from, in place of its own
  std::uint64_t made_at = 0;   // the ordinal of the fork that went back in, which edits of the head keep
};

// The work that a checkpoint leaves to do. With the values and the position, it is the whole checkpoint.
template <class Value>
struct Agenda {
  Value input = {};  // waits for the start node
  Schedule schedule = {};
  std::vector<Send<Value>> sends = {};
  std::vector<NodeId> last_ran = {};  // the nodes of the latest step that was not all Sends
};

// A Run does no I/O, starts no thread and never blocks. Calls on it must not overlap. The graph and the
// host must outlive it.
//
// Set it up in this order, then call `advance` until that returns neither kYielded nor kWaiting:
//   1. `restore` a checkpoint, unless the thread is empty, and `recall` its finished tasks;
//   2. `limit_steps`;
//   3. `begin` with an input, `edit`, `fork`, `reenter` or `steer`; or none of them, to resume.
template <class Value>
class Run {
 public:
  // `origin` tells this namespace's ids from all others. Runs with the same `lineage` have the same
  // activations.
  Run(const Graph& graph, Host<Value>& host, Id origin = {}, Id lineage = {})
      : graph_(graph), host_(host), state_(graph, host), step_(graph, host), origin_(origin) {
    position_.lineage = lineage;
  }

  [[nodiscard]] State<Value>& state() { return state_; }
  [[nodiscard]] Step<Value>& step() { return step_; }
  [[nodiscard]] const State<Value>& state() const { return state_; }
  [[nodiscard]] const Step<Value>& step() const { return step_; }
  [[nodiscard]] const Agenda<Value>& agenda() const { return agenda_; }
  [[nodiscard]] const Position& position() const { return position_; }
  [[nodiscard]] Id checkpoint() const { return checkpoint_id(origin_, position_.ordinal); }
  // Whether the step that made this checkpoint stops the run: it has a breakpoint after it, or a task waits.
  [[nodiscard]] bool stops() const { return stops_; }
  // Counts the coming step.
  [[nodiscard]] std::int64_t steps_left() const { return last_step_ - position_.step; }

  // Names a task of this checkpoint.
  [[nodiscard]] Id task_id(const Task<Value>& task) const {
    const Id planner = reentry_.ids_from ? checkpoint_id(origin_, reentry_.ids_from) : checkpoint();
    const Id node = planner.derive(graph_.node(task.node).name_id);
    return task.send ? node.derive(*task.send) : node;
  }

  // Names the work that a task does. Unlike its id, that survives an edit of the head, and is the same on
  // every thread with the same history. A fork from an older checkpoint is new work.
  [[nodiscard]] Id activation(const Task<Value>& task) const {
    const Id node = position_.lineage.derive(graph_.node(task.node).name_id);
    return task.send ? node.derive(task.serial) : node;
  }

  // `newest` is the highest ordinal that the namespace has used.
  void restore(Position position, Agenda<Value> agenda, std::uint64_t newest) {
    position_ = position;
    agenda_ = std::move(agenda);
    newest_ = newest;
    resumed_ = true;
    plan();
  }

  // Call it before `restore`, whose agenda may then leave out that many of the step's first Sends. The rest
  // keep their ids. It is for a host that performs a few tasks of a wide step, and never commits it.
  void skip_sends(std::uint32_t count) { skipped_sends_ = count; }

  // Call it before `restore`, for a checkpoint that `reenter` made, or an edit of one.
  void restore_reentry(Reentry reentry) { reentry_ = reentry; }

  // Gives a planned task the outcome that it reached in an earlier run.
  void recall(Task<Value>& task, NodeId performer, Outcome<Value> outcome) {
    task.performer = performer;
    task.outcome = std::move(outcome);
    for (Write<Value>& write : task.outcome.writes) write.folded = {};  // the state may have changed since
    task.status = TaskStatus::kDone;
  }

  // A fresh run of n steps needs a limit of n + 1.
  void limit_steps(std::int64_t limit) { last_step_ = position_.step + std::min(limit, INT64_MAX / 2) + 2; }

  void break_before(NodeId node) { mark(break_before_, node); }
  void break_after(NodeId node) { mark(break_after_, node); }

  // A task that waits runs again at once, as when a recorded run is replayed.
  void ignore_waits() { stops_for_waits_ = false; }

  // A restored run passes the breakpoints at its checkpoint. This is for one that nobody has been told of:
  // a breakpoint before the planned step holds. Give it the `stops()` that the checkpoint was made with.
  void rearm(bool stops) {
    resumed_ = false;
    stops_ = stops;
  }

  // Drops the planned step, and starts from the start node.
  void begin(Value input) {
    consume();
    agenda_.input = std::move(input);
    resumed_ = false;
    make_checkpoint(Source::kInput, next_lineage());
  }

  // Starts a new branch of history, with the same values and the same work to do.
  // With `stops_again`, a breakpoint before its step holds once more. Recalled tasks run again, unless it
  // `keeps_recalled`, as it must for those whose writes an edit has already applied.
  void fork(bool stops_again = false, bool keeps_recalled = false) {
    resumed_ &= !stops_again;
    if (!keeps_recalled) plan();
    announce_checkpoint(Source::kFork, edited_lineage());
  }

  // Starts a new branch of history inside the planned step, as when a subgraph of it is forked. Its tasks
  // keep their ids and activations, and the finished ones stay so. Only the steps after it are new work.
  void reenter() {
    reentry_ = {reentry_.ids_from ? reentry_.ids_from : position_.ordinal, ++newest_};
    position_ = {newest_, position_.step + 1, position_.lineage};
    host_.checkpointed(Source::kFork);
    state_.forget_written();
  }

  // Applies writes and adds gotos to the planned step, without a checkpoint. Finished tasks stay so.
  void steer(Outcome<Value> outcome) {
    const Task<Value> command{.status = TaskStatus::kDone, .outcome = std::move(outcome)};
    apply({&command, 1}, /*ends_step=*/false);
    schedule_woken();
    follow_gotos(command.outcome);
    if (!agenda_.input) release_if_idle();
    const std::vector<Task<Value>> before(step_.tasks().begin(), step_.tasks().end());
    plan();
    for (const Task<Value>& old : before) {
      if (old.status != TaskStatus::kDone) continue;
      const auto same = [&](const Task<Value>& task) {
        return task.node == old.node && task.send == old.send;
      };
      const auto found = std::ranges::find_if(step_.tasks(), same);
      if (found != step_.tasks().end()) recall(*found, old.performer, old.outcome);
    }
  }

  // Takes each value as the result of its node, whose edges and routers then decide afresh what is next.
  // With no results, it clears what is next. `advance` runs the routers, commits, and stops.
  //
  // Finished tasks of the planned step are neither lost nor repeated: their writes go in before the
  // edit's, and their edges are followed when the rest of their step is done.
  //
  // With `drops_gotos`, the Sends that no router made are lost too, as gotos to nodes always are.
  void edit(std::span<const std::pair<NodeId, Value>> results, bool drops_gotos = false) {
    if (drops_gotos) std::erase_if(agenda_.sends, [](const Send<Value>& send) { return !send.routed_by; });
    apply(step_.tasks(), /*ends_step=*/false);
    edited_step_.assign(step_.tasks().begin(), step_.tasks().end());
    step_.clear();
    for (const auto& [node, value] : results) step_.add(node).stand_in = value;
    step_.open();
    position_.step = std::max<std::int64_t>(position_.step, -1);
    phase_ = Phase::kEditing;
  }

  // Shows every value that the run holds, once for each handle, to a garbage collector.
  void visit_values(const auto& visit) const {
    state_.visit_values(visit);
    visit(step_.error());
    visit(agenda_.input);
    for (const Send<Value>& send : agenda_.sends) visit(send.input);
    for (const Task<Value>& task : step_.tasks()) task.visit_values(visit);
  }

  Stop advance() {
    for (;;) {
      if (phase_ == Phase::kPlanned) {
        if (step_.halted()) return Stop::kHalted;
        if (stops_) return Stop::kBreakpoint;
        if (steps_left() <= 0) return Stop::kOutOfSteps;
        if (step_.tasks().empty()) return Stop::kDone;
        if (!std::exchange(resumed_, false) && any_marked(break_before_)) return Stop::kBreakpoint;
        phase_ = Phase::kAnnounced;
        host_.step_started();
        if (host_.should_yield()) return Stop::kYielded;
      }
      // Only now, since a worker that is left from the last step claims whatever it finds.
      if (phase_ == Phase::kAnnounced) {
        phase_ = Phase::kRunning;
        step_.open();
      }
      if (step_.claimable() > 0) host_.dispatch();
      if (step_.running() + step_.unclaimed() > 0) return Stop::kWaiting;
      if (const auto stop = obstacle()) return *stop;
      if (phase_ == Phase::kEditing) {
        commit_edit();
        return Stop::kDone;
      }
      commit();
      if (stops_) return Stop::kBreakpoint;
      if (host_.should_yield()) return Stop::kYielded;
    }
  }

 private:
  enum class Phase : std::uint8_t { kPlanned, kAnnounced, kRunning, kEditing };

  [[nodiscard]] bool at_head() const { return position_.ordinal == newest_; }
  [[nodiscard]] Id next_lineage() const {
    return position_.lineage.derive(at_head() ? reentry_.made_at : newest_);
  }
  [[nodiscard]] Id edited_lineage() const { return at_head() ? position_.lineage : next_lineage(); }

  void mark(std::vector<bool>& marks, NodeId node) const {
    marks.resize(graph_.node_count());
    marks.at(node) = true;
  }

  [[nodiscard]] bool any_marked(const std::vector<bool>& marks) const {
    return !marks.empty() && std::ranges::any_of(step_.tasks(), [&](auto& task) { return marks[task.node]; });
  }

  // Tasks commit in this order: nodes by name, then Sends as they were made.
  void plan() {
    phase_ = Phase::kPlanned;
    step_.clear();
    if (agenda_.input) {
      Task<Value>& start = step_.add(kStart);
      (graph_.start_computes() ? start.input : start.stand_in) = agenda_.input;
    }
    agenda_.schedule.list_due(graph_, due_);
    for (const NodeId node : due_) step_.add(node);
    for (std::uint32_t index = 0; index < agenda_.sends.size(); ++index) {
      Task<Value>& task = step_.add(agenda_.sends[index].node);
      task.send = skipped_sends_ + index;
      task.serial = agenda_.sends[index].serial;
      task.input = agenda_.sends[index].input;
    }
  }

  // What keeps a settled step from committing.
  [[nodiscard]] std::optional<Stop> obstacle() const {
    if (step_.error()) return Stop::kFailed;
    if (step_.halted()) return Stop::kHalted;
    std::optional<Stop> stop;
    for (const Task<Value>& task : step_.tasks()) {
      if (task.status == TaskStatus::kPaused) return Stop::kPaused;
      if (task.outcome.exit) stop = Stop::kExited;
    }
    return stop;
  }

  void apply(std::span<const Task<Value>> tasks, bool ends_step = true) {
    host_.committing(tasks);
    const std::optional<KeyId> watched = graph_.watched();
    if (!watched) return state_.commit(tasks, ends_step);
    const Value before = state_.get(*watched);
    state_.commit(tasks, ends_step);
    host_.wake(before, state_.get(*watched), woken_);
  }

  void schedule_woken() {
    for (const NodeId node : woken_) agenda_.schedule.wake(graph_, node);
    woken_.clear();
  }

  void commit() {
    stops_ = any_marked(break_after_);
    apply(step_.tasks());
    consume();
    schedule_woken();
    for (const Task<Value>& task : step_.tasks()) {
      follow(task);
      stops_ |= task.outcome.waits && stops_for_waits_;
    }
    release_if_idle();
    make_checkpoint(Source::kLoop, next_lineage());
  }

  void consume() {
    if (agenda_.input) {
      agenda_.last_ran.assign(1, kStart);
    } else if (!due_.empty()) {
      agenda_.last_ran = due_;
    }
    agenda_.input = {};
    agenda_.sends.clear();
    agenda_.schedule.consume(graph_);
  }

  void follow(const Task<Value>& task) {
    if (task.outcome.waits) return schedule_again(task);
    agenda_.schedule.leave(graph_, task.performer);
    follow_gotos(task.outcome);
  }

  void follow_gotos(const Outcome<Value>& outcome) {
    for (const NodeId node : outcome.gotos) agenda_.schedule.trigger(graph_, node);
    for (const Send<Value>& send : outcome.sends) add_send(send);
  }

  // No two Sends of one lineage get the same serial, since each edit starts a step of its own.
  void add_send(Send<Value> send) {
    const auto moment = static_cast<std::uint64_t>(2 * (position_.step + 2) + (phase_ == Phase::kEditing));
    send.serial = moment << 32 | agenda_.sends.size();
    agenda_.sends.push_back(std::move(send));
  }

  void schedule_again(const Task<Value>& task) {
    if (task.send) {
      add_send({task.node, task.input});
    } else {
      agenda_.schedule.triggered.push_back(task.node);
    }
  }

  void release_if_idle() {
    if (agenda_.sends.empty()) agenda_.schedule.release_if_idle(graph_);
  }

  void make_checkpoint(Source source, Id lineage) {
    plan();
    announce_checkpoint(source, lineage);
  }

  void announce_checkpoint(Source source, Id lineage) {
    reentry_ = {0, lineage == position_.lineage ? reentry_.made_at : 0};
    position_ = {++newest_, position_.step + 1, lineage};
    host_.checkpointed(source);
    state_.forget_written();
  }

  void commit_edit();
  void inherit_serials(std::size_t first_new);
  void carry_over(std::span<Task<Value>> finished);

  const Graph& graph_;
  Host<Value>& host_;
  State<Value> state_;
  Step<Value> step_;
  Agenda<Value> agenda_;
  Position position_;
  Reentry reentry_;
  Id origin_;
  std::uint64_t newest_ = 0;
  std::int64_t last_step_ = INT32_MAX;
  std::uint32_t skipped_sends_ = 0;
  Phase phase_ = Phase::kPlanned;
  bool resumed_ = false;  // the step that a run resumes at has had its breakpoint
  bool stops_ = false;
  bool stops_for_waits_ = true;
  std::vector<NodeId> due_;
  std::vector<NodeId> woken_;
  std::vector<bool> break_before_;
  std::vector<bool> break_after_;
  std::vector<Task<Value>> edited_step_;
};

}  // namespace agentcore

#include "agentcore/run_edit.hpp"
