"""A ChatAgent as a Runner's target: each run is a turn."""

from __future__ import annotations

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from agentcore._agent.conversation.notices import Notice
from agentcore._agent.graph_state import MODEL
from agentcore._agent.model_step.output import PartialOutput
from agentcore._agent.modes import AWAITING
from agentcore._agent.tool_step.approvals import Decision
from agentcore._agent.tool_step.client_tools import name_taken_error, tools_declared
from agentcore._agent.turn.events import InnerEvent, Sink, deliver, innermost, last_events
from agentcore._agent.turn.handler import TurnHandler
from agentcore._agent.turn.inputs import (
    CHAT_OPTIONS,
    MESSAGE_OPTIONS,
    ChatOptions,
    Continue,
    Regenerate,
    may_approve_from,
    metadata_from,
    user_message_from,
)
from agentcore._agent.turn.replies import Reply, reply_from
from agentcore._agent.turn.state import AgentEvent, Turn
from agentcore._contract.chunks import Reasoning
from agentcore._contract.injection import ToolProgress
from agentcore._contract.messages import Message, as_message
from agentcore._journal.log.history import CheckpointReader
from agentcore._runs.events.feed import Piece
from agentcore._runs.events.stored import RUN_LABEL
from agentcore._runs.inbox.entries import Request
from agentcore._runs.records import Run
from agentcore._runs.targets.execution import Execution, HeldBack, Listener, Result, Secrets
from agentcore._runs.targets.target import Expiry, Submission, Target
from agentcore._types.suggestions import suggest
from agentcore.errors import ThreadBusyError
from agentcore.types import Command

if TYPE_CHECKING:
    from typing_extensions import Self

    from agentcore._agent.chat import ChatAgent
    from agentcore._workers.runtime import GraphRuntime

_OPTIONS = [name for name in CHAT_OPTIONS if name not in ("thread", "user", "context", "history")]
_PART_OF_THE_MESSAGE = ("attachments", "protect", "request_id")


class AgentTarget(Target):
    is_agent = True

    def __init__(self, agent: ChatAgent[Any, Any]) -> None:
        self._graphs = agent._graphs
        self._observers = agent._observers
        self._sinks = agent._sinks
        self.checks_input = self._graphs.group.checks_input
        threaded = self._graphs.threaded
        super().__init__(threaded, threaded._agent_names, agent.context_for)

    def check(self, input: Any, context: Any, options: Mapping[str, Any]) -> Submission:
        for name in options:
            if name not in _OPTIONS:
                raise TypeError(f"An agent's run has no option {name!r}. {suggest(name, _OPTIONS)}")
        sinks = tuple(options.get("sinks") or ())
        options = {name: value for name, value in options.items() if name != "sinks"}
        secrets = Secrets(context, sinks=sinks) if sinks or context is not None else None
        given = cast(ChatOptions, options)
        metadata_from(given)
        may_approve_from(given, default=True)
        for tool in tools_declared(options.get("client_tools") or ()):
            if self._graphs.group.has_fixed_tool(tool.name):
                raise name_taken_error(tool)
        if isinstance(input, (Decision, Command, Regenerate)):
            if misplaced := [name for name in MESSAGE_OPTIONS if options.get(name)]:
                raise ValueError(
                    f"{misplaced[0]}= goes with a message. A turn that has begun keeps what it has."
                )
            thread = input.thread if isinstance(input, Decision) else None
            return Submission(Request(input, options), secrets, thread, is_answer=True)
        message = user_message_from(input, given)
        if isinstance(input, Notice):
            if options.get("attachments"):
                raise ValueError("A Notice that is sent in the background takes no attachments.")
            return Submission(Request(input, options), secrets, is_unprompted=True)
        rest = {name: value for name, value in options.items() if name not in _PART_OF_THE_MESSAGE}
        return Submission(Request(message, rest), secrets)

    async def execute(self, execution: Execution, request: Request, secrets: Secrets) -> Result:
        run = execution.run
        sinks = (*self._sinks, *secrets.sinks)
        execution.takes_pieces_early = not sinks
        message, options = self._next_input(execution, request)
        given = cast(
            ChatOptions, {**options, "thread": run.thread, "user": run.user, "context": secrets.context}
        )
        async with TurnHandler(self._graphs, message, given, is_streamed=True) as handler:
            try:
                await handler.prepare(AWAITING, execution.head, run.created_at)
            except ThreadBusyError:
                info = execution.head.info
                if info and info.status == "paused" and not execution.has_begun:
                    raise HeldBack from None  # Some inputs are refused during a pause.
                raise
            if not handler.is_repeated:
                result = await execution.drive(
                    handler.input,
                    handler.config,
                    {**handler.run_options, "stream_mode": ["custom"], "observers": self._observers},
                    lambda namespace, mode, data: self._pass_on(execution, data, sinks),
                    _is_before_model,
                )
                await handler.finish(AWAITING, result.output)
        reply = handler.reply
        for event in last_events(reply, is_repeated=handler.is_repeated) if sinks else ():
            await deliver(AWAITING, sinks, event)
        if handler.is_repeated:
            return await self._repeated(execution, reply)
        return result._replace(output=reply)

    def listener(self, execution: Execution, request: Request) -> Listener:
        return lambda namespace, mode, data: self._pass_on(execution, data, self._sinks)

    def with_runtime(self, runtime: GraphRuntime) -> Self:
        twin = super().with_runtime(runtime)
        twin._graphs = replace(self._graphs, threaded=twin.graph, may_ask=True, has_workers=True)
        return twin

    def settle(self, execution: Execution) -> None:
        """Give the calls that were left open their replies, or keep what the model had written."""
        name = execution.run.thread
        if execution.head.info and execution.head.info.status == "paused":
            return
        thread = self._graphs.thread(name, execution.head)
        stored_ids = (as_message(message).id for message in thread.values.get("messages", ()))
        text = "".join(execution.text)
        if text and thread.snapshot.next == (MODEL,) and execution.message_id not in stored_ids:
            partial = Message("assistant", text, id=execution.message_id, status="incomplete")
            config = {"configurable": {"thread_id": name}, "metadata": {RUN_LABEL: execution.run.id}}
            self.graph.update_state(config, {"messages": [partial]}, MODEL)
        else:
            thread.abandon_open_calls()

    async def expiries(self, run: Run, result: Result | None, request: Request | None) -> Sequence[Expiry]:
        if result is None:
            pending = await AWAITING.use_storage(self.saver, lambda: self._graphs.thread(run.thread).pending)
        else:
            pending = result.output.pending
        return [
            Expiry(approval.id, approval.expires_at, Request(approval.expired(), {}))
            for approval in pending
            if approval.expires_at is not None
        ]

    def _output_from(self, run: Run, state: Any) -> Reply[Any]:
        turn = Turn.begin(self._graphs.group, None, run.thread)
        return reply_from({"messages": (), **state}, turn, run.thread)

    @staticmethod
    def _next_input(execution: Execution, request: Request) -> tuple[Any, Mapping[str, Any]]:
        """What to send the agent, with its options: the request's own, unless the thread has had that."""
        info = execution.head.info
        # Until a regeneration has its answer, the old one stands, and the turn would look finished.
        is_unfinished_regeneration = (
            isinstance(request.input, Regenerate) and info and info.status != "finished"
        )
        if not execution.has_begun or is_unfinished_regeneration:
            return request
        return Continue(), _turn_options(request)

    @staticmethod
    def _pass_on(execution: Execution, chunk: object, sinks: tuple[Sink, ...]) -> Awaitable[Any] | None:
        """Give the feed what no stored step will tell of, and the sinks every event."""
        event = chunk.event if isinstance(chunk, AgentEvent) else chunk
        if not isinstance(chunk, (AgentEvent, ToolProgress)):
            return None
        if isinstance(event, (str, Reasoning)):
            execution.add_piece(event)
        elif isinstance(event, (ToolProgress, PartialOutput)):
            execution.feed.add(event)
        elif isinstance(event, InnerEvent) and not isinstance(innermost(event), (str, Reasoning)):
            execution.feed.add(event)  # Its tokens would crowd out the answer's, which a reader may rejoin.
        return deliver(AWAITING, sinks, event) if sinks else None  # type: ignore[arg-type]

    async def _repeated(self, execution: Execution, reply: Reply[Any]) -> Result:
        """The result of a turn that had its reply already."""
        if not execution.has_begun:
            execution.feed.begin(0)
            execution.feed.add(Piece(str(reply.message.id), reply.text))  # No step of this run has the text.
            execution.ordinal = await AWAITING.use_storage(self.saver, self._checkpoint_of, reply)
        thread = await AWAITING.use_storage(self.saver, self._graphs.thread, execution.run.thread)
        questions = thread.snapshot.interrupts if reply.pending or reply.interrupts else ()
        return Result(reply, questions, is_paused=bool(questions))

    def _checkpoint_of(self, reply: Reply[Any]) -> int:
        """The ordinal of the latest checkpoint that ends with an earlier turn's reply, or 0."""
        for saved in CheckpointReader(self.saver, str(reply.thread), "") if reply.messages else ():
            messages = saved.image().values().get("messages")
            if messages and as_message(messages[-1]).id == reply.messages[-1].id:
                return saved.ordinal
        return 0


def _turn_options(request: Request) -> dict[str, Any]:
    """Those of a request's options that do not go with its message."""
    return {name: value for name, value in request.options.items() if name not in MESSAGE_OPTIONS}


def _is_before_model(state: Mapping[str, Any]) -> bool:
    """Whether all of the model's calls have their results, so that it is asked next."""
    return as_message(state["messages"][-1]).role == "tool" and not state.get("agent_queued_calls")
