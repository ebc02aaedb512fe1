"""Turns an agent's prompt into messages. Templates are known by their shape, as the core imports none."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from agentcore._agent.conversation.notices import is_notice
from agentcore._contract.errors import SettingError
from agentcore._contract.messages import Message, as_message, as_messages

Variables = Mapping[str, Any]

_HISTORY_NAMES = ("history", "chat_history", "messages")


class Template(Protocol):
    """A prompt with variables: `PromptTemplate`, `ChatPromptTemplate`, `PromptFile` or langchain-core's."""

    @property
    def format(self) -> Callable[..., str]: ...


@dataclass(frozen=True, slots=True)
class PromptRenderer:
    """Makes a request's messages from a prompt and a conversation."""

    render: Callable[[Variables], Sequence[Any]]
    placeholder: str | None = None
    constant: Sequence[Message] | None = None
    """What a plain text renders to."""
    message_variable: str | None = None
    """The variable that the user's latest message fills, unless it is given."""

    def messages(self, variables: Variables, history: Sequence[Message]) -> list[Message]:
        """The prompt's messages, with the conversation in their placeholder or else after them."""
        if self.constant is not None and not variables:
            return [*self.constant, *history]
        name = self.message_variable
        if name and name not in variables and (filled := self._around_latest(name, variables, history)):
            return filled
        if self.placeholder:
            return as_messages(self.render({**variables, self.placeholder: history}))
        return [*map(as_message, self.render(variables)), *history]

    def _around_latest(self, name: str, variables: Variables, history: Sequence[Message]) -> list[Message]:
        """The conversation with the prompt in the place of the user's latest message, which fills `name`.

        It is empty if the prompt has no user message, since the user's words are not the system's.
        """
        said = [at for at, each in enumerate(history) if each.role == "user" and not is_notice(each)]
        position = said[-1] if said else len(history)
        earlier = history[:position]
        parts = history[position].parts if said else ()
        values = {**variables, name: "".join(part for part in parts if isinstance(part, str))}
        prompt = [as_message(each) for each in self.render(values)]
        asking = [at for at, each in enumerate(prompt) if each.role == "user"]
        if not asking and values[name]:
            return []
        if self.placeholder:
            prompt = as_messages(self.render({**values, self.placeholder: earlier}))
        else:
            place = asking[-1] if asking else len(prompt)
            prompt[place:place] = earlier
        if files := [part for part in parts if not isinstance(part, str)]:
            prompt.append(Message("user", files))
        return [*prompt, *history[position + 1 :]]


def is_template(given: object) -> bool:
    return hasattr(given, "format") and not isinstance(given, str)


def renderer_for(prompt: str | Template | None) -> PromptRenderer:
    """The renderer for a text, a template or no prompt. Raises TypeError for anything else."""
    if prompt is None or isinstance(prompt, str):
        return _text_renderer(prompt or "")
    template: Any = prompt
    if render := getattr(template, "as_messages", None) or getattr(template, "format_messages", None):
        names = (getattr(template, "history_variable", None), *_HISTORY_NAMES)
        placeholders = (name for name in names if name in getattr(template, "placeholders", ()))
        said = getattr(template, "message_variable", None)
        return PromptRenderer(
            lambda variables: render(**variables),
            next(placeholders, None),
            message_variable=said if said and said not in template.defaults else None,
        )
    if is_template(template):
        role = getattr(template, "role", "system")
        return PromptRenderer(lambda variables: [Message(role, template.format(**variables))])
    raise TypeError(
        f"A prompt is text or a template, not {type(prompt).__name__}. "
        "For several messages, use ChatPromptTemplate.from_messages, and for a file, load_prompt."
    )


def _text_renderer(text: str) -> PromptRenderer:
    """The renderer for a plain text. It refuses a text that seems meant as a file or a template."""
    if re.fullmatch(r"\S+\.(md|txt|prompty?|prompt\.ya?ml)", text):
        raise SettingError(
            f"The prompt {text!r} looks like a file's name. Pass prompt=load_prompt({text!r})."
        )
    messages = [Message("system", text)] if text else []
    is_rendered = hasattr(text, "to_model_input")  # Then its braces came from values.

    def render(variables: Variables) -> Sequence[Message]:
        for name in variables:
            if f"{{{name}}}" in text and not is_rendered:
                raise SettingError(
                    f"The prompt is plain text, so {{{name}}} would reach the model as it is. "
                    "To fill it in, pass prompt=PromptTemplate(text)."
                )
        return messages

    return PromptRenderer(render, constant=messages)
