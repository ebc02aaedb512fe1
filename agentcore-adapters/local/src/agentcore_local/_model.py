"""The model: it finds its weights and starts its engine when first needed, and translates each request."""

from __future__ import annotations

import os
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agentcore import Capabilities, Chunk, Model, ModelRequest, ModelSettings
from agentcore.chat_completions import StreamDecoder, encode_request

from ._chat import LoadedChatModel
from ._engine import check_count, choose_threads
from ._replies import constrained_reply
from ._sources import CHAT, parse_source

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"


class LocalModel(Model):
    """A chat model that llama.cpp runs in this process.

    Example:
        agent = ChatAgent(LocalModel("HuggingFaceTB/SmolLM2-360M-Instruct", context_size=2048))
    """

    name: str
    """The source as it was given, or the default model's repository."""
    provider = "local"

    def __init__(
        self,
        source: str | os.PathLike[str] = "",
        *,
        context_size: int = 4096,
        chat_template: str | None = None,
        threads: int | None = None,
        **settings: Unpack[ModelSettings],
    ) -> None:
        """Make a model. Nothing is downloaded or loaded until it is used, or `load` is called.

        Args:
            source: A GGUF file, a folder, "OWNER/REPO" on the Hugging Face hub, or "OWNER/REPO/FILE.gguf".
                By default SmolLM3-3B.
            context_size: The tokens that a conversation and its reply may take.
            chat_template: Jinja text, to use in place of the model's own.
            threads: How many OS threads compute. By default AGENTCORE_LOCAL_THREADS, or the engine's choice.
            **settings: The settings that every model has, such as `temperature`.

        Raises:
            ModelError: `source` is neither a path that exists nor the name of a repository.
            SettingError: A count is out of range.
        """
        check_count("context_size", context_size)
        check_count("max_tokens", settings.get("max_tokens"))
        self.capabilities = Capabilities(
            images=False,
            files=False,
            structured_output=True,
            structured_output_with_tools=True,
            context_size=context_size,
        )
        super().__init__(**settings)
        self.name = os.fspath(source).strip() or DEFAULT_MODEL
        self._source = parse_source(self.name)
        self._context_size = context_size
        self._template = chat_template or ""
        self._threads = choose_threads(threads)
        self._chat: LoadedChatModel | None = None
        self._loading = threading.Lock()

    def __repr__(self) -> str:
        return f"LocalModel({self.name!r})"

    def load(self) -> None:
        """Download, convert and load the model now, and not at its first request."""
        self._loaded()

    def generate(self, request: ModelRequest) -> Iterator[Chunk]:
        check_count("max_tokens", request.max_tokens)
        chat = self._loaded()
        defaults = chat.default_fields(request.reasoning_effort)
        body = {**defaults, **encode_request(replace(request, options=None))}

        def send(body: dict[str, Any]) -> Generator[Chunk, None, None]:
            decoder = StreamDecoder(self.name)
            fields = {**body, **(request.options or {})}
            body = {name: value for name, value in fields.items() if value is not None}
            with closing(chat.stream(body, request.timeout)) as chunks:
                for chunk in chunks:
                    # Empty text reaches nobody, but lets a caller cancel while a long prompt is being read.
                    yield from decoder.feed(chunk) or [""]
            yield from decoder.finish()

        yield from constrained_reply(body, send, self.name)

    def _loaded(self) -> LoadedChatModel:
        with self._loading:
            if self._chat is None:
                path = self._source.gguf(CHAT)
                self._chat = LoadedChatModel(
                    self.name, path, self._context_size, self._threads, self._template
                )
                size = min(self.capabilities.context_size or self._context_size, self._chat.context_size)
                self.capabilities = replace(self.capabilities, context_size=size)
            return self._chat
