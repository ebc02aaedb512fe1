// Agendas and settled tasks as lists that name nodes and keys, so that they outlive a graph's numbering.
// The fields are those of Agenda, Outcome and TaskEntry in agentcore/_journal/log/entries.py.
#include "machine.hpp"

namespace agentcore::python {

py::list Machine::agenda() const {
  const Agenda<Value>& agenda = kernel_.agenda();
  const auto name = [&](NodeId node) { return program_.nodes[node].stored_name; };
  const auto named = [&](const std::vector<NodeId>& nodes) {
    py::list list(nodes.size());
    for (std::size_t i = 0; i < nodes.size(); ++i) list[i] = name(nodes[i]);
    return list;
  };
  py::list joins, sends, inputs;
  for (const auto& [id, arrivals] : agenda.schedule.joins) {
    const Graph::Join& join = program_.graph.join(id);
    py::list seen;
    for (std::size_t slot = 0; slot < join.sources.size(); ++slot) {
      if (arrivals.seen[slot]) seen.append(name(join.sources[slot]));
    }
    joins.append(list_of(named(join.sources), name(join.target), seen));
  }
  for (const Send<Value>& send : agenda.sends) {
    sends.append(
        list_of(send.input, send.routed_by ? name(*send.routed_by) : py::none(), py::int_(send.serial)));
  }
  if (agenda.input) inputs.append(agenda.input);
  return list_of(named(agenda.last_ran), named(agenda.schedule.triggered), inputs, sends,
                 named(agenda.schedule.released), named(agenda.schedule.held), joins);
}

void Machine::restore(py::handle values, py::handle stored, std::uint64_t ordinal, std::int64_t step,
                      py::handle lineage, std::uint64_t newest) {
  for (const auto [name, value] : values.cast<py::dict>()) {
    if (const std::optional<KeyId> key = key_id(name)) kernel_.state().set(*key, share(value));
  }
  // A state that was saved with keys, as an imported dict is, can be read as one value too.
  if (!program_.takes_dicts && !values.contains(key_name(0))) {
    py::dict whole;
    for (const auto [name, value] : values.cast<py::dict>()) {
      if (!key_id(name)) store(whole, name, value);
    }
    if (!whole.empty()) kernel_.state().set(0, std::move(whole));
  }
  const auto [last_ran, triggered, inputs, sends, released, held, joins] = fields_of<7>(stored);
  const auto nodes = [&](py::handle field) {
    std::vector<NodeId> ids;
    for (const py::handle name : field) ids.push_back(program_.node_id(name));
    return ids;
  };
  Agenda<Value> agenda{.schedule = {nodes(triggered), nodes(released), nodes(held), {}},
                       .last_ran = nodes(last_ran)};
  for (const py::handle input : inputs) agenda.input = share(input);
  for (const py::handle entry : sends) {
    const auto [send, router, serial] = entry.cast<std::tuple<py::object, py::object, std::uint64_t>>();
    agenda.sends.push_back({program_.node_id(py::object(send.attr(names().node))), send, {}, serial});
    if (!router.is_none()) agenda.sends.back().routed_by = program_.node_id(router);
  }
  for (const py::handle entry : joins) {
    const auto [sources, target, seen] = entry.cast<std::tuple<py::list, py::str, py::list>>();
    const auto id = program_.blueprint.attr("join_id")(sources, target).cast<JoinId>();
    Schedule::Arrivals& arrivals = agenda.schedule.joins[id];
    py::set arrived;
    for (const py::handle name : seen) arrived.add(program_.nodes[program_.node_id(name)].name);
    for (const NodeId source : program_.graph.join(id).sources) {
      arrivals.seen.push_back(arrived.contains(program_.nodes[source].name));
      arrivals.count += arrivals.seen.back();
    }
  }
  const Id line = lineage.is_none() ? kernel_.position().lineage : id_of(lineage.cast<py::bytes>());
  kernel_.restore({ordinal, step, line}, std::move(agenda), newest);
}

py::list Machine::writes_of(py::handle task) { return named_writes(task_of(attempt_of(task))); }

py::list Machine::named_writes(const Task<Value>& task) const {
  py::list writes;
  for (const Write<Value>& write : task.outcome.writes) {
    const bool overwrites = write.mode == WriteMode::kOverwrite;
    const py::object value = overwrites ? call(program_.overwrite_type, write.value) : write.value;
    writes.append(list_of(key_name(write.key), value));
  }
  return writes;
}

py::list Machine::outcome_of(py::handle task) {
  const Outcome<Value>& outcome = task_of(attempt_of(task)).outcome;
  py::list targets, routed;
  for (const NodeId node : outcome.gotos) targets.append(program_.nodes[node].stored_name);
  for (const Send<Value>& send : outcome.sends) (send.routed_by ? routed : targets).append(send.input);
  return list_of(writes_of(task), targets, routed, py::bool_(outcome.waits), or_none(outcome.exit));
}

py::object Machine::entry_of(py::handle task, py::handle is_given) {
  const Attempt& attempt = attempt_of(task);
  const Program::Node &planned = program_.nodes[attempt.origin],
                      &performer = program_.nodes[attempt.performer];
  const auto entry = [&](py::handle status, const py::object& detail) {
    const py::object send_index = attempt.send_index ? py::object(py::int_(*attempt.send_index)) : py::none();
    const py::handle handler = &performer == &planned ? Py_None : performer.stored_name;
    return list_of(planned.stored_name, send_index, status, detail, handler, is_given);
  };
  if (attempt.status == TaskStatus::kDone && performer.action.function)
    return entry(names().done, outcome_of(task));
  if (attempt.status == TaskStatus::kPaused)
    return entry(names().paused, own(PySequence_List(attempt.signal.attr("interrupts").ptr())));
  if (attempt.status == TaskStatus::kFailed && py::isinstance(attempt.signal, PyExc_Exception))
    return entry(names().failed, py::repr(attempt.signal));
  return py::none();
}

void Machine::add_outcome(Outcome<Value>& outcome, NodeId writer, py::handle source, py::handle task) {
  const auto [writes, targets, routed, waits, exit] = fields_of<5>(source);
  for (const py::handle pair : writes) {
    const auto [name, value] = pair.cast<std::pair<py::object, py::object>>();
    add_write(outcome, writer, name, value, task);
  }
  for (const py::handle target : targets) add_target(outcome, target, std::nullopt);
  for (const py::handle send : routed) add_target(outcome, send, writer);
  outcome.waits = waits.cast<bool>();
  outcome.exit = unless_none(exit);
}

void Machine::recall(py::handle task, py::handle performer, py::handle stored) {
  const NodeId node = program_.node_id(performer);
  Outcome<Value> outcome;
  add_outcome(outcome, node, stored, {});
  kernel_.recall(task_of(attempt_of(task)), node, std::move(outcome));
}

void Machine::steer(py::handle stored) {
  Outcome<Value> outcome;
  add_outcome(outcome, kStart, stored, {});
  kernel_.steer(std::move(outcome));
  refresh_mirrors();
}

}  // namespace agentcore::python
