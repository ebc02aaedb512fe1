// The module agentcore._kernel. Its types are documented in agentcore/_kernel.pyi.
#include "agentcore/splice.hpp"
#include "journal.hpp"
#include "knowledge.hpp"
#include "lists.hpp"
#include "machine.hpp"

namespace agentcore::python {
namespace {

// Reports a write conflict as the blueprint words it, by the key's name.
template <auto method, class... Arguments>
auto naming_conflicts(Machine& machine, Arguments... arguments) {
  try {
    return (machine.*method)(arguments...);
  } catch (const WriteConflict& conflict) {
    machine.raise(conflict);
  }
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
  using Type = BareType<Machine>;
  static PyMethodDef methods[] = {Type::method<&Machine::restore>("restore"),
                                  Type::method<&Machine::recall>("recall"),
                                  Type::method<&Machine::configure>("configure"),
                                  Type::method<&Machine::add_breakpoints>("add_breakpoints"),
                                  Type::method<&Machine::listen>("listen"),
                                  Type::method<&Machine::drive>("drive"),
                                  Type::method<&Machine::begin>("begin"),
                                  Type::method<&Machine::fork>("fork"),
                                  Type::method<&Machine::skip_sends>("skip_sends"),
                                  Type::method<&Machine::reenter>("reenter"),
                                  Type::method<&Machine::restore_reentry>("restore_reentry"),
                                  Type::method<&Machine::rearm>("rearm"),
                                  Type::method<naming_conflicts<&Machine::steer, py::handle>>("steer"),
                                  Type::method<naming_conflicts<&Machine::edit, py::handle, bool>>("edit"),
                                  Type::method<naming_conflicts<&Machine::advance>>("advance"),
                                  Type::method<&Machine::work>("work"),
                                  Type::method<&Machine::claim>("claim"),
                                  Type::method<&Machine::proceed>("proceed"),
                                  Type::method<&Machine::finish>("finish"),
                                  Type::method<&Machine::recover>("recover"),
                                  Type::method<&Machine::halt>("halt"),
                                  Type::method<&Machine::close>("close"),
                                  Type::method<&Machine::tasks>("tasks"),
                                  Type::method<naming_conflicts<&Machine::read, std::size_t, bool>>("read"),
                                  Type::method<&Machine::written>("written"),
                                  Type::method<&Machine::agenda>("agenda"),
                                  Type::method<&Machine::input_of>("input_of"),
                                  Type::method<&Machine::config_of>("config_of"),
                                  Type::method<&Machine::namespace_of>("namespace_of"),
                                  Type::method<&Machine::update_of>("update_of"),
                                  Type::method<&Machine::writes_of>("writes_of"),
                                  Type::method<&Machine::outcome_of>("outcome_of"),
                                  Type::method<&Machine::entry_of>("entry_of"),
                                  Type::method<&Machine::count_subgraph>("count_subgraph"),
                                  Type::method<&Machine::branch>("branch"),
                                  Type::method<&Machine::position>("position"),
                                  Type::method<&Machine::ignore_waits>("ignore_waits"),
                                  Type::method<&Machine::step_size>("step_size"),
                                  Type::method<&Machine::claimable>("claimable"),
                                  Type::method<&Machine::running>("running"),
                                  Type::method<&Machine::error>("error"),
                                  Type::method<&Machine::claims>("claims"),
                                  Type::method<&Machine::is_halted>("is_halted"),
                                  Type::method<&Machine::output>("output"),
                                  {}};
  Type::bind<py::object, py::object, std::string_view, py::handle, std::uint64_t>(
      module, "agentcore._kernel.Machine", {Py_tp_methods, methods});
}

}  // namespace
}  // namespace agentcore::python

PYBIND11_MODULE(_kernel, module) {
  using namespace agentcore;
  using namespace agentcore::python;
  names();
  bind_attempt(module);
  BareType<Program>::bind<py::object>(module, "agentcore._kernel.Program");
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
  constant("TASK_DONE", TaskStatus::kDone);
  constant("TASK_PAUSED", TaskStatus::kPaused);
  constant("TASK_FAILED", TaskStatus::kFailed);
  constant("INLINE_LONE", Inline::kLone);
  constant("INLINE_NONE", Inline::kNone);
  module.attr("SOURCES") = py::make_tuple("input", "loop", "update", "fork");
}
