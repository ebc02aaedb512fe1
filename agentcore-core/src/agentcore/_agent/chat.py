"""ChatAgent: the public face of the graph in loop.py."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from contextlib import aclosing, closing
from typing import TYPE_CHECKING, Any, Generic

from agentcore._agent.config.prompts import Variables
from agentcore._agent.config.specs import ModelLike, SpecCache, ToolLike, with_prompt_file
from agentcore._agent.conversation.window import ContextWindow
from agentcore._agent.definition import Definition, PromptLike
from agentcore._agent.graph import build_loop
from agentcore._agent.handoffs import Team
from agentcore._agent.middleware import Middleware, TurnInfo
from agentcore._agent.model_step.output import OutputSchema
from agentcore._agent.modes import AWAITING, BLOCKING, run_unsuspended
from agentcore._agent.tool_step.approvals import Approval
from agentcore._agent.turn.budgets import Budget
from agentcore._agent.turn.events import Sink, StreamEvent, StreamReader, deliver, last_events
from agentcore._agent.turn.inputs import ChatOptions, Input, Regenerate, TurnOptions
from agentcore._agent.turn.replies import Reply
from agentcore._agent.turn.start import Graphs, Sending
from agentcore._agent.turn.stored_thread import Graph
from agentcore._concurrency.bridges import in_thread
from agentcore._contract.messages import Message, ToolCall, as_message
from agentcore._contract.models import Model
from agentcore._contract.observing import Observer
from agentcore._contract.registry import Registry, default_registry
from agentcore._contract.tools import Tool, ToolOptions, tool
from agentcore._contract.toolsets import Toolset
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import ResumeError
from agentcore.graph._typing import OutputT

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from agentcore._workers.runtime import GraphRuntime
    from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo


class ChatAgent(Generic[OutputT]):
    """A model, with a prompt, tools and threads. Many OS threads and tasks may use it at once.

    Example:
        agent = ChatAgent("openai:MODEL", prompt="Be brief.", tools=[refund], checkpointer="sqlite:chats.db")
        reply = agent.chat("Refund order 17", thread="t1")
        if reply.pending:
            reply = agent.approve(reply.pending[0])
    """

    _definition: Definition
    name: str
    graph: Graph
    """The agent as an ordinary graph, compiled with the checkpointer that was given, if any."""

    def __init__(
        self,
        model: ModelLike | Callable[[Any], ModelLike] | None = None,
        *,
        prompt: PromptLike | Callable[[Any], PromptLike] = None,
        tools: Iterable[ToolLike] | Callable[[Any], Iterable[ToolLike]] = (),
        output: type[OutputT] | OutputSchema[OutputT] | None = None,
        checkpointer: str | BaseCheckpointSaver | None = None,
        settings: Mapping[str, Any] | None = None,
        window: ContextWindow | None = None,
        budget: Budget = Budget(),  # noqa: B008 (it is frozen)
        max_tool_output: int = 50_000,
        middleware: Sequence[Middleware] = (),
        observers: Sequence[str | Observer] = (),
        sinks: Sequence[Sink] = (),
        handoffs: Sequence[ChatAgent[Any] | str] = (),
        name: str = "agent",
        description: str = "",
        aliases: Sequence[str] = (),
        context_for: Callable[[str], Any] | None = None,
        runtime: str | GraphRuntime | None = None,
        registry: Registry = default_registry,
    ) -> None:
        """Make an agent, and open its toolsets and its checkpointer.

        Models, tools, observers, the checkpointer and the runtime are objects, or specs such as
        "sqlite:chats.db". The model, the prompt and the tools may each be a function of a call's `context`.

        Args:
            model: The model, or a list of models to fall back through. A prompt file may name it instead.
            prompt: Text, which is the system message as it stands, or a template, which is filled from the
                thread's variables. A prompt file also brings its model, settings and tools.
            tools: Typed functions, tools, toolsets and specs. A function that chooses them is a lambda, or
                is annotated to return tools.
            output: The type of the answer, which `reply.value` then has. By default it is text.
            checkpointer: Where threads are stored. Without one, they last as long as the agent.
            settings: Keywords for the model's spec, such as `{"temperature": 0}`.
            window: Keeps a long conversation within a number of tokens.
            budget: The limits of one turn.
            max_tool_output: The characters of a result that the model reads. A tool's `max_output` wins.
            middleware: Hooks around turns, steps, model calls and tool calls. The first is outermost.
            observers: Are told of each run and of each call in it, as for tracing.
            sinks: Functions that get every event of every turn.
            handoffs: The agents to which the model may hand the conversation. A name hands it back.
            name: The name that its threads record. An agent of another name cannot continue them.
            description: What other agents' models are told of it, as a handoff or a tool.
            aliases: Its earlier names, whose threads it also takes.
            context_for: Gives the context for a thread's user, when a call passes none.
            runtime: The workers that call the model and the tools, if not this process.
            registry: Where specs are resolved.

        Raises:
            SettingError: There is no model, or the settings do not fit it.
            ToolDefinitionError: A tool cannot be made, or two have one name.
            TypeError: An argument is of the wrong kind, such as a tool that is not in a list.
        """
        self._arguments = {key: value for key, value in locals().items() if key != "self"}
        for key in ("middleware", "observers", "sinks", "handoffs", "aliases"):
            if not isinstance(self._arguments[key], (list, tuple)):
                raise TypeError(f"{key}= takes a list.")
        if not (context_for is None or callable(context_for)):
            raise TypeError("context_for= takes a function from a user to that user's context.")
        model, settings, tools = with_prompt_file(prompt, model, settings or {}, tools)
        specs = SpecCache(registry, settings)
        with specs.resources as resources:
            self._definition = Definition(
                specs,
                name=name,
                description=description,
                model=model,
                prompt=prompt,
                tools=tools,
                handoffs=[each if isinstance(each, str) else each._definition for each in handoffs],
                output=output,
                window=window,
                budget=budget,
                middleware=middleware,
                max_tool_output=max_tool_output,
            )
            team = Team(self._definition)
            self._observers = [registry.observers.build(o) if isinstance(o, str) else o for o in observers]
            saver = (
                registry.checkpointers.build(checkpointer) if isinstance(checkpointer, str) else checkpointer
            )
            if isinstance(checkpointer, str) and (close := getattr(saver, "close", None)):
                resources.callback(close)
            self._loop = build_loop(team)
            threaded = self._loop.compile(saver or InMemorySaver())
            threaded._observe_on_workers(self._observers)
            threaded._serve_agents((name, *aliases))
            if runtime is not None:
                threaded = threaded.with_runtime(
                    registry.runtimes.build(runtime) if isinstance(runtime, str) else runtime
                )
            self._graphs = Graphs(
                team,
                threaded,
                self._loop.compile(False),
                may_ask=team.may_ask or bool(runtime),
                context_for=context_for,
            )
            self.graph = threaded if saver else self._loop.compile()
            specs.resources = resources.pop_all()
        self.name = name
        self._sinks = tuple(sinks)
        self._specs = specs

    @property
    def model(self) -> Model:
        """The model, or the one for a call without a context."""
        return self._definition.role(None, self._definition, {}).model

    @property
    def tools(self) -> Toolset:
        """The tools, or those for a call without a context."""
        return self._definition.role(None, self._definition, {}).tools

    @property
    def context_for(self) -> Callable[[str], Any] | None:
        """The function, sync or async, that gives a user's context, if the agent has one."""
        return self._graphs.context_for

    def owns(self, thread: ThreadInfo) -> bool:
        """Whether a thread of a listing is this agent's, or records no agent."""
        return thread.agent is None or thread.agent in self._graphs.threaded._agent_names

    def chat(self, message: Input, **options: Unpack[ChatOptions]) -> Reply[OutputT]:
        """Send a message, and return once the model has answered or a call waits for approval.

        In place of a message, a `Decision` or a `Command(resume=...)` continues the turn that waits for it.
        """
        if self._sinks or options.get("sinks"):
            return list(self.stream(message, **options))[-1]  # type: ignore[return-value]
        with Sending(self._graphs, message, options) as sending:
            run_unsuspended(sending.prepare(BLOCKING))
            if not sending.is_repeated:
                sending.finish(self._run(sending.graph.invoke, sending))
        return sending.reply

    async def achat(self, message: Input, **options: Unpack[ChatOptions]) -> Reply[OutputT]:
        """`chat` for asyncio."""
        if self._sinks or options.get("sinks"):
            return [event async for event in self.astream(message, **options)][-1]  # type: ignore[return-value]
        with Sending(self._graphs, message, options) as sending:
            await sending.prepare(AWAITING)
            if not sending.is_repeated:
                sending.finish(await self._run(sending.graph.ainvoke, sending))
        return sending.reply

    def stream(self, message: Input, **options: Unpack[ChatOptions]) -> Generator[StreamEvent, None, None]:
        """`chat` as it happens: pieces of text and other events, and lastly the `Reply`.

        Skip events of a type that you do not know. Closing the stream stops the turn.
        """
        sinks = (*self._sinks, *options.get("sinks", ()))
        reader = StreamReader()
        with Sending(self._graphs, message, options, is_streamed=True) as sending:
            run_unsuspended(sending.prepare(BLOCKING))
            if not sending.is_repeated:
                with closing(self._run(sending.graph.stream, sending, reader)) as chunks:
                    for chunk in chunks:
                        if (event := reader.read(*chunk)) is not None:
                            yield run_unsuspended(deliver(BLOCKING, sinks, event)) if sinks else event
                sending.finish(reader.state)
        for event in last_events(sending.reply, is_repeated=sending.is_repeated):
            yield run_unsuspended(deliver(BLOCKING, sinks, event))

    async def astream(
        self, message: Input, **options: Unpack[ChatOptions]
    ) -> AsyncGenerator[StreamEvent, None]:
        """`stream` for asyncio."""
        sinks = (*self._sinks, *options.get("sinks", ()))
        reader = StreamReader()
        with Sending(self._graphs, message, options, is_streamed=True) as sending:
            await sending.prepare(AWAITING)
            if not sending.is_repeated:
                async with aclosing(self._run(sending.graph.astream, sending, reader)) as chunks:
                    async for chunk in chunks:
                        if (event := reader.read(*chunk)) is not None:
                            yield await deliver(AWAITING, sinks, event) if sinks else event
                sending.finish(reader.state)
        for event in last_events(sending.reply, is_repeated=sending.is_repeated):
            yield await deliver(AWAITING, sinks, event)

    def regenerate(self, thread: str, *, user: str | None = None, context: Any = None) -> Reply[OutputT]:
        """Replace the thread's last answer, without calling tools again. Or go on with a turn that failed."""
        return self.chat(Regenerate(), thread=thread, user=user, context=context)

    async def aregenerate(
        self, thread: str, *, user: str | None = None, context: Any = None
    ) -> Reply[OutputT]:
        """`regenerate` for asyncio."""
        return await self.achat(Regenerate(), thread=thread, user=user, context=context)

    def check_input(self, message: str | Message, *, context: Any = None) -> Message:
        """Put a message through the `before_turn` hooks alone, as for one of a history that a client sent."""
        turn = TurnInfo(context=context, thread=None)
        return run_unsuspended(self._definition.hooks.check_input(BLOCKING, as_message(message), turn))

    async def acheck_input(self, message: str | Message, *, context: Any = None) -> Message:
        """`check_input` for asyncio."""
        turn = TurnInfo(context=context, thread=None)
        return await self._definition.hooks.check_input(AWAITING, as_message(message), turn)

    def history(self, thread: str) -> list[Message]:
        """The thread's whole conversation, also what a context window has dropped."""
        return self._graphs.thread(thread).history()

    async def ahistory(self, thread: str) -> list[Message]:
        """`history` for asyncio."""
        return await in_thread(self.history, thread)

    def pending(self, thread: str) -> tuple[Approval, ...]:
        """The thread's calls that wait for approval."""
        return self._graphs.thread(thread).pending

    async def apending(self, thread: str) -> tuple[Approval, ...]:
        """`pending` for asyncio."""
        return await in_thread(self.pending, thread)

    def approve(
        self,
        approval: Approval | str,
        *,
        args: Mapping[str, Any] | None = None,
        by: str | None = None,
        **options: Unpack[TurnOptions],
    ) -> Reply[OutputT]:
        """Run a waiting call, given as itself or by its id, and go on with the turn. `args` edits it first.

        A second decision on one call raises ResumeError, or ThreadBusyError while the first still runs.
        """
        return self.chat(self._waiting(approval, options).approved(args=args, by=by), **options)

    async def aapprove(
        self,
        approval: Approval | str,
        *,
        args: Mapping[str, Any] | None = None,
        by: str | None = None,
        **options: Unpack[TurnOptions],
    ) -> Reply[OutputT]:
        """`approve` for asyncio."""
        return await self.achat(self._waiting(approval, options).approved(args=args, by=by), **options)

    def reject(
        self,
        approval: Approval | str,
        reason: str = "",
        *,
        by: str | None = None,
        **options: Unpack[TurnOptions],
    ) -> Reply[OutputT]:
        """Tell the model that a waiting call may not run, and why, and go on with the turn."""
        return self.chat(self._waiting(approval, options).rejected(reason, by=by), **options)

    async def areject(
        self,
        approval: Approval | str,
        reason: str = "",
        *,
        by: str | None = None,
        **options: Unpack[TurnOptions],
    ) -> Reply[OutputT]:
        """`reject` for asyncio."""
        return await self.achat(self._waiting(approval, options).rejected(reason, by=by), **options)

    def unknown(self, thread: str) -> tuple[ToolCall, ...]:
        """The thread's calls that were cut off, and are not reconciled."""
        return tuple(self._graphs.thread(thread).unknown())

    async def aunknown(self, thread: str) -> tuple[ToolCall, ...]:
        """`unknown` for asyncio."""
        return await in_thread(self.unknown, thread)

    def reconcile(self, call: ToolCall, result: object, *, thread: str, done: bool | None = None) -> None:
        """Say what became of a call that was cut off. The model reads `result` as that call's.

        Its tool then stops needing approval on that account. Like a new message, this ends a waiting turn.
        For a tool with `once_per`, `done` says whether the action happened. Without it, a repeat still asks.
        """
        if not isinstance(call, ToolCall):
            raise TypeError("Give one item of reply.unknown, or of agent.unknown(thread).")
        self._graphs.thread(thread).reconcile(call, result, done)

    async def areconcile(
        self, call: ToolCall, result: object, *, thread: str, done: bool | None = None
    ) -> None:
        """`reconcile` for asyncio."""
        await in_thread(self.reconcile, call, result, thread=thread, done=done)

    def as_tool(self, *, variables: Variables | None = None, **options: Unpack[ToolOptions]) -> Tool:
        """This agent as a tool, under its name and description. The keywords are those of `tool`.

        It gets the calling agent's context and variables, and one request in place of the conversation.
        """
        from agentcore._agent.as_tool import Delegate  # It imports pydantic.

        delegate = Delegate(self._graphs.team, self._loop.compile(), variables or {})
        options.setdefault("name", Tool.mend_name(self.name))
        options.setdefault("description", self._definition.description or f"Ask {self.name}.")
        return tool(delegate, **options)

    def variant(self, **changes: Any) -> ChatAgent[Any]:
        """A new agent with these of the constructor's arguments changed. It shares this one's threads.

        It has a `runtime` only if given one, since workers would run this agent in its place.
        """
        shared: dict[str, Any] = {"checkpointer": self._graphs.threaded.checkpointer, "runtime": None}
        if isinstance(changes.get("model"), Model):
            shared["settings"] = None
        elif self._arguments["model"] is None and not getattr(changes.get("prompt"), "model", None):
            shared["model"] = self._arguments["prompt"].model
        if changes.keys().isdisjoint(("model", "settings", "prompt")) and isinstance(
            self._definition.model, Model
        ):
            shared |= {"model": self._definition.model, "settings": None}
        variant: ChatAgent[Any] = ChatAgent(**{**self._arguments, **shared, **changes})
        if "checkpointer" not in changes:
            threaded = variant._graphs.threaded
            threaded._serve_agents((*self._graphs.threaded._agent_names, *threaded._agent_names))
            if self.graph is not self._graphs.threaded:
                variant.graph = variant._loop.compile()
        return variant

    def close(self) -> None:
        """Close the toolsets, and a checkpointer that was given as a spec. `with agent:` does so too."""
        self._specs.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, drive: Callable[..., Any], sending: Sending, reader: StreamReader | None = None) -> Any:
        """Start the prepared run with `drive`, which is its graph's `invoke`, `stream` or a twin."""
        options = sending.run_options
        if self._observers:
            options["observers"] = self._observers
        if reader:
            options["stream_mode"] = reader.MODES
        return drive(sending.input, sending.config, **options)

    def _waiting(self, approval: Approval | str, options: TurnOptions) -> Approval:
        """The approval that was given as itself or by its id."""
        if isinstance(approval, Approval):
            return approval
        if not isinstance(approval, str) or (thread := options.get("thread")) is None:
            raise TypeError("Give one item of reply.pending, or its id and thread=.")
        for waiting in self.pending(thread):
            if waiting.id == approval:
                return waiting
        raise ResumeError(f"No call waits under the id {approval!r} on thread {thread!r}. It may be settled.")
