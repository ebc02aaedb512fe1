"""The templates. Each is immutable, and is parsed when it is made."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from ._errors import MissingVariablesError
from ._rendered import PromptMessage, RenderedChatPrompt, RenderedPrompt
from ._syntax import Field, parse
from ._values import as_text

Values: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class PromptTemplate:
    """A text with `{name}` fields. `defaults` fill those that a call leaves out."""

    template: str
    defaults: Values = field(default_factory=dict, hash=False)
    name: str | None = None
    _parts: tuple[str | Field, ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.template, str):
            raise TypeError(f"A template is a string, not {type(self.template).__name__}.")
        object.__setattr__(self, "defaults", dict(self.defaults))
        object.__setattr__(self, "_parts", parse(self.template))

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the fields, in order of first use, with or without a default."""
        return tuple(dict.fromkeys(part.name for part in self._parts if isinstance(part, Field)))

    def partial(self, /, **defaults: Any) -> "PromptTemplate":
        """A copy with more defaults."""
        return replace(self, defaults={**self.defaults, **defaults})

    def render(self, values: Values | None = None, /, **keywords: Any) -> RenderedPrompt:
        """Fill the fields from `keywords`, then `values`, then the defaults."""
        return RenderedPrompt(self.format(values, **keywords), self.name)

    def format(self, values: Values | None = None, /, **keywords: Any) -> str:
        """Render to a string."""
        return self._fill(keywords if values is None else {**values, **keywords})

    def _fill(self, values: dict[str, Any]) -> str:
        if self.defaults:
            values = {**self.defaults, **values}
        text = []
        for part in self._parts:
            if isinstance(part, str):
                text.append(part)
            elif part.name in values:
                value = values[part.name]
                text.append(value if type(value) is str and not part.spec else as_text(value, part))
            else:
                raise MissingVariablesError(*self._missing(values))
        return "".join(text)

    def _missing(self, values: Values) -> list[str]:
        return [name for name in self.variables if name not in values and name not in self.defaults]


@dataclass(frozen=True)
class MessageTemplate:
    """A template for one message of a chat. `name` tells apart speakers who share a role."""

    role: str
    template: str
    defaults: Values = field(default_factory=dict, hash=False)
    name: str | None = None
    _content: PromptTemplate = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not self.role or not isinstance(self.role, str):
            raise TypeError(f"A role is a string such as 'system' or 'user', not {self.role!r}.")
        object.__setattr__(self, "_content", PromptTemplate(self.template, self.defaults))
        object.__setattr__(self, "defaults", self._content.defaults)

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the fields, in order of first use, with or without a default."""
        return self._content.variables

    def partial(self, /, **defaults: Any) -> "MessageTemplate":
        """A copy with more defaults."""
        return replace(self, defaults={**self.defaults, **defaults})

    def render(self, values: Values | None = None, /, **keywords: Any) -> PromptMessage:
        """Fill the fields from `keywords`, then `values`, then the defaults."""
        return PromptMessage(self.role, self.format(values, **keywords), self.name)

    def format(self, values: Values | None = None, /, **keywords: Any) -> str:
        """Render to the message's content."""
        return self._content.format(values, **keywords)


MessageLike: TypeAlias = MessageTemplate | tuple[str, str] | list[str] | Mapping[str, Any]


@dataclass(frozen=True)
class ChatPromptTemplate:
    """A sequence of message templates. `separator` joins them when they are read as one text."""

    messages: tuple[MessageTemplate, ...]
    name: str | None = None
    separator: str = "\n\n"

    def __post_init__(self) -> None:
        object.__setattr__(self, "messages", _message_templates(self.messages))

    @classmethod
    def from_messages(
        cls, messages: Iterable[MessageLike], *, name: str | None = None, separator: str = "\n\n"
    ) -> "ChatPromptTemplate":
        """Build from `(role, template)` pairs, `{role, content}` dicts and `MessageTemplate`s."""
        return cls(_message_templates(messages), name, separator)

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of every message's fields, in order of first use, with or without a default."""
        return tuple(dict.fromkeys(name for message in self.messages for name in message.variables))

    def partial(self, /, **defaults: Any) -> "ChatPromptTemplate":
        """A copy with more defaults. Each message keeps them, so they follow it into another prompt."""
        return replace(self, messages=tuple(message.partial(**defaults) for message in self.messages))

    def render(self, values: Values | None = None, /, **keywords: Any) -> RenderedChatPrompt:
        """Fill the fields from `keywords`, then `values`, then the defaults."""
        given = keywords if values is None else {**values, **keywords}
        rendered = []
        try:
            for message in self.messages:
                rendered.append(PromptMessage(message.role, message._content._fill(given), message.name))
        except MissingVariablesError:
            missing = [name for message in self.messages for name in message._content._missing(given)]
            raise MissingVariablesError(*dict.fromkeys(missing)) from None
        return RenderedChatPrompt(tuple(rendered), self.name, self.separator)

    def format(self, values: Values | None = None, /, **keywords: Any) -> str:
        """Render to one text, each message under a heading such as `USER:`."""
        return self.render(values, **keywords).to_text()

    def as_messages(self, values: Values | None = None, /, **keywords: Any) -> list[dict[str, Any]]:
        """Render to `{role, content}` dicts."""
        return self.render(values, **keywords).as_messages()


def _message_templates(messages: Iterable[MessageLike]) -> tuple[MessageTemplate, ...]:
    if isinstance(messages, (str, Mapping)):
        raise TypeError("A chat prompt takes a list of messages, such as [('system', 'Be brief.')].")
    return tuple(map(_message_template, messages))


def _message_template(message: MessageLike) -> MessageTemplate:
    match message:
        case MessageTemplate():
            return message
        case (role, text):
            return MessageTemplate(role, text)
        case Mapping() if "role" in message:
            template: Any = message.get("content", message.get("template"))
            return MessageTemplate(
                message["role"], template, message.get("defaults") or {}, message.get("name")
            )
    raise TypeError(
        "A message is a (role, template) pair, a dict with 'role' and 'content', "
        f"or a MessageTemplate, not {message!r}."
    )
