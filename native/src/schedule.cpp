#include "agentcore/schedule.hpp"

#include <algorithm>

namespace agentcore {
namespace {

std::uint32_t deferral(const Graph& graph, NodeId node) { return graph.node(node).options.deferral; }

void hold(Schedule& schedule, NodeId node) {
  std::erase(schedule.released, node);
  if (std::ranges::find(schedule.held, node) == schedule.held.end()) schedule.held.push_back(node);
}

}  // namespace

void Schedule::trigger(const Graph& graph, NodeId node) {
  if (deferral(graph, node) > 0) {
    hold(*this, node);
  } else if (triggered.empty() || triggered.back() != node) {
    triggered.push_back(node);
  }
}

void Schedule::wake(const Graph& graph, NodeId node) {
  if (deferral(graph, node) > 0) {
    hold(*this, node);
  } else {
    released.push_back(node);
  }
}

void Schedule::leave(const Graph& graph, NodeId node) {
  const Graph::Node& source = graph.node(node);
  for (const NodeId target : source.edges) trigger(graph, target);
  for (const Graph::JoinSlot slot : source.feeds) arrive(graph, slot);
}

void Schedule::arrive(const Graph& graph, Graph::JoinSlot at) {
  const Graph::Join& join = graph.join(at.join);
  Arrivals& arrivals = joins[at.join];
  arrivals.seen.resize(join.sources.size());
  if (arrivals.seen.at(at.slot)) return;
  arrivals.seen[at.slot] = true;
  if (++arrivals.count == join.sources.size()) wake(graph, join.target);
}

void Schedule::release_if_idle(const Graph& graph) {
  if (held.empty() || !triggered.empty() || !released.empty()) return;
  const auto tier_of = [&](NodeId node) { return deferral(graph, node); };
  const std::uint32_t lowest = tier_of(std::ranges::min(held, {}, tier_of));
  const auto is_lowest = [&](NodeId node) { return tier_of(node) == lowest; };
  std::ranges::copy_if(held, std::back_inserter(released), is_lowest);
  std::erase_if(held, is_lowest);
}

void Schedule::list_due(const Graph& graph, std::vector<NodeId>& nodes) const {
  nodes = triggered;
  nodes.insert(nodes.end(), released.begin(), released.end());
  if (nodes.size() < 2) return;
  std::ranges::sort(nodes, {}, [&](NodeId node) -> const std::string& { return graph.node(node).name; });
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
}

void Schedule::consume(const Graph& graph) {
  for (const NodeId node : released) {
    for (const JoinId join : graph.node(node).awaits) {
      const auto found = joins.find(join);
      if (found != joins.end() && found->second.count == found->second.seen.size()) joins.erase(found);
    }
  }
  triggered.clear();
  released.clear();
}

}  // namespace agentcore
