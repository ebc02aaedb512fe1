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
_ANSWER_TOKENS = 1024  # A small model that falls into a loop would otherwise fill its whole context.
_THINKING_TOKENS = {"none": 0, "minimal": 128, "low": 256, "medium": 1024, "high": 2048}
"""By reasoning effort, the tokens after which the engine ends the model's thoughts, so that it answers."""
# Stopped in the middle of a sentence, SmolLM3 would go on thinking in its answer.
_LAST_THOUGHT = "\n\nI have thought enough, and will now give the final answer.\n"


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

        given = template or metadata.get("tokenizer.chat_template", "")
        self._is_smollm3 = _is_smollm3(given)
        if self._is_smollm3:
            template = _preamble("smollm3.jinja") + given
        engine = Engine.for_chat(path, self.context_size, threads, template)
        properties = engine.properties()
        self._template: str = properties["chat_template"]
        self._template_features: dict[str, bool] = properties["chat_template_caps"]
        self._engine: Engine | None = engine
        self._shows_tools = all(map(self._template_features.get, ("supports_tools", "supports_tool_calls")))
        self._reloading = threading.Lock()

    def stream(self, body: dict[str, Any], timeout: float | None) -> Generator[dict[str, Any], None, None]:
        """Yield the Chat Completions chunks of a reply. Closing the generator cancels it."""
        uses_tools = "tools" in body or any("tool_calls" in message for message in body["messages"])
        body = {**body, **{key: self._escaped(body[key]) for key in ("messages", "tools") if key in body}}
        if self._stop_strings:
            stop = body.get("stop", [])
            body["stop"] = [*([stop] if isinstance(stop, str) else stop), *self._stop_strings]
        return self._engine_for(uses_tools).stream(body, timeout)

    def default_fields(self, effort: str | None) -> dict[str, Any]:
        """The request's fields that switch thinking, and bound it and the reply.

        Raises:
            UnsupportedError: An effort is asked for, and the template can't think.
        """
        if effort is None and self._is_smollm3:
            effort = "none"  # Its template would have it think before every reply, for minutes on a CPU.
        if effort is None:
            return {"max_tokens": _ANSWER_TOKENS}
        can_think = (
            self._template_features["supports_reasoning_effort"] or "enable_thinking" in self._template
        )
        if effort != "none" and not can_think:
            raise UnsupportedError(
                f"{self._name} has no reasoning effort to set. Leave reasoning_effort out."
            )
        thinking_tokens = _THINKING_TOKENS.get(effort, _THINKING_TOKENS["high"])
        return {
            "chat_template_kwargs": {"enable_thinking": effort != "none"},
            "thinking_budget_tokens": thinking_tokens or None,
            "reasoning_budget_message": _LAST_THOUGHT,
            "max_tokens": _ANSWER_TOKENS + thinking_tokens,
        }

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
                template = _preamble("tools.jinja") + self._template
                self._engine = None  # Frees its memory before the next one asks for as much.
                self._engine = Engine.for_chat(self._path, self.context_size, self._threads, template)
                self._shows_tools = True
            return self._engine


def _is_smollm3(template: str) -> bool:
    """Whether this is SmolLM3's template as it was published, which shows no calls."""
    return "xml_tools" in template and "custom_instructions" in template and "tool_calls" not in template


def _preamble(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8").rstrip()


def _break_up(control_token: re.Match[str]) -> str:
    text = control_token.group()
    return f"{text[:1]}\N{ZERO WIDTH SPACE}{text[1:]}"
