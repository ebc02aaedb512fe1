// The few calls of the step loop that go to CPython directly, because pybind11's would allocate.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

namespace py = pybind11;

namespace agentcore::python {

// Takes over a new reference, or throws the error that a null stands for.
inline py::object own(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

inline py::object share(py::handle object) { return py::reinterpret_borrow<py::object>(object); }

inline void check(int status) {
  if (status < 0) throw py::error_already_set();
}

// When the interpreter exits, it ends a daemon thread by unwinding its stack, and our destructors would
// then touch Python without the GIL. Such a thread is parked instead.
inline py::object vectorcall(py::handle function, PyObject** arguments, std::size_t count, py::handle names) {
  struct Parking {
    bool is_unwinding = true;
    ~Parking() {
      while (is_unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } parking;
  PyObject* result = PyObject_Vectorcall(function.ptr(), arguments, count, names.ptr());
  parking.is_unwinding = false;
  return own(result);
}

template <class... Arguments>
py::object call(py::handle function, const Arguments&... arguments) {
  PyObject* slots[] = {nullptr, arguments.ptr()...};
  const std::size_t count = (std::size(slots) - 1) | PY_VECTORCALL_ARGUMENTS_OFFSET;
  return vectorcall(function, slots + 1, count, {});
}

// A borrowed item of a dict, or null.
inline py::handle lookup(py::handle dict, py::handle key) {
  PyObject* item = PyDict_GetItemWithError(dict.ptr(), key.ptr());
  if (item == nullptr && PyErr_Occurred()) throw py::error_already_set();
  return item;
}

inline void store(py::handle dict, py::handle key, py::handle value) {
  check(PyDict_SetItem(dict.ptr(), key.ptr(), value.ptr()));
}

// The journal stores lists as they are, and tuples only with a tag.
template <class... Items>
py::list list_of(const Items&... items) {
  py::list list(sizeof...(items));
  Py_ssize_t index = 0;
  (PyList_SET_ITEM(list.ptr(), index++, py::handle(items).inc_ref().ptr()), ...);
  return list;
}

// The items of a list or a tuple of that size. pybind11's cast would ask a named tuple for each by a call.
template <std::size_t size>
std::array<py::object, size> fields_of(py::handle sequence) {
  const bool is_plain = PyList_Check(sequence.ptr()) || PyTuple_Check(sequence.ptr());
  if (!is_plain || PySequence_Fast_GET_SIZE(sequence.ptr()) != size)
    throw py::type_error("expected a list or a tuple of " + std::to_string(size) + " fields");
  std::array<py::object, size> fields;
  std::transform(PySequence_Fast_ITEMS(sequence.ptr()), PySequence_Fast_ITEMS(sequence.ptr()) + size,
                 fields.begin(), share);
  return fields;
}

inline py::object copy_of(py::handle dict) { return own(PyDict_Copy(dict.ptr())); }

// It lasts as long as the string does.
inline std::string_view utf8_of(py::handle text) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (data == nullptr) throw py::error_already_set();
  return {data, static_cast<std::size_t>(size)};
}

// Nothing for other text.
inline std::optional<std::string_view> as_ascii(py::handle text) {
  if (!PyUnicode_Check(text.ptr()) || !PyUnicode_IS_COMPACT_ASCII(text.ptr())) return std::nullopt;
  return std::string_view(static_cast<const char*>(PyUnicode_DATA(text.ptr())),
                          static_cast<std::size_t>(PyUnicode_GET_LENGTH(text.ptr())));
}

// Skips the decoding, so the caller must know that the parts are ASCII.
template <class... Parts>
py::object ascii_of(const Parts&... parts) {
  py::object text = own(PyUnicode_New(static_cast<Py_ssize_t>((parts.size() + ...)), 127));
  auto* end = static_cast<char*>(PyUnicode_DATA(text.ptr()));
  ((end = std::ranges::copy(parts, end).out), ...);
  return text;
}

inline py::object attribute(py::handle object, py::handle name) {
  return own(PyObject_GetAttr(object.ptr(), name.ptr()));
}

// The kernel spells "absent" as null, and Python as None.
inline py::object or_none(py::handle object) { return object ? share(object) : py::none(); }
inline py::object unless_none(py::handle object) { return object.is_none() ? py::object() : share(object); }

// Keeps a contextvars.Context entered.
class Entered {
 public:
  explicit Entered(py::handle context) : context_(context) { check(PyContext_Enter(context.ptr())); }
  ~Entered() { PyContext_Exit(context_.ptr()); }
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;

 private:
  py::handle context_;
};

// Interned once, and never freed.
struct Names {
  static py::handle intern(const char* text) { return own(PyUnicode_InternFromString(text)).release(); }

  py::handle arg = intern("arg");
  py::handle node = intern("node");
  py::handle value = intern("value");
  py::handle graph = intern("graph");
  py::handle update = intern("update");
  py::handle goto_ = intern("goto");
  py::handle wait = intern("wait");
  py::handle end = intern("__end__");
  py::handle overwrite = intern("__overwrite__");
  py::handle type = intern("type");
  py::handle config = intern("config");
  py::handle namespace_ = intern("namespace");
  py::handle overlap = intern("overlap");
  py::handle mark_stop = intern("mark_stop");
  py::handle machine = intern("machine");
  py::handle join_calls = intern("join_calls");
  py::handle staged = intern("staged");
  py::handle configurable = intern("configurable");
  py::handle checkpoint_ns = intern("checkpoint_ns");
  py::handle task = intern("__task");
  py::handle metadata = intern("metadata");
  py::handle metadata_step = intern("langgraph_step");
  py::handle metadata_node = intern("langgraph_node");
  py::handle metadata_triggers = intern("langgraph_triggers");
  py::handle metadata_path = intern("langgraph_path");
  py::handle metadata_namespace = intern("langgraph_checkpoint_ns");
  py::handle push = intern("__pregel_push");
  py::handle push_triggers = py::make_tuple(push).release();
  py::handle done = intern("done");
  py::handle paused = intern("paused");
  py::handle failed = intern("failed");
  py::handle on_checkpoint = intern("on_checkpoint");
  py::handle on_step = intern("on_step");
  py::handle on_start = intern("on_start");
  py::handle on_settle = intern("on_settle");
  py::handle on_commit = intern("on_commit");
  py::handle getattr = py::object(py::module_::import("builtins").attr("getattr")).release();
};

inline const Names& names() {
  static const Names interned;
  return interned;
}

// Python's own getattr words no AttributeError for a miss, which would cost more than a step.
inline py::object attribute_or_none(py::handle object, py::handle name) {
  return call(names().getattr, object, name, py::none());
}

}  // namespace agentcore::python
