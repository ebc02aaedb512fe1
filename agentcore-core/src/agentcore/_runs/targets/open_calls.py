"""The tool calls that a graph's run has left without results, which providers refuse in a conversation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from agentcore._agent.langchain.conversation import (
    calls_of,
    is_from_model,
    messages_of,
    needs_langchain_reply,
    read_field,
)
from agentcore._agent.turn.stored_thread import Graph
from agentcore._contract.messages import ToolCall
from agentcore._journal.log.history import StoredCheckpoint
from agentcore._runtime import settings as configs
from agentcore._runtime.settings import Config
from agentcore._runtime.threads.inspection import Address
from agentcore._types.snapshots import StateSnapshot
from agentcore.constants import START
from agentcore.errors import JournalError, ThreadBusyError
from agentcore.prebuilt._abandoning import closing_updates
from agentcore.prebuilt._replies import ReplyFormat
from agentcore.prebuilt._tools import as_tool_call
from agentcore.prebuilt.tool_node import ToolNode


class OpenCalls:
    """Finds and answers the open calls of a graph's ToolNodes. It never runs a tool."""

    def __init__(self, graph: Graph, nodes: Mapping[str, ToolNode]) -> None:
        self._graph = graph
        self._nodes = nodes
        self._keys = list(dict.fromkeys(node._messages_key for node in nodes.values()))

    @classmethod
    def of(cls, graph: Graph) -> OpenCalls | None:
        """Those of a graph, or None if it has no ToolNode."""
        specs = getattr(getattr(graph, "builder", None), "nodes", {})  # An entrypoint has no builder.
        nodes = {name: spec.runnable for name, spec in specs.items() if isinstance(spec.runnable, ToolNode)}
        return cls(graph, nodes) if nodes else None

    def are_in(self, state: Any) -> bool:
        """Whether a state has a call whose result is still to come."""
        return any(_open_calls(messages_of(state, key)) for key in self._keys)

    def close_after_stop(self, config: Config) -> None:
        """End a step that has only ToolNodes left to run. Any other may yet be continued. This blocks."""
        snapshot = self._graph.get_state(config)
        if snapshot.next and self._nodes.keys() >= set(snapshot.next) and not snapshot.interrupts:
            self._close(config, snapshot, input=None)

    def close_before(self, input: Any, config: Config) -> Config:
        """Answer the calls that a new input would leave behind, and return its config. This blocks."""
        address = Address(self._graph, config)
        head = address.reader().newest()
        is_at_head = head is None or address.checkpoint_id in (None, head.id)
        thread = {"configurable": {"thread_id": address.thread}}
        start = configs.merge(thread, {"configurable": {"checkpoint_id": address.checkpoint_id}})
        start = thread if is_at_head else start
        closed = self._close(start, self._graph.get_state(start), input)
        return configs.merge(config, closed) if closed and address.checkpoint_id else config

    def _close(self, config: Config, snapshot: StateSnapshot, input: Any) -> Config | None:
        """Store the results, with those of the step's finished tasks. Returns the new checkpoint's config."""
        if not snapshot.tasks:
            return None
        address = Address(self._graph, snapshot.config)
        saved = address.reader().find(address.checkpoint_id)
        committed = self._graph.get_state(snapshot.config).values
        keys = [key for key in self._keys if _open_calls(messages_of(committed, key))]
        if saved is None or not keys:
            return None
        step = [update for key in keys for update in self._updates(key, snapshot, saved, input)]
        try:
            return self._graph.bulk_update_state(config, [step])
        except (JournalError, ThreadBusyError):
            raise
        except Exception:  # The node's router may need a run's context. The thread must go on all the same.
            return self._graph.bulk_update_state(config, [[(update, START)] for update, _ in step])

    def _updates(
        self, key: str, snapshot: StateSnapshot, saved: StoredCheckpoint, input: Any
    ) -> list[tuple[Any, str]]:
        """The updates, each with its node, for the open calls under a key that the input leaves open."""
        messages = messages_of(snapshot.values, key)
        given = messages_of(input, key)
        own_results = takewhile(_is_result, given if isinstance(given, list) else [given])
        calls = _open_calls([*messages, *own_results])
        if not calls:  # An empty update still keeps what the finished tasks have written.
            return [(None, self._node_for(key, None, snapshot))]
        asking = next(filter(is_from_model, reversed(messages)))
        replies = ReplyFormat(key, isinstance(snapshot.values, list), needs_langchain_reply(asking))
        effects = saved.latest_effects()
        step = []
        for call in calls:
            name = self._node_for(key, call.name, snapshot)
            updates = closing_updates(self._nodes[name], call, replies, effects, snapshot.interrupts)
            step += [(update, name) for update in updates]
        return step

    def _node_for(self, key: str, tool: str | None, snapshot: StateSnapshot) -> str:
        """The ToolNode that was to answer a call: one of the step's, and with that tool, if there is such."""
        planned = {task.name for task in snapshot.tasks}
        names = [name for name, node in self._nodes.items() if node._messages_key == key]
        return max(names, key=lambda name: (name in planned, tool in self._nodes[name].tools_by_name))


def _open_calls(messages: Sequence[Any]) -> list[ToolCall]:
    """The calls without a result of the model's message that only results follow."""
    results = list(takewhile(_is_result, reversed(messages)))
    if len(results) == len(messages) or not is_from_model(asking := messages[-1 - len(results)]):
        return []
    answered = {read_field(result, "tool_call_id") for result in results}
    return [call for call in map(as_tool_call, calls_of(asking)) if call.id not in answered]


def _is_result(message: Any) -> bool:
    return read_field(message, "tool_call_id") is not None
