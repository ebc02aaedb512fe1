// A compiled graph: the kernel's tables, and beside them the Python objects that the step loop calls.
//
// It is read once from a Blueprint (agentcore/_runtime/blueprint.py), which documents every field. The
// blueprint is frozen and owns those objects, so the handles here borrow.
#pragma once

#include <vector>

#include "agentcore/graph.hpp"
#include "cpython.hpp"

namespace agentcore::python {

struct Program {
  struct Key {
    py::handle name, reducer, initial, prepare;
    bool adds, unites;  // the reducer is operator.add, or operator.or_
  };
  struct View {
    std::vector<KeyId> keys;
    std::vector<bool> has_key;
    std::vector<std::pair<py::handle, bool>> managed;
    py::handle build;
    bool is_open, is_root;

    [[nodiscard]] bool shows(KeyId key) const { return key < has_key.size() ? has_key[key] : is_open; }
  };
  struct Callee {
    py::handle function, coroutine_function, keywords;
    std::vector<py::handle> providers;  // a null one stands for the config
  };
  struct Router {
    Callee call;
    std::size_t view;
    bool sees_undeclared;
    py::handle targets, resolve;
  };
  struct Node {
    py::handle spec, name, stored_name, metadata;
    py::object task_metadata;  // what the runtime adds to a task's metadata, less what differs between tasks
    Callee action;
    std::size_t view;
    std::vector<Router> routers;
    py::handle interpret, drop, find_retry, merge, session;
    std::vector<RetryPolicy> retries;
    bool has_awaited_router;
  };

  explicit Program(py::object blueprint);

  // Throws the blueprint's error for a name that the graph lacks.
  [[nodiscard]] NodeId node_id(py::handle name) const;

  void traverse(const auto& visit) const { visit(blueprint); }

  py::object blueprint;
  Graph graph;
  std::vector<Key> keys;
  std::vector<View> views;
  std::vector<Node> nodes;
  std::size_t input_view, output_view, state_view;
  bool is_open, takes_dicts, has_partial_views;
  KeyId knowledge_key;
  py::handle wake;
  py::handle key_ids, node_ids;
  py::handle command_type, send_type, overwrite_type, pause_type, exit_type;
};

}  // namespace agentcore::python
