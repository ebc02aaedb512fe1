#include "program.hpp"

#include <pybind11/stl.h>

#include <algorithm>

namespace agentcore::python {
namespace {

// Null for None. The owner keeps the object alive.
py::handle field(py::handle owner, const char* name) {
  const py::object value = owner.attr(name);
  return value.is_none() ? py::handle() : py::handle(value);
}

template <class T>
T read(py::handle owner, const char* name) {
  return owner.attr(name).cast<T>();
}

Program::View read_view(py::handle view, std::size_t key_count) {
  Program::View result{.keys = read<std::vector<KeyId>>(view, "keys"),
                       .has_key = std::vector<bool>(key_count),
                       .managed = read<std::vector<std::pair<py::handle, bool>>>(view, "managed"),
                       .build = field(view, "build"),
                       .is_open = read<bool>(view, "is_open"),
                       .is_root = read<bool>(view, "is_root")};
  for (const KeyId key : result.keys) result.has_key.at(key) = true;
  return result;
}

Program::Callee read_callee(py::handle callee) {
  if (!callee) return {};
  Program::Callee result{
      field(callee, "function"), field(callee, "coroutine_function"), field(callee, "keywords"), {}};
  for (const py::handle provider : callee.attr("providers")) {
    result.providers.push_back(provider.is_none() ? py::handle() : provider);
  }
  return result;
}

py::object task_metadata_of(py::handle node) {
  const Names& name = names();
  py::dict metadata;
  store(metadata, name.metadata_step, py::none());
  store(metadata, name.metadata_node, field(node, "name"));
  store(metadata, name.metadata_triggers, field(node, "triggers"));
  store(metadata, name.metadata_path, field(node, "path"));
  store(metadata, name.metadata_namespace, py::none());
  return metadata;
}

Program::Node read_node(py::handle node) {
  Program::Node result{.spec = node,
                       .name = field(node, "name"),
                       .stored_name = field(node, "stored_name"),
                       .metadata = field(node, "metadata"),
                       .task_metadata = task_metadata_of(node),
                       .action = read_callee(field(node, "action")),
                       .view = read<std::size_t>(node, "view"),
                       .routers = {},
                       .interpret = field(node, "interpret"),
                       .drop = field(node, "drop"),
                       .find_retry = field(node, "find_retry"),
                       .merge = field(node, "merge"),
                       .session = field(node, "session"),
                       .retries = {},
                       .has_awaited_router = false};
  for (const py::handle router : node.attr("routers")) {
    result.routers.push_back({read_callee(field(router, "call")), read<std::size_t>(router, "view"),
                              read<bool>(router, "sees_undeclared"), field(router, "targets"),
                              field(router, "resolve")});
    result.has_awaited_router |= static_cast<bool>(result.routers.back().call.coroutine_function);
  }
  for (const py::handle policy : node.attr("retry_policies")) {
    result.retries.push_back({read<double>(policy, "initial_interval"),
                              read<double>(policy, "backoff_factor"), read<double>(policy, "max_interval"),
                              read<std::uint32_t>(policy, "max_attempts"), read<bool>(policy, "jitter")});
  }
  return result;
}

}  // namespace

Program::Program(py::object source)
    : blueprint(std::move(source)),
      graph(read<bool>(blueprint, "start_computes")),
      input_view(read<std::size_t>(blueprint, "input_view")),
      output_view(read<std::size_t>(blueprint, "output_view")),
      state_view(read<std::size_t>(blueprint, "state_view")),
      is_open(read<bool>(blueprint, "is_open")),
      takes_dicts(read<bool>(blueprint, "takes_dicts")),
      has_partial_views(read<bool>(blueprint, "has_partial_views")),
      knowledge_key(read<KeyId>(blueprint, "knowledge_key")),
      wake(field(blueprint, "wake")),
      key_ids(field(blueprint, "key_ids")),
      node_ids(field(blueprint, "node_ids")),
      command_type(field(blueprint, "command_type")),
      send_type(field(blueprint, "send_type")),
      overwrite_type(field(blueprint, "overwrite_type")),
      pause_type(field(blueprint, "pause_type")),
      exit_type(field(blueprint, "exit_type")) {
  const py::module_ operators = py::module_::import("operator");
  const py::handle add = field(operators, "add"), unite = field(operators, "or_");
  for (const py::handle key : blueprint.attr("keys")) {
    const py::handle reducer = field(key, "reducer");
    keys.push_back({field(key, "name"), reducer, field(key, "initial"), field(key, "prepare"),
                    reducer.is(add), reducer.is(unite)});
    const KeyId id = graph.add_key(static_cast<bool>(reducer));
    if (read<std::string>(key, "lifetime") == "step") graph.expire_after_step(id);
  }
  if (wake) graph.watch(knowledge_key);
  for (const py::handle view : blueprint.attr("views")) views.push_back(read_view(view, keys.size()));
  for (const py::handle node : blueprint.attr("nodes")) {
    nodes.push_back(read_node(node));
    if (nodes.size() == 1) continue;  // the start node, which every Graph has
    graph.add_node(read<std::string>(node, "stored_name"),
                   {.deferral = read<std::uint32_t>(node, "deferral"),
                    .error_handler = read<std::optional<NodeId>>(node, "error_handler"),
                    .has_sessions = static_cast<bool>(nodes.back().session)});
  }
  for (const auto& [from, to] : read<std::vector<std::pair<NodeId, NodeId>>>(blueprint, "edges")) {
    graph.add_edge(from, to);
  }
  for (auto& [from, to] : read<std::vector<std::pair<std::vector<NodeId>, NodeId>>>(blueprint, "joins")) {
    graph.add_join(std::move(from), to);
  }
}

NodeId Program::node_id(py::handle name) const {
  if (PyUnicode_Check(name.ptr())) {
    if (const py::handle id = lookup(node_ids, name)) return static_cast<NodeId>(PyLong_AsLong(id.ptr()));
  }
  return blueprint.attr("node_id")(name).cast<NodeId>();
}

}  // namespace agentcore::python
