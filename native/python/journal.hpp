// What the journal does at every step: it encodes values (encoding.cpp) and chains records (records.cpp).
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "cpython.hpp"

namespace agentcore::python {

void bind_encoding(py::module_& module);
void bind_records(py::module_& module);

using Given = std::span<PyObject* const>;

// A Python function that calls `function(self, arguments)`. pybind11's dispatch would cost more than these
// do.
template <py::object (*function)(py::handle, Given)>
py::object bare_function(const char* name, py::handle self) {
  const auto entry = +[](PyObject* bound, PyObject* const* given, Py_ssize_t count) -> PyObject* {
    try {
      return function(bound, {given, static_cast<std::size_t>(count)}).release().ptr();
    } catch (const std::exception&) {
      py::detail::try_translate_exceptions();
      return nullptr;
    }
  };
  static PyMethodDef definition{name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)),
                                METH_FASTCALL, nullptr};
  return own(PyCFunction_New(&definition, self.ptr()));
}

template <std::size_t count>
std::array<py::handle, count> unpack(Given given) {
  if (given.size() != count) throw py::type_error("wrong number of arguments");
  std::array<py::handle, count> handles;
  std::ranges::copy(given, handles.begin());
  return handles;
}

inline std::string_view bytes_in(py::handle bytes) {
  if (!PyBytes_Check(bytes.ptr())) throw py::type_error("expected bytes");
  return {PyBytes_AS_STRING(bytes.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

}  // namespace agentcore::python
