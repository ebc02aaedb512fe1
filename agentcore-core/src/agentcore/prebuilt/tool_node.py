"""The node that runs a model's tool calls, and the router that leads to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal

from agentcore._agent.conversation.tool_messages import error_message
from agentcore._agent.langchain.bases import Runnable
from agentcore._agent.langchain.conversation import (
    CallDict,
    calls_of,
    last_model_message,
    messages_of,
    needs_langchain_reply,
    read_field,
)
from agentcore._agent.langchain.failures import ToolInvocationError
from agentcore._agent.langchain.injection import InjectedState, InjectedStore, ToolRuntime
from agentcore._agent.modes import AWAITING, BLOCKING, Mode
from agentcore._agent.tool_step.batches import in_batches
from agentcore._concurrency.event_loops import run_unsuspended, wait_for
from agentcore._contract.errors import ToolDefinitionError
from agentcore._contract.messages import ToolCall
from agentcore._contract.registry import default_registry
from agentcore._contract.toolsets import Toolset
from agentcore._kernel import Task, current_task
from agentcore._runtime.tasks.scope import branch_of, scope_of
from agentcore.prebuilt._failures import ErrorPolicy, HandleToolErrors
from agentcore.prebuilt._pipeline import ToolCallRequest, ToolNodePipeline
from agentcore.prebuilt._replies import ReplyFormat
from agentcore.prebuilt._tools import adapt, as_tool_call
from agentcore.runtime import Runtime, get_runtime

__all__ = [
    "InjectedState",
    "InjectedStore",
    "ToolCallRequest",
    "ToolInvocationError",
    "ToolNode",
    "ToolRuntime",
    "tools_condition",
]

WRAPPER_EFFECT = "wrap_tool_call"
"""The key of the effect that records a wrapper's reply."""


class ToolNode(Runnable):
    """A node that runs the calls of the model's last message in parallel, and replies to each in order.

    Each call is an effect: once it has finished, no retry or resume repeats it. A call to a
    `sequential` tool runs alone, after the calls before it.

    A langchain-core tool declares "safe_to_repeat", "sequential", "approve", "approval_expires", "binds" and
    "once_per" in its `metadata`. One that only calls a graph can add "runs_agent", and that graph then goes
    on from its last step after a crash. A tool may return a Command, whose update must hold the call's tool
    message.

    `handle_tool_errors` never covers a pause or an unknown outcome, and a wrapper can neither repeat nor hide
    such a call. If a tool has the tag "nostream", only the wrapper's version of its result is stored. A
    toolset is opened for each run of the node, unless you hold it open with `with toolset:`.

    Example:
        builder.add_node("tools", ToolNode([look_up, refund]))
        builder.add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    """

    def __init__(
        self,
        tools: Iterable[Any],
        *,
        name: str = "tools",
        tags: list[str] | None = None,
        handle_tool_errors: HandleToolErrors = ToolInvocationError,
        messages_key: str = "messages",
        wrap_tool_call: Callable[..., Any] | None = None,
        awrap_tool_call: Callable[..., Any] | None = None,
    ) -> None:
        """Make the node.

        Args:
            tools: Functions, tools of ours or of langchain-core, toolsets and specs.
            name: The node's name, if `add_node` is given none.
            tags: Tags for the config that each tool gets.
            handle_tool_errors: Which exceptions become error replies: all (True), none (False), some types,
                all with a fixed text, or those that a function's parameter is annotated with, with the text
                that it returns. By default, only bad arguments do.
            messages_key: The state's key for the conversation.
            wrap_tool_call: A function of `(request, execute)`, which may change, repeat or skip each call.
            awrap_tool_call: Its async form. Either one alone serves both `invoke` and `ainvoke`.

        Raises:
            ToolDefinitionError: Two tools have one name.
            ValueError: `handle_tool_errors` names something that is no exception.
        """
        self.name = name
        self.tags = tags
        self._messages_key = messages_key
        self._error_policy = ErrorPolicy(handle_tool_errors)
        self._wrap = wrap_tool_call
        self._awrap = awrap_tool_call
        self._is_wrapped = bool(wrap_tool_call or awrap_tool_call)
        given = [tools] if isinstance(tools, Toolset) else tools
        built = [default_registry.tools.build(each) if isinstance(each, str) else each for each in given]
        self._toolsets = [each for each in built if isinstance(each, Toolset)]
        members: list[Any] = []
        for each in built:
            members += each if isinstance(each, Toolset) else [each]
        distinct = {id(member): member for member in members}
        adapted = [adapt(member) for member in distinct.values()]
        self._tools = {tool.name: tool for tool in adapted}
        for tool in adapted:
            if self._tools[tool.name] is not tool:
                raise ToolDefinitionError(f"Two tools are named {tool.name!r}. Rename one, or leave it out.")
        self.tools_by_name: dict[str, Any] = {tool.name: tool.source for tool in adapted}

    def invoke(self, input: Any, config: Any = None, *, runtime: Runtime[Any] | None = None) -> Any:
        """Run the calls, and return the update with their replies.

        Args:
            input: A state, a list of messages, or a list of calls, as in `Send("tools", [call])`.
            config: The config for the tools. Its `max_concurrency` limits how many run at once.
            runtime: Outside a graph, this gives the tools a store and a context.

        Raises:
            ValueError: The input has no message of a model.
        """
        return run_unsuspended(self._run(BLOCKING, input, config or {}, runtime))

    async def ainvoke(self, input: Any, config: Any = None, *, runtime: Runtime[Any] | None = None) -> Any:
        """`invoke` for asyncio."""
        return await self._run(AWAITING, input, config or {}, runtime)

    async def _run(self, mode: Mode, input: Any, config: Any, runtime: Runtime[Any] | None) -> Any:
        """Answer all the input's calls, with the toolsets open."""
        task = current_task.get()
        runtime = runtime or (get_runtime() if task else Runtime())
        calls, state, model_message = self._read(input, task)
        replies = ReplyFormat(
            self._messages_key, isinstance(state, list), needs_langchain_reply(model_message)
        )
        jobs = []
        for call in calls:
            tool_runtime = ToolRuntime(
                state=state,
                context=runtime.context,
                config=self._config_for(call, config),
                stream_writer=runtime.stream_writer,
                tool_call_id=call["id"],
                store=runtime.store,
                tools=list(self.tools_by_name.values()),
                execution_info=runtime.execution_info,
            )
            request = ToolCallRequest(call, self.tools_by_name.get(call["name"]), state, tool_runtime)
            branch = _branch_for(task, call) if task else None
            jobs.append(partial(self._answer, mode, request, replies, branch))
        with ExitStack() as opened:
            for toolset in self._toolsets:
                await mode.call(opened.enter_context, toolset)
            results = []
            for batch in in_batches(jobs, map(self._runs_alone, calls)):
                results += await mode.gather(batch, config.get("max_concurrency") or len(batch))
            return replies.combined(results)

    def _runs_alone(self, call: CallDict) -> bool:
        """Whether the call is to a sequential tool."""
        tool = self._tools.get(call["name"])
        return tool is not None and tool.declaration.sequential

    def _read(self, input: Any, task: Task | None) -> tuple[list[CallDict], Any, Any]:
        """The calls, the state, and the model's message, if that is known."""
        sent = None
        state = input
        if isinstance(input, list) and input and str(read_field(input[-1], "type")).endswith("tool_call"):
            sent = input
            state = _graph_state(task) if task else {}
        elif isinstance(input, Mapping) and input.get("__type") == "tool_call_with_context":
            sent = [input["tool_call"]]
            state = input["state"]
        model_message = last_model_message(messages_of(state, self._messages_key))
        if sent is None:
            if model_message is None:
                raise ValueError(
                    f"{self.name!r} found no message of a model under {self._messages_key!r}. "
                    "Run it after the model, and set messages_key= if the conversation has another key."
                )
            return calls_of(model_message), state, model_message
        refused = {call["id"]: call for call in calls_of(model_message) if "error" in call}
        calls = [refused.get(call.get("id")) or _as_dict(call) for call in sent]
        return calls, state, model_message

    def _config_for(self, call: CallDict, config: Any) -> dict[str, Any]:
        metadata = {**(config.get("metadata") or {}), "lc_tool_call_id": call["id"]}
        tags = [*(config.get("tags") or ()), *(self.tags or ())]
        return {"configurable": {}, **config, "metadata": metadata, "tags": tags}

    async def _answer(
        self, mode: Mode, request: ToolCallRequest, replies: ReplyFormat, branch: Task | None
    ) -> Any:
        """Answer one call in its own branch of the task, through the wrapper if there is one."""
        call = as_tool_call(request.tool_call)
        if request.tool_call.get("type") == "invalid_tool_call":
            problem = request.tool_call.get("error") or "The call is malformed, and did not run."
            return replies.storable(call, error_message(call, problem))
        pipeline = ToolNodePipeline(
            branch, request, self._tools, self._error_policy, replies, is_wrapped=self._is_wrapped
        )
        token = current_task.set(branch)
        try:
            if not self._is_wrapped:
                return await pipeline.answer(mode)
            # The wrapper's result is recorded too: one that tried twice must not start over on a resume.
            runtime: Runtime[Any] = get_runtime() if branch else Runtime()
            if self._awrap and (mode.is_async or not self._wrap):
                work = partial(pipeline.answer_wrapped, AWAITING, self._awrap)
                effect = runtime.aeffect(WRAPPER_EFFECT, work, safe_to_repeat=True)
                return await effect if mode.is_async else wait_for(effect)  # type: ignore[arg-type]
            assert self._wrap is not None
            work = partial(pipeline.answer_wrapped, BLOCKING, self._wrap)
            return await mode.call(
                runtime.effect,
                WRAPPER_EFFECT,
                lambda: run_unsuspended(work()),
                safe_to_repeat=True,
            )
        finally:
            current_task.reset(token)


def tools_condition(state: Any, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """Route to "tools" if the last message has calls, even malformed ones, and otherwise to END.

    Args:
        state: The graph's state, or a list of messages.
        messages_key: The state's key for the conversation.

    Raises:
        ValueError: The state has no messages.
    """
    if not (messages := messages_of(state, messages_key)):
        raise ValueError(f"No messages found under {messages_key!r}, so there is nothing to route on.")
    return "tools" if calls_of(messages[-1]) else "__end__"


def _as_dict(call: CallDict | ToolCall) -> CallDict:
    if isinstance(call, dict):
        return call
    is_valid = call.invalid_args is None
    return {**call.to_dict(), "type": "tool_call" if is_valid else "invalid_tool_call"}


def _graph_state(task: Task) -> Any:
    """The state that the node would have got without a Send. In each Send, it would be stored each time."""
    blueprint = task.run.graph._blueprint
    view = task.node.view
    values = task.run.machine.read(view, False)
    build = blueprint.views[view].build
    return build(**values) if build else blueprint.unwrap(view, values)


def _branch_for(task: Task, call: CallDict) -> Task:
    """A branch for the call, in which its questions and effects are counted apart from its siblings'."""
    label = f"{task.node.name}|call {call['name']}:{call['id']}"
    return branch_of(task, f"{label}|{scope_of(task).count(label)}")
