// One attempt at a task: call the node, take its result, call each router, and settle.
#include "machine.hpp"

namespace agentcore::python {
namespace {

constexpr std::size_t kMostProviders = 6;

py::object exception_of(const py::error_already_set& error) {
  if (error.trace()) PyException_SetTraceback(error.value().ptr(), error.trace().ptr());
  return error.value();
}

// Null if the action raises nothing.
py::object error_from(const auto& action) {
  try {
    action();
    return {};
  } catch (const py::error_already_set& error) {
    return exception_of(error);
  } catch (const std::exception& error) {
    return py::handle(PyExc_RuntimeError)(error.what());
  }
}

bool is_a(py::handle object, py::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
}

}  // namespace

void Machine::work() {
  while (Task<Value>* claimed = step().claim()) {
    for (py::object task = start(*claimed); !task.is_none();) {
      py::object error = error_from([&] {
        if (claimed->delay > 0) call(py::object(attempt_of(task).run.attr("back_off")), task);
        proceed(task, py::none());
      });
      if (const py::object scope = attempt_of(task).scope) {
        if (auto verdict =
                error_from([&] { call(py::object(scope.attr(names().join_calls)), or_none(error)); }))
          error = verdict;
      }
      if (!error) finish(task);
      task = error ? recover(task, error) : py::none();
    }
  }
}

py::object Machine::claim() {
  Task<Value>* claimed = step().claim();
  return claimed ? start(*claimed) : py::none();
}

py::object Machine::start(Task<Value>& task) {
  ++claims_;
  return describe(task);
}

// Makes the attempt's calls in turn: the node's, then each router's. One that has to be awaited is
// returned to the driver, which comes back with its result.
py::object Machine::proceed(py::handle object, py::handle awaited) {
  Attempt& attempt = attempt_of(object);
  Task<Value>& task = task_of(attempt);
  const Program::Node& node = program_.nodes[task.performer];
  const bool is_new = !attempt.context;
  // An input that no router or listener sees has nobody to find the task in a context.
  if (is_new && attempt.stand_in && PyDict_CheckExact(attempt.stand_in.ptr()) && program_.takes_dicts &&
      task.node == kStart && node.routers.empty() && listeners_[kOnStart].empty()) {
    accept_result(object, attempt.stand_in);
    return py::none();
  }
  if (is_new) attempt.context = own(PyContext_Copy(context_.ptr()));
  const py::object context = attempt.context;
  const Entered entered(context);
  if (is_new) {
    own(PyContextVar_Set(current_task_variable().ptr(), object.ptr()));
    if (config_variable_) own(PyContextVar_Set(config_variable_.ptr(), config_of(object).ptr()));
    notify(kOnStart, object);
  }

  for (py::object result = share(awaited);;) {
    if (attempt.calls_made > 0) drop_used_inputs();
    if (attempt.calls_made == 1 && attempt.scope) add_staged_writes(object);
    if (attempt.calls_made == 1) accept_result(object, result);
    if (attempt.calls_made > 1) accept_route(task, node.routers[attempt.calls_made - 2], result);
    if (attempt.calls_made > node.routers.size() || task.outcome.exit || task.outcome.waits)
      return py::none();

    const Program::Callee* callee = &node.action;
    py::object input;
    if (attempt.calls_made++ > 0) {
      const Program::Router& router = node.routers[attempt.calls_made - 2];
      kernel_.state().peek(task.outcome.writes, step().tasks().size() > 1);
      input = present(router.view, lend_to_router(router.view, task.outcome.writes));
      if (router.sees_undeclared && attempt.has_undeclared && PyDict_Check(input.ptr())) {
        check(PyDict_Merge(input.ptr(), attempt.result.ptr(), 0));
      }
      callee = &router.call;
    } else if (attempt.stand_in) {
      result = attempt.stand_in;
      continue;
    } else {
      input = task.input ? input_for(task) : present(node.view, lend(node.view, {}));
    }
    result = invoke(*callee, object, input);
    if (is_async_ && callee->coroutine_function) return result;
  }
}

py::object Machine::invoke(const Program::Callee& callee, py::handle task, py::handle input) {
  const py::handle function =
      is_async_ && callee.coroutine_function ? callee.coroutine_function : callee.function;
  if (callee.providers.empty()) return call(function, input);
  std::array<py::object, kMostProviders> provided;
  std::array<PyObject*, kMostProviders + 2> slots{nullptr, input.ptr()};
  for (std::size_t i = 0; i < callee.providers.size(); ++i) {
    provided.at(i) = callee.providers[i] ? call(callee.providers[i], task) : config_of(task);
    slots[i + 2] = provided[i].ptr();
  }
  const auto named = static_cast<std::size_t>(callee.keywords ? PyTuple_GET_SIZE(callee.keywords.ptr()) : 0);
  const std::size_t positional = (1 + callee.providers.size() - named) | PY_VECTORCALL_ARGUMENTS_OFFSET;
  return vectorcall(function, slots.data() + 1, positional, callee.keywords);
}

void Machine::accept_result(py::handle object, py::handle result) {
  if (result.is_none() && program_.takes_dicts) return;
  Attempt& attempt = attempt_of(object);
  Task<Value>& task = task_of(attempt);
  const bool is_update = program_.takes_dicts && PyDict_Check(result.ptr());
  if (is_update || !attempt.stand_in) attempt.result = share(result);
  if (is_update) {
    add_writes(object, result);
    attempt.has_undeclared =
        program_.has_partial_views || std::ssize(task.outcome.writes) < PyDict_GET_SIZE(result.ptr());
  } else if (!accept_command(object, result)) {
    const py::object outcome = call(program_.nodes[task.performer].interpret, result);
    add_outcome(task.outcome, task.performer, outcome, object);
  }
}

// Takes the usual Command, of a dict and one name. Returns false for a result that needs interpreting.
bool Machine::accept_command(py::handle object, py::handle command) {
  if (!program_.takes_dicts || !py::type::handle_of(command).is(program_.command_type)) return false;
  const Names& name = names();
  const py::object update = attribute(command, name.update), target = attribute(command, name.goto_);
  if (!(update.is_none() || PyDict_CheckExact(update.ptr())) || !PyUnicode_CheckExact(target.ptr()) ||
      !attribute(command, name.graph).is_none() || attribute(command, name.wait).ptr() != Py_False) {
    return false;
  }
  if (!update.is_none()) add_writes(object, update);
  if (!target.equal(name.end)) add_target(task_of(attempt_of(object)).outcome, target, std::nullopt);
  return true;
}

void Machine::add_writes(py::handle object, py::handle update) {
  Task<Value>& task = task_of(attempt_of(object));
  PyObject *name, *value;
  for (Py_ssize_t at = 0; PyDict_Next(update.ptr(), &at, &name, &value);) {
    add_write(task.outcome, task.performer, share(name), share(value), object);
  }
}

// `task` is null for a write that comes back from the journal, which was checked and prepared before.
void Machine::add_write(Outcome<Value>& outcome, NodeId writer, py::handle name, py::handle given,
                        py::handle task) {
  const Program::Node& node = program_.nodes[writer];
  const std::optional<KeyId> key = key_id(name);
  if (!key || (task && !node.action.function && !program_.views[program_.input_view].shows(*key))) {
    if (task && node.drop) call(node.drop, name);
    return;
  }
  const bool is_reduced = program_.graph.is_reduced(*key);
  Write<Value> write{*key, share(given), node.merge && !is_reduced ? WriteMode::kMerge : WriteMode::kUpdate};
  if (is_a(given, program_.overwrite_type)) {
    write = {*key, given.attr(names().value), WriteMode::kOverwrite};
  } else if (is_reduced && PyDict_CheckExact(given.ptr()) && PyDict_GET_SIZE(given.ptr()) == 1) {
    if (const py::handle value = lookup(given, names().overwrite))
      write = {*key, share(value), WriteMode::kOverwrite};
  } else if (is_reduced && PyDict_CheckExact(given.ptr()) && PyDict_GET_SIZE(given.ptr()) == 2) {
    // An Overwrite that has travelled as JSON.
    const py::handle type = lookup(given, names().type), value = lookup(given, names().value);
    if (type && value && PyUnicode_Check(type.ptr()) && type.equal(names().overwrite))
      write = {*key, share(value), WriteMode::kOverwrite};
  }
  if (is_reduced && task && program_.keys[*key].prepare) {
    write.value = call(program_.keys[*key].prepare, write.value, or_none(kernel_.state().get(*key)),
                       text_of(attempt_of(task).activation), attempt_of(task).run);
  }
  outcome.writes.push_back(std::move(write));
}

void Machine::accept_route(Task<Value>& task, const Program::Router& router, py::handle result) {
  if (PyUnicode_CheckExact(result.ptr()) || PyBool_Check(result.ptr())) {
    if (const py::handle target = lookup(router.targets, result)) {
      if (!target.is_none()) task.outcome.gotos.push_back(static_cast<NodeId>(PyLong_AsLong(target.ptr())));
      return;
    }
  }
  const py::object targets = call(router.resolve, result);
  for (const py::handle target : targets) add_target(task.outcome, target, task.performer);
}

void Machine::add_target(Outcome<Value>& outcome, py::handle target, std::optional<NodeId> routed_by) const {
  if (is_a(target, program_.send_type)) {
    outcome.sends.push_back(
        {program_.node_id(py::object(target.attr(names().node))), share(target), routed_by});
  } else {
    outcome.gotos.push_back(program_.node_id(target));
  }
}

void Machine::finish(py::handle task) { settle(task, TaskStatus::kDone, {}); }

// Returns the task's next attempt, or None if the error has settled it.
py::object Machine::recover(py::handle object, const py::object& error) {
  Attempt& attempt = attempt_of(object);
  Task<Value>& task = task_of(attempt);
  const Program::Node& node = program_.nodes[task.performer];
  task.outcome.clear();
  drop_used_inputs();
  if (is_a(error, program_.pause_type)) {
    settle(object, TaskStatus::kPaused, error);
  } else if (is_a(error, program_.exit_type) && attempt.calls_made <= 1) {
    // A subgraph has left with commands for this graph. They are the node's result.
    attempt.stand_in = error.attr("commands");
    attempt.calls_made = 0;
    return share(object);
  } else if (!is_a(error, PyExc_Exception) || task.stand_in) {
    settle(object, TaskStatus::kFailed, error);
  } else {
    const RetryPolicy* policy = nullptr;
    try {
      const py::object index = node.find_retry ? call(node.find_retry, error) : py::none();
      if (!index.is_none()) policy = &node.retries.at(index.cast<std::size_t>());
    } catch (const py::error_already_set& worse) {
      settle(object, TaskStatus::kFailed, exception_of(worse));
      return py::none();
    }
    if (step().recover(task, attempt.id, error, policy)) {
      py::object next = describe(task);
      if (attempt.scope) attempt_of(next).scope = attempt.scope.attr("for_retry")();
      end_context(attempt);
      return next;
    }
    settle(object, TaskStatus::kFailed, error);
  }
  return py::none();
}

// What the node gave to `runtime.write` comes before its result, and its routers see it.
void Machine::add_staged_writes(py::handle object) {
  const py::object staged = attempt_of(object).scope.attr(names().staged);
  if (staged.is_none()) return;
  Task<Value>& task = task_of(attempt_of(object));
  const py::object writes = call(py::object(staged.attr("hand_over_writes")));
  for (const py::handle pair : writes) {
    const auto [name, value] = pair.cast<std::pair<py::object, py::object>>();
    add_write(task.outcome, task.performer, name, value, object);
  }
}

// The knowledge that the attempt wrote through its runtime becomes its last write.
void Machine::add_staged(Task<Value>& task, py::handle scope) {
  const py::object staged = scope.attr(names().staged);
  if (staged.is_none()) return;
  const py::object patch = call(py::object(staged.attr("hand_over")));
  if (!patch.is_none()) task.outcome.writes.push_back({program_.knowledge_key, patch});
}

// Listeners hear of it first, so the step cannot commit before the journal has the task.
void Machine::settle(py::handle object, TaskStatus status, py::object signal) {
  Attempt& attempt = attempt_of(object);
  Task<Value>& task = task_of(attempt);
  attempt.status = status;
  attempt.signal = signal;
  try {
    if (status == TaskStatus::kDone && attempt.scope) {
      add_staged_writes(object);  // Those of a router, or of a `@task` that the node did not wait for.
      add_staged(task, attempt.scope);
    }
    notify(kOnSettle, object);
  } catch (const py::error_already_set& error) {
    if (status != TaskStatus::kFailed) return settle(object, TaskStatus::kFailed, exception_of(error));
  }
  end_context(attempt);
  if (status == TaskStatus::kDone) return step().finish(task);
  if (status == TaskStatus::kPaused) return step().pause(task, std::move(signal));
  // Ctrl-C and its kin end the run now; after an ordinary error, the siblings still get their turn.
  if (!is_a(signal, PyExc_Exception) && !is_async_) halt();
  step().fail(task, std::move(signal));
}

py::object Machine::branch(py::handle task, const std::string& label) {
  py::object object = new_attempt();
  Attempt& branch = attempt_of(object);
  branch = attempt_of(task);
  branch.id = branch.id.derive(label);
  branch.activation = branch.activation.derive(label);
  branch.index = SIZE_MAX;  // it is no task of the step
  branch.subgraphs_begun = 0;
  branch.context = branch.config = branch.scope = {};
  return object;
}

}  // namespace agentcore::python
