// The state as dicts. Each view keeps one dict in step with the commits, and lends a copy of it to calls.
#include "machine.hpp"

namespace agentcore::python {

py::handle Machine::key_name(KeyId key) const {
  return key < program_.keys.size() ? program_.keys[key].name
                                    : py::handle(extra_keys_[key - program_.keys.size()]);
}

std::optional<KeyId> Machine::key_id(py::handle name) {
  if (const py::handle id = lookup(key_ids_, name)) return static_cast<KeyId>(PyLong_AsLong(id.ptr()));
  if (!program_.is_open) return std::nullopt;
  const auto key = static_cast<KeyId>(program_.keys.size() + extra_keys_.size());
  extra_keys_.push_back(share(name));
  store(key_ids_, name, py::int_(key));
  return key;
}

const py::object& Machine::committed(std::size_t index) {
  const Program::View& view = program_.views.at(index);
  const State<Value>& state = kernel_.state();
  if (!mirrors_[index].committed) {
    py::dict values;
    const auto show = [&](KeyId key) {
      if (const Value& value = state.get(key)) store(values, key_name(key), value);
    };
    std::ranges::for_each(view.keys, show);
    for (auto key = static_cast<KeyId>(program_.keys.size()); view.is_open && key < state.size(); ++key)
      show(key);
    mirrors_[index].committed = std::move(values);
  }
  return mirrors_[index].committed;
}

// A fresh dict of the view's keys, with the overlay's folded values on top.
py::object Machine::snapshot(std::size_t index, std::span<const Write<Value>> overlay) {
  py::object values = copy_of(committed(index));
  for (const Write<Value>& write : overlay) {
    if (program_.views[index].shows(write.key)) store(values, key_name(write.key), write.folded);
  }
  return values;
}

// A snapshot for a node or a router. It is the one that the last call got, if that call only read it.
py::object Machine::lend(std::size_t index, std::span<const Write<Value>> overlay) {
  const Program::View& view = program_.views[index];
  // A dict that gains a key cannot serve again.
  const auto is_new = [&](const Write<Value>& write) {
    return view.shows(write.key) && !kernel_.state().get(write.key);
  };
  if (!view.managed.empty() || std::ranges::any_of(overlay, is_new)) return snapshot(index, overlay);

  std::unique_ptr<LentState> lent = std::move(mirrors_[index].lent);
  if (!lent || !lent->values.is_reusable()) lent = std::make_unique<LentState>(snapshot(index, {}));
  remove_overlay(*lent);
  for (const Write<Value>& write : overlay) {
    if (!view.shows(write.key)) continue;
    lent->values.set(key_name(write.key), write.folded);
    lent->overlay.push_back({write.key, write.folded});
  }
  py::object values = lent->values.dict();
  mirrors_[index].lent = std::move(lent);
  return values;
}

// What a router is given: the state as it would be if its node's writes were the step's only ones.
py::object Machine::lend_to_router(std::size_t index, std::span<const Write<Value>> writes) {
  py::object values;
  for (const KeyId key : program_.graph.step_keys()) {
    const bool is_shown = kernel_.state().get(key) && program_.views[index].shows(key);
    if (!is_shown || std::ranges::find(writes, key, &Write<Value>::key) != writes.end()) continue;
    if (!values) values = snapshot(index, writes);
    check(PyDict_DelItem(values.ptr(), key_name(key).ptr()));
  }
  return values ? values : lend(index, writes);
}

// Puts the committed value back at each key that a router was shown.
void Machine::remove_overlay(LentState& lent) {
  for (const auto& [key, shown] : lent.overlay) {
    const Value& value = kernel_.state().get(key);
    if (!value.is(shown)) lent.values.set(key_name(key), value);
  }
  lent.overlay.clear();
}

// Lets go of each input that its callee has changed or kept, so that what it holds is freed on time.
void Machine::drop_used_inputs() {
  for (Mirror& mirror : mirrors_) {
    if (mirror.lent && !mirror.lent->values.is_reusable()) mirror.lent.reset();
  }
}

// A snapshot in the shape that its schema promises to a node or a router.
py::object Machine::present(std::size_t index, py::object values) {
  const Program::View& view = program_.views[index];
  if (view.is_root) return or_none(lookup(values, key_name(view.keys.front())));
  for (const auto& [name, is_flag] : view.managed) {
    const std::int64_t left = kernel_.steps_left() - 1;
    store(values, name, is_flag ? py::object(py::bool_(left == 1)) : py::int_(left));
  }
  return view.build ? own(PyObject_VectorcallDict(view.build.ptr(), nullptr, 0, values.ptr())) : values;
}

void Machine::refresh_mirrors() {
  const State<Value>& state = kernel_.state();
  for (const KeyId key : state.written()) has_output_ |= program_.views[program_.output_view].shows(key);
  const auto has_expired = [&](KeyId key) { return !state.get(key); };
  const bool has_lost_key =
      !program_.graph.step_keys().empty() && std::ranges::any_of(state.written(), has_expired);
  for (std::size_t index = 0; index < mirrors_.size(); ++index) {
    if (has_lost_key) mirrors_[index] = {};
    py::object& mirror = mirrors_[index].committed;
    if (!mirror) continue;
    refresh_lent(index);
    const Py_ssize_t size = PyDict_GET_SIZE(mirror.ptr());
    for (const KeyId key : state.written()) {
      if (program_.views[index].shows(key)) store(mirror, key_name(key), state.get(key));
    }
    // A key's first value went in at the end. Build the dict again, in the schema's order.
    if (PyDict_GET_SIZE(mirror.ptr()) != size && !program_.views[index].is_open) mirrors_[index] = {};
  }
}

void Machine::refresh_lent(std::size_t index) {
  std::unique_ptr<LentState> lent = std::move(mirrors_[index].lent);
  if (!lent || !lent->values.is_reusable()) return;
  const std::span<const KeyId> written = kernel_.state().written();
  // Often a router was shown the very keys that were written, and removing its overlay is all there is to do.
  if (!std::ranges::equal(written, lent->overlay, {}, {}, &LentState::Shown::key)) {
    for (const KeyId key : written) {
      if (program_.views[index].shows(key)) lent->values.set(key_name(key), kernel_.state().get(key));
    }
  }
  remove_overlay(*lent);
  mirrors_[index].lent = std::move(lent);
}

py::object Machine::read(std::size_t view, bool with_finished) {
  if (with_finished) {
    const auto has_writes = [](const Task<Value>& task) {
      return task.status == TaskStatus::kDone && !task.outcome.writes.empty();
    };
    kernel_.state().commit(step().tasks(), std::ranges::any_of(step().tasks(), has_writes));
    for (Task<Value>& task : step().tasks()) std::exchange(task.outcome.writes, {});
    refresh_mirrors();
  }
  return snapshot(view, {});
}

py::object Machine::output(bool is_resumed) {
  if (!has_output_ && !is_resumed) return py::none();
  const Program::View& view = program_.views[program_.output_view];
  return view.is_root ? or_none(kernel_.state().get(view.keys.front())) : snapshot(program_.output_view, {});
}

py::object Machine::input_for(const Task<Value>& task) {
  if (task.input) return task.send ? task.input.attr(names().arg) : task.input;
  const std::size_t view = program_.nodes[task.performer].view;
  return present(view, snapshot(view, {}));
}

py::object Machine::input_of(py::handle task) { return input_for(task_of(attempt_of(task))); }

py::object Machine::update_of(py::handle task) {
  const std::vector<Write<Value>>& writes = task_of(attempt_of(task)).outcome.writes;
  py::dict update;
  for (const Write<Value>& write : writes) {
    if (write.mode == WriteMode::kOverwrite || !program_.views[program_.state_view].shows(write.key))
      return py::none();
    store(update, key_name(write.key), write.value);
  }
  return program_.takes_dicts && update.size() == writes.size() ? py::object(update) : py::none();
}

py::dict Machine::written() {
  py::dict values;
  for (const KeyId key : kernel_.state().written()) {
    if (const Value& value = kernel_.state().get(key)) store(values, key_name(key), value);
  }
  return values;
}

}  // namespace agentcore::python
