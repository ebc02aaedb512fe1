// The digests that chain a journal's records. docs/journal.md says what each covers.
#pragma once

#include <cstdint>
#include <string_view>

#include "cpython.hpp"

namespace agentcore::python {

inline py::object record_digest(std::uint64_t sequence, const py::str& name, std::uint64_t checkpoint,
                                std::uint8_t kind, const py::bytes& body, const py::bytes& previous) {
  // Python's uses the processor's instructions for it. Never freed, like the names.
  static const py::handle digest = Names::intern("digest");
  static py::handle sha256;
  if (!sha256) sha256 = py::object(py::module_::import("hashlib").attr("sha256")).release();

  const auto space = name.cast<std::string_view>();
  constexpr std::size_t kNumbers = 8 + 8 + 1 + 4;
  const std::string_view first = previous, last = body;
  const py::bytes covered(nullptr, first.size() + kNumbers + space.size() + last.size());
  char* end = PyBytes_AS_STRING(covered.ptr());
  const auto add = [&](std::string_view part) { end += part.copy(end, part.size()); };
  const auto add_number = [&](std::uint64_t number, int width) {
    while (width-- > 0) *end++ = static_cast<char>(number >> (8 * width));
  };
  add(first);
  add_number(sequence, 8);
  add_number(checkpoint, 8);
  add_number(kind, 1);
  add_number(space.size(), 4);
  add(space);
  add(last);
  return own(PyObject_CallMethodNoArgs(call(sha256, covered).ptr(), digest.ptr()));
}

inline py::list chain(py::handle record_type, std::uint64_t sequence, py::object head, py::handle drafts) {
  auto* const type = reinterpret_cast<PyTypeObject*>(record_type.ptr());
  if (!PyType_Check(type) || !PyType_IsSubtype(type, &PyTuple_Type)) throw py::type_error("expected Record");
  py::list records;
  for (const py::handle draft : drafts) {
    const auto [space, checkpoint, kind, body] =
        draft.cast<std::tuple<py::str, py::int_, py::int_, py::bytes>>();
    const py::object previous = head;
    head = record_digest(++sequence, space, checkpoint.cast<std::uint64_t>(), kind.cast<std::uint8_t>(), body,
                         previous);
    const py::int_ number(sequence);
    const py::handle fields[] = {number, space, checkpoint, kind, body, previous, head};
    const py::object record = own(type->tp_alloc(type, std::ssize(fields)));
    for (Py_ssize_t at = 0; at < std::ssize(fields); ++at)
      PyTuple_SET_ITEM(record.ptr(), at, fields[at].inc_ref().ptr());
    // It can be in no cycle, and the collector would walk all that a checkpointer keeps in memory.
    PyObject_GC_UnTrack(record.ptr());
    records.append(record);
  }
  return records;
}

}  // namespace agentcore::python
