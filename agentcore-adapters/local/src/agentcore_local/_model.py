"""The model: it finds its weights and starts its engine when first needed, and translates each request."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from agentcore import Chunk, Model, ModelError, ModelRequest
from agentcore.chat_completions import StreamDecoder, encode_request

from ._engine import Engine, check_count, choose_threads
from ._metadata import read_metadata
from ._sources import CHAT, parse_source

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


class LocalModel(Model):
    """A chat model run by llama.cpp in this process. Making one downloads and loads nothing.

    `source` is a GGUF file, a folder, "OWNER/REPO" on the Hugging Face hub, or "OWNER/REPO/FILE.gguf".
    `context_size` is the tokens that a conversation and its reply may take, and `max_tokens` the longest
    reply. A request's own `max_tokens` and `temperature` win over these.
    """

    name: str
    """The source as it was given, or the default model's repository."""

    def __init__(
        self,
        source: str | os.PathLike[str] = "",
        *,
        context_size: int = 4096,
        max_tokens: int = 1024,
        temperature: float | None = None,
        threads: int | None = None,
    ) -> None:
        threads = choose_threads(threads)
        check_count("context_size", context_size)
        check_count("max_tokens", max_tokens)
        self.name = os.fspath(source).strip() or DEFAULT_MODEL
        self._source = parse_source(self.name)
        self._context_size, self._threads = context_size, threads
        self._defaults: dict[str, float] = {"max_tokens": max_tokens}
        if temperature is not None:
            self._defaults["temperature"] = temperature
        self._engine: Engine | None = None
        self._loading = threading.Lock()

    def __repr__(self) -> str:
        return f"LocalModel({self.name!r})"

    def load(self) -> None:
        """Download, convert and load the model now, and not at its first request."""
        self._loaded(for_tools=False)

    def generate(self, request: ModelRequest) -> Iterator[Chunk]:
        body = {**self._defaults, **encode_request(request)}
        uses_tools = bool(request.tools) or any("tool_calls" in message for message in body["messages"])
        decoder = StreamDecoder(self.name)
        with closing(self._loaded(for_tools=uses_tools).stream(body, request.timeout)) as chunks:
            for chunk in chunks:
                # Empty text reaches nobody, but lets a caller cancel while a long prompt is being read.
                yield from decoder.feed(chunk) or [""]
        yield from decoder.finish()

    def _loaded(self, *, for_tools: bool) -> Engine:
        with self._loading:
            if self._engine is None:
                self._path = self._source.gguf(CHAT)
                if "pooling_type" in read_metadata(self._path):
                    raise ModelError(f"{self.name} is an embedding model, and cannot chat.")
                self._engine = Engine.for_chat(self._path, self._context_size, self._threads)
                self._shows_tools = self._engine.properties()["chat_template_caps"]["supports_tools"]
            if for_tools and not self._shows_tools:
                template = Path(__file__).with_name("tools.jinja").read_text("utf-8").rstrip()
                template += self._engine.properties()["chat_template"]
                self._engine = None  # Frees its memory before the next one asks for as much.
                self._engine = Engine.for_chat(self._path, self._context_size, self._threads, template)
                self._shows_tools = True
            return self._engine
