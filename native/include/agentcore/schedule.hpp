// Which nodes run next: edges, joins and deferred nodes.
#pragma once

#include <map>
#include <vector>

#include "agentcore/graph.hpp"

namespace agentcore {

// Plain data, so that a host can store it with a checkpoint and bring it back.
struct Schedule {
  struct Arrivals {
    std::vector<bool> seen;  // by slot of the join
    std::size_t count = 0;
  };

  std::vector<NodeId> triggered;  // due by an edge or a goto; an edit decides these afresh
  std::vector<NodeId> released;   // due after a wait (a join, a deferral or a wake); an edit leaves these
  std::vector<NodeId> held;       // deferred nodes that wait for the rest to end
  std::map<JoinId, Arrivals> joins;

  void trigger(const Graph& graph, NodeId node);
  void wake(const Graph& graph, NodeId node);
  // Follows the edges of a node that has run, and tells the joins that it feeds.
  void leave(const Graph& graph, NodeId node);
  void arrive(const Graph& graph, Graph::JoinSlot at);
  // Lets the lowest tier of held nodes go, unless another node is due.
  void release_if_idle(const Graph& graph);
  // Replaces `nodes` with those that are due, each once, in the order of their names.
  void list_due(const Graph& graph, std::vector<NodeId>& nodes) const;
  // Forgets the due nodes, and resets the joins that released them.
  void consume(const Graph& graph);
};

}  // namespace agentcore
