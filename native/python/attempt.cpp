#include "attempt.hpp"

#include <pybind11/stl.h>

#include <new>

namespace agentcore::python {
namespace {

PyTypeObject* attempt_type = nullptr;
PyObject* current_task = nullptr;

Attempt& body(PyObject* self) { return reinterpret_cast<AttemptObject*>(self)->attempt; }

py::object to_python(const py::object& value) { return or_none(value); }
py::object to_python(TaskStatus status) { return py::int_(static_cast<int>(status)); }
py::object to_python(Id id) { return text_of(id); }
py::object to_python(const auto& value) { return py::cast(value); }

template <auto member>
PyObject* get(PyObject* self, void*) noexcept {
  try {
    return to_python(body(self).*member).release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
    return nullptr;
  }
}

template <auto member>
constexpr PyGetSetDef readable(const char* name, setter set = nullptr) {
  return {name, get<member>, set, nullptr, nullptr};
}

int set_scope(PyObject* self, PyObject* value, void*) {
  body(self).scope = share(value);
  return 0;
}

int traverse(PyObject* self, visitproc visit, void* argument) {
  int result = visit(reinterpret_cast<PyObject*>(Py_TYPE(self)), argument);
  body(self).visit([&](py::object& member) {
    if (result == 0 && member) result = visit(member.ptr(), argument);
  });
  return result;
}

int clear(PyObject* self) {
  body(self).visit([](py::object& member) { member = {}; });
  return 0;
}

void deallocate(PyObject* self) {
  PyObject_GC_UnTrack(self);
  body(self).~Attempt();
  PyObject_GC_Del(self);
  Py_DECREF(attempt_type);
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
  static PyType_Slot slots[] = {{Py_tp_getset, fields},
                                {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                                {Py_tp_clear, reinterpret_cast<void*>(clear)},
                                {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                                {}};
  static PyType_Spec spec{"agentcore._kernel.Task", sizeof(AttemptObject), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  const py::handle type = own(PyType_FromSpec(&spec)).release();
  attempt_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  current_task = own(PyContextVar_New("agentcore.current_task", Py_None)).release().ptr();
  module.attr("Task") = type;
  module.attr("current_task") = py::handle(current_task);
}

py::object new_attempt() {
  AttemptObject* object = PyObject_GC_New(AttemptObject, attempt_type);
  if (object == nullptr) throw py::error_already_set();
  new (&object->attempt) Attempt();
  PyObject_GC_Track(object);
  return own(reinterpret_cast<PyObject*>(object));
}

Attempt& attempt_of(py::handle object) {
  if (!Py_IS_TYPE(object.ptr(), attempt_type)) throw py::type_error("expected a Task");
  return body(object.ptr());
}

py::handle current_task_variable() { return current_task; }

py::str text_of(Id id) {
  const auto text = id.text();
  return {text.data(), text.size()};
}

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
