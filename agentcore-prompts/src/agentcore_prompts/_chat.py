"""The template for a list of messages."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ._errors import MissingVariablesError
from ._messages import Entry, FixedMessage, MessageFactory, as_entry
from ._rendered import PromptMessage, RenderedChatPrompt, message_dict
from ._text import PromptTemplate, TemplateFormat
from ._variables import (
    Values,
    changed,
    pooled_defaults,
    render_examples,
    value_of,
    variables_of,
    with_fallback_defaults,
)

ChatTemplateT = TypeVar("ChatTemplateT", bound="ChatPromptTemplate")


@dataclass(frozen=True)
class ChatPromptTemplate:
    """A template for a list of messages. `separator` joins them when they are read as one text.

    Example:
        prompt = ChatPromptTemplate.from_messages([("system", "Answer in {language}."), ("user", "{text}")])
        messages = prompt.as_messages(language="French", text="Hello")
    """

    messages: tuple[Entry, ...]
    name: str | None = None
    separator: str = "\n\n"

    def __post_init__(self) -> None:
        object.__setattr__(self, "messages", _entries(self.messages, "f-string"))

    @classmethod
    def from_messages(
        cls: type[ChatTemplateT],
        messages: Iterable[Any],
        *,
        name: str | None = None,
        separator: str = "\n\n",
        template_format: TemplateFormat = "f-string",
    ) -> ChatTemplateT:
        """Make a template from a list of messages.

        Args:
            messages: `(role, template)` pairs, dicts, placeholders, finished messages and other templates.
            name: A name, which each rendered prompt carries.
            separator: What joins the messages when they are read as one text.
            template_format: The language of the templates that are given as text.

        Raises:
            TypeError: An item is none of these.
            PromptError: A template has a mistake.
        """
        return cls(_entries(messages, template_format), name, separator)

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of all variables and placeholders, in order of first use, with or without a default."""
        return variables_of(self.messages)

    @property
    def placeholders(self) -> frozenset[str]:
        """The names of the variables that take a list of messages."""
        return frozenset(name for entry in self.messages for name in getattr(entry, "placeholders", ()))

    def partial(self: ChatTemplateT, /, **defaults: Any) -> ChatTemplateT:
        """A copy with more defaults. Each message keeps them, so they follow it into another prompt."""
        return changed(self, messages=tuple(entry.partial(**defaults) for entry in self.messages))

    def few_shot(self, examples: Iterable[Values] | str) -> "ChatPromptTemplate":
        """A template that shows this one for each example. A string names the variable that holds them."""
        if isinstance(examples, str):
            return ChatPromptTemplate((_Examples(self, examples),))
        shown = render_examples(self.render, examples)
        return ChatPromptTemplate(tuple(FixedMessage(message) for each in shown for message in each.messages))

    def render(self, values: Values | None = None, /, **keywords: Any) -> RenderedChatPrompt:
        """Fill the variables from `keywords`, then `values`, then the defaults.

        Raises:
            MissingVariablesError: Some variables have no value. It names them all.
            PromptError: A value does not suit its place.
        """
        messages = self._fill(keywords if values is None else {**values, **keywords}, PromptMessage)
        return RenderedChatPrompt(tuple(messages), self.name, self.separator)

    def format(self, values: Values | None = None, /, **keywords: Any) -> str:
        """Render to one text, each message under a heading such as `USER:`."""
        return self.render(values, **keywords).to_text()

    def as_messages(self, values: Values | None = None, /, **keywords: Any) -> list[Any]:
        """Render to `{role, content}` dicts. A placeholder's dicts and message objects stay themselves."""
        return self._fill(keywords if values is None else {**values, **keywords}, message_dict)

    format_messages = as_messages

    def __add__(self: ChatTemplateT, other: object) -> ChatTemplateT:
        """These messages and then the other's. A text is a message from the user."""
        return changed(self, messages=_entries([self, *_as_message_list(other)], "f-string"))

    def __radd__(self: ChatTemplateT, other: object) -> ChatTemplateT:
        return changed(self, messages=_entries([*_as_message_list(other), self], "f-string"))

    def _shared_defaults(self) -> Values:
        return pooled_defaults(self.messages)

    def _fill(self, values: Values, make: MessageFactory) -> list[Any]:
        """Render every entry, or raise one error for all the variables that they lack."""
        messages: list[Any] = []
        missing: list[str] = []
        for entry in self.messages:
            try:
                entry._add_to(messages, values, make)
            except MissingVariablesError as error:
                missing += error.names
        if missing:
            raise MissingVariablesError(*missing)
        return messages


@dataclass(frozen=True)
class _Examples:
    """The messages of `example`, once for each dict that `variable` holds."""

    example: ChatPromptTemplate
    variable: str
    defaults: Values = field(default_factory=dict, hash=False)

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.variable,)

    def partial(self, /, **defaults: Any) -> "_Examples":
        return changed(self, defaults={**self.defaults, **defaults})

    def _add_to(self, messages: list[Any], values: Values, make: MessageFactory) -> None:
        examples = value_of(self.variable, values, self.defaults)
        for shown in render_examples(lambda example: self.example._fill(example, make), examples):
            messages += shown


def _entries(messages: Iterable[Any], template_format: TemplateFormat) -> tuple[Entry, ...]:
    """Read messages and whole templates as one flat tuple of entries."""
    if isinstance(messages, (str, Mapping)):
        raise TypeError("A chat prompt takes a list of messages, such as [('system', 'Be brief.')].")
    entries: list[Entry] = []
    shared: Values = {}
    if isinstance(messages, RenderedChatPrompt):
        messages = [messages]  # Taken apart, its messages would be read as templates.
    for message in messages:
        if isinstance(message, ChatPromptTemplate):
            entries += message.messages
            shared = {**message._shared_defaults(), **shared}
        elif isinstance(message, RenderedChatPrompt):
            entries += map(FixedMessage, message.messages)
        else:
            entries.append(as_entry(message, template_format))
    # What was filled in one template is filled in all that it is joined to.
    return tuple(with_fallback_defaults(entry, shared) for entry in entries)


def _as_message_list(other: object) -> list[Any]:
    """Read the other side of a `+` as a list of messages."""
    match other:
        case str() | PromptTemplate():
            return [("user", other)]
        case tuple((str(), _)):
            return [other]
        case list() | tuple():
            return list(other)
    return [other]
