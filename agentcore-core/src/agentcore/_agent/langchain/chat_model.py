"""A langchain-core chat model as a `Model`."""

from __future__ import annotations

from collections.abc import AsyncIterator, Generator
from contextlib import aclosing, closing
from typing import TYPE_CHECKING, Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableBinding, RunnableWithFallbacks
from langchain_core.runnables.config import merge_configs
from pydantic import SecretStr

from agentcore._agent.langchain.model_failures import as_model_errors
from agentcore._agent.langchain.model_replies import ReplyReader, as_prompt
from agentcore._contract.chunks import Chunk
from agentcore._contract.errors import UnsupportedError
from agentcore._contract.frozen import thaw
from agentcore._contract.langchain_models import COUNTED, is_chat_model, provider_and_name
from agentcore._contract.models import Model
from agentcore._contract.requests import Capabilities, ModelRequest, ModelSettings
from agentcore._contract.tools import Tool
from agentcore.constants import TAG_NOSTREAM

if TYPE_CHECKING:
    from typing_extensions import Unpack

_FIELDS = {
    "max_tokens": ("max_tokens", "max_output_tokens", "num_predict"),
    "temperature": ("temperature",),
    "top_p": ("top_p",),
    "seed": ("seed",),
    "reasoning_effort": ("reasoning_effort",),
    "timeout": (),  # It is a setting of the model's client, which has been made.
}
"""For each setting of a request, the names that chat models have for it."""


class LangchainModel(Model):
    """A langchain-core chat model as a `Model`. Its replies stream, and its calls are on record.

    It retries as the chat model's own `max_retries` says. An agent asks it for an `output` in the prompt.

    Example:
        model = LangchainModel(ChatOpenAI(model="gpt-5"), max_tokens=500)
        assert model.invoke("Hi").role == "assistant"
    """

    max_retries = 0
    """A chat model retries by itself, as its own `max_retries` says."""

    def __init__(self, chat_model: Any, **settings: Unpack[ModelSettings]) -> None:
        """Wrap a chat model, which is not changed.

        Args:
            chat_model: A `BaseChatModel`, also after its `bind`, `with_config` or `with_fallbacks`.
            **settings: Those of any `Model`. `capabilities` are by default read from its profile.

        Raises:
            TypeError: It is no chat model.
        """
        if not is_chat_model(chat_model):
            raise TypeError(f"A {type(chat_model).__name__} is not one of langchain-core's chat models.")
        is_bound = isinstance(chat_model, RunnableBinding)
        self._chat: Any = chat_model.bound if is_bound else chat_model
        self._keywords = dict(chat_model.kwargs) if is_bound else {}
        self._provider_tools = self._keywords.pop("tools", [])
        self._config: Any = chat_model.config if is_bound else {}
        first = self._chat.runnable if isinstance(self._chat, RunnableWithFallbacks) else self._chat
        details = first._get_ls_params(**self._keywords) if isinstance(first, BaseChatModel) else {}
        provider, name = provider_and_name(details)
        self.provider = provider or "langchain"
        self.name = name or type(first).__name__
        self.capabilities = _capabilities(getattr(first, "profile", None) or {})
        # langchain-core's fakes, which programs' tests build on, lose a reply's calls when they stream it.
        streamer = getattr(type(first), "_stream", None)
        self._streams_no_calls = getattr(streamer, "__module__", "").endswith(".fake_chat_models")
        self._keys = [each.get_secret_value() for each in vars(first).values() if isinstance(each, SecretStr)]
        super().__init__(**settings)

    def generate(self, request: ModelRequest) -> Generator[Chunk, None, None]:
        """Stream the chat model's reply."""
        reader = ReplyReader(self)
        with as_model_errors(self.name, self._keys, reader):
            runnable = self._runnable(request)
            if request.tools and self._streams_no_calls:
                yield from reader.read(runnable.invoke(**self._arguments(request)))
            else:
                with closing(runnable.stream(**self._arguments(request))) as pieces:
                    for piece in pieces:
                        yield from reader.read(piece)
            yield from reader.finish()

    def agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        """`generate` for asyncio."""
        if request.tools and self._streams_no_calls:
            return super().agenerate(request)
        return self._agenerate(request)

    async def _agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        reader = ReplyReader(self)
        with as_model_errors(self.name, self._keys, reader):
            async with aclosing(self._runnable(request).astream(**self._arguments(request))) as pieces:
                async for piece in pieces:
                    for chunk in reader.read(piece):
                        yield chunk
            for chunk in reader.finish():
                yield chunk

    def _arguments(self, request: ModelRequest) -> dict[str, Any]:
        # This model streams and counts the reply, so a run's own callbacks must not do that again.
        config = merge_configs(self._config, {"tags": [TAG_NOSTREAM], "metadata": {COUNTED: True}})
        keywords = self._keywords | ({"stop": list(request.stop)} if request.stop else {})
        prompt = as_prompt(request.messages, self.provider)
        return {**keywords, **thaw(request.options or {}), "input": prompt, "config": config}

    def _runnable(self, request: ModelRequest) -> Any:
        """The chat model with the request's settings and tools."""
        chat = self._with_settings(self._chat, request)
        tools = [*map(_described, request.tools), *self._provider_tools]
        if not tools:
            return chat
        options: dict[str, Any] = {}
        if choice := request.tool_choice:
            options["tool_choice"] = self._spelled(choice)
        if request.parallel_tool_calls is not None:
            options["parallel_tool_calls"] = request.parallel_tool_calls
        try:
            return chat.bind_tools(tools, **options)
        except NotImplementedError:
            raise UnsupportedError(f"{self.name} cannot take tools: it has no bind_tools.") from None

    def _spelled(self, choice: str) -> object:
        """A `tool_choice` as `bind_tools` takes it."""
        if choice == "none" and self.provider == "anthropic":
            return {"type": "none"}  # It would take the word for a tool's name.
        return "any" if choice == "required" else choice

    def _with_settings(self, chat: Any, request: ModelRequest) -> Any:
        """A copy with the request's settings. Chat models differ in the keywords that a call may have."""
        if isinstance(chat, RunnableWithFallbacks):
            first, *others = (self._with_settings(each, request) for each in chat.runnables)
            return chat.model_copy(update={"runnable": first, "fallbacks": others})
        fields = getattr(type(chat), "model_fields", {})
        changes: dict[str, Any] = {}
        if "stream_usage" in fields and chat.stream_usage is None:
            changes["stream_usage"] = True  # Its default at an address of the user's own is to count nothing.
        if "require_finish_signal" in fields and self.provider in ("anthropic", "openai"):
            changes["require_finish_signal"] = chat.require_finish_signal is not False
        for setting, names in _FIELDS.items():
            if (value := getattr(request, setting)) is None:
                continue
            if name := next((name for name in names if name in fields), None):
                changes[name] = value
            elif setting != "max_tokens":  # A budget sets that for any model, and also checks afterwards.
                raise UnsupportedError(f"{self.name} takes no {setting} here. Set it on the chat model.")
        return chat.model_copy(update=changes) if changes else chat


def _capabilities(profile: dict[str, Any]) -> Capabilities:
    return Capabilities(
        tools=profile.get("tool_calling") is not False,
        images=profile.get("image_inputs") is not False,
        context_size=profile.get("max_input_tokens") or None,
    )


def _described(tool: Tool) -> dict[str, Any]:
    """A tool in OpenAI's shape, which every `bind_tools` takes."""
    function = {"name": tool.name, "description": tool.description, "parameters": thaw(tool.parameters)}
    return {"type": "function", "function": function}
