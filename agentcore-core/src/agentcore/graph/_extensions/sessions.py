"""`add_subgraph`: a graph as a node, with its keys renamed and its state kept in sessions."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from agentcore._runtime.drivers.driver import LocalDriver, OpenDriver
from agentcore._runtime.place import place_of
from agentcore._runtime.recording.choosing import choose_journal
from agentcore._runtime.run import Run
from agentcore._runtime.tasks.staging import staging_of
from agentcore._runtime.terms import DEFAULT_TERMS, Terms
from agentcore.errors import InvalidUpdateError
from agentcore.graph._starting import trace_of

if TYPE_CHECKING:
    from agentcore._kernel import Task
    from agentcore._runtime.callbacks.node_runs import NodeRuns
    from agentcore._runtime.executable import Executable


class MappedSubgraph:
    """The action of such a node: it maps keys into the child graph, runs that, and maps keys back."""

    def __init__(
        self,
        graph: Executable,
        inputs: Mapping[str, str],
        outputs: Mapping[str, str],
        session_mode: str,
        session_id_from: str | None,
        propagates_knowledge: bool,
    ) -> None:
        if session_mode not in ("ephemeral", "persistent"):
            raise ValueError(f"session_mode is 'ephemeral' or 'persistent', not {session_mode!r}.")
        if (session_mode == "persistent") != (session_id_from is not None):
            raise ValueError(
                "session_mode='persistent' and session_id_from go together: give both, or neither."
            )
        self.graph = graph
        self._inputs = inputs
        self._outputs = outputs
        self._session_key = session_id_from
        self.session: Callable[[Any], str] | None = self._session_of if session_id_from else None
        self._propagates_knowledge = propagates_knowledge

    def invoke(self, state: Any, config: object = None) -> Any:
        input = self._map_input(state)

        def open_run(node_runs: NodeRuns | None) -> OpenDriver:
            return self._new_driver(state, input, node_runs).open(input)

        trace = trace_of(self.graph, None, is_async=False)
        driver = trace.open(input, open_run) if trace else open_run(None)
        driver.complete()
        return self._map_output(driver.run.output())

    async def ainvoke(self, state: Any, config: object = None) -> Any:
        input = self._map_input(state)

        def open_run(node_runs: NodeRuns | None) -> Awaitable[OpenDriver]:
            return self._new_driver(state, input, node_runs).aopen(input)

        trace = trace_of(self.graph, None, is_async=True)
        driver = await (trace.aopen(input, open_run) if trace else open_run(None))
        await driver.acomplete()
        return self._map_output(driver.run.output())

    def _new_driver(self, state: Any, input: Any, node_runs: NodeRuns | None) -> LocalDriver:
        session = self.session(state) if self.session else None
        place = place_of(self.graph, input, None, session=session)
        terms = Terms(node_runs=node_runs) if node_runs else DEFAULT_TERMS
        run = Run(self.graph, place, choose_journal(self.graph, place, input), None, terms)
        if self._propagates_knowledge:
            run.machine.listen(_KnowledgePropagator())
        return LocalDriver(run, None)

    def _session_of(self, state: Any) -> str:
        """The name of the session that the state asks for, quoted so that it can be part of a namespace."""
        session = _as_dict(state).get(self._session_key)
        if session is None or session == "":
            raise InvalidUpdateError(
                f"The key {self._session_key!r} names the subgraph's session, and has no value."
            )
        name = str(session)
        if name.isascii() and name.isalnum():
            return name
        from urllib.parse import quote

        return quote(name, safe="")

    def _map_input(self, state: Any) -> Any:
        values = _as_dict(state)
        return {inner: values[outer] for outer, inner in self._inputs.items() if outer in values}

    def _map_output(self, output: Any) -> Any:
        return {outer: output[inner] for outer, inner in self._outputs.items() if inner in (output or ())}


class _KnowledgePropagator:
    """Listens to a child's machine, and has its start node write the caller's entities and triples."""

    def on_start(self, task: Task) -> None:
        if task.node.action is None and task.run.place.caller:
            staging_of(task).merge(staging_of(task.run.place.caller).view.graph())


def _as_dict(state: Any) -> Mapping[Any, Any]:
    if isinstance(state, dict):
        return state
    if hasattr(state, "__dict__"):
        return dict(vars(state))
    return {name: getattr(state, name) for name in state.__slots__}
