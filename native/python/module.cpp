// The module agentcore._kernel. Its types are documented in agentcore/_kernel.pyi.
#include "agentcore/splice.hpp"
#include "journal.hpp"
#include "knowledge.hpp"
#include "lists.hpp"
#include "machine.hpp"

namespace agentcore::python {
namespace {

// Lets the cycle collector see the references that a T holds. It never has to break them: each cycle
// passes through a Python object that it can clear.
template <class T, int (*traverse)(T&, visitproc, void*)>
py::custom_type_setup collectable() {
  return py::custom_type_setup([](PyHeapTypeObject* heap_type) {
    heap_type->ht_type.tp_flags |= Py_TPFLAGS_HAVE_GC;
    heap_type->ht_type.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
      Py_VISIT(Py_TYPE(self));
      return py::detail::is_holder_constructed(self) ? traverse(py::cast<T&>(self), visit, arg) : 0;
    };
  });
}

int traverse_program(Program& program, visitproc visit, void* arg) {
  return visit(program.blueprint.ptr(), arg);
}
int traverse_machine(Machine& machine, visitproc visit, void* arg) { return machine.traverse(visit, arg); }

// Reports a write conflict as the blueprint words it, by the key's name.
template <class Result, class... Arguments>
auto naming_conflicts(Result (Machine::*method)(Arguments...)) {
  return [method](Machine& machine, Arguments... arguments) {
    try {
      return (machine.*method)(arguments...);
    } catch (const WriteConflict& conflict) {
      machine.raise(conflict);
    }
  };
}

py::list splices(const py::bytes& before, const py::bytes& after) {
  py::list flat;
  for (const Splice& splice : difference(before, after)) {
    flat.append(splice.offset);
    flat.append(splice.removed);
    flat.append(py::bytes(splice.inserted));
  }
  return flat;
}

void bind_machine(py::module_& module) {
  py::class_<Machine>(module, "Machine", collectable<Machine, traverse_machine>())
      .def(py::init<py::object, py::object, std::string_view, py::handle, std::uint64_t>())
      .def("restore", &Machine::restore)
      .def("recall", &Machine::recall)
      .def("configure", &Machine::configure)
      .def("add_breakpoints", &Machine::add_breakpoints)
      .def("listen", &Machine::listen)
      .def("drive", &Machine::drive)
      .def("begin", &Machine::begin)
      .def("fork", &Machine::fork)
      .def("steer", naming_conflicts(&Machine::steer))
      .def("edit", naming_conflicts(&Machine::edit))
      .def("advance", naming_conflicts(&Machine::advance))
      .def("work", &Machine::work)
      .def("claim", &Machine::claim)
      .def("proceed", &Machine::proceed)
      .def("finish", &Machine::finish)
      .def("recover", &Machine::recover)
      .def("halt", &Machine::halt)
      .def("close", &Machine::close)
      .def("tasks", &Machine::tasks)
      .def("read", naming_conflicts(&Machine::read))
      .def("written", &Machine::written)
      .def("agenda", &Machine::agenda)
      .def("input_of", &Machine::input_of)
      .def("config_of", &Machine::config_of)
      .def("writes_of", &Machine::writes_of)
      .def("outcome_of", &Machine::outcome_of)
      .def("branch", &Machine::branch)
      .def("position",
           [](Machine& self) {
             const Position& position = self.kernel().position();
             return py::make_tuple(position.ordinal, position.step, bytes_of(position.lineage));
           })
      .def("ignore_waits", [](Machine& self) { self.kernel().ignore_waits(); })
      .def("step_size", [](Machine& self) { return self.step().tasks().size(); })
      .def("claimable", [](Machine& self) { return self.step().claimable(); })
      .def("running", [](Machine& self) { return self.step().running(); })
      .def("error", [](Machine& self) { return or_none(self.step().error()); })
      .def("claims", &Machine::claims)
      .def("is_halted", &Machine::is_halted)
      .def("has_output", &Machine::has_output);
}

}  // namespace
}  // namespace agentcore::python

PYBIND11_MODULE(_kernel, module) {
  using namespace agentcore;
  using namespace agentcore::python;
  names();
  bind_attempt(module);
  py::class_<Program>(module, "Program", collectable<Program, traverse_program>())
      .def(py::init<py::object>());
  bind_machine(module);
  bind_knowledge(module);
  module.def("splices", splices);
  module.def("starts_with", starts_with);
  module.def("have_other_ids", have_other_ids);
  bind_records(module);
  bind_encoding(module);
  module.def("checkpoint_id", [](std::string_view origin, std::uint64_t ordinal) {
    return text_of(checkpoint_id(Id{}.derive(origin), ordinal));
  });

  const auto constant = [&](const char* name, auto value) { module.attr(name) = static_cast<int>(value); };
  constant("YIELDED", Stop::kYielded);
  constant("WAITING", Stop::kWaiting);
  constant("DONE", Stop::kDone);
  constant("PAUSED", Stop::kPaused);
  constant("BREAKPOINT", Stop::kBreakpoint);
  constant("EXITED", Stop::kExited);
  constant("FAILED", Stop::kFailed);
  constant("OUT_OF_STEPS", Stop::kOutOfSteps);
  constant("HALTED", Stop::kHalted);
  constant("TASK_DONE", TaskStatus::kDone);
  constant("TASK_PAUSED", TaskStatus::kPaused);
  constant("TASK_FAILED", TaskStatus::kFailed);
  constant("INLINE_ALL", Inline::kAll);
  constant("INLINE_LONE", Inline::kLone);
  constant("INLINE_NONE", Inline::kNone);
  module.attr("SOURCES") = py::make_tuple("input", "loop", "update", "fork");
}
