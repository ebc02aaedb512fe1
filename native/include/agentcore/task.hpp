// One activation of a node in one step, and what it produced.
//
// `Value` is the host's handle to a value. The kernel copies and moves it but never looks inside. A
// default-constructed one means "absent", and tests false.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "agentcore/graph.hpp"

namespace agentcore {

enum class WriteMode : std::uint8_t {
  kUpdate,     // sets a plain key, or goes through a reduced key's reducer
  kOverwrite,  // sets a reduced key, and beats the step's other writes to it
  kMerge,      // goes through Host::merge, so that branches can share a plain key
};

template <class Value>
struct Write {
  KeyId key;
  Value value;
  WriteMode mode = WriteMode::kUpdate;
  Value folded = {};  // the key's value after this write, if the task has looked; see State::peek
};

// A task for the next step that brings its own input.
template <class Value>
struct Send {
  NodeId node;
  Value input;
  std::optional<NodeId> routed_by = {};  // an edit as that node decides this Send afresh
  std::uint64_t serial = 0;  // given by the run; it names the work while edits move the Send about
};

template <class Value>
struct Outcome {
  std::vector<Write<Value>> writes = {};
  std::vector<NodeId> gotos = {};  // these add to the node's edges
  std::vector<Send<Value>> sends = {};
  bool waits = false;  // commit the writes and pause; the task runs again, and its edges are not followed
  Value exit = {};     // ends the run without a commit, and is for its caller

  // Keeps the vectors' memory, so that a step allocates nothing.
  void clear() {
    writes.clear();
    gotos.clear();
    sends.clear();
    waits = false;
    exit = {};
  }
};

enum class TaskStatus : std::uint8_t { kPending, kRunning, kDone, kPaused, kFailed };

template <class Value>
struct Task {
  NodeId node = kStart;
  NodeId performer = kStart;               // `node`, or its error handler once that has taken over
  std::optional<std::uint32_t> send = {};  // its place among the step's Sends, if it is one
  std::uint64_t serial = 0;                // the Send's
  Value input = {};                        // the Send's input
  Value stand_in = {};  // the run's input or an edit: take it as the node's result, and run only the routers
  TaskStatus status = TaskStatus::kPending;
  std::uint32_t attempt = 1;
  double delay = 0;  // seconds to wait before this attempt
  Outcome<Value> outcome = {};
  Value signal = {};  // why it paused or failed, or the error that its handler is given
  std::optional<std::uint32_t> successor = {};  // the next task of the same session

  void visit_values(const auto& visit) const {
    for (const Value* value : {&input, &stand_in, &signal, &outcome.exit}) visit(*value);
    for (const Send<Value>& send : outcome.sends) visit(send.input);
    for (const Write<Value>& write : outcome.writes) {
      visit(write.value);
      visit(write.folded);
    }
  }
};

}  // namespace agentcore
