// Python values as msgpack, for the journal. agentcore/_journal/codec.py has the format and the reader.
#pragma once

#include "cpython.hpp"

namespace agentcore::python {

void bind_encoding(py::module_& module);

}  // namespace agentcore::python
