"""Turns an agent's prompt into messages. Templates are known by their shape, as the core imports none."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from agentcore._contract.errors import SettingError
from agentcore._contract.messages import Message, as_message

Variables = Mapping[str, Any]

_HISTORY = "history"


class Template(Protocol):
    """Such as `PromptTemplate`, `ChatPromptTemplate` and `PromptFile`, or langchain-core's."""

    @property
    def format(self) -> Callable[..., str]: ...


@dataclass(frozen=True, slots=True)
class Renderer:
    """Gives a request's messages: the prompt's, and the conversation after them or in their placeholder."""

    render: Callable[[Variables], Sequence[Any]]
    places_history: bool = False

    def messages(self, variables: Variables, history: Sequence[Message]) -> list[Message]:
        if self.places_history:
            return [*map(as_message, self.render({**variables, _HISTORY: history}))]
        return [*map(as_message, self.render(variables)), *history]


def is_template(given: object) -> bool:
    return hasattr(given, "format") and not isinstance(given, str)


def renderer_for(prompt: str | Template | None) -> Renderer:
    if prompt is None or isinstance(prompt, str):
        return _text_renderer(prompt or "")
    template: Any = prompt
    if render := getattr(template, "as_messages", None) or getattr(template, "format_messages", None):
        return Renderer(
            lambda variables: render(**variables), _HISTORY in getattr(template, "placeholders", ())
        )
    if is_template(template):
        role = getattr(template, "role", "system")
        return Renderer(lambda variables: [Message(role, template.format(**variables))])
    raise TypeError(
        f"A prompt is text or a template, not {type(prompt).__name__}. "
        "For several messages, use ChatPromptTemplate.from_messages, and for a file, load_prompt."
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

    return Renderer(render)
