"""ChatAgent: conversations, approvals and recovery, on top of the graph in loop.py."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping
from contextlib import ExitStack, aclosing, closing
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from agentcore._agent.approvals import Approval, Decision
from agentcore._agent.calling import result_message
from agentcore._agent.history import changes_for, is_unknown_outcome, last_turn, why_abandoned
from agentcore._agent.loop import MODEL, TOOLS, Abandon, Failures, ModelNode, build_loop
from agentcore._agent.prompts import Template, Variables, renderer_for
from agentcore._agent.replies import Reply, StreamEvent, StreamReader, approvals_among, reply_from
from agentcore._contract.errors import SettingError, ToolDefinitionError
from agentcore._contract.messages import Message, ToolCall, as_message
from agentcore._contract.models import Model
from agentcore._contract.registry import Registry, default_registry
from agentcore._contract.tools import Tool
from agentcore._contract.toolsets import Toolset
from agentcore._runtime.reporter import INTERRUPT
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import ResumeError
from agentcore.graph import CompiledStateGraph
from agentcore.types import Command, Overwrite, StateSnapshot

if TYPE_CHECKING:
    from typing_extensions import Self

    from agentcore.checkpoint.base import BaseCheckpointSaver

ToolLike: TypeAlias = str | Tool | Toolset | Callable[..., Any]
Input: TypeAlias = str | Message | Decision | Command[Any]
Graph: TypeAlias = CompiledStateGraph[Any, Any, Any, Any]

_STANDALONE: Final = "__standalone__"
"""Starts the name of a thread that exists only so that a call without one can wait for approval."""


class ChatAgent:
    """A model, with a prompt, tools and threads. Any number of threads and tasks may use it at once.

    The model, each tool and the checkpointer is an object or a spec, which `registry` resolves. A prompt
    that is text is the system message as it stands; a template is filled from the thread's variables.
    Without a checkpointer, threads last as long as the agent. `max_steps` bounds a turn's model calls.
    """

    model: Model
    tools: Toolset
    graph: Graph
    """The agent as an ordinary graph, compiled with the checkpointer that was given, if any."""

    def __init__(
        self,
        model: str | Model,
        *,
        prompt: str | Template | None = None,
        tools: Iterable[ToolLike] = (),
        checkpointer: str | BaseCheckpointSaver | None = None,
        max_steps: int = 25,
        registry: Registry = default_registry,
    ) -> None:
        if max_steps < 1:
            raise SettingError("max_steps must be at least 1.")
        self.model = registry.models.build(model) if isinstance(model, str) else model
        if not isinstance(self.model, Model):
            raise TypeError(
                f"A model is a spec such as 'openai:MODEL', or an instance of agentcore.Model, not {model!r}."
            )
        self.tools = _gather_tools(tools, registry)
        self._may_ask = any(tool.needs_approval for tool in self.tools)
        self._render_prompt = renderer_for(prompt)
        loop = build_loop(ModelNode(self.model, self._render_prompt, self.tools, max_steps))
        with ExitStack() as resources:
            resources.enter_context(self.tools)
            if isinstance(checkpointer, str):
                built: BaseCheckpointSaver = registry.checkpointers.build(checkpointer)
                if close := getattr(built, "close", None):
                    resources.callback(close)
                checkpointer = built
            self._saver = checkpointer or InMemorySaver()
            self._threaded: Graph = loop.compile(self._saver)
            self._unsaved: Graph = loop.compile(False)
            self.graph = self._threaded if checkpointer else loop.compile()
            self._resources = resources.pop_all()

    def chat(self, message: Input, *, thread: str | None = None, variables: Variables | None = None) -> Reply:
        """Send a message, and return once the model has answered or a call waits for approval.

        A call without a thread stands alone. A thread remembers its messages and its variables. In place of
        a message, a `Decision` or a `Command(resume=...)` continues the turn that waits for it.
        """
        with self._begin(message, thread, variables) as run:
            return run.finish(run.graph.invoke(run.input, run.config, context=run.failures))

    async def achat(
        self, message: Input, *, thread: str | None = None, variables: Variables | None = None
    ) -> Reply:
        """`chat` for asyncio."""
        with self._begin(message, thread, variables) as run:
            return run.finish(await run.graph.ainvoke(run.input, run.config, context=run.failures))

    def stream(
        self, message: Input, *, thread: str | None = None, variables: Variables | None = None
    ) -> Generator[StreamEvent, None, None]:
        """`chat` as it happens: pieces of text, each `ToolCall` and `ToolResult`, and lastly the `Reply`.

        Skip events of a type that you do not know. Closing the stream stops the turn.
        """
        with self._begin(message, thread, variables) as run:
            reader = StreamReader()
            chunks = run.graph.stream(run.input, run.config, context=run.failures, stream_mode=reader.MODES)
            with closing(chunks):
                for chunk in chunks:
                    yield from reader.read(*chunk)
            reply = run.finish(reader.state)
        yield reply

    async def astream(
        self, message: Input, *, thread: str | None = None, variables: Variables | None = None
    ) -> AsyncGenerator[StreamEvent, None]:
        """`stream` for asyncio."""
        with self._begin(message, thread, variables) as run:
            reader = StreamReader()
            chunks = run.graph.astream(run.input, run.config, context=run.failures, stream_mode=reader.MODES)
            async with aclosing(chunks):
                async for chunk in chunks:
                    for event in reader.read(*chunk):
                        yield event
            reply = run.finish(reader.state)
        yield reply

    def pending(self, thread: str) -> tuple[Approval, ...]:
        """The thread's calls that wait for approval."""
        return approvals_among(self._threaded.get_state(_config(thread)).interrupts, thread)

    async def apending(self, thread: str) -> tuple[Approval, ...]:
        """`pending` for asyncio."""
        return approvals_among((await self._threaded.aget_state(_config(thread))).interrupts, thread)

    def approve(self, approval: Approval | str, *, thread: str | None = None, by: str | None = None) -> Reply:
        """Run a waiting call, given as itself or by its id, and go on with the turn.

        A second decision on one call raises ResumeError, or ThreadBusyError while the first still runs.
        """
        return self.chat(self._waiting(approval, thread).approved(by=by), thread=thread)

    async def aapprove(
        self, approval: Approval | str, *, thread: str | None = None, by: str | None = None
    ) -> Reply:
        """`approve` for asyncio."""
        return await self.achat(self._waiting(approval, thread).approved(by=by), thread=thread)

    def reject(
        self, approval: Approval | str, reason: str = "", *, thread: str | None = None, by: str | None = None
    ) -> Reply:
        """Tell the model that a waiting call may not run, and why, and go on with the turn."""
        return self.chat(self._waiting(approval, thread).rejected(reason, by=by), thread=thread)

    async def areject(
        self, approval: Approval | str, reason: str = "", *, thread: str | None = None, by: str | None = None
    ) -> Reply:
        """`reject` for asyncio."""
        return await self.achat(self._waiting(approval, thread).rejected(reason, by=by), thread=thread)

    def reconcile(self, call: ToolCall, result: object, *, thread: str) -> None:
        """Say what became of a call that was cut off. The model reads `result` as that call's.

        Its tool then stops needing approval on that account. Like a new message, this ends a waiting turn.
        """
        config = _config(thread)
        before = self._threaded.get_state(config)
        is_open = any(call in message.tool_calls for message in last_turn(before.values.get("messages", ())))
        was_cut_off = is_open and before.next and call not in [each.call for each in self.pending(thread)]
        if was_cut_off or call in before.values.get("unknown", ()):  # A wrong call must withdraw no approval.
            self._abandon_open_calls(before, config)
        state = self._threaded.get_state(config).values
        unknown = [*state.get("unknown", ())]
        if call not in unknown:
            raise ResumeError(f"Thread {thread!r} has no such call to {call.name} with an unknown outcome.")
        unknown.remove(call)
        doubts = (m for m in map(as_message, state["messages"]) if is_unknown_outcome(m, call))
        messages = [result_message(call, result).with_id(doubt.id) for doubt in doubts][:1]
        self._threaded.update_state(config, {"messages": messages, "unknown": Overwrite(unknown)}, MODEL)

    def close(self) -> None:
        """Close the toolsets, and a checkpointer that was given as a spec. `with agent:` does so too."""
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _begin(self, message: Input, thread: str | None, variables: Variables | None) -> _Run:
        if isinstance(message, (Decision, Command)):
            return self._resume(message, thread, variables)
        question = as_message(message)
        if question.role != "user":
            raise ValueError(
                f"An agent is sent the user's messages, and this one's role is {question.role!r}."
            )
        input: dict[str, Any] = {"messages": [question]}
        if variables:
            input["variables"] = dict(variables)
        if thread is None and not self._may_ask:
            return _Run(self._unsaved, input)
        if thread is None:
            self._render_prompt(variables or {})
            return _Run(self._threaded, input, f"{_STANDALONE}{os.urandom(16).hex()}")
        config = _config(thread)
        before = self._threaded.get_state(config)
        # A missing variable must fail here, while nothing is stored and no approval is lost.
        self._render_prompt({**before.values.get("variables", {}), **(variables or {})})
        self._abandon_open_calls(before, config)
        return _Run(self._threaded, {**input, "messages": changes_for(question, before), "steps": 0}, thread)

    def _resume(
        self, answer: Decision | Command[Any], thread: str | None, variables: Variables | None
    ) -> _Run:
        if variables:
            raise ValueError("Variables go with a message. A turn that waits keeps those that it has.")
        if isinstance(answer, Decision):
            thread = answer.thread if thread is None else thread
            answer = Command(resume={answer.id: answer} if answer.id else answer)
        if thread is None:
            raise ResumeError("Say which thread the answer is for: pass thread=.")
        return _Run(self._threaded, answer, thread)

    def _waiting(self, approval: Approval | str, thread: str | None) -> Approval:
        if isinstance(approval, Approval):
            return approval
        if not isinstance(approval, str) or thread is None:
            raise TypeError("Give one item of reply.pending, or its id and thread=.")
        for waiting in self.pending(thread):
            if waiting.id == approval:
                return waiting
        raise ResumeError(f"No call waits under the id {approval!r} on thread {thread!r}. It may be settled.")

    def _abandon_open_calls(self, thread: StateSnapshot, config: Mapping[str, Any]) -> None:
        """Finish an unfinished step of tools. Only a run can: it holds the thread, and sees the effects."""
        if reasons := {task.id: why_abandoned(task) for task in thread.tasks if task.name == TOOLS}:
            self._threaded.invoke(None, config, context=Abandon(reasons))


class _Run:
    """One run of the graph, whoever drives it. It forgets a standalone call's thread once nobody needs it."""

    def __init__(self, graph: Graph, input: Any, thread: str | None = None) -> None:
        self.graph, self.input, self._thread = graph, input, thread
        self.config = None if thread is None else _config(thread)
        self.failures = Failures()

    def finish(self, state: Mapping[str, Any]) -> Reply:
        if self.failures.errors:
            raise self.failures.errors[0]
        if not state.get(INTERRUPT):
            self._forget_standalone_thread()
        return reply_from(state, self._thread)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        if failure and not isinstance(self.input, Command):  # Otherwise the caller has its name.
            self._forget_standalone_thread()

    def _forget_standalone_thread(self) -> None:
        if isinstance(self._thread, str) and self._thread.startswith(_STANDALONE):
            saver: Any = self.graph.checkpointer
            saver.delete_thread(self._thread)
            self._thread = None


def _config(thread: str) -> dict[str, Any]:
    return {"configurable": {"thread_id": thread}}


def _gather_tools(given: Iterable[ToolLike], registry: Registry) -> Toolset:
    items = [given] if isinstance(given, (str, Toolset)) or callable(given) else given
    tools = Toolset(registry.tools.build(item) if isinstance(item, str) else item for item in items)
    for tool in tools:
        for name in tool.injected:
            raise ToolDefinitionError(
                f"A ChatAgent cannot fill {tool.name}'s injected parameter {name}. "
                "Bind it with functools.partial."
            )
    return tools
