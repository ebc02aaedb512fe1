// The two looks at a whole conversation that each of its turns needs. In Python they would outweigh the turn.
#pragma once

#include <algorithm>

#include "cpython.hpp"

namespace agentcore::python {

inline bool starts_with(const py::list& items, const py::tuple& first) {
  if (items.size() < first.size()) return false;
  PyObject** const wanted = PySequence_Fast_ITEMS(first.ptr());
  return std::equal(wanted, wanted + first.size(), PySequence_Fast_ITEMS(items.ptr()));
}

inline bool have_other_ids(const py::list& items, py::handle is_wanted_class, const py::set& ids) {
  static const py::handle id_name = Names::intern("id");
  py::object wanted_class;
  for (Py_ssize_t at = 0; at < PyList_GET_SIZE(items.ptr()); ++at) {
    const py::object item = share(PyList_GET_ITEM(items.ptr(), at));
    if (const py::handle type = py::type::handle_of(item); !type.is(wanted_class)) {
      if (!call(is_wanted_class, type).cast<bool>()) return false;
      wanted_class = share(type);
    }
    const py::object id = own(PyObject_GetAttr(item.ptr(), id_name.ptr()));
    if (!py::bool_(id) || ids.contains(id)) return false;
  }
  return true;
}

}  // namespace agentcore::python
