"""A loaded chat model: its engine, and what its file and its template ask of each request."""

import re
import threading
from collections.abc import Generator
from pathlib import Path
from typing import Any

from agentcore import ModelError, UnsupportedError

from . import _metadata
from ._engine import Engine

_CONTROL = 3  # The type of a token such as <|im_end|>.


class Chat:
    def __init__(self, name: str, path: Path, context_size: int, threads: int | None, template: str) -> None:
        found = _metadata.read_metadata(path)
        if found.get("pooling_type"):
            raise ModelError(f"{name} is an embedding model, and cannot chat.")
        self.context_size: int = min(context_size, found.get("context_length") or context_size)
        self._name, self._path, self._threads = name, path, threads
        self._stop_strings: list[str] = found.get(_metadata.STOP_STRINGS, [])
        tokens = zip(
            found.get("tokenizer.ggml.tokens", ()), found.get("tokenizer.ggml.token_type", ()), strict=False
        )
        marks = [re.escape(token) for token, kind in tokens if kind == _CONTROL and len(token) > 1]
        self._marks = re.compile("|".join(marks) or "(?!)")

        engine = Engine.for_chat(path, self.context_size, threads, template)
        properties = engine.properties()
        self._template: str = properties["chat_template"]
        self._template_can: dict[str, bool] = properties["chat_template_caps"]
        self._engine: Engine | None = engine
        self._shows_tools = self._template_can["supports_tools"]
        self._reloading = threading.Lock()

    def stream(self, body: dict[str, Any], timeout: float | None) -> Generator[dict[str, Any], None, None]:
        """Yield the Chat Completions chunks of a reply. Closing the generator cancels it."""
        uses_tools = "tools" in body or any("tool_calls" in message for message in body["messages"])
        body = {**body, **{key: self._as_text(body[key]) for key in ("messages", "tools") if key in body}}
        if self._stop_strings:
            stop = body.get("stop", [])
            body["stop"] = [*([stop] if isinstance(stop, str) else stop), *self._stop_strings]
        return self._engine_for(uses_tools).stream(body, timeout)

    def reasoning_settings(self, effort: str) -> dict[str, Any]:
        """Some templates take an effort, and some only a switch."""
        can_think = self._template_can["supports_reasoning_effort"] or "enable_thinking" in self._template
        if effort != "none" and not can_think:
            raise UnsupportedError(
                f"{self._name} has no reasoning effort to set. Leave reasoning_effort out."
            )
        return {"chat_template_kwargs": {"enable_thinking": effort != "none"}}

    def _as_text(self, value: Any) -> Any:
        """Break up control tokens that are spelt out, with which a tool's result could forge a turn."""
        if isinstance(value, str):
            value = value.encode(errors="replace").decode()  # The engine refuses half a surrogate pair.
            return self._marks.sub(lambda mark: f"{mark[0][0]}\N{ZERO WIDTH SPACE}{mark[0][1:]}", value)
        if isinstance(value, dict):
            return {key: self._as_text(item) for key, item in value.items()}
        return [self._as_text(item) for item in value] if isinstance(value, list) else value

    def _engine_for(self, uses_tools: bool) -> Engine:
        with self._reloading:
            if self._engine is None or (uses_tools and not self._shows_tools):
                # A template that knows no tools would drop them in silence, so it is taught to show them.
                lesson = Path(__file__).with_name("tools.jinja").read_text("utf-8").rstrip()
                self._engine = None  # Frees its memory before the next one asks for as much.
                self._engine = Engine.for_chat(
                    self._path, self.context_size, self._threads, lesson + self._template
                )
                self._shows_tools = True
            return self._engine
