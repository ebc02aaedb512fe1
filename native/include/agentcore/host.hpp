// What a run needs from the program that embeds it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "agentcore/task.hpp"

namespace agentcore {

// Why a checkpoint was made.
enum class Source : std::uint8_t { kInput, kLoop, kUpdate, kFork };

// Only `reduce` and `dispatch` are required. An exception from any method passes through the call on the
// Run that caused it; the run must not be advanced after that.
template <class Value>
class Host {
 public:
  virtual ~Host() = default;

  // The value of a reduced key after one more write.
  virtual Value reduce(KeyId key, const Value& current, const Value& update) = 0;

  // `reduce` within a commit, which gives up its handle. If that was the only one, no key has the value yet,
  // and it may be changed in place.
  virtual Value accumulate(KeyId key, Value current, const Value& update) {
    return reduce(key, current, update);
  }

  // Tasks can be claimed. Run and settle them now, or return and leave them to the driver.
  virtual void dispatch() = 0;

  // The value of a key after a WriteMode::kMerge write by `node`. `current` may be absent.
  virtual Value merge(NodeId /*node*/, KeyId /*key*/, const Value& /*current*/, const Value& update) {
    return update;
  }

  // A value that a reducer may change without touching the original.
  virtual Value copy(const Value& value) { return value; }

  // The session that a task uses; see NodeOptions::has_sessions.
  virtual std::string session(const Task<Value>& /*task*/) { return {}; }

  // Whether two Sends carry equal inputs. An edit asks, so as not to repeat a finished one.
  virtual bool same_input(const Value& /*left*/, const Value& /*right*/) { return false; }

  // The writes of those tasks that are done are about to reach the state, in this order.
  virtual void committing(std::span<const Task<Value>> /*tasks*/) {}

  // A commit took the graph's watched key from one value to another, or left it as it was. Add the nodes
  // that are to run for that. They are in the next checkpoint's agenda, so a crash neither loses nor repeats
  // them.
  virtual void wake(const Value& /*before*/, const Value& /*after*/, std::vector<NodeId>& /*woken*/) {}

  // A checkpoint exists, and the step after it is planned. This is the moment to store it.
  virtual void checkpointed(Source /*source*/) {}

  // The planned step is going to run. None of its tasks can be claimed yet.
  virtual void step_started() {}

  // Asked before a step's tasks start and after they commit. True makes `advance` return kYielded.
  virtual bool should_yield() { return false; }
};

}  // namespace agentcore
