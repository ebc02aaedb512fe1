// Python values as msgpack, for the journal. agentcore/_journal/values/codec.py has the format and the
// reader.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "journal.hpp"

namespace agentcore::python {
namespace {

// Appends msgpack's forms, always the shortest that fits.
class Output {
 public:
  [[nodiscard]] std::string_view view() const { return {bytes_.get(), size_}; }
  void raw(std::string_view bytes) { bytes.copy(extend(bytes.size()), bytes.size()); }
  void tag(std::uint64_t byte) { *extend(1) = static_cast<char>(byte); }

  PYBIND11_NOINLINE void reserve(std::size_t capacity) {
    std::unique_ptr<char[]> larger(new char[capacity]);
    view().copy(larger.get(), size_);
    bytes_ = std::move(larger);
    capacity_ = capacity;
  }

  void natural(std::uint64_t value) {
    if (value < 0x80) return tag(value);
    if (value <= UINT32_MAX) return sized(0xcc, value);
    tagged(0xcf, value, 8);
  }

  void integer(std::int64_t value) {
    const auto bits = static_cast<std::uint64_t>(value);
    if (value >= 0) return natural(bits);
    if (value >= -32) return tag(bits);
    if (value >= INT8_MIN) return tagged(0xd0, bits, 1);
    if (value >= INT16_MIN) return tagged(0xd1, bits, 2);
    if (value >= INT32_MIN) return tagged(0xd2, bits, 4);
    tagged(0xd3, bits, 8);
  }

  void real(double value) { tagged(0xcb, std::bit_cast<std::uint64_t>(value), 8); }

  void text(std::string_view utf8) {
    utf8.size() < 32 ? tag(0xa0 + utf8.size()) : sized(0xd9, utf8.size());
    raw(utf8);
  }

  void binary(std::string_view bytes) {
    sized(0xc4, bytes.size());
    raw(bytes);
  }

  void extension(std::uint8_t code, std::string_view payload) {
    const std::size_t size = payload.size();
    const bool is_fixed = size <= 16 && std::has_single_bit(size);
    is_fixed ? tag(0xd4 + static_cast<unsigned>(std::countr_zero(size))) : sized(0xc7, size);
    tag(code);
    raw(payload);
  }

  void list_header(std::size_t count) { counted(0x90, 0xdc, count); }
  void map_header(std::size_t count) { counted(0x80, 0xde, count); }

 private:
  // Where that many more bytes go. Most parts have a few, and std::string would make a call for each part.
  char* extend(std::size_t count) {
    if (count > capacity_ - size_) [[unlikely]]
      reserve(std::max(2 * capacity_, size_ + count + 16));
    return bytes_.get() + std::exchange(size_, size_ + count);
  }

  void tagged(std::uint64_t first, std::uint64_t value, std::size_t width) {
    char* end = extend(1 + width);
    *end++ = static_cast<char>(first);
    while (width-- > 0) *end++ = static_cast<char>(value >> (8 * width));
  }

  // The forms for 1, 2 and 4 bytes have consecutive tags.
  void sized(std::uint64_t first, std::uint64_t size) {
    if (size <= UINT8_MAX) return tagged(first, size, 1);
    size <= UINT16_MAX ? tagged(first + 1, size, 2) : tagged(first + 2, size, 4);
  }

  void counted(std::uint64_t fixed, std::uint64_t first, std::size_t count) {
    if (count < 16) return tag(fixed + count);
    count <= UINT16_MAX ? tagged(first, count, 2) : tagged(first + 1, count, 4);
  }

  std::unique_ptr<char[]> bytes_;
  std::size_t size_ = 0, capacity_ = 0;
};

constexpr std::uint8_t kSortedMap = 0, kObject = 1;  // extensions' codes

// What Python knows as an Encoder. agentcore/_kernel.pyi documents the fields.
struct Rules {
  Rules(py::object dump, py::object refusal, int max_container_depth, int max_object_depth,
        std::size_t max_bytes, bool sorts_maps)
      : dump(std::move(dump)),
        refusal(std::move(refusal)),
        max_container_depth(max_container_depth),
        max_object_depth(max_object_depth),
        max_bytes(max_bytes),
        sorts_maps(sorts_maps) {}

  void traverse(const auto& show) const {
    show(dump);
    show(refusal);
  }

  py::object dump, refusal;
  int max_container_depth, max_object_depth;
  std::size_t max_bytes;
  bool sorts_maps;
};

// Of one value.
class Encoding {
 public:
  explicit Encoding(const Rules& rules) : rules_(rules), bytes_left_(rules.max_bytes) {}

  void write_whole(Output& out, const py::object& value, int depth = 0) {
    weigh(value.ptr(), depth);
    write(out, value.ptr(), depth);
  }

 private:
  struct Known {
    py::object object;  // keeps its address taken
    Output payload;
  };

  // A few lists that share their parts can stand for terabytes. Refusing those must not wait for the writing.
  void weigh(PyObject* value, int depth) {
    const Py_ssize_t size = PyUnicode_CheckExact(value) ? PyUnicode_GET_LENGTH(value) + 1
                            : PyBytes_CheckExact(value) ? PyBytes_GET_SIZE(value) + 1
                                                        : 4;
    spend(static_cast<std::size_t>(size));
    if (PyList_CheckExact(value) || PyDict_CheckExact(value)) weigh_items(value, inside(depth));
  }

  PYBIND11_NOINLINE void weigh_items(PyObject* container, int depth) {
    if (PyList_CheckExact(container)) {
      for (Py_ssize_t at = 0; at < PyList_GET_SIZE(container); ++at)
        weigh(PyList_GET_ITEM(container, at), depth);
      return;
    }
    PyObject *key, *item;
    for (Py_ssize_t at = 0; PyDict_Next(container, &at, &key, &item);) {
      weigh(key, depth);
      weigh(item, depth);
    }
  }

  // It only picks the form, and so is small enough to go inside the loops over items.
  void write(Output& out, PyObject* value, int depth) {
    if (value == Py_None) return out.tag(0xc0);
    if (PyBool_Check(value)) return out.tag(value == Py_True ? 0xc3 : 0xc2);
    if (PyUnicode_CheckExact(value)) return write_text(out, value);
    if (PyList_CheckExact(value)) return write_list(out, value, inside(depth));
    write_other(out, value, depth);
  }

  PYBIND11_NOINLINE void write_other(Output& out, PyObject* value, int depth) {
    if (PyBytes_CheckExact(value)) return out.binary(bytes_in(value));
    if (PyFloat_CheckExact(value)) return out.real(PyFloat_AS_DOUBLE(value));
    if (PyDict_CheckExact(value)) return write_dict(out, value, inside(depth));
    if (!PyLong_CheckExact(value) || !write_integer(out, value)) write_object(out, share(value));
  }

  PYBIND11_NOINLINE static void write_text(Output& out, PyObject* text) {
    if (PyUnicode_IS_COMPACT_ASCII(text)) {
      const auto size = static_cast<std::size_t>(PyUnicode_GET_LENGTH(text));
      return out.text({static_cast<const char*>(PyUnicode_DATA(text)), size});
    }
    const py::object utf8 = own(PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass"));
    out.text(bytes_in(utf8.ptr()));
  }

  // False if it needs more than 64 bits.
  static bool write_integer(Output& out, PyObject* integer) {
    int overflow = 0;
    const long long value = PyLong_AsLongLongAndOverflow(integer, &overflow);
    if (overflow == 0) {
      out.integer(value);
      return true;
    }
    const unsigned long long natural = PyLong_AsUnsignedLongLong(integer);
    if (PyErr_Occurred()) {
      PyErr_Clear();
      return false;
    }
    out.natural(natural);
    return true;
  }

  PYBIND11_NOINLINE void write_list(Output& out, PyObject* list, int depth) {
    const Py_ssize_t count = PyList_GET_SIZE(list);
    out.list_header(static_cast<std::size_t>(count));
    if (count == 0) return;
    const py::object held = share(list);  // A `dump` can run code that lets go of it.
    for (Py_ssize_t at = 0; at < count; ++at) {
      write(out, PyList_GET_ITEM(list, at), depth);
      expect_unchanged(PyList_GET_SIZE(list) == count);
    }
  }

  PYBIND11_NOINLINE void write_dict(Output& out, PyObject* dict, int depth) {
    const auto count = static_cast<std::size_t>(PyDict_GET_SIZE(dict));
    const py::object held = share(dict);
    std::vector<Output> pairs;
    if (!rules_.sorts_maps) out.map_header(count);
    std::size_t written = 0;
    PyObject *key, *borrowed;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &borrowed); ++written) {
      const py::object item = share(borrowed);
      Output& target = rules_.sorts_maps ? pairs.emplace_back() : out;
      if (rules_.sorts_maps) target.list_header(2);
      write(target, key, depth);
      write(target, item.ptr(), depth);
    }
    expect_unchanged(written == count);
    if (!rules_.sorts_maps) return;
    Output payload;
    write_sorted(payload, pairs);
    out.extension(kSortedMap, payload.view());
  }

  // A set's items go in the order of their encodings, which is the same in any process.
  void write_set(Output& out, const py::object& set, int depth) {
    std::vector<Output> items;
    for (const py::handle item : set) write_whole(items.emplace_back(), share(item), depth);
    out.list_header(items.size());
    write_sorted(out, items);
  }

  static void write_sorted(Output& out, std::vector<Output>& parts) {
    std::ranges::sort(parts, {}, &Output::view);
    for (const Output& part : parts) out.raw(part.view());
  }

  // Objects that share their parts would double the work at each depth, so each is encoded once.
  PYBIND11_NOINLINE void write_object(Output& out, const py::object& value) {
    if (object_depth_ == rules_.max_object_depth) refuse("objects");
    const auto [known, is_new] = known_.try_emplace({value.ptr(), object_depth_}, Known{value, {}});
    Output& payload = known->second.payload;
    const std::size_t bytes_left = bytes_left_;
    if (is_new) {
      ++object_depth_;
      write_payload(payload, value);
      --object_depth_;
    }
    bytes_left_ = bytes_left;
    spend(payload.view().size());
    out.extension(kObject, payload.view());
  }

  // `[type name, data]`.
  void write_payload(Output& out, const py::object& value) {
    const bool is_tuple = PyTuple_CheckExact(value.ptr());
    if (!is_tuple && !PyAnySet_CheckExact(value.ptr())) return write_whole(out, call(rules_.dump, value));
    out.list_header(2);
    out.text(Py_TYPE(value.ptr())->tp_name);
    is_tuple ? write_whole(out, py::list(value), 1) : write_set(out, value, 2);
  }

  [[nodiscard]] int inside(int depth) const {
    if (depth == rules_.max_container_depth) refuse("containers");
    return depth + 1;
  }

  void spend(std::size_t bytes) {
    if (bytes > bytes_left_) refuse("bytes");
    bytes_left_ -= bytes;
  }

  static void expect_unchanged(bool is_unchanged) {
    if (!is_unchanged) throw std::runtime_error("a list or a dict changed size while it was being saved");
  }

  [[noreturn]] void refuse(const char* limit) const {
    const py::object error = call(rules_.refusal, py::str(limit));
    py::set_error(py::type::of(error), error);
    throw py::error_already_set();
  }

  const Rules& rules_;
  std::size_t bytes_left_;  // by an estimate, which counts a shared part each time
  int object_depth_ = 0;
  std::map<std::pair<PyObject*, int>, Known> known_;
};

py::object encode(Rules& rules, py::object value) {
  Output out;
  out.reserve(256);
  Encoding(rules).write_whole(out, value);
  return py::bytes(out.view());
}

}  // namespace

void bind_encoding(py::module_& module) {
  using Type = BareType<Rules>;
  static PyMethodDef methods[] = {Type::method<encode>("encode"), {}};
  Type::bind<py::object, py::object, int, int, std::size_t, bool>(module, "agentcore._kernel.Encoder",
                                                                  {Py_tp_methods, methods});
}

}  // namespace agentcore::python
