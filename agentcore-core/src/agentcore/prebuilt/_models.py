"""Our models and langchain-core's, behind one interface."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from agentcore._agent.langchain.conversation import translated
from agentcore._agent.langchain.tools import LangchainTool
from agentcore._agent.modes import Mode
from agentcore._contract.errors import ModelError
from agentcore._contract.messages import Message
from agentcore._contract.models import Model
from agentcore._contract.requests import ModelRequest
from agentcore._contract.tools import Tool
from agentcore.prebuilt._tools import OwnTool

Tools = Sequence[OwnTool | LangchainTool]


def adapt_model(model: Any, tools: Tools, built_in: Sequence[Any], *, bind: bool) -> OwnModel | ForeignModel:
    """A model of either kind behind one interface. `built_in` are the provider's own tools, as dicts."""
    if isinstance(model, Model):
        if built_in:
            raise ValueError("A tool given as a dict needs a langchain-core chat model. Give a function.")
        return OwnModel(model, [tool.for_own_model for tool in tools])
    if not hasattr(model, "invoke"):
        raise TypeError(
            f"A {type(model).__name__} is no model. Give a spec such as 'openai:MODEL', an agentcore.Model, "
            "a langchain-core chat model, or a function of the state and the runtime that returns one."
        )
    if bind and (tools or built_in) and not _has_tools(model, tools, len(built_in)):
        model = model.bind_tools([*(tool.for_langchain_model for tool in tools), *built_in])
    return ForeignModel(model)


class OwnModel:
    """One of our models, as `create_react_agent` calls it."""

    is_langchain = False

    def __init__(self, model: Model, tools: Sequence[Tool]) -> None:
        self._model = model
        self._tools = tools

    async def reply(self, mode: Mode, prompt: Any, config: Any) -> Any:
        return await mode.invoke(self._model, ModelRequest(_own_messages(prompt), self._tools))

    async def structured_reply(self, mode: Mode, schema: Any, messages: list[Any], config: Any) -> Any:
        """Get an answer that fits the schema. The schema is offered as a tool, which every model can call."""
        from pydantic import TypeAdapter

        adapter = None if isinstance(schema, dict) else TypeAdapter(schema)
        form = Tool(
            dict,
            name="respond",
            description="Give the final answer.",
            parameters=adapter.json_schema() if adapter else schema,
        )
        request = [*_own_messages(messages), Message("user", "Call respond with the final answer.")]
        reply = await mode.invoke(self._model, ModelRequest(request, [form]))
        try:
            call = next(iter(reply.tool_calls), None)
            text = (call.invalid_args or json.dumps(call.args)) if call else reply.text
            return adapter.validate_json(text) if adapter else form.parse(json.loads(text))
        except (ValueError, TypeError) as error:
            raise ModelError(f"The model's answer does not fit response_format: {error}") from error


class ForeignModel:
    """A langchain-core chat model, as `create_react_agent` calls it."""

    is_langchain = True

    def __init__(self, model: Any) -> None:
        self._model = model

    async def reply(self, mode: Mode, prompt: Any, config: Any) -> Any:
        if isinstance(prompt, list):
            prompt = [translated(message, to_langchain=True) for message in prompt]
        return await mode.invoke(self._model, prompt, config)

    async def structured_reply(self, mode: Mode, schema: Any, messages: list[Any], config: Any) -> Any:
        chat = _chat_step(self._model)
        structured = getattr(chat, "bound", chat).with_structured_output(schema)
        return await ForeignModel(structured).reply(mode, messages, config)


def _own_messages(prompt: Any) -> list[Message]:
    """A prompt of any form as a list of our messages."""
    messages = prompt.to_messages() if hasattr(prompt, "to_messages") else prompt
    items = messages if isinstance(messages, (list, tuple)) else [messages]
    return [translated(message, to_langchain=False) for message in items]


def _chat_step(model: Any) -> Any:
    """The chat model of a chain."""
    return next((step for step in getattr(model, "steps", ()) if hasattr(step, "bind_tools")), model)


def _has_tools(model: Any, tools: Tools, built_in: int) -> bool:
    """Whether the caller has bound the tools already. Raises ValueError if they are not the agent's."""
    bound = getattr(_chat_step(model), "kwargs", {}).get("tools")
    if bound is None:
        return False
    names = {each.get("function", each).get("name") for each in bound if isinstance(each, dict)}
    if len(bound) != len(tools) + built_in or any(tool.name not in names for tool in tools):
        raise ValueError(
            f"The model is bound to the tools {sorted(map(str, names))}, but the agent has "
            f"{sorted(tool.name for tool in tools)}. Give both the same, or leave the model unbound."
        )
    return True
