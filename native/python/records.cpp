// The digests that chain a journal's records. agentcore/_journal/__init__.py says what each covers.
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <tuple>

#include "journal.hpp"

namespace agentcore::python {
namespace {

class Chain {
 public:
  Chain(py::object record_type, py::object sha256)
      : record_type_(std::move(record_type)), sha256_(std::move(sha256)) {
    if (!PyType_Check(record_type_.ptr()) || !PyType_IsSubtype(type(), &PyTuple_Type))
      throw py::type_error("expected a named tuple's class");
  }

  py::object digest_of(std::uint64_t sequence, std::string_view space, std::uint64_t checkpoint,
                       std::uint8_t kind, py::handle body_object, py::handle previous_object) const {
    static const py::handle digest = Names::intern("digest");
    constexpr std::size_t kNumbers = 8 + 8 + 1 + 4;
    const std::string_view previous = bytes_in(previous_object), body = bytes_in(body_object);
    const py::bytes covered(nullptr, previous.size() + kNumbers + space.size() + body.size());
    char* end = PyBytes_AS_STRING(covered.ptr());
    const auto add = [&](std::string_view part) { end += part.copy(end, part.size()); };
    const auto add_number = [&](std::uint64_t number, int width) {
      while (width-- > 0) *end++ = static_cast<char>(number >> (8 * width));
    };
    add(previous);
    add_number(sequence, 8);
    add_number(checkpoint, 8);
    add_number(kind, 1);
    add_number(space.size(), 4);
    add(space);
    add(body);
    return own(PyObject_CallMethodNoArgs(call(sha256_, covered).ptr(), digest.ptr()));
  }

  py::list link(std::uint64_t sequence, py::object head, py::object drafts) const {
    py::list records;
    const auto add = [&](py::handle space, py::handle checkpoint, py::handle kind, py::handle body) {
      const py::object previous = head;
      head = digest_of(++sequence, utf8_of(space), argument<std::uint64_t>(checkpoint),
                       argument<std::uint8_t>(kind), body, previous);
      records.append(record_of({py::int_(sequence), space, checkpoint, kind, body, previous, head}));
    };
    for (const py::handle each : py::tuple(drafts)) {
      std::apply(add, fields_of<4>(each));
    }
    return records;
  }

  void traverse(const auto& show) const {
    show(record_type_);
    show(sha256_);
  }

 private:
  [[nodiscard]] PyTypeObject* type() const { return reinterpret_cast<PyTypeObject*>(record_type_.ptr()); }

  [[nodiscard]] py::object record_of(std::initializer_list<py::handle> fields) const {
    py::object record = own(type()->tp_alloc(type(), std::ssize(fields)));
    Py_ssize_t at = 0;
    for (const py::handle field : fields) PyTuple_SET_ITEM(record.ptr(), at++, field.inc_ref().ptr());
    // It can be in no cycle, and the collector would walk all that a checkpointer keeps in memory.
    PyObject_GC_UnTrack(record.ptr());
    return record;
  }

  py::object record_type_, sha256_;
};

}  // namespace

void bind_records(py::module_& module) {
  using Type = BareType<Chain>;
  static PyMethodDef methods[] = {
      Type::method<&Chain::digest_of>("digest_of"), Type::method<&Chain::link>("link"), {}};
  Type::bind<py::object, py::object>(module, "agentcore._kernel.Chain", {Py_tp_methods, methods});
}

}  // namespace agentcore::python
