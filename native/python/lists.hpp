// The two looks at a whole conversation that each of its turns needs. In Python they would outweigh the turn.
#pragma once

#include <algorithm>
#include <bitset>
#include <vector>

#include "cpython.hpp"

namespace agentcore::python {

inline bool starts_with(const py::list& items, const py::tuple& first) {
  if (items.size() < first.size()) return false;
  PyObject** const wanted = PySequence_Fast_ITEMS(first.ptr());
  return std::equal(wanted, wanted + first.size(), PySequence_Fast_ITEMS(items.ptr()));
}

// Reads the `id` of one class's instances. If that is a slot, it is looked up only once.
class IdReader {
 public:
  explicit IdReader(py::handle type) : type_(share(type)) {
    if (reinterpret_cast<PyTypeObject*>(type.ptr())->tp_getattro != PyObject_GenericGetAttr) return;
    py::object member = py::getattr(type, name(), py::none());
    if (Py_IS_TYPE(member.ptr(), &PyMemberDescr_Type)) slot_ = std::move(member);
  }

  [[nodiscard]] bool reads(py::handle type) const { return type.is(type_); }

  [[nodiscard]] py::object id_of(py::handle item) const {
    return own(slot_ ? PyMemberDescr_Type.tp_descr_get(slot_.ptr(), item.ptr(), type_.ptr())
                     : PyObject_GetAttr(item.ptr(), name().ptr()));
  }

 private:
  static py::handle name() {
    static const py::handle interned = Names::intern("id");
    return interned;
  }

  py::object type_, slot_;
};

inline bool have_other_ids(const py::list& items, py::handle is_wanted_class, const py::set& ids) {
  // An id whose hash has no mark is neither among them nor "", whose hash is 0.
  std::bitset<256> marks(1);
  const auto mark_of = [&](py::handle id) { return static_cast<std::size_t>(py::hash(id)) % marks.size(); };
  for (const py::handle id : ids) marks.set(mark_of(id));
  std::vector<IdReader> readers;
  for (Py_ssize_t at = 0; at < PyList_GET_SIZE(items.ptr()); ++at) {
    const py::object item = share(PyList_GET_ITEM(items.ptr(), at));
    const py::handle type = py::type::handle_of(item);
    auto reader = std::ranges::find_if(readers, [&](const IdReader& each) { return each.reads(type); });
    if (reader == readers.end()) {
      if (!call(is_wanted_class, type).cast<bool>()) return false;
      reader = readers.emplace(readers.end(), type);
    }
    const py::object id = reader->id_of(item);
    if (PyUnicode_CheckExact(id.ptr()) && !marks[mark_of(id)]) continue;
    if (!py::bool_(id) || ids.contains(id)) return false;
  }
  return true;
}

}  // namespace agentcore::python
