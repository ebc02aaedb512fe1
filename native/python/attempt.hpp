// One try at a task. Python knows it as `Task`, and finds the running one in a context variable.
//
// It carries its own identity, so it stays meaningful in a thread that outlives its step.
#pragma once

#include "agentcore/task.hpp"
#include "bare_type.hpp"

namespace agentcore::python {

struct Attempt {
  // What Python reads.
  py::object run = {};
  py::object node = {};    // the blueprint's node that performs it
  py::object send = {};    // the Send that made the task
  py::object signal = {};  // why it paused or failed; while an error handler runs, the error
  py::object result = {};  // what the node returned
  py::object context = {};
  py::object scope = {};  // Python's own notes
  Id id = {};
  Id activation = {};
  std::uint64_t ordinal = 0;
  std::int64_t step = 0;
  std::optional<std::uint32_t> send_index = {};
  NodeId origin = kStart;  // the node that was planned, which an error handler stands in for
  NodeId performer = kStart;
  std::uint32_t number = 1;
  double delay = 0;
  TaskStatus status = TaskStatus::kPending;
  std::uint64_t subgraphs_begun = 0;

  // How far it has come.
  std::size_t index = 0;  // among the step's tasks
  std::size_t calls_made = 0;
  py::object stand_in = {};
  bool has_undeclared = false;  // whether `result` is a dict that may hold keys outside a router's view
  py::object config = {};

  void traverse(const auto& visit) {
    for (py::object* member : {&run, &node, &send, &signal, &context, &scope, &stand_in, &result, &config}) {
      visit(*member);
    }
  }
  void clear() {
    traverse([](py::object& member) { member = {}; });
  }
};

// Adds `Task` and `current_task` to the module.
void bind_attempt(py::module_& module);

inline py::object new_attempt() { return BareType<Attempt>::make(); }
// Throws TypeError unless `object` is a Task.
inline Attempt& attempt_of(py::handle object) { return BareType<Attempt>::of(object); }
py::handle current_task_variable();

py::str text_of(Id id);
py::bytes bytes_of(Id id);
Id id_of(const py::bytes& bytes);

}  // namespace agentcore::python
