"""Turns an agent's prompt into messages. Templates are known by their shape, as the core imports none."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from agentcore._contract.errors import SettingError
from agentcore._contract.messages import Message, as_message

Variables = Mapping[str, Any]
Renderer = Callable[[Variables], Sequence[Message]]


class Template(Protocol):
    """Such as `PromptTemplate` and `ChatPromptTemplate`, or langchain-core's."""

    @property
    def format(self) -> Callable[..., str]: ...


def renderer_for(prompt: str | Template | None) -> Renderer:
    """A function that gives the messages that open each request."""
    if prompt is None or isinstance(prompt, str):
        return _text_renderer(prompt or "")
    template: Any = prompt
    if render := getattr(template, "as_messages", None) or getattr(template, "format_messages", None):
        return lambda variables: [*map(as_message, render(**variables))]
    if hasattr(template, "format"):
        role = getattr(template, "role", "system")
        return lambda variables: [Message(role, template.format(**variables))]
    raise TypeError(
        f"A prompt is text or a template, not {type(prompt).__name__}. "
        "For several messages, use ChatPromptTemplate.from_messages."
    )


def _text_renderer(text: str) -> Renderer:
    messages = [Message("system", text)] if text else []

    def render(variables: Variables) -> Sequence[Message]:
        for name in variables:
            if f"{{{name}}}" in text:
                raise SettingError(
                    f"The prompt is plain text, so {{{name}}} would reach the model as it is. "
                    "To fill it in, pass prompt=PromptTemplate(text)."
                )
        return messages

    return render
