// The config that a task is given: the run's, with the task's own metadata and namespace.
#include "machine.hpp"

namespace agentcore::python {

py::object Machine::namespace_of(py::handle task) {
  const Attempt& attempt = attempt_of(task);
  if (!namespace_) namespace_ = attribute(attempt.run, names().namespace_);
  const py::handle name = program_.nodes[attempt.origin].stored_name;
  const auto outer = as_ascii(namespace_), node = as_ascii(name);
  const std::string_view bar = outer == "" ? "" : "|";
  if (outer && node) return ascii_of(*outer, bar, *node, std::string_view(":"), attempt.id.text());
  return py::str("{}{}{}:{}").format(namespace_, bar, name, text_of(attempt.id));
}

// A copy of the run's config, with the metadata of the attempt's node.
std::unique_ptr<Machine::LentConfig> Machine::new_config(const Attempt& attempt) {
  const Names& name = names();
  if (!config_) {
    py::object shared = attribute(attempt.run, name.config);
    if (!config_) {  // Another thread may have been quicker.
      shared_metadata_ = lookup(shared, name.metadata);
      shared_configurable_ = lookup(shared, name.configurable);
      config_ = std::move(shared);
    }
  }
  const Program::Node& node = program_.nodes[attempt.performer];
  const bool has_more = node.metadata || PyDict_Size(shared_metadata_.ptr()) != 0;
  py::object metadata = copy_of(has_more ? shared_metadata_ : py::handle(node.task_metadata));
  if (node.metadata) check(PyDict_Update(metadata.ptr(), node.metadata.ptr()));
  if (has_more) check(PyDict_Update(metadata.ptr(), node.task_metadata.ptr()));
  py::object configurable = copy_of(shared_configurable_);
  py::object config = copy_of(config_);
  store(config, name.metadata, metadata);
  store(config, name.configurable, configurable);
  return std::make_unique<LentConfig>(std::move(config), std::move(metadata), std::move(configurable), node);
}

py::object Machine::config_of(py::handle object) {
  Attempt& attempt = attempt_of(object);
  if (attempt.config) return attempt.config;
  const Names& name = names();
  const Program::Node& node = program_.nodes[attempt.performer];
  const py::object task_namespace = namespace_of(object);

  std::unique_ptr<LentConfig> lent = std::move(lent_config_);
  // The keys of a node's own metadata suit no other node.
  if (!lent || !lent->is_reusable() || (lent->node != &node && (lent->node->metadata || node.metadata)))
    lent = new_config(attempt);
  if (lent->node != &node || lent->is_for_send) {
    for (const py::handle key : {name.metadata_node, name.metadata_triggers, name.metadata_path})
      lent->metadata.set(key, lookup(node.task_metadata, key));
  }
  lent->node = &node;
  lent->is_for_send = attempt.send_index.has_value();
  if (lent->is_for_send) {
    lent->metadata.set(name.metadata_triggers, name.push_triggers);
    lent->metadata.set(name.metadata_path, py::make_tuple(name.push, *attempt.send_index, false));
  }
  lent->metadata.set(name.metadata_step, py::int_(attempt.step));
  lent->metadata.set(name.metadata_namespace, task_namespace);
  lent->configurable.set(name.checkpoint_ns, task_namespace);
  lent->configurable.set(name.task, object);

  py::object config = lent->config.dict();
  if (attempt.context) attempt.config = config;
  if (attempt.context && !is_closed_) lent_config_ = std::move(lent);
  return config;
}

// An attempt's context and config refer back to it, which would leave it to the cycle collector.
void Machine::end_context(Attempt& attempt) {
  const bool had_config = static_cast<bool>(attempt.config);
  attempt.context = attempt.config = {};
  if (!had_config) return;
  std::unique_ptr<LentConfig> lent = std::move(lent_config_);
  if (!lent || !lent->is_reusable()) return;
  lent->configurable.set(names().task, Py_None);
  lent_config_ = std::move(lent);
}

}  // namespace agentcore::python
