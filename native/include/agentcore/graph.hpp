// The shape of a graph, as dense integer tables. What nodes and reducers compute is the host's business.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agentcore/id.hpp"

namespace agentcore {

using NodeId = std::uint32_t;
using KeyId = std::uint32_t;
using JoinId = std::uint32_t;

// The node that receives a run's input. Every graph has it.
inline constexpr NodeId kStart = 0;

struct RetryPolicy {
  double initial_interval = 0.5;
  double backoff_factor = 2;
  double max_interval = 128;
  std::uint32_t max_attempts = 3;
  bool jitter = true;  // adds up to a second, which differs from task to task

  // Seconds to wait after the `attempt`th try has failed, or nothing if that try was the last.
  [[nodiscard]] std::optional<double> delay_after(std::uint32_t attempt, Id task) const;
};

struct NodeOptions {
  // Above zero, a triggered node is held until nothing else can run. Lower tiers are released first.
  std::uint32_t deferral = 0;
  // Runs in the place of a task of this node that has failed for good.
  std::optional<NodeId> error_handler = {};
  // Tasks of this node that the host gives the same session run one after another.
  bool has_sessions = false;
};

// Build a graph on one thread. After that any number of runs, on any threads, may share it; it must
// outlive them. An id that this graph did not hand out throws std::out_of_range.
class Graph {
 public:
  struct JoinSlot {
    JoinId join;
    std::uint32_t slot;
  };
  struct Node {
    std::string name;
    Id name_id;
    NodeOptions options;
    std::vector<NodeId> edges = {};
    std::vector<JoinSlot> feeds = {};
    std::vector<JoinId> awaits = {};
  };
  struct Join {
    std::vector<NodeId> sources;
    NodeId target;
  };

  // By default the start node only routes: the input stands in for its result. If it `start_computes`,
  // it is a node like any other, which is given the input.
  explicit Graph(bool start_computes = false);

  // Writes to a reduced key are folded into its value. A plain key takes one write a step.
  KeyId add_key(bool reduced);
  // The key loses its value in each step that does not write it.
  void expire_after_step(KeyId key) { step_keys_.push_back(key); }
  NodeId add_node(std::string name, NodeOptions options = {});
  void add_edge(NodeId source, NodeId target);
  // `target` runs once all `sources` have, in whichever steps.
  JoinId add_join(std::vector<NodeId> sources, NodeId target);

  // After each commit, the host is asked which nodes the change to this key wakes; see Host::wake.
  void watch(KeyId key) { watched_ = key; }

  [[nodiscard]] std::optional<KeyId> watched() const { return watched_; }
  [[nodiscard]] bool start_computes() const { return start_computes_; }
  [[nodiscard]] std::size_t key_count() const { return reduced_.size(); }
  // A run may use keys past the graph's own. Those are plain.
  [[nodiscard]] bool is_reduced(KeyId key) const { return key < reduced_.size() && reduced_[key]; }
  [[nodiscard]] const std::vector<KeyId>& step_keys() const { return step_keys_; }
  [[nodiscard]] std::size_t node_count() const { return nodes_.size(); }
  [[nodiscard]] const Node& node(NodeId id) const { return nodes_.at(id); }
  [[nodiscard]] const Join& join(JoinId id) const { return joins_.at(id); }

 private:
  bool start_computes_;
  std::optional<KeyId> watched_;
  std::vector<bool> reduced_;
  std::vector<KeyId> step_keys_;
  std::vector<Node> nodes_;
  std::vector<Join> joins_;
};

}  // namespace agentcore
