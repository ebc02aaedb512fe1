// Adds `KnowledgeBase` and `KnowledgeFilter` to the module.
#pragma once

#include "cpython.hpp"

namespace agentcore::python {

void bind_knowledge(py::module_& module);

}  // namespace agentcore::python
