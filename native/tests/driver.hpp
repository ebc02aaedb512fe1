// A small, complete host for the tests. Values are strings, and checkpoints go into a vector.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "agentcore/run.hpp"
#include "check.hpp"

using namespace agentcore;
using Text = std::optional<std::string>;
using Job = Task<Text>;

inline constexpr KeyId kLog = 0;   // reduced, by joining with spaces
inline constexpr KeyId kNote = 1;  // plain

// Thrown by a node to pause.
struct Question {};

inline void append(std::string& text, const std::string& word, const char* separator = " ") {
  text += (text.empty() ? "" : separator) + word;
}

// A graph and what its nodes do. Each task writes its label to the log, then runs its node's body. The
// input or an edit takes the place of both. The router runs in either case.
struct Flow {
  using Action = std::function<void(Job&)>;

  // Each list is a path from the start node.
  Flow(std::initializer_list<std::initializer_list<const char*>> paths = {}) {
    graph.add_key(/*reduced=*/true);
    graph.add_key(/*reduced=*/false);
    for (const auto& names : paths) path(names);
  }

  void path(std::initializer_list<const char*> names) {
    NodeId last = kStart;
    for (const char* name : names) {
      const NodeId next = node(name);
      graph.add_edge(std::exchange(last, next), next);
    }
  }

  // Adds the node if it is new.
  NodeId node(const std::string& name, NodeOptions options = {}) {
    for (NodeId id = 0; id < graph.node_count(); ++id) {
      if (graph.node(id).name == name) return id;
    }
    return graph.add_node(name, options);
  }

  void on(const std::string& name, Action body) { bodies[node(name)] = std::move(body); }

  void writes(const std::string& name, KeyId key, Text value, WriteMode mode = WriteMode::kUpdate) {
    on(name, [=](Job& task) { task.outcome.writes.push_back({key, value, mode}); });
  }

  // Until `answered`, the node pauses: in every task, or only in the Send with this input.
  void asks(const std::string& name, Text input = {}) {
    on(name, [=, this](Job& task) {
      if (!answered && task.input == input) throw Question{};
    });
  }

  // Gives `source` a router that makes a Send for each pair of a node and an input.
  void sends(const std::string& source, std::initializer_list<std::pair<const char*, const char*>> pairs) {
    std::vector<Send<Text>> made;
    for (const auto& [name, input] : pairs) made.push_back({node(name), input, node(source)});
    routers[node(source)] = [made](Job& task) { task.outcome.sends = made; };
  }

  // "name", or for a Send "name:input".
  [[nodiscard]] std::string label(const Job& task) const {
    return graph.node(task.performer).name + (task.input ? ':' + *task.input : "");
  }

  Graph graph;
  std::map<NodeId, Action> bodies;
  std::map<NodeId, Action> routers;
  std::optional<RetryPolicy> retry;
  bool answered = false;
};

struct Checkpoint {
  Source source;
  Position position;
  Agenda<Text> agenda;
  Text log;
  Text note;
  std::vector<KeyId> written;
  std::map<std::size_t, Job> finished = {};  // by place in the step
};

using History = std::vector<Checkpoint>;

// One run. Given a history, it restores checkpoint `from` (or else the newest) and adds to that history.
class Driver : public Host<Text> {
 public:
  explicit Driver(Flow& flow) : run(flow.graph, *this), flow_(flow), history_(own_history_) {}

  Driver(Flow& flow, History& history, std::optional<std::size_t> from = {}, Id origin = {})
      : run(flow.graph, *this, origin), flow_(flow), history_(history) {
    if (history.empty()) return;
    current_ = from.value_or(history.size() - 1);
    const Checkpoint& saved = history.at(current_);
    run.state().set(kLog, saved.log);
    run.state().set(kNote, saved.note);
    run.restore(saved.position, saved.agenda, history.back().position.ordinal);
    for (const auto& [place, task] : saved.finished)
      run.recall(run.step().tasks()[place], task.performer, task.outcome);
  }

  Stop start(const std::string& input = "") {
    run.begin(input);
    return run.advance();
  }

  // Edits the state as these nodes, each of which logs "edited".
  void edit(std::initializer_list<const char*> names) {
    std::vector<std::pair<NodeId, Text>> results;
    for (const char* name : names) results.emplace_back(flow_.node(name), "edited");
    is_editing_ = true;
    run.edit(results);
    CHECK_EQ(run.advance(), Stop::kDone);
    is_editing_ = false;
  }

  [[nodiscard]] Text log() { return run.state().get(kLog); }
  [[nodiscard]] Text note() { return run.state().get(kNote); }

  // The planned tasks that have not finished.
  [[nodiscard]] std::string next() {
    std::string labels;
    for (const Job& task : run.step().tasks()) {
      if (task.status != TaskStatus::kDone) append(labels, flow_.label(task));
    }
    return labels;
  }

  [[nodiscard]] Job& task(const std::string& label) {
    for (Job& task : run.step().tasks()) {
      if (flow_.label(task) == label) return task;
    }
    throw std::out_of_range("the step has no task " + label);
  }

  // Runs a claimed task until it settles.
  void perform(Job& task) {
    try {
      attempt(task);
      run.step().finish(task);
      if (!is_editing_) history_[current_].finished[place(task)] = task;
    } catch (const Question&) {
      run.step().pause(task, "why?");
    } catch (const std::runtime_error& error) {
      const RetryPolicy* policy = flow_.retry ? &*flow_.retry : nullptr;
      if (run.step().recover(task, run.task_id(task), error.what(), policy)) return perform(task);
      run.step().fail(task, error.what());
    }
  }

  void dispatch() override {
    // The input and edits are always taken at once.
    if (by_hand && !run.step().tasks().front().stand_in) return;
    while (Job* task = run.step().claim()) perform(*task);
  }

  Text reduce(KeyId, const Text& current, const Text& update) override {
    ++reductions;
    if (update == "poison") throw std::invalid_argument("poison");
    return *current + ' ' + *update;
  }

  Text merge(NodeId node, KeyId, const Text& current, const Text& update) override {
    return current.value_or("") + flow_.graph.node(node).name + '=' + *update + ';';
  }

  // A Send's session is the first letter of its input.
  std::string session(const Job& task) override { return task.input.value_or("").substr(0, 1); }
  bool same_input(const Text& left, const Text& right) override { return left == right; }
  void step_started() override { separator_ = " | "; }
  bool should_yield() override { return yields; }

  void checkpointed(Source source) override {
    const auto written = run.state().written();
    current_ = history_.size();
    history_.push_back(
        {source, run.position(), run.agenda(), log(), note(), {written.begin(), written.end()}});
    for (const Job& task : run.step().tasks()) {
      if (task.status == TaskStatus::kDone) history_.back().finished[place(task)] = task;
    }
  }

  Run<Text> run;
  std::string ran;  // every attempt, as "a b | c" for two steps
  int reductions = 0;
  bool by_hand = false;  // leaves the tasks for the test to claim
  bool yields = false;

 private:
  std::size_t place(const Job& task) { return static_cast<std::size_t>(&task - run.step().tasks().data()); }

  void attempt(Job& task) {
    if (!task.stand_in) {
      append(ran, flow_.label(task), std::exchange(separator_, " "));
      task.outcome.writes.push_back({kLog, flow_.label(task)});
      if (flow_.bodies.contains(task.performer)) flow_.bodies[task.performer](task);
    } else if (!task.stand_in->empty()) {
      task.outcome.writes.push_back({kLog, task.stand_in});
    }
    if (flow_.routers.contains(task.performer)) flow_.routers[task.performer](task);
  }

  Flow& flow_;
  History own_history_;
  History& history_;
  std::size_t current_ = 0;
  bool is_editing_ = false;
  const char* separator_ = " ";
};

// What a fresh run of the flow runs, on its way to the end.
inline std::string steps_of(Flow& flow) {
  Driver driver(flow);
  CHECK_EQ(driver.start(), Stop::kDone);
  return driver.ran;
}

// The history of a run that has paused.
inline History paused(Flow& flow) {
  History history;
  CHECK_EQ(Driver(flow, history).start(), Stop::kPaused);
  return history;
}
