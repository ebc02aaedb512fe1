"""`create_react_agent`: a model and its tools in a loop, as an ordinary graph."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import types
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn, TypedDict

from agentcore._agent.langchain.conversation import (
    CallDict,
    calls_of,
    last_model_message,
    needs_langchain_reply,
    read_field,
    translated,
    unanswered_calls,
)
from agentcore._agent.modes import AWAITING, BLOCKING, Mode
from agentcore._concurrency.event_loops import run_unsuspended
from agentcore._contract.messages import Message
from agentcore._contract.registry import default_registry
from agentcore._contract.toolsets import Toolset
from agentcore._types.controls import Send
from agentcore._types.old_spellings import refuse_keywords
from agentcore.constants import END, START
from agentcore.graph._schemas import fields_of
from agentcore.graph.message import add_messages
from agentcore.graph.state import CompiledStateGraph, StateGraph
from agentcore.managed import RemainingSteps
from agentcore.prebuilt._models import ForeignModel, OwnModel, adapt_model
from agentcore.prebuilt._replies import renamed
from agentcore.prebuilt.tool_node import ToolNode
from agentcore.runtime import Runtime, get_runtime

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver
    from agentcore.store.base import BaseStore

__all__ = ["AgentState", "create_react_agent"]

_OUT_OF_STEPS = "Sorry, I ran out of steps before I could finish this request."
_STRUCTURED_NODE = "generate_structured_response"


class _RequiredState(TypedDict):
    """The one key that an agent's state requires."""

    messages: Annotated[Sequence[Any], add_messages]


class AgentState(_RequiredState, total=False):
    """The agent's state. Subclass it to add keys."""

    remaining_steps: RemainingSteps


class _StructuredState(AgentState):
    """The default state of an agent that has a `response_format`."""

    structured_response: Any


def create_react_agent(
    model: Any,
    tools: Iterable[Any] | ToolNode,
    *,
    prompt: Any = None,
    response_format: Any = None,
    pre_model_hook: Any = None,
    post_model_hook: Any = None,
    state_schema: type[Any] | None = None,
    context_schema: type[Any] | None = None,
    checkpointer: BaseCheckpointSaver | str | bool | None = None,
    store: BaseStore | None = None,
    interrupt_before: Sequence[str] | None = None,
    interrupt_after: Sequence[str] | None = None,
    debug: bool = False,
    version: Literal["v1", "v2"] = "v2",
    name: str | None = None,
    **unknown: NoReturn,
) -> CompiledStateGraph:
    """Build a graph whose node "agent" asks the model, and "tools" answers its calls, until it makes none.

    Example:
        agent = create_react_agent("openai:MODEL", [look_up], prompt="Be brief.")
        state = agent.invoke({"messages": [("user", "Where is order 17?")]})

    Args:
        model: A spec, a model of ours or of langchain-core, or a function of the state and the runtime that
            returns one.
        tools: A ToolNode, or what one takes. A dict is one of the provider's own tools.
        prompt: A system text or message, a ChatPromptTemplate that the state fills, or a function or runnable
            from the state to the model's input. It is not stored.
        response_format: A schema, or `(instructions, schema)`, for `structured_response` at the end.
        pre_model_hook: A node before the model. It may return `llm_input_messages`, for the model alone.
        post_model_hook: A node after the model, and before its calls run.
        state_schema: The state's type, with the keys of `AgentState` and any others.
        context_schema: The type of a run's context.
        checkpointer: As in `StateGraph.compile`, like `store`, `interrupt_before`, `interrupt_after` and
            `debug`.
        version: In "v2" each call is a task of its own, unless one of them is `sequential`. In "v1" they
            share one.
        name: The name of the graph, and of the model's messages.

    Raises:
        ValueError: `state_schema` lacks a key, `version` or `prompt` is of no known kind, or the model is
            bound to other tools.
        TypeError: `model` is no model.
    """
    if unknown:
        refuse_keywords("create_react_agent", unknown)
    if version not in ("v1", "v2"):
        raise ValueError(f"version is 'v1' or 'v2', not {version!r}.")
    is_structured = response_format is not None
    schema = state_schema or (_StructuredState if is_structured else AgentState)
    needed = {"messages", "remaining_steps", *(["structured_response"] if is_structured else [])}
    if missing := sorted(needed - fields_of(schema).keys()):
        raise ValueError(f"state_schema lacks the keys {missing}. Subclass AgentState, and add any others.")
    built_in = []  # The provider's own tools, which the node does not run.
    if isinstance(tools, ToolNode):
        node = tools
    else:
        given = [tools] if isinstance(tools, Toolset) else list(tools)
        built_in = [each for each in given if isinstance(each, dict)]
        node = ToolNode(each for each in given if not isinstance(each, dict))
    agent = _ModelNodes(model, node, built_in, prompt, response_format, name)

    first = "pre_model_hook" if pre_model_hook else "agent"
    last = _STRUCTURED_NODE if is_structured else END
    graph: StateGraph = StateGraph(schema, context_schema)
    graph.add_node(
        "agent",
        _SyncOrAsyncNode(agent.ask),
        input_schema=_with_model_input(schema) if pre_model_hook else None,
    )
    if node.tools_by_name:
        graph.add_node("tools", node)
    if pre_model_hook:
        graph.add_node(first, pre_model_hook).add_edge(first, "agent")
    if post_model_hook:
        graph.add_node("post_model_hook", post_model_hook).add_edge("agent", "post_model_hook")
    if is_structured:
        graph.add_node(last, _SyncOrAsyncNode(agent.structure))
    graph.add_edge(START, first)

    def after_model(state: Any) -> str | list[Send]:
        messages = read_field(state, "messages")
        if calls := _open_calls(messages):
            if version == "v1" and not post_model_hook:
                return "tools"
            if any(map(node._runs_alone, calls)):  # Only within one task can the node keep their order.
                return [Send("tools", calls)]
            return [Send("tools", [call]) for call in calls]
        return first if post_model_hook and read_field(messages[-1], "type") == "tool" else last

    def after_tools(state: Any) -> str:
        calls = calls_of(last_model_message(read_field(state, "messages")))
        return END if any(map(agent.ends_run, calls)) else first

    decider = "post_model_hook" if post_model_hook else "agent"
    if not node.tools_by_name:
        graph.add_edge(decider, last)
    else:
        destinations = ["tools", last, first] if post_model_hook else ["tools", last]
        graph.add_conditional_edges(decider, after_model, destinations)
        if agent.return_direct:
            graph.add_conditional_edges("tools", after_tools, [first, END])
        else:
            graph.add_edge("tools", first)
    return graph.compile(
        checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        debug=debug,
        name=name,
    )


class _SyncOrAsyncNode:
    """A node for both `invoke` and `ainvoke`, from one coroutine."""

    def __init__(self, step: Callable[[Mode, Any, Any], Coroutine[Any, Any, Any]]) -> None:
        self._step = step

    def invoke(self, state: Any, config: Any) -> Any:
        return run_unsuspended(self._step(BLOCKING, state, config))

    async def ainvoke(self, state: Any, config: Any) -> Any:
        return await self._step(AWAITING, state, config)


class _ModelNodes:
    """The model's side of `create_react_agent`: its prompt, its reply and its structured answer."""

    def __init__(
        self,
        model: Any,
        node: ToolNode,
        built_in: list[Any],
        prompt: Any,
        response_format: Any,
        name: str | None,
    ) -> None:
        self._tools = list(node._tools.values())
        self._built_in = built_in
        self.return_direct = {tool.name for tool in self._tools if tool.return_direct}
        self._response_format = response_format
        self._name = name
        self._prompt: Any = Message("system", prompt) if isinstance(prompt, str) else prompt
        shapes = ("content", "as_messages", "invoke", "__call__")
        if prompt is not None and not any(hasattr(self._prompt, shape) for shape in shapes):
            raise ValueError(
                f"prompt is a text, a message, a chat template, a function or a runnable, not {prompt!r:.80}."
            )
        self._choose_model = model if callable(model) and not hasattr(model, "invoke") else None
        self._fixed_model = None if self._choose_model else self._adapt(model, bind=True)

    def ends_run(self, call: CallDict) -> bool:
        """Whether the call is to a `return_direct` tool, whose result ends the run."""
        return call["name"] in self.return_direct and "error" not in call

    async def ask(self, mode: Mode, state: Any, config: Any) -> dict[str, Any]:
        """The node "agent": get the model's reply to the conversation."""
        history = read_field(state, "messages") or []
        messages = read_field(state, "llm_input_messages") or history
        _check_answered(messages)
        model = await self._model_for(mode, state)
        reply = await model.reply(mode, await self._input(mode, state, messages, config), config)
        if read_field(reply, "name") != self._name:
            reply = renamed(reply, self._name)
        remaining = read_field(state, "remaining_steps")
        if remaining is not None and remaining < 2 and calls_of(reply):
            reply = Message("assistant", _OUT_OF_STEPS, id=reply.id)
        is_langchain = needs_langchain_reply(history[-1]) if history else model.is_langchain
        return {"messages": [translated(reply, to_langchain=is_langchain)]}

    async def structure(self, mode: Mode, state: Any, config: Any) -> dict[str, Any]:
        """The last node: get the model's answer in the `response_format`."""
        messages = list(read_field(state, "messages"))
        schema = self._response_format
        if isinstance(schema, tuple):
            instructions, schema = schema
            messages.insert(0, Message("system", instructions))
        model = await self._model_for(mode, state)
        return {"structured_response": await model.structured_reply(mode, schema, messages, config)}

    def _adapt(self, model: Any, *, bind: bool) -> OwnModel | ForeignModel:
        model = default_registry.models.build(model) if isinstance(model, str) else model
        return adapt_model(model, self._tools, self._built_in, bind=bind)

    async def _model_for(self, mode: Mode, state: Any) -> OwnModel | ForeignModel:
        """The model for this state. One of langchain-core's that a function picks is not bound to tools."""
        if self._choose_model is None:
            assert self._fixed_model is not None
            return self._fixed_model
        return self._adapt(await mode.call(self._choose_model, state, get_runtime()), bind=False)

    async def _input(self, mode: Mode, state: Any, messages: Any, config: Any) -> Any:
        """The model's input: the prompt, of whichever kind, applied to the state and the messages."""
        prompt = self._prompt
        if hasattr(prompt, "as_messages"):
            known = {
                name: read_field(state, name)
                for name in prompt.variables
                if read_field(state, name) is not None
            }
            if "messages" in getattr(prompt, "placeholders", ()):
                return prompt.as_messages({**known, "messages": messages})
            return [*prompt.as_messages(known), *messages]
        if not hasattr(prompt, "invoke") and not callable(prompt):
            return list(messages) if prompt is None else [prompt, *messages]
        if hasattr(prompt, "invoke"):
            is_langchain = hasattr(prompt, "get_name")
            messages = [translated(message, to_langchain=is_langchain) for message in messages]
            state = _with_messages(state, messages)
            if is_langchain:
                return await mode.invoke(prompt, state, config)
            return await mode.invoke(prompt, state)
        runtime: Runtime[Any] = get_runtime()
        offered = {"config": config, "runtime": runtime, "store": runtime.store}
        wanted = list(inspect.signature(prompt).parameters)[1:]
        keywords = {name: offered[name] for name in wanted if name in offered}
        state = _with_messages(state, messages)
        made = await mode.call(prompt, state, **keywords)
        # In langchain-core, adding to a message gives a template.
        return await mode.invoke(made, state, config) if hasattr(made, "invoke") else made


def _open_calls(messages: Sequence[Any]) -> list[CallDict]:
    """The model's last calls that no later message answers. Some models use an id again in each step."""
    model_message = last_model_message(messages)
    answered = set()
    for message in reversed(messages):
        if message is model_message:
            break
        answered.add(read_field(message, "tool_call_id"))
    return [call for call in calls_of(model_message) if (call["id"] or "") not in answered]


def _check_answered(messages: Sequence[Any]) -> None:
    if missing := unanswered_calls(messages):
        raise ValueError(
            f"The tool calls {missing[:3]} have no reply in the history, which providers refuse. "
            "Continue the thread with None to run them, or add a tool message for each."
        )


def _with_messages(state: Any, messages: Any) -> Any:
    if isinstance(state, dict):
        return {**state, "messages": messages}
    state = copy.copy(state)
    object.__setattr__(state, "messages", messages)
    return state


def _with_model_input(schema: type[Any]) -> type[Any]:
    """The schema with the private key through which a hook gives the model its input."""
    if hasattr(schema, "model_fields"):
        from pydantic import create_model

        return create_model("ModelInput", llm_input_messages=(Any, None), __base__=schema)
    if dataclasses.is_dataclass(schema):
        field = ("llm_input_messages", Any, dataclasses.field(default=None))
        return dataclasses.make_dataclass("ModelInput", [field], bases=(schema,))
    body = {"__annotations__": {"llm_input_messages": Any}, "__module__": schema.__module__}
    return types.new_class("ModelInput", (schema,), exec_body=lambda space: space.update(body))
