// A kernel Run whose values are Python objects, and the host that calls Python nodes for it.
//
// Every method needs the GIL, and that is all the locking there is: a thread can lose it only inside a
// call into Python, and the kernel is consistent at each of those. agentcore/_kernel.pyi documents the
// public methods. They are defined by subject:
//
//   machine.cpp      the run's life, and its listeners
//   views.cpp        the state as dicts
//   performing.cpp   one attempt: the node, its result, its routers
//   checkpoints.cpp  agendas and outcomes by name, as the journal stores them
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "agentcore/run.hpp"
#include "attempt.hpp"
#include "program.hpp"

namespace agentcore::python {

using Value = py::object;

// Which steps `advance` runs on the calling thread. It leaves the others to the driver.
enum class Inline : int { kAll, kLone, kNone };

class Machine final : Host<Value> {
 public:
  Machine(py::object program, py::object run, std::string_view origin, py::handle caller, std::uint64_t call);

  void configure(std::int64_t step_limit, std::size_t concurrency, py::handle config_variable);
  void add_breakpoints(py::handle before, py::handle after);
  void listen(py::handle listener);
  void drive(int placement, bool is_async, py::handle outbox);
  void ignore_waits() { kernel_.ignore_waits(); }
  void begin(Value input) { kernel_.begin(std::move(input)); }
  void fork(bool stops_again) { kernel_.fork(stops_again); }
  void rearm(bool stops) { kernel_.rearm(stops); }
  void edit(py::handle results, bool drops_gotos);
  int advance() { return static_cast<int>(kernel_.advance()); }
  [[noreturn]] void raise(const WriteConflict& conflict) const;
  [[nodiscard]] bool is_halted();
  void halt() { step().halt(); }
  void close();
  void traverse(const std::function<void(const py::object&)>& visit);

  [[nodiscard]] py::tuple position() const;
  [[nodiscard]] std::size_t step_size() const { return kernel_.step().tasks().size(); }
  [[nodiscard]] std::size_t claimable() const { return kernel_.step().claimable(); }
  [[nodiscard]] std::size_t running() const { return kernel_.step().running(); }
  [[nodiscard]] py::object error() const { return or_none(kernel_.step().error()); }
  [[nodiscard]] std::uint64_t claims() const { return claims_; }
  py::list tasks();

  py::object read(std::size_t view, bool with_finished);
  py::object output(bool is_resumed);
  py::object input_of(py::handle task);
  py::dict written();
  py::object update_of(py::handle task);

  void work();
  py::object claim();
  py::object proceed(py::handle task, py::handle awaited);
  void finish(py::handle task);
  py::object recover(py::handle task, const py::object& error);
  py::object config_of(py::handle task);
  py::object namespace_of(py::handle task);
  std::uint64_t count_subgraph(py::handle task) { return attempt_of(task).subgraphs_begun++; }
  py::object branch(py::handle task, const std::string& label);

  void restore(py::handle values, py::handle agenda, std::uint64_t ordinal, std::int64_t step,
               py::handle lineage, std::uint64_t newest);
  void recall(py::handle task, py::handle performer, py::handle outcome);
  void steer(py::handle outcome);
  py::list agenda() const;
  py::list writes_of(py::handle task);
  py::list outcome_of(py::handle task);
  py::object entry_of(py::handle task, py::handle is_given);

 private:
  enum Hook : std::size_t { kOnCheckpoint, kOnStep, kOnStart, kOnSettle, kOnCommit, kHookCount };

  Value reduce(KeyId key, const Value& current, const Value& update) override;
  Value accumulate(KeyId key, Value current, const Value& update) override;
  Value merge(NodeId node, KeyId key, const Value& current, const Value& update) override;
  Value copy(const Value& value) override;
  std::string session(const Task<Value>& task) override;
  bool same_input(const Value& left, const Value& right) override;
  void dispatch() override;
  void committing(std::span<const Task<Value>> tasks) override;
  void wake(const Value& before, const Value& after, std::vector<NodeId>& woken) override;
  void checkpointed(Source source) override;
  void step_started() override;
  bool should_yield() override;

  template <class... Arguments>
  void notify(Hook hook, const Arguments&... arguments) {
    // By index, and holding each one: a listener may close the machine.
    for (std::size_t i = 0; i < listeners_[hook].size(); ++i) call(share(listeners_[hook][i]), arguments...);
  }

  [[nodiscard]] Step<Value>& step() { return kernel_.step(); }
  py::object describe(const Task<Value>& task);
  Task<Value>& task_of(const Attempt& attempt);

  [[nodiscard]] py::handle key_name(KeyId key) const;
  std::optional<KeyId> key_id(py::handle name);
  py::object snapshot(std::size_t view, std::span<const Write<Value>> overlay);
  py::object present(std::size_t view, py::object values);
  py::object input_for(const Task<Value>& task);
  void refresh_mirrors();

  py::object start(Task<Value>& task);
  py::object invoke(const Program::Callee& callee, py::handle task, py::handle input);
  void accept_result(py::handle task, py::handle result);
  bool accept_command(py::handle task, py::handle command);
  void add_writes(py::handle task, py::handle update);
  void accept_route(Task<Value>& task, const Program::Router& router, py::handle result);
  void add_write(Outcome<Value>& outcome, NodeId writer, py::handle name, py::handle value, py::handle task);
  void add_staged(Task<Value>& task, py::handle scope);
  void add_target(Outcome<Value>& outcome, py::handle target, std::optional<NodeId> routed_by) const;
  void add_outcome(Outcome<Value>& outcome, NodeId writer, py::handle source, py::handle task);
  [[nodiscard]] py::list named_writes(const Task<Value>& task) const;
  void settle(py::handle task, TaskStatus status, py::object signal);

  py::object program_object_;
  const Program& program_;
  Run<Value> kernel_;
  py::object run_;
  py::object caller_object_;
  Machine* caller_ = nullptr;                         // of a subgraph, the parent's machine
  py::object context_;                                // the caller's context variables
  py::object config_;                                 // what all tasks' configs share, once one is asked for
  py::handle shared_metadata_, shared_configurable_;  // in `config_`
  py::object config_variable_;
  py::object namespace_;  // the run's, once a task's is asked for
  py::object outbox_;
  py::object key_ids_;                  // with an open schema, this run's own copy
  std::vector<py::object> extra_keys_;  // the names that an open schema has gained
  std::vector<py::object> mirrors_;     // for each view in use, its dict of the committed state
  std::array<std::vector<py::object>, kHookCount> listeners_;
  std::uint64_t claims_ = 0;
  Inline placement_ = Inline::kAll;
  bool is_async_ = false;
  bool has_output_ = false;
  bool is_closed_ = false;
};

}  // namespace agentcore::python
