// A kernel Run whose values are Python objects, and the host that calls Python nodes for it.
//
// Every method needs the GIL, and that is all the locking there is: a thread can lose it only inside a
// call into Python, and the kernel is consistent at each of those. agentcore/_kernel.pyi documents the
// public methods. They are defined by subject:
//
//   machine.cpp      the run's life, and its listeners
//   views.cpp        the state as dicts
//   performing.cpp   one attempt: the node, its result, its routers
//   configs.cpp      the config that a task is given
//   checkpoints.cpp  agendas and outcomes by name, as the journal stores them
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agentcore/run.hpp"
#include "attempt.hpp"
#include "lent_dict.hpp"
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
  void fork(bool stops_again) { kernel_.fork(stops_again, /*keeps_recalled=*/true); }
  void skip_sends(std::uint32_t count) { kernel_.skip_sends(count); }
  void reenter() { kernel_.reenter(); }
  void restore_reentry(std::uint64_t ids_from, std::uint64_t made_at) {
    kernel_.restore_reentry({ids_from, made_at});
  }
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

  // Releasing a value can run Python, and so let another thread in. Whoever changes one of these two
  // therefore takes it out of the machine first, and puts it back whole.
  struct LentState {
    struct Shown {
      KeyId key;
      py::handle value;
    };

    explicit LentState(py::object values) : values(std::move(values)) {}

    LentDict values;
    std::vector<Shown> overlay;  // the uncommitted values that a router was shown
  };
  struct LentConfig {
    LentConfig(py::object config, py::object metadata, py::object configurable, const Program::Node& node)
        : config(std::move(config)),
          metadata(std::move(metadata)),
          configurable(std::move(configurable)),
          node(&node) {}

    LentDict config, metadata, configurable;
    const Program::Node* node;  // the one that `metadata` describes
    bool is_for_send = false;

    // The config holds the other two.
    [[nodiscard]] bool is_reusable() const {
      return config.is_reusable() && metadata.is_reusable(2) && configurable.is_reusable(2);
    }
  };
  struct Mirror {
    py::object committed;             // null until the view is used
    std::unique_ptr<LentState> lent;  // the copy that a node or a router was last given
  };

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
  const py::object& committed(std::size_t view);
  py::object snapshot(std::size_t view, std::span<const Write<Value>> overlay);
  py::object lend(std::size_t view, std::span<const Write<Value>> overlay);
  py::object lend_to_router(std::size_t view, std::span<const Write<Value>> writes);
  void remove_overlay(LentState& lent);
  void drop_used_inputs();
  py::object present(std::size_t view, py::object values);
  py::object input_for(const Task<Value>& task);
  void refresh_mirrors();
  void refresh_lent(std::size_t view);

  std::unique_ptr<LentConfig> new_config(const Attempt& attempt);
  void end_context(Attempt& attempt);

  py::object start(Task<Value>& task);
  py::object invoke(const Program::Callee& callee, py::handle task, py::handle input);
  void accept_result(py::handle task, py::handle result);
  bool accept_command(py::handle task, py::handle command);
  void add_writes(py::handle task, py::handle update);
  void accept_route(Task<Value>& task, const Program::Router& router, py::handle result);
  void add_write(Outcome<Value>& outcome, NodeId writer, py::handle name, py::handle value, py::handle task);
  void add_staged_writes(py::handle task);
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
  std::unique_ptr<LentConfig> lent_config_;           // the one that a task was last given
  py::object config_variable_;
  py::object namespace_;  // the run's, once a task's is asked for
  py::object outbox_;
  py::object key_ids_;                  // with an open schema, this run's own copy
  std::vector<py::object> extra_keys_;  // the names that an open schema has gained
  std::vector<Mirror> mirrors_;         // for each view
  std::array<std::vector<py::object>, kHookCount> listeners_;
  std::uint64_t claims_ = 0;
  Inline placement_ = Inline::kAll;
  bool is_async_ = false;
  bool has_output_ = false;
  bool is_closed_ = false;
};

}  // namespace agentcore::python
