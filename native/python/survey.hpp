// Looks through nested lists and dicts for what msgpack would get wrong, before the codec hands them over.
// Other objects reach the codec's own hook.
#pragma once

#include <algorithm>
#include <span>

#include "cpython.hpp"

namespace agentcore::python {

// From harmless to worst. The codec knows them by number.
enum class Finding : int { kNothing, kMistakenType, kTooDeep, kTooLarge };

struct Survey {
  py::handle mistaken;    // a tuple of the types that msgpack would store as others
  Py_ssize_t bytes_left;  // by an estimate, which counts a shared part each time

  Finding of(PyObject* value, int depth) {
    bytes_left -= PyUnicode_CheckExact(value) ? PyUnicode_GET_LENGTH(value) + 1
                  : PyBytes_CheckExact(value) ? PyBytes_GET_SIZE(value) + 1
                                              : 4;
    if (bytes_left < 0) return Finding::kTooLarge;
    const bool is_list = PyList_CheckExact(value);
    if (!is_list && !PyDict_CheckExact(value))
      return is_mistaken(value) ? Finding::kMistakenType : Finding::kNothing;
    if (depth == 0) return Finding::kTooDeep;
    Finding worst = Finding::kNothing;
    PyObject *key, *item;
    for (Py_ssize_t at = 0; worst <= Finding::kMistakenType;) {
      if (is_list ? at == PyList_GET_SIZE(value) : !PyDict_Next(value, &at, &key, &item)) break;
      if (!is_list) worst = std::max(worst, of(key, 0));
      worst = std::max(worst, of(is_list ? PyList_GET_ITEM(value, at++) : item, depth - 1));
    }
    return worst;
  }

  [[nodiscard]] bool is_mistaken(PyObject* value) const {
    const auto count = static_cast<std::size_t>(PyTuple_GET_SIZE(mistaken.ptr()));
    const std::span types(&PyTuple_GET_ITEM(mistaken.ptr(), 0), count);
    return std::ranges::find(types, reinterpret_cast<PyObject*>(Py_TYPE(value))) != types.end();
  }
};

}  // namespace agentcore::python
