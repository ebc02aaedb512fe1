"""A graph as a Runner's target: each run is a call of it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from agentcore._agent.modes import AWAITING
from agentcore._agent.turn.inputs import TurnOptions, may_approve_from
from agentcore._agent.turn.replies import approvals_among
from agentcore._agent.turn.stored_thread import Graph
from agentcore._concurrency.os_threads import in_thread
from agentcore._contract.errors import SettingError
from agentcore._journal.log.history import CheckpointReader, StoredCheckpoint
from agentcore._journal.log.labels import ADDRESS_KEYS, STORED_KEYS
from agentcore._journal.log.queues import off_loop
from agentcore._runs.events.stored import RUN_LABEL
from agentcore._runs.events.types import Chunk
from agentcore._runs.inbox.entries import Request
from agentcore._runs.records import Run
from agentcore._runs.targets.execution import Execution, HeldBack, Listener, Result, Secrets
from agentcore._runs.targets.target import Expiry, Submission, Target
from agentcore._runtime import settings as configs
from agentcore._runtime.settings import Config
from agentcore._runtime.streams.stream import Stream
from agentcore._runtime.terms import WriteConditions
from agentcore._types.controls import Command
from agentcore._types.suggestions import suggest

if TYPE_CHECKING:
    from agentcore._runs.targets.open_calls import OpenCalls
    from agentcore.graph._starting import RunOptions

_OPTIONS = (
    "config",
    "keep_config",
    "metadata",
    "may_approve",
    "stream_mode",
    "subgraphs",
    "interrupt_before",
    "interrupt_after",
)
_DEFAULT_MODES = ("messages", "custom")
_HARMLESS_KEYS = {"thread_id", *ADDRESS_KEYS, *STORED_KEYS}

GraphFor = Callable[[Config], AbstractAsyncContextManager[Graph]]
DefaultContext = Callable[[Config], Any]


class GraphTarget(Target):
    is_agent = False

    def __init__(
        self,
        graph: Graph,
        names: Sequence[str],
        context_for: Callable[[str], Any] | None,
        graph_for: GraphFor | None = None,
        default_context: DefaultContext | None = None,
    ) -> None:
        super().__init__(graph, names, context_for)
        self._graph_for = graph_for
        self._default_context = default_context

    def check(self, input: Any, context: Any, options: Mapping[str, Any]) -> Submission:
        for name in options:
            if name not in _OPTIONS:
                raise TypeError(f"A graph's run has no option {name!r}. {suggest(name, _OPTIONS)}")
        may_approve_from(cast(TurnOptions, options), default=True)
        stored = dict(options)
        config = configs.merge({"configurable": {}}, stored.pop("config", None))
        is_kept = stored.pop("keep_config", False) or _is_harmless(config)
        modes = stored.get("stream_mode", _DEFAULT_MODES)
        stored["stream_mode"] = sorted(Stream(modes).modes)
        if is_kept:
            stored["config"] = config
        if self.graph.runtime:  # For a worker, which may have been given the graph without its Runner.
            stored["graph"] = self.graph.name
            stored["needs_context_for"] = self.context_for is not None
        secrets = None if is_kept and context is None else Secrets(context, None if is_kept else config)
        is_answer = input is None or isinstance(input, Command)
        return Submission(Request(input, stored), secrets, configs.thread_id_of(config), is_answer=is_answer)

    async def execute(self, execution: Execution, request: Request, secrets: Secrets) -> Result:
        run = execution.run
        info, last = execution.head
        if execution.has_begun and info and info.status in ("finished", "paused"):
            output, questions = await off_loop(self.saver, execution.stored.result) or (None, ())
            return Result(output, questions, is_paused=info.status == "paused")
        given = request.options
        needs_context_for = given.get("needs_context_for") and secrets.context is None
        if needs_context_for and run.user is not None and not self.context_for:
            raise SettingError(
                "The run needs its Runner's context_for, which this process lacks. "
                "Give a worker the Runner, and not only its graph."
            )
        own = {"configurable": {"thread_id": run.thread}, "metadata": given.get("metadata")}
        config = configs.merge(secrets.config or given["config"], own)
        input = request.input
        if execution.has_begun:
            input = None
            config = configs.without_address(config)
        elif input is None or isinstance(input, Command):
            pass
        elif execution.open_run.takes_over:
            input = self._as_update(input)
        elif info and (info.status != "finished" or "checkpoint_id" in config["configurable"]):
            may_approve = may_approve_from(cast(TurnOptions, given), default=True)
            if await off_loop(self.saver, lambda: self._must_wait(run, may_approve=may_approve)):
                raise HeldBack
            if self._open_calls:
                config = await in_thread(self._open_calls.close_before, input, config)
                _, last = await AWAITING.read_head(self.saver, run.thread)
        modes = given["stream_mode"]
        has_subgraphs = given.get("subgraphs", False)
        options: RunOptions = {
            "context": await self._context(run, secrets, config),
            "stream_mode": [mode for mode in modes if has_subgraphs or mode != "values"],
            "subgraphs": has_subgraphs,
            "interrupt_before": given.get("interrupt_before"),
            "interrupt_after": given.get("interrupt_after"),
            "_access": WriteConditions(run.user, last.sequence if last else 0),
        }
        listen = self.listener(execution, request)
        if self._graph_for is None:
            return await execution.drive(input, config, options, listen, self._can_be_steered)
        async with self._graph_for(config) as built:
            execution.use_graph(self._adopted(built))
            return await execution.drive(input, config, options, listen, self._can_be_steered)

    def listener(self, execution: Execution, request: Request) -> Listener:
        modes = request.options["stream_mode"]

        def listen(namespace: tuple[str, ...], mode: str, data: Any) -> None:
            if mode in modes and (namespace or mode != "values"):  # Each Step has the root's.
                execution.feed.add(Chunk(mode, data, namespace))

        return listen

    async def expiries(
        self, run: Run, result: Result | None, request: Request | None
    ) -> Sequence[Expiry] | None:
        if result is None or request is None or "config" not in request.options:
            return None  # A timer could not run the graph without its config.
        options = {**request.options, "config": configs.without_address(request.options["config"])}
        return [
            Expiry(each.id, each.expires_at, Request(Command(resume={each.id: each.expired()}), options))
            for each in approvals_among(result.interrupts, run.thread)
            if each.expires_at is not None
        ]

    def settle(self, execution: Execution) -> None:
        """Give the calls that a ToolNode has left open their results."""
        run = execution.run
        if self._open_calls and not _has_unknown_effect(self._newest(run)):
            config = {"configurable": {"thread_id": run.thread}, "metadata": {RUN_LABEL: run.id}}
            self._open_calls.close_after_stop(config)

    @cached_property
    def _open_calls(self) -> OpenCalls | None:
        if "agentcore.prebuilt" not in sys.modules:  # Then it has no ToolNode, and is spared the import.
            return None
        from agentcore._runs.targets.open_calls import OpenCalls

        return OpenCalls.of(self.graph)

    def _adopted(self, built: Graph) -> Graph:
        """A run's own graph on the Runner's storage, if the Runner's graph can read what it writes."""
        own, known = built._blueprint, self.graph._blueprint
        unknown = (own.node_ids.keys() - known.node_ids.keys()) | (own.key_ids.keys() - known.key_ids.keys())
        if unknown:
            raise SettingError(
                f"The graph that was built for this run has the node or state key {min(unknown)!r}. "
                "The graph that reads its threads lacks that. Give both the same nodes and state."
            )
        return built.copy({"checkpointer": self.saver, "store": self.graph.store})

    def _can_be_steered(self, state: Any) -> bool:
        """Whether another input may update the state. Nothing may come between a call and its result."""
        if self.graph._is_function:  # It has no state.
            return False
        return not (self._open_calls and self._open_calls.are_in(state))

    def _as_update(self, input: Any) -> Command[Any] | None:
        """The command that writes what the graph's input schema takes of an input, and no other key."""
        blueprint = self.graph._blueprint
        if blueprint.views[blueprint.input_view].is_root:
            return Command(update=input)
        writes: Any = self.graph._blueprint.input_writes(input)
        update = dict(writes)
        return Command(update=update) if update else None

    def _must_wait(self, run: Run, *, may_approve: bool) -> bool:
        """Whether a new input might repeat an effect, or would withdraw another person's approval."""
        head = self._newest(run)
        if _has_unknown_effect(head):
            return True
        if head is None or may_approve:
            return False
        approvals = approvals_among(head.notes.all_open_questions(), run.thread)
        return not all(each.has_expired() for each in approvals)

    def _newest(self, run: Run) -> StoredCheckpoint | None:
        return CheckpointReader(self.saver, run.thread, "", lenient=True).newest()

    async def _context(self, run: Run, secrets: Secrets, config: Config) -> Any:
        """The run's own context, or else that of its user, or else the default."""
        if secrets.context is None and self.context_for and run.user is not None:
            return await AWAITING.call(self.context_for, run.user)
        if secrets.context is None and self._default_context:
            return self._default_context(config)
        return secrets.context


def _has_unknown_effect(head: StoredCheckpoint | None) -> bool:
    return head is not None and any(effect.status == "started" for effect in head.latest_effects())


def _is_harmless(config: Config) -> bool:
    """Whether a config has only what a checkpoint would store. Any other entry may be a key."""
    has_plain_metadata = all(
        type(each) in (str, int, float, bool) for each in config.get("metadata", {}).values()
    )
    is_plain = has_plain_metadata and not config.get("callbacks")
    return is_plain and _HARMLESS_KEYS.issuperset(config["configurable"])
