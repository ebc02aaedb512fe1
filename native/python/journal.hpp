// What the journal does at every step: it encodes values (encoding.cpp) and chains records (records.cpp).
#pragma once

#include <string_view>

#include "bare_type.hpp"

namespace agentcore::python {

void bind_encoding(py::module_& module);
void bind_records(py::module_& module);

inline std::string_view bytes_in(py::handle bytes) {
  if (!PyBytes_Check(bytes.ptr())) throw py::type_error("expected bytes");
  return {PyBytes_AS_STRING(bytes.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

}  // namespace agentcore::python
