#include "machine.hpp"

namespace agentcore::python {
namespace {

Id lineage_of(py::handle caller, std::uint64_t call) {
  return caller.is_none() ? Id{} : attempt_of(caller).activation.derive(call);
}

}  // namespace

Machine::Machine(py::object program, py::object run, std::string_view origin, py::handle caller,
                 std::uint64_t call)
    : program_object_(std::move(program)),
      program_(BareType<Program>::of(program_object_)),
      kernel_(program_.graph, *this, Id{}.derive(origin), lineage_of(caller, call)),
      run_(std::move(run)),
      context_(own(PyContext_CopyCurrent())),
      key_ids_(program_.is_open ? copy_of(program_.key_ids) : share(program_.key_ids)),
      mirrors_(program_.views.size()) {
  if (!caller.is_none()) {
    caller_object_ = attribute(attempt_of(caller).run, names().machine);
    caller_ = &BareType<Machine>::of(caller_object_);
  }
  for (KeyId key = 0; key < program_.keys.size(); ++key) {
    if (const py::handle initial = program_.keys[key].initial)
      kernel_.state().set(key, python::call(initial));
  }
}

void Machine::configure(std::int64_t step_limit, std::size_t concurrency, py::handle config_variable) {
  kernel_.limit_steps(step_limit);
  step().set_concurrency(concurrency);
  config_variable_ = unless_none(config_variable);
}

void Machine::add_breakpoints(py::handle before, py::handle after) {
  for (const py::handle name : before) kernel_.break_before(program_.node_id(name));
  for (const py::handle name : after) kernel_.break_after(program_.node_id(name));
}

void Machine::listen(py::handle listener) {
  const std::array hooks{names().on_checkpoint, names().on_step, names().on_start, names().on_settle,
                         names().on_commit};
  for (std::size_t hook = 0; hook < hooks.size(); ++hook) {
    py::object method = attribute_or_none(listener, hooks[hook]);
    if (!method.is_none()) listeners_[hook].push_back(std::move(method));
  }
}

void Machine::drive(int placement, bool is_async, py::handle outbox) {
  placement_ = static_cast<Inline>(placement);
  is_async_ = is_async;
  outbox_ = unless_none(outbox);
}

void Machine::edit(py::handle results, bool drops_gotos) {
  std::vector<std::pair<NodeId, Value>> pairs;
  for (const py::handle result : results) {
    const auto [name, value] = result.cast<std::pair<py::object, py::object>>();
    pairs.emplace_back(program_.node_id(name), value);
  }
  kernel_.edit(pairs, drops_gotos);
  refresh_mirrors();
}

void Machine::raise(const WriteConflict& conflict) const {
  const py::object error = program_.blueprint.attr("conflict")(key_name(conflict.key), conflict.overwrites);
  py::set_error(py::type::of(error), error);
  throw py::error_already_set();
}

bool Machine::is_halted() { return step().halted() || (caller_ != nullptr && caller_->is_halted()); }

void Machine::close() {
  halt();
  for (auto& listeners : listeners_) listeners.clear();
  run_ = py::none();
  is_closed_ = true;
  // What was lent to a task that never settles could refer back to the run for good.
  lent_config_.reset();
  for (Mirror& mirror : mirrors_) mirror.lent.reset();
}

void Machine::traverse(const std::function<void(const py::object&)>& visit) {
  // Releasing a value can start a collection, which must not walk a vector that is being cleared. Until its
  // run is over a machine is no garbage anyway.
  if (!is_closed_ || step().running() > 0) return;
  for (const auto* member : {&program_object_, &run_, &caller_object_, &context_, &config_, &outbox_})
    visit(*member);
  for (const Mirror& mirror : mirrors_) {
    visit(mirror.committed);
    if (mirror.lent) visit(mirror.lent->values.dict());
  }
  if (lent_config_) {
    visit(lent_config_->config.dict());
    visit(lent_config_->metadata.dict());
    visit(lent_config_->configurable.dict());
  }
  for (const auto& listeners : listeners_) std::ranges::for_each(listeners, visit);
  kernel_.visit_values(visit);
}

py::tuple Machine::position() const {
  const Position& position = kernel_.position();
  return py::make_tuple(position.ordinal, position.step, bytes_of(position.lineage));
}

py::list Machine::tasks() {
  py::list described;
  for (const Task<Value>& task : step().tasks()) described.append(describe(task));
  return described;
}

py::object Machine::describe(const Task<Value>& task) {
  py::object object = new_attempt();
  Attempt& attempt = attempt_of(object);
  attempt.run = run_;
  attempt.node = share(program_.nodes[task.performer].spec);
  if (task.send) attempt.send = task.input;
  attempt.signal = task.signal;
  attempt.id = kernel_.task_id(task);
  attempt.activation = kernel_.activation(task);
  attempt.ordinal = kernel_.position().ordinal;
  attempt.step = kernel_.position().step + 1;
  attempt.send_index = task.send;
  attempt.origin = task.node;
  attempt.performer = task.performer;
  attempt.number = task.attempt;
  attempt.delay = task.delay;
  attempt.status = task.status;
  attempt.index = static_cast<std::size_t>(&task - step().tasks().data());
  attempt.stand_in = task.stand_in;
  return object;
}

Task<Value>& Machine::task_of(const Attempt& attempt) {
  if (attempt.ordinal != kernel_.position().ordinal || attempt.index >= step().tasks().size()) {
    throw std::runtime_error("the task's step is over");
  }
  return step().tasks()[attempt.index];
}

Value Machine::reduce(KeyId key, const Value& current, const Value& update) {
  return call(program_.keys[key].reducer, current, update);
}

// With a new list or dict for each of a step's writes, a wide fan-out would take quadratic time.
Value Machine::accumulate(KeyId key, Value current, const Value& update) {
  if (current.ref_count() == 1 && Py_IS_TYPE(update.ptr(), Py_TYPE(current.ptr()))) {
    if (program_.keys[key].adds && PyList_CheckExact(current.ptr()))
      return own(PySequence_InPlaceConcat(current.ptr(), update.ptr()));
    if (program_.keys[key].unites && PyDict_CheckExact(current.ptr()))
      return own(PyNumber_InPlaceOr(current.ptr(), update.ptr()));
  }
  return reduce(key, current, update);
}

Value Machine::merge(NodeId node, KeyId key, const Value& current, const Value& update) {
  return current ? call(program_.nodes[node].merge, key_name(key), current, update) : update;
}

std::string Machine::session(const Task<Value>& task) {
  return call(program_.nodes[task.node].session, input_for(task)).cast<std::string>();
}

bool Machine::same_input(const Value& left, const Value& right) {
  return call(py::object(program_.blueprint.attr("same_send")), left, right).cast<bool>();
}

Value Machine::copy(const Value& value) {
  PyObject* object = value.ptr();
  return PyList_Check(object) || PyDict_Check(object) || PySet_Check(object) ? value.attr("copy")() : value;
}

void Machine::dispatch() {
  const Task<Value>& first = step().tasks().front();
  const bool is_lone = step().tasks().size() == 1;
  const bool only_routes = first.stand_in && !(is_async_ && program_.nodes[first.node].has_awaited_router);
  if (is_lone && (placement_ != Inline::kNone || only_routes)) return work();
  if (placement_ != Inline::kAll) return;
  if (step().claimable() > 1) call(run_.attr(names().overlap));
  work();
}

void Machine::committing(std::span<const Task<Value>> tasks) {
  if (listeners_[kOnCommit].empty()) return;
  py::list results;
  for (const Task<Value>& task : tasks) {
    if (task.status != TaskStatus::kDone || task.outcome.writes.empty()) continue;
    results.append(list_of(program_.nodes[task.performer].stored_name, named_writes(task)));
  }
  notify(kOnCommit, results);
}

void Machine::wake(const Value& before, const Value& after, std::vector<NodeId>& woken) {
  if (after.is(before)) return;
  const py::object subscribers = call(program_.wake, or_none(before), after);
  for (const py::handle name : subscribers) woken.push_back(program_.node_id(name));
}

void Machine::checkpointed(Source source) {
  refresh_mirrors();
  if (kernel_.stops() && !run_.is_none()) call(run_.attr(names().mark_stop));
  if (!listeners_[kOnCheckpoint].empty()) notify(kOnCheckpoint, py::int_(static_cast<int>(source)));
  // Nodes written in C never look for signals, and a subgraph must notice that its parent was stopped.
  check(PyErr_CheckSignals());
  if (is_halted()) halt();
}

void Machine::step_started() { notify(kOnStep); }

bool Machine::should_yield() { return outbox_ && PyObject_Size(outbox_.ptr()) > 0; }

}  // namespace agentcore::python
