#include "agentcore/graph.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace agentcore {
namespace {

void require_node(const Graph& graph, NodeId id) {
  if (id >= graph.node_count()) throw std::out_of_range("the graph has no node " + std::to_string(id));
}

}  // namespace

std::optional<double> RetryPolicy::delay_after(std::uint32_t attempt, Id task) const {
  if (attempt >= max_attempts) return std::nullopt;
  const double noise = jitter ? std::ldexp(static_cast<double>(task.derive(attempt).low >> 11), -53) : 0;
  return std::min(max_interval, initial_interval * std::pow(backoff_factor, attempt - 1)) + noise;
}

Graph::Graph(bool start_computes) : start_computes_(start_computes) { add_node("__start__"); }

KeyId Graph::add_key(bool reduced) {
  reduced_.push_back(reduced);
  return static_cast<KeyId>(reduced_.size() - 1);
}

NodeId Graph::add_node(std::string name, NodeOptions options) {
  const Id name_id = Id{}.derive(name);
  nodes_.push_back({std::move(name), name_id, options});
  return static_cast<NodeId>(nodes_.size() - 1);
}

void Graph::add_edge(NodeId source, NodeId target) {
  require_node(*this, source);
  require_node(*this, target);
  nodes_[source].edges.push_back(target);
}

JoinId Graph::add_join(std::vector<NodeId> sources, NodeId target) {
  require_node(*this, target);
  for (const NodeId source : sources) require_node(*this, source);
  const auto id = static_cast<JoinId>(joins_.size());
  for (std::uint32_t slot = 0; slot < sources.size(); ++slot)
    nodes_[sources[slot]].feeds.push_back({id, slot});
  nodes_[target].awaits.push_back(id);
  joins_.push_back({std::move(sources), target});
  return id;
}

}  // namespace agentcore
