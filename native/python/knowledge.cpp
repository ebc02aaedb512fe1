// Records and filters as dicts. agentcore/_kernel.pyi documents the methods.
#include "knowledge.hpp"

#include "agentcore/knowledge/ranking.hpp"

namespace agentcore::python {
namespace {

using namespace knowledge;

std::size_t first_shown(Kind kind) { return kind == Kind::kTriple ? 1 : 0; }  // A triple's key is made up.

py::dict blank_of(Kind kind) {
  const Schema& schema = schema_of(kind);
  py::dict blank;
  const auto add = [&](std::string_view name) { store(blank, Names::intern(name.data()), py::none()); };
  add("id");
  for (const Field field : schema.fields.subspan(first_shown(kind))) add(kFieldNames[index_of(field)]);
  if (kind == Kind::kTask) add("priority");
  if (!schema.score.empty()) add(schema.score);
  return blank;
}

// Interned once, and never freed.
struct RecordNames {
  RecordNames() {
    for (std::size_t i = 0; i < fields.size(); ++i) fields[i] = Names::intern(kFieldNames[i].data());
    for (std::size_t i = 0; i < kKindCount; ++i) {
      const Schema& schema = schema_of(static_cast<Kind>(i));
      kinds[i] = Names::intern(schema.name.data());
      blanks[i] = blank_of(static_cast<Kind>(i)).release();
      for (const std::string_view standing : schema.standings)
        standings[i].push_back(Names::intern(standing.data()));
    }
  }

  std::array<py::handle, kFieldNames.size()> fields;
  std::array<py::handle, kKindCount> kinds;
  std::array<py::handle, kKindCount> blanks;  // copying one is quicker than growing a dict
  std::array<std::vector<py::handle>, kKindCount> standings;
  py::handle id = Names::intern("id");
  py::handle counts = Names::intern("counts");
  py::handle priority = Names::intern("priority");
  py::handle confidence = Names::intern("confidence");
  py::handle importance = Names::intern("importance");
};

const RecordNames& record_names() {
  static const auto& interned = *new RecordNames;
  return interned;
}

// Good while the string lives.
std::string_view utf8(py::handle text) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (data == nullptr) throw py::error_already_set();
  return {data, static_cast<std::size_t>(size)};
}

// A number or a UUID stands for its text. Of an enum of texts, `str` would give the member's name.
std::string as_text(std::string_view name, py::handle value) {
  if (PyUnicode_Check(value.ptr())) return std::string(utf8(value));
  if (PySequence_Check(value.ptr()) || PyAnySet_Check(value.ptr()) || PyDict_Check(value.ptr())) {
    throw py::type_error(
        std::string(name).append(" is one text, not a ").append(Py_TYPE(value.ptr())->tp_name).append("."));
  }
  return py::str(value);
}

[[noreturn]] void refuse(std::string_view name, const char* rule, py::handle value) {
  PyErr_Clear();
  throw py::value_error(std::string(name).append(rule).append(", not ").append(py::repr(value)).append("."));
}

double as_score(std::string_view name, py::handle value) {
  const double score = PyFloat_AsDouble(value.ptr());  // -1 for what is no number
  if (!(score >= 0 && score <= 1)) refuse(name, " is a number from 0 to 1", value);
  return score;
}

Field field_named(std::string_view name) {
  const auto found = std::ranges::find(kFieldNames, name);
  if (found == kFieldNames.end()) throw py::key_error(std::string(name));
  return static_cast<Field>(found - kFieldNames.begin());
}

Kind kind_named(std::string_view name) {
  for (std::size_t index = 0; index < kKindCount; ++index) {
    if (schema_of(static_cast<Kind>(index)).name == name) return static_cast<Kind>(index);
  }
  throw py::key_error(std::string(name));
}

Record to_record(std::string_view kind, const py::dict& fields) {
  Record record(kind_named(kind));
  for (const auto [key, value] : fields) {
    if (value.is_none()) continue;
    const std::string_view name = utf8(key);
    if (name == "priority") {
      const long long priority = PyLong_AsLongLong(value.ptr());
      if (PyErr_Occurred()) refuse(name, " is a whole number of up to 64 bits", value);
      record.set_priority(priority);
    } else if (name == schema_of(record.kind()).score) {
      record.set_score(as_score(name, value));
    } else {
      const Field field = field_named(name);
      record.set(field, is_opaque(field) ? value.cast<std::string>() : as_text(name, value));
    }
  }
  return record;
}

Filter to_filter(py::handle kind, const py::dict& terms) {
  Filter filter;
  if (!kind.is_none()) filter.kind = kind_named(utf8(kind));
  for (const auto [key, value] : terms) {
    if (value.is_none()) continue;
    const std::string_view name = utf8(key);
    if (name == "key_prefix") {
      filter.key_prefix = as_text(name, value);
    } else if (name == "min_confidence" || name == "min_importance") {
      (name == "min_confidence" ? filter.min_confidence : filter.min_importance) = as_score(name, value);
    } else {
      const auto& [field, text] = filter.equal.emplace_back(field_named(name), as_text(name, value));
      if (field == Field::kLayer) std::ignore = schema_of(Kind::kMemory).standing_of(text);
      if (field == Field::kStatus)
        std::ignore = schema_of(filter.kind.value_or(Kind::kTask)).standing_of(text);
    }
  }
  return filter;
}

// Text is the commonest payload, and reading it here takes a tenth of the time of a call.
py::object to_payload(std::string_view bytes, py::handle decode) {
  const auto head = static_cast<std::uint8_t>(bytes.front());
  const std::size_t start = head >> 5 == 0b101 ? 1
                            : head == 0xd9     ? 2
                            : head == 0xda     ? 3
                                               : SIZE_MAX;  // msgpack's
  if (start > bytes.size()) return call(decode, py::bytes(bytes));
  bytes.remove_prefix(start);
  return own(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogatepass"));
}

py::object to_dict(const Record& record, py::handle decode) {
  const RecordNames& name = record_names();
  const Schema& schema = schema_of(record.kind());
  py::object fields = copy_of(name.blanks[index_of(record.kind())]);
  store(fields, name.id, py::int_(record.id()));
  for (std::size_t slot = first_shown(record.kind()); slot < schema.fields.size(); ++slot) {
    const Field field = schema.fields[slot];
    const std::string_view text = record.text_at(slot);
    const py::handle key = name.fields[index_of(field)];
    if (field == Field::kStatus || field == Field::kLayer) {
      store(fields, key, name.standings[index_of(record.kind())][record.standing()]);
    } else if (!text.empty()) {
      store(fields, key, is_opaque(field) ? to_payload(text, decode) : py::object(py::str(text)));
    }
  }
  if (record.kind() == Kind::kTask) store(fields, name.priority, py::int_(record.priority()));
  if (!schema.score.empty()) {
    store(fields, record.kind() == Kind::kMemory ? name.importance : name.confidence,
          py::float_(record.score()));
  }
  return fields;
}

py::list to_list(const Records& records, py::handle decode) {
  py::list list;
  for (const Record* record : records) list.append(to_dict(*record, decode));
  return list;
}

py::dict to_dict(const Selection& selection, py::handle decode) {
  py::dict result, counts;
  store(result, record_names().counts, counts);
  for (const Kind kind : kIntelligenceKinds) {
    const Records& records = selection[index_of(kind)];
    store(counts, record_names().kinds[index_of(kind)], py::int_(records.size()));
    store(result, record_names().kinds[index_of(kind)], to_list(records, decode));
  }
  return result;
}

Selection only(Kind kind, Records records) {
  Selection selection;
  selection[index_of(kind)] = std::move(records);
  return selection;
}

// Readers take the base by value: decoding calls Python, where another thread may change the original.
template <class Query>
auto reader(Query query) {
  return [query](Base base, const Filter& filter, std::size_t limit, py::handle decode) {
    return to_dict(query(base, filter, limit), decode);
  };
}

py::dict tally(const Base& base, std::string_view kind) {
  const Schema& schema = schema_of(kind_named(kind));
  py::dict counts;
  for (const std::string_view standing : schema.standings) {
    counts[py::str(standing)] = base.count({kind_named(kind), {{schema.fields[1], std::string(standing)}}});
  }
  return counts;
}

}  // namespace

void bind_knowledge(py::module_& module) {
  record_names();
  py::class_<Filter>(module, "KnowledgeFilter").def(py::init(&to_filter));
  py::class_<Base>(module, "KnowledgeBase")
      .def(py::init<>())
      .def("copy", [](Base base) { return base; })
      .def("graph", &Base::graph)
      .def("upsert", [](Base& base, std::string_view kind,
                        const py::dict& fields) { base.upsert(to_record(kind, fields)); })
      .def("merge", &Base::merge)
      .def("count", &Base::count)
      .def("size",
           [](const Base& base, std::string_view kind) { return base.table(kind_named(kind)).size(); })
      .def("tally", tally)
      .def("query", reader(std::mem_fn(&Base::query)))
      .def("focus", reader(focus))
      .def("ranked", reader([](const Base& base, const Filter& filter, std::size_t limit) {
             const Kind kind = filter.kind.value();
             return only(kind, base.table(kind).select({kind, filter}, Order::kRank, limit));
           }))
      .def("supporting_claims", reader([](const Base& base, const Filter& filter, std::size_t limit) {
             return only(Kind::kClaim, supporting_claims(base, filter, limit));
           }))
      .def("action_candidates", reader([](const Base& base, const Filter& filter, std::size_t limit) {
             return only(Kind::kTask, action_candidates(base, filter, limit));
           }))
      .def("related", [](Base base, const Filter& filter, std::size_t hops, std::size_t limit,
                         py::handle decode) { return to_dict(related(base, filter, hops, limit), decode); })
      .def("select",
           [](Base base, const Filter& filter, std::size_t limit, py::handle decode) {
             return to_list(base.query(filter, limit)[index_of(filter.kind.value())], decode);
           })
      .def("neighborhood",
           [](Base base, std::string_view entity, const Filter& filter, std::size_t hops, std::size_t limit,
              py::handle decode) { return to_list(base.neighborhood(entity, filter, hops, limit), decode); })
      .def("has_changed", &Base::has_changed)
      .def("weight", &Base::weight)
      .def("bytes_since",
           [](const Base& base, const Base& earlier) { return py::bytes(base.bytes_since(earlier)); })
      .def("to_bytes", [](const Base& base) { return py::bytes(base.to_bytes()); })
      .def_static("from_bytes", [](const py::bytes& bytes) { return Base::from_bytes(bytes); })
      .def("__repr__", [](const Base& base) {
        std::string text("<KnowledgeBase");
        for (std::size_t index = 0; index < kKindCount; ++index) {
          const auto kind = static_cast<Kind>(index);
          if (base.table(kind).size() == 0) continue;
          text.append(" ")
              .append(schema_of(kind).name)
              .append("=")
              .append(std::to_string(base.table(kind).size()));
        }
        return text.append(">");
      });
}

}  // namespace agentcore::python
