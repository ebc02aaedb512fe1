#include "attempt.hpp"

#include <pybind11/stl.h>

namespace agentcore::python {
namespace {

PyObject* current_task = nullptr;

py::object to_python(const py::object& value) { return or_none(value); }
py::object to_python(TaskStatus status) { return py::int_(static_cast<int>(status)); }
py::object to_python(Id id) { return text_of(id); }
py::object to_python(const auto& value) { return py::cast(value); }

template <auto member>
PyObject* get(PyObject* self, void*) {
  return guarded([&] { return to_python(attempt_of(self).*member); });
}

template <auto member>
constexpr PyGetSetDef readable(const char* name, setter set = nullptr) {
  return {name, get<member>, set, nullptr, nullptr};
}

int set_scope(PyObject* self, PyObject* value, void*) {
  attempt_of(self).scope = share(value);
  return 0;
}

}  // namespace

void bind_attempt(py::module_& module) {
  static PyGetSetDef fields[] = {readable<&Attempt::run>("run"),
                                 readable<&Attempt::node>("node"),
                                 readable<&Attempt::send>("send"),
                                 readable<&Attempt::signal>("signal"),
                                 readable<&Attempt::result>("result"),
                                 readable<&Attempt::context>("context"),
                                 readable<&Attempt::scope>("scope", set_scope),
                                 readable<&Attempt::id>("id"),
                                 readable<&Attempt::activation>("activation"),
                                 readable<&Attempt::ordinal>("ordinal"),
                                 readable<&Attempt::step>("step"),
                                 readable<&Attempt::send_index>("send_index"),
                                 readable<&Attempt::origin>("origin"),
                                 readable<&Attempt::number>("attempt"),
                                 readable<&Attempt::delay>("delay"),
                                 readable<&Attempt::status>("status"),
                                 {}};
  BareType<Attempt>::bind(module, "agentcore._kernel.Task", {Py_tp_getset, fields});
  current_task = own(PyContextVar_New("agentcore.current_task", Py_None)).release().ptr();
  module.attr("current_task") = py::handle(current_task);
}

py::handle current_task_variable() { return current_task; }

py::str text_of(Id id) { return py::reinterpret_steal<py::str>(ascii_of(id.text()).release()); }

py::bytes bytes_of(Id id) {
  char bytes[16];
  for (int i = 0; i < 16; ++i) bytes[i] = static_cast<char>((i < 8 ? id.high : id.low) >> (56 - i % 8 * 8));
  return {bytes, sizeof bytes};
}

Id id_of(const py::bytes& bytes) {
  const std::string_view view = bytes;
  if (view.size() != 16) throw py::value_error("an id has 16 bytes");
  Id id;
  for (std::size_t i = 0; i < 16; ++i) {
    std::uint64_t& half = i < 8 ? id.high : id.low;
    half = half << 8 | static_cast<unsigned char>(view[i]);
  }
  return id;
}

}  // namespace agentcore::python
