// The digests that chain a journal's records. docs/journal.md says what each covers.
#include <cstdint>
#include <string_view>

#include "journal.hpp"

namespace agentcore::python {
namespace records {

struct Contents {
  std::uint64_t sequence;
  py::handle space, checkpoint, kind, body, previous;
};

std::uint64_t natural_in(py::handle number, std::uint64_t most = UINT64_MAX) {
  const std::uint64_t value = PyLong_AsUnsignedLongLong(number.ptr());
  if (value == UINT64_MAX && PyErr_Occurred()) throw py::error_already_set();
  if (value > most) throw std::overflow_error("a record's field is too large");
  return value;
}

std::string_view text_in(py::handle text) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (data == nullptr) throw py::error_already_set();
  return {data, static_cast<std::size_t>(size)};
}

py::handle sha256;  // hashlib's, which uses the processor's instructions for it

py::object digest_of(const Contents& record) {
  static const py::handle digest = Names::intern("digest");
  if (!sha256) sha256 = py::object(py::module_::import("hashlib").attr("sha256")).release();

  constexpr std::size_t kNumbers = 8 + 8 + 1 + 4;
  const std::string_view previous = bytes_in(record.previous), space = text_in(record.space),
                         body = bytes_in(record.body);
  const py::bytes covered(nullptr, previous.size() + kNumbers + space.size() + body.size());
  char* end = PyBytes_AS_STRING(covered.ptr());
  const auto add = [&](std::string_view part) { end += part.copy(end, part.size()); };
  const auto add_number = [&](std::uint64_t number, int width) {
    while (width-- > 0) *end++ = static_cast<char>(number >> (8 * width));
  };
  add(previous);
  add_number(record.sequence, 8);
  add_number(natural_in(record.checkpoint), 8);
  add_number(natural_in(record.kind, UINT8_MAX), 1);
  add_number(space.size(), 4);
  add(space);
  add(body);
  return own(PyObject_CallMethodNoArgs(call(sha256, covered).ptr(), digest.ptr()));
}

py::object record_digest(py::handle, Given given) {
  const auto [sequence, space, checkpoint, kind, body, previous] = unpack<6>(given);
  return digest_of({natural_in(sequence), space, checkpoint, kind, body, previous});
}

py::object make_record(py::handle record_type, std::initializer_list<py::handle> fields) {
  auto* const type = reinterpret_cast<PyTypeObject*>(record_type.ptr());
  if (!PyType_Check(type) || !PyType_FastSubclass(type, Py_TPFLAGS_TUPLE_SUBCLASS))
    throw py::type_error("expected a named tuple's class");
  py::object record = own(type->tp_alloc(type, std::ssize(fields)));
  Py_ssize_t at = 0;
  for (const py::handle field : fields) PyTuple_SET_ITEM(record.ptr(), at++, field.inc_ref().ptr());
  // It can be in no cycle, and the collector would walk all that a checkpointer keeps in memory.
  PyObject_GC_UnTrack(record.ptr());
  return record;
}

py::object chain(py::handle, Given given) {
  const auto [record_type, last_sequence, last_digest, drafts] = unpack<4>(given);
  std::uint64_t sequence = natural_in(last_sequence);
  py::object head = share(last_digest);
  py::list records;
  for (const py::handle each : py::tuple(share(drafts))) {
    const py::tuple draft(share(each));
    const auto [space, checkpoint, kind, body] =
        unpack<4>({PySequence_Fast_ITEMS(draft.ptr()), draft.size()});
    const py::object previous = head;
    head = digest_of({++sequence, space, checkpoint, kind, body, previous});
    records.append(
        make_record(record_type, {py::int_(sequence), space, checkpoint, kind, body, previous, head}));
  }
  return records;
}

}  // namespace records

void bind_records(py::module_& module) {
  module.attr("record_digest") = bare_function<records::record_digest>("record_digest", module);
  module.attr("chain") = bare_function<records::chain>("chain", module);
}

}  // namespace agentcore::python
