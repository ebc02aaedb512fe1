"""ChatAgent: a model with a prompt, tools and threads, run as the graph in graph.py."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, aclosing, closing
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, overload

from agentcore._agent.config.context_functions import is_context_function
from agentcore._agent.config.prompts import Variables
from agentcore._agent.config.specs import ModelLike, SpecCache, ToolLike, with_prompt_file
from agentcore._agent.conversation.window import ContextWindow
from agentcore._agent.definition import AgentDefinition, PromptLike
from agentcore._agent.graph import build_graph
from agentcore._agent.handoffs import AgentGroup
from agentcore._agent.middleware import Middleware, TurnInfo
from agentcore._agent.model_step.output import OutputSchema
from agentcore._agent.modes import AWAITING, BLOCKING
from agentcore._agent.rehearsal import Rehearsal, check_still_in, current_rehearsal
from agentcore._agent.spending.budgets import Budget
from agentcore._agent.spending.input_checks import InputAccount
from agentcore._agent.tool_step.approvals import Approval, Decision
from agentcore._agent.turn.agent_graphs import AgentGraphs
from agentcore._agent.turn.events import Sink, StreamEvent, StreamReader, deliver, last_events
from agentcore._agent.turn.handler import TurnHandler
from agentcore._agent.turn.inputs import ChatOptions, Input, Regenerate, TurnOptions
from agentcore._agent.turn.replies import Reply
from agentcore._agent.turn.stored_thread import Graph
from agentcore._concurrency.event_loops import run_unsuspended
from agentcore._concurrency.os_threads import in_thread
from agentcore._contract.langchain_models import is_chat_model
from agentcore._contract.messages import Message, ToolCall, as_message
from agentcore._contract.models import Model
from agentcore._contract.observing import Observer
from agentcore._contract.registry import Registry, default_registry
from agentcore._contract.text_files import with_files_as_text
from agentcore._contract.tools import Tool, ToolOptions, tool
from agentcore._contract.toolsets import Toolset
from agentcore._journal.log.queues import off_loop
from agentcore._toolkit.closing import Closing
from agentcore.checkpoint.memory import InMemorySaver, PrivateSaver
from agentcore.errors import ResumeError
from agentcore.graph._typing import ContextT, LooselyGeneric, OutputT

if TYPE_CHECKING:
    from typing_extensions import TypedDict, TypeForm, Unpack

    from agentcore._workers.runtime import GraphRuntime
    from agentcore.checkpoint.base import BaseCheckpointSaver, ThreadInfo
    from agentcore.store.base import BaseStore

    class _AgentOptions(TypedDict, Generic[ContextT], total=False):
        """The constructor's keywords other than `output`, for its overloads."""

        prompt: PromptLike | Callable[[ContextT], Awaitable[PromptLike] | PromptLike]
        tools: Iterable[ToolLike] | Callable[[ContextT], Iterable[ToolLike]]
        checkpointer: str | BaseCheckpointSaver | None
        store: str | BaseStore | None
        settings: Mapping[str, Any] | None
        window: ContextWindow | None
        budget: Budget
        max_tool_output: int
        middleware: Sequence[Middleware]
        observers: Sequence[str | Observer]
        sinks: Sequence[Sink]
        handoffs: Sequence[ChatAgent[Any] | str]
        name: str
        description: str
        aliases: Sequence[str]
        context_for: Callable[[str], Awaitable[ContextT] | ContextT] | None
        runtime: str | GraphRuntime | None
        registry: Registry


class ChatAgent(Closing, LooselyGeneric, Generic[OutputT, ContextT]):
    """A model, with a prompt, tools and threads. Many OS threads and tasks may use it at once.

    Its type arguments are those of its output and of its calls' context, as in `ChatAgent[Ticket, User]`.

    Example:
        agent = ChatAgent("openai:MODEL", prompt="Be brief.", tools=[refund], checkpointer="sqlite:chats.db")
        reply = agent.chat("Refund order 17", thread="t1")
        if reply.pending:
            reply = agent.approve(reply.pending[0])
    """

    _definition: AgentDefinition
    _own_graphs: AgentGraphs
    name: str
    graph: Graph
    """The agent as an ordinary graph, compiled with the checkpointer that was given, if any."""

    @overload
    def __init__(
        self,
        model: ModelLike | Callable[[ContextT], ModelLike] | None = None,
        *,
        output: type[OutputT] | OutputSchema[OutputT] | None = None,
        **options: Unpack[_AgentOptions[ContextT]],
    ) -> None: ...
    @overload  # For a union or a Literal. mypy reads those as types only where nothing else is allowed.
    def __init__(
        self,
        model: ModelLike | Callable[[ContextT], ModelLike] | None = None,
        *,
        output: TypeForm[OutputT],
        **options: Unpack[_AgentOptions[ContextT]],
    ) -> None: ...
    def __init__(
        self,
        model: ModelLike | Callable[[Any], ModelLike] | None = None,
        *,
        prompt: PromptLike | Callable[[Any], Awaitable[PromptLike] | PromptLike] = None,
        tools: Iterable[ToolLike] | Callable[[Any], Iterable[ToolLike]] = (),
        output: object = None,
        checkpointer: str | BaseCheckpointSaver | None = None,
        store: str | BaseStore | None = None,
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

        Models, tools, observers, the checkpointer, the store and the runtime are objects, or specs such as
        "sqlite:chats.db". The model, the prompt and the tools may each be a function of a call's `context`.

        Args:
            model: The model, or a list of models to fall back through. A prompt file may name it instead.
            prompt: Text, which is the system message as it stands, or a template, which is filled from the
                thread's variables. A prompt file also brings its model, settings, tools and output, but
                a Python file among its tools works only in `agentcore chat`. A function that gives the
                prompt may be async. If it gives a file, pass the model and the output to the agent.
            tools: Typed functions, tools, toolsets and specs. A function that chooses them is a lambda, or
                is annotated to return tools. A `Toolset` that it gives is opened for each call, unless you
                keep it open.
            output: The type of the answer, which `reply.value` then has, or an `OutputSchema`. It may be a
                union. By default it is text.
            checkpointer: Where threads are stored. Without one, they last as long as the agent.
            store: Where tools keep what outlasts a thread. They read it as `ToolContext.store`.
            settings: Keywords for the model's spec, such as `{"temperature": 0}`.
            window: Keeps a long conversation within a number of tokens.
            budget: The limits of one turn.
            max_tool_output: The characters of a result that the model reads. A tool's `max_output` wins.
            middleware: Hooks around turns, steps, model calls and tool calls. The first is outermost.
            observers: Are told of each run and of each call in it, as for tracing.
            sinks: Functions that get every event of every turn.
            handoffs: The agents to which the model may hand the conversation. A name hands it back.
                They use this agent's `output` and `window` if they have none, and their own middleware
                applies too. Of several handoffs in one reply, the first that succeeds wins.
            name: The name that its threads record. An agent of another name cannot continue them.
            description: What other agents' models are told of it, as a handoff or a tool.
            aliases: Its earlier names, whose threads it also takes.
            context_for: Gives the context for a thread's user, when a call passes none. It may be async.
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
        with ExitStack() as on_failure:
            on_failure.push(specs.resources)
            self._definition = AgentDefinition(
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
                store=store,
            )
            group = AgentGroup(self._definition)
            self._observers = [specs.observer(each) for each in observers]
            saver = specs.checkpointer(checkpointer)
            self._builder = build_graph(group)
            own_saver = InMemorySaver if budget.per_user else PrivateSaver
            threaded = self._builder.compile(saver or own_saver(), store=self._definition.store)
            threaded._observe_on_workers(self._observers)
            threaded._serve_agents((name, *aliases))
            if runtime is not None:
                threaded = threaded.with_runtime(specs.runtime(runtime))
            self._own_graphs = AgentGraphs(
                group,
                threaded,
                self._builder.compile(False, store=self._definition.store),
                may_ask=group.may_ask or bool(runtime),
                has_workers=bool(runtime),
                context_for=context_for,
            )
            self.graph = threaded if saver else self._builder.compile(store=self._definition.store)
            on_failure.pop_all()
        self.name = name
        self._own_sinks = tuple(sinks)
        self._specs = specs

    @property
    def _graphs(self) -> AgentGraphs:
        rehearsal = current_rehearsal.get()
        return self._own_graphs.rehearsed(rehearsal, self._builder) if rehearsal else self._own_graphs

    @property
    def _sinks(self) -> tuple[Sink, ...]:
        return () if current_rehearsal.get() else self._own_sinks

    @property
    def model(self) -> Model:
        """The model, or the one for a call without a context. A prompt function is not asked."""
        return self._definition.model_for(None)

    @property
    def tools(self) -> Toolset:
        """The tools, or those for a call without a context. A prompt function is not asked."""
        return self._definition.tools_for(None)

    @property
    def store(self) -> BaseStore | None:
        """The store, if the agent has one."""
        rehearsal = current_rehearsal.get()
        return rehearsal.in_place_of(self._definition.store) if rehearsal else self._definition.store

    @property
    def context_for(self) -> Callable[[str], Any] | None:
        """The function, sync or async, that gives a user's context, if the agent has one."""
        return self._graphs.context_for

    def owns(self, thread: ThreadInfo) -> bool:
        """Whether a thread of a listing is this agent's, or records no agent."""
        return thread.agent is None or thread.agent in self._graphs.threaded._agent_names

    def chat(self, message: Input, **options: Unpack[ChatOptions[ContextT]]) -> Reply[OutputT]:
        """Send a message, and return once the model has answered or a call waits for approval.

        Example:
            agent.chat("My name is Ada.", thread="t1")
            print(agent.chat("What is my name?", thread="t1").text)

        Args:
            message: The user's text or `Message`. In its place, a `Decision` or a `Command(resume=...)`
                continues the turn that waits for it, and a `Notice` has the agent speak first.
            **options: All are optional.
                `thread` names the conversation. Without one, the call stands alone, after any `history`.
                `user` is whose thread it is, and `metadata` has labels to store with it.
                `context` goes to tools, middleware and functions of the context, and is never stored.
                `variables` fill the prompt's template, and the thread remembers them.
                `attachments` are files or images to send with the message.
                `request_id` makes a retry get the first reply.
                `protect` keeps the message when a context window drops its neighbours.
                `sinks` are functions that get each event of the turn.
                `may_approve=False` sets calls that need approval aside for a reviewer, and goes on.
                `client_tools` declare the tools that a front end runs itself.

        Returns:
            The turn as far as it has come. It waits for any `reply.pending` that are not set aside.

        Raises:
            ModelError: The model failed. Sending the message again continues the turn.
            BudgetError: The turn has reached a limit of its budget.
            OutputError: The model's answer does not fit `output`.
            ThreadBusyError: Another run has the thread, or a notice has come while it is paused.
            ResumeError: A decision or an answer fits nothing that waits on the thread.
        """
        if self._sinks or options.get("sinks"):
            return list(self.stream(message, **options))[-1]  # type: ignore[return-value]
        with TurnHandler(self._graphs, message, options) as handler:
            run_unsuspended(handler.prepare(BLOCKING))
            if not handler.is_repeated:
                state = self._run(handler.graph.invoke, handler)
                run_unsuspended(handler.finish(BLOCKING, state))
        return handler.reply

    async def achat(self, message: Input, **options: Unpack[ChatOptions[ContextT]]) -> Reply[OutputT]:
        """`chat` for asyncio."""
        if self._sinks or options.get("sinks"):
            return [event async for event in self.astream(message, **options)][-1]  # type: ignore[return-value]
        async with TurnHandler(self._graphs, message, options) as handler:
            await handler.prepare(AWAITING)
            if not handler.is_repeated:
                state = await self._run(handler.graph.ainvoke, handler)
                await handler.finish(AWAITING, state)
        return handler.reply

    def stream(
        self, message: Input, **options: Unpack[ChatOptions[ContextT]]
    ) -> Generator[StreamEvent[OutputT], None, None]:
        """Send a message as `chat` does, and yield the turn's events as they happen.

        The arguments and errors are those of `chat`. Closing the stream stops the turn.

        Example:
            for event in agent.stream("Where is order 17?", thread="t1"):
                if isinstance(event, str):
                    print(event, end="")

        Yields:
            Pieces of text and other events, and lastly the `Reply`. Skip types that you do not know.
        """
        return self._stream(message, options, current_rehearsal.get())

    def _stream(
        self, message: Input, options: ChatOptions[ContextT], rehearsal: Rehearsal | None
    ) -> Generator[StreamEvent[OutputT], None, None]:
        check_still_in(rehearsal)
        sinks = (*self._sinks, *options.get("sinks", ()))
        reader = StreamReader()
        with TurnHandler(self._graphs, message, options, is_streamed=True) as handler:
            run_unsuspended(handler.prepare(BLOCKING))
            if not handler.is_repeated:
                with closing(self._run(handler.graph.stream, handler, reader)) as chunks:
                    for chunk in chunks:
                        if (event := reader.read(*chunk)) is not None:
                            yield run_unsuspended(deliver(BLOCKING, sinks, event)) if sinks else event
                run_unsuspended(handler.finish(BLOCKING, reader.state))
        for event in last_events(handler.reply, is_repeated=handler.is_repeated):
            yield run_unsuspended(deliver(BLOCKING, sinks, event))

    async def astream(
        self, message: Input, **options: Unpack[ChatOptions[ContextT]]
    ) -> AsyncGenerator[StreamEvent[OutputT], None]:
        """`stream` for asyncio."""
        sinks = (*self._sinks, *options.get("sinks", ()))
        reader = StreamReader()
        async with TurnHandler(self._graphs, message, options, is_streamed=True) as handler:
            await handler.prepare(AWAITING)
            if not handler.is_repeated:
                async with aclosing(self._run(handler.graph.astream, handler, reader)) as chunks:
                    async for chunk in chunks:
                        if (event := reader.read(*chunk)) is not None:
                            yield await deliver(AWAITING, sinks, event) if sinks else event
                await handler.finish(AWAITING, reader.state)
        for event in last_events(handler.reply, is_repeated=handler.is_repeated):
            yield await deliver(AWAITING, sinks, event)

    def regenerate(
        self, thread: str, *, user: str | None = None, context: ContextT | None = None
    ) -> Reply[OutputT]:
        """Replace the thread's last answer without calling tools again, or continue a turn that failed.

        The old answer stays if the model fails. `user` and `context` are as in `chat`.

        Raises:
            ResumeError: The thread is empty, or waits for a decision or an answer.
        """
        return self.chat(Regenerate(), thread=thread, user=user, context=context)

    async def aregenerate(
        self, thread: str, *, user: str | None = None, context: ContextT | None = None
    ) -> Reply[OutputT]:
        """`regenerate` for asyncio."""
        return await self.achat(Regenerate(), thread=thread, user=user, context=context)

    def check_input(
        self, message: str | Message, *, context: ContextT | None = None, user: str | None = None
    ) -> Message:
        """Put a message through the `before_turn` hooks, and return it as they leave it.

        The message is not stored, and only the hooks may call a model, which counts for `user`. Use it on
        the messages of a history that a client sent.

        Raises:
            GuardrailError: An `InputCheck` has refused the message.
        """
        turn = TurnInfo(context=context, thread=None, user=user, store=self.store)
        readable = with_files_as_text(as_message(message))
        account = InputAccount(self._graphs, user, {})
        return run_unsuspended(account.check(BLOCKING, self._definition.hooks, readable, turn))

    async def acheck_input(
        self, message: str | Message, *, context: ContextT | None = None, user: str | None = None
    ) -> Message:
        """`check_input` for asyncio."""
        turn = TurnInfo(context=context, thread=None, user=user, store=self.store)
        readable = with_files_as_text(as_message(message))
        account = InputAccount(self._graphs, user, {})
        return await account.check(AWAITING, self._definition.hooks, readable, turn)

    def history(self, thread: str, *, user: str | None = None) -> list[Message]:
        """Read the thread's whole conversation, including what a context window has dropped.

        Args:
            thread: The conversation.
            user: Who is asking. Without it, any thread is read.

        Raises:
            ThreadOwnerError: `user` is given, and the thread is another user's or another agent's.
        """
        return self._graphs.thread_of(user, thread).history()

    async def ahistory(self, thread: str, *, user: str | None = None) -> list[Message]:
        """`history` for asyncio."""
        return await off_loop(self._graphs.saver, partial(self.history, user=user), thread)

    def pending(self, thread: str, *, user: str | None = None) -> tuple[Approval, ...]:
        """Read the thread's calls that wait for approval. `user` is checked as in `history`."""
        return self._graphs.thread_of(user, thread).pending

    async def apending(self, thread: str, *, user: str | None = None) -> tuple[Approval, ...]:
        """`pending` for asyncio."""
        return await off_loop(self._graphs.saver, partial(self.pending, user=user), thread)

    def list_pending(self, user: str | None = None) -> list[Approval]:
        """Read the calls that wait for approval on all of the agent's threads, or on those of one `user`.

        The thread that has been still for longest comes first. One that cannot be read is logged and skipped.
        """
        return self._graphs.pending(user)

    async def alist_pending(self, user: str | None = None) -> list[Approval]:
        """`list_pending` for asyncio."""
        return await off_loop(self._graphs.saver, self.list_pending, user)

    def approve(
        self,
        approval: Approval | str,
        *,
        args: Mapping[str, Any] | None = None,
        by: str | None = None,
        **options: Unpack[TurnOptions[ContextT]],
    ) -> Reply[OutputT]:
        """Run a call that waits for approval, and continue its turn. One that is set aside gets a new turn.

        In that new turn, later calls are set aside too, unless you pass `may_approve=True`. A call that is
        set aside does not run if its preview has changed. If an approval crashes before the tool starts,
        give it again.

        Example:
            [approval] = agent.pending("t1")
            reply = agent.approve(approval, args={"amount": 20}, by="ada")

        Args:
            approval: An item of `reply.pending` or `pending(thread)`, or its id together with `thread=`.
            args: Arguments that replace the model's of the same name. The model is told of the edit.
                If middleware changes them, the call waits for approval again.
            by: Who decided, for the journal.
            **options: `thread`, `user`, `context`, `sinks`, `may_approve` and `client_tools`, as in `chat`.

        Raises:
            ResumeError: The call is decided or has expired, or the context is not the one it was made with.
            ToolArgumentsError: `args` do not fit the tool. The call still waits.
            ThreadBusyError: A run has the thread, or the call is set aside and the thread is paused.
        """
        return self.chat(self._find_approval(approval, options).approved(args=args, by=by), **options)

    async def aapprove(
        self,
        approval: Approval | str,
        *,
        args: Mapping[str, Any] | None = None,
        by: str | None = None,
        **options: Unpack[TurnOptions[ContextT]],
    ) -> Reply[OutputT]:
        """`approve` for asyncio."""
        waiting = await off_loop(self._graphs.saver, self._find_approval, approval, options)
        return await self.achat(waiting.approved(args=args, by=by), **options)

    def reject(
        self,
        approval: Approval | str,
        reason: str = "",
        *,
        by: str | None = None,
        **options: Unpack[TurnOptions[ContextT]],
    ) -> Reply[OutputT]:
        """Refuse a call that waits for approval, and continue its turn.

        With another context than the call was made with, the model can call no more tools in that turn.

        Args:
            approval: An item of `reply.pending` or `pending(thread)`, or its id together with `thread=`.
            reason: Why the call may not run. The model reads it.
            by: Who decided, for the journal.
            **options: `thread`, `user`, `context`, `sinks`, `may_approve` and `client_tools`, as in `chat`.

        Raises:
            ResumeError: The call is already decided.
            ThreadBusyError: A run has the thread, or the call is set aside and the thread is paused.
        """
        return self.chat(self._find_approval(approval, options).rejected(reason, by=by), **options)

    async def areject(
        self,
        approval: Approval | str,
        reason: str = "",
        *,
        by: str | None = None,
        **options: Unpack[TurnOptions[ContextT]],
    ) -> Reply[OutputT]:
        """`reject` for asyncio."""
        waiting = await off_loop(self._graphs.saver, self._find_approval, approval, options)
        return await self.achat(waiting.rejected(reason, by=by), **options)

    def check_decision(self, decision: Decision, *, context: ContextT | None = None) -> None:
        """Check that a decision could be carried out, as before queueing it. Nothing is stored.

        The calls of an inner agent are checked only when they run.

        Raises:
            ResumeError: The call no longer waits, has expired, or needs another context.
            ToolArgumentsError: The edited arguments do not fit the tool.
        """
        run_unsuspended(TurnHandler(self._graphs, decision, {"context": context}).check_decision(BLOCKING))

    async def acheck_decision(self, decision: Decision, *, context: ContextT | None = None) -> None:
        """`check_decision` for asyncio."""
        await TurnHandler(self._graphs, decision, {"context": context}).check_decision(AWAITING)

    def unknown(self, thread: str, *, user: str | None = None) -> tuple[ToolCall, ...]:
        """Read the thread's calls that were cut off, and that nobody has reconciled yet.

        `user` is checked as in `history`.
        """
        return tuple(self._graphs.thread_of(user, thread).unknown())

    async def aunknown(self, thread: str, *, user: str | None = None) -> tuple[ToolCall, ...]:
        """`unknown` for asyncio."""
        return await off_loop(self._graphs.saver, partial(self.unknown, user=user), thread)

    def reconcile(
        self, call: ToolCall, result: object, *, thread: str, done: bool | None = None, by: str | None = None
    ) -> None:
        """Record what became of a call that was cut off.

        Its tool then stops needing approval on that account. Like a new message, this ends a waiting turn.

        Args:
            call: An item of `reply.unknown` or `unknown(thread)`.
            result: What the model is to read as the call's result. If it is empty, the model reads `done`.
            thread: The thread that has the call.
            done: For a tool with `once_per`, whether the action happened. Without it, a repeat still asks.
            by: Who found that out, for the journal.

        Raises:
            ResumeError: The thread has no such call with an unknown outcome.
        """
        if not isinstance(call, ToolCall):
            raise TypeError("Give one item of reply.unknown, or of agent.unknown(thread).")
        self._graphs.thread(thread).reconcile(call, result, done, by)

    async def areconcile(
        self, call: ToolCall, result: object, *, thread: str, done: bool | None = None, by: str | None = None
    ) -> None:
        """`reconcile` for asyncio."""
        await in_thread(self.reconcile, call, result, thread=thread, done=done, by=by)

    def as_tool(self, *, variables: Variables | None = None, **options: Unpack[ToolOptions]) -> Tool:
        """Make a tool of this agent, for another agent to call.

        It gets the calling agent's context and variables, and one request in place of the conversation.
        Its events reach the caller's stream as `InnerEvent`s. If the caller has middleware that checks text
        or wraps tools, only the inner tool calls and usage do.

        After a crash, it goes on from its last step. The call has an unknown outcome only if this agent fails
        or is abandoned after it has called a tool that is not safe to repeat.

        Args:
            variables: Values for this agent's prompt, which override the caller's.
            **options: The keywords of `tool`. The name and the description default to the agent's.
        """
        from agentcore._agent.as_tool import AgentTool  # It imports pydantic.

        function = AgentTool(self._graphs.group, self._builder.compile(), variables or {})
        tool_name = function.default_name
        description = self._definition.description
        if not description or tool_name != self.name.replace(" ", "_"):  # Only this tells which agent it is.
            description = f"Ask {self.name}. {description}".strip()
        options.setdefault("name", tool_name)
        options.setdefault("description", description)
        return tool(function, **options)

    def variant(self, **changes: Any) -> ChatAgent[Any, ContextT]:
        """Make an agent that differs from this one in some arguments, and shares its threads.

        It has a `runtime` only if given one, since workers would run this agent in its place.

        Args:
            **changes: Arguments of the constructor, such as `model=`.
        """
        shared: dict[str, Any] = {"checkpointer": self._own_graphs.threaded.checkpointer, "runtime": None}
        shared["store"] = self._definition.store
        if isinstance(changes.get("model"), Model) or is_chat_model(changes.get("model")):
            shared["settings"] = None
        elif self._arguments["model"] is None and not getattr(changes.get("prompt"), "model", None):
            shared["model"] = self._arguments["prompt"].model
        keeps_model = changes.keys().isdisjoint(("model", "settings", "prompt"))
        may_get_settings = is_context_function(self._arguments["prompt"])  # From a file that it returns.
        if keeps_model and isinstance(self._definition.model, Model) and not may_get_settings:
            shared |= {"model": self._definition.model, "settings": None}
        variant: ChatAgent[Any, ContextT] = ChatAgent(**{**self._arguments, **shared, **changes})
        if "checkpointer" not in changes:
            threaded = variant._own_graphs.threaded
            threaded._serve_agents((*self._own_graphs.threaded._agent_names, *threaded._agent_names))
            if self.graph is not self._own_graphs.threaded:
                variant.graph = variant._builder.compile(store=variant._definition.store)
        return variant

    def close(self) -> None:
        """Close the toolsets, and a checkpointer or a store that was given as a spec, as `with` does."""
        self._specs.resources.close()

    def _run(
        self, drive: Callable[..., Any], handler: TurnHandler, reader: StreamReader | None = None
    ) -> Any:
        """Start the prepared run with `drive`, which is its graph's `invoke`, `stream` or a twin."""
        options = handler.run_options.copy()
        if self._observers and not handler.turn.rehearsal:
            options["observers"] = self._observers
        if reader:
            options["stream_mode"] = reader.MODES
        return drive(handler.input, handler.config, **options)

    def _find_approval(self, approval: Approval | str, options: TurnOptions[Any]) -> Approval:
        """The approval itself, or the one that waits under that id."""
        if isinstance(approval, Approval):
            return approval
        if not isinstance(approval, str) or (thread := options.get("thread")) is None:
            raise TypeError("Give one item of reply.pending, or its id and thread=.")
        for waiting in self.pending(thread):
            if waiting.id == approval:
                return waiting
        raise ResumeError(f"No call waits under the id {approval!r} on thread {thread!r}. It may be settled.")
