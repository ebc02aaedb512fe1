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


class LoadedChatModel:
    """A chat model in memory. It fits each request to the model's template and control tokens."""

    def __init__(self, name: str, path: Path, context_size: int, threads: int | None, template: str) -> None:
        metadata = _metadata.read_metadata(path)
        if metadata.get("pooling_type"):
            raise ModelError(f"{name} is an embedding model, and cannot chat.")
        self.context_size: int = min(context_size, metadata.get("context_length") or context_size)
        self._name = name
        self._path = path
        self._threads = threads
        self._stop_strings: list[str] = metadata.get(_metadata.STOP_STRINGS, [])
        tokens = zip(
            metadata.get("tokenizer.ggml.tokens", ()),
            metadata.get("tokenizer.ggml.token_type", ()),
            strict=False,
        )
        control_tokens = [re.escape(token) for token, kind in tokens if kind == _CONTROL and len(token) > 1]
        self._control_tokens = re.compile("|".join(control_tokens) or "(?!)")

        engine = Engine.for_chat(path, self.context_size, threads, template)
        properties = engine.properties()
        self._template: str = properties["chat_template"]
        self._template_features: dict[str, bool] = properties["chat_template_caps"]
        self._engine: Engine | None = engine
        self._shows_tools = self._template_features["supports_tools"]
        self._reloading = threading.Lock()

    def stream(self, body: dict[str, Any], timeout: float | None) -> Generator[dict[str, Any], None, None]:
        """Yield the Chat Completions chunks of a reply. Closing the generator cancels it."""
        uses_tools = "tools" in body or any("tool_calls" in message for message in body["messages"])
        body = {**body, **{key: self._escaped(body[key]) for key in ("messages", "tools") if key in body}}
        if self._stop_strings:
            stop = body.get("stop", [])
            body["stop"] = [*([stop] if isinstance(stop, str) else stop), *self._stop_strings]
        return self._engine_for(uses_tools).stream(body, timeout)

    def reasoning_settings(self, effort: str) -> dict[str, Any]:
        """The request's fields that turn thinking on or off. Raises if the template can't think at all."""
        can_think = (
            self._template_features["supports_reasoning_effort"] or "enable_thinking" in self._template
        )
        if effort != "none" and not can_think:
            raise UnsupportedError(
                f"{self._name} has no reasoning effort to set. Leave reasoning_effort out."
            )
        return {"chat_template_kwargs": {"enable_thinking": effort != "none"}}

    def _escaped(self, value: Any) -> Any:
        """Break up control tokens that are spelt out, with which a tool's result could forge a turn."""
        if isinstance(value, str):
            value = value.encode(errors="replace").decode()  # The engine refuses half a surrogate pair.
            return self._control_tokens.sub(_break_up, value)
        if isinstance(value, dict):
            return {key: self._escaped(item) for key, item in value.items()}
        return [self._escaped(item) for item in value] if isinstance(value, list) else value

    def _engine_for(self, uses_tools: bool) -> Engine:
        """Return the engine, reloading it once if a request has tools that its template would not show."""
        with self._reloading:
            if self._engine is None or (uses_tools and not self._shows_tools):
                # A template that knows no tools would drop them in silence, so it gets a preamble for them.
                preamble = Path(__file__).with_name("tools.jinja").read_text("utf-8").rstrip()
                self._engine = None  # Frees its memory before the next one asks for as much.
                self._engine = Engine.for_chat(
                    self._path, self.context_size, self._threads, preamble + self._template
                )
                self._shows_tools = True
            return self._engine


def _break_up(control_token: re.Match[str]) -> str:
    text = control_token.group()
    return f"{text[:1]}\N{ZERO WIDTH SPACE}{text[1:]}"
