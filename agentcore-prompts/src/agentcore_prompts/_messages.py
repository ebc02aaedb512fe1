"""The entries of a chat template: one message, or a place for many."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Protocol, TypeAlias, TypeVar

from ._errors import PromptError
from ._parts import PartsTemplate, lone_variable
from ._rendered import Content, PromptMessage, RenderedChatPrompt, message_dict, role_of
from ._text import PromptTemplate, TemplateFormat
from ._variables import Template, Values, changed, value_of

MessageFactory: TypeAlias = Callable[[str, Content, str | None], Any]
"""Builds a message from a role, content and name: `PromptMessage` or `message_dict`."""

_Message = TypeVar("_Message", bound="MessageTemplate")
_PLAIN_DATA = (str, tuple, list, dict, PromptMessage)


class Entry(Template, Protocol):
    """One item of a chat template, which renders to any number of messages."""

    def _add_to(self, messages: list[Any], values: Values, make: MessageFactory) -> None:
        """Render it with `values`, and append its messages to `messages`."""


@dataclass(frozen=True)
class MessageTemplate:
    """A template for one message: a text, or a list of text and image parts.

    `name` tells apart speakers who share a role.
    """

    role: str
    template: str | PromptTemplate | Sequence[Any] = field(hash=False)
    defaults: Values = field(default_factory=dict, hash=False)
    name: str | None = None
    _: KW_ONLY
    template_format: TemplateFormat = "f-string"
    _content: PromptTemplate | PartsTemplate = field(init=False, repr=False, hash=False)

    def __post_init__(self) -> None:
        if not self.role or not isinstance(self.role, str):
            raise TypeError(f"A role is a string such as 'system' or 'user', not {self.role!r}.")
        content: Any = self.template
        if isinstance(content, (list, tuple)):
            content = PartsTemplate.read(content, self.template_format)
        elif not isinstance(content, PromptTemplate):
            content = PromptTemplate(content, template_format=self.template_format)
        if self.defaults:
            content = content.partial(**self.defaults)
        object.__setattr__(self, "_content", content)
        object.__setattr__(self, "defaults", content.defaults)

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the variables, in order of first use, with or without a default."""
        return self._content.variables

    def partial(self: _Message, /, **defaults: Any) -> _Message:
        """A copy with more defaults."""
        content = self._content.partial(**defaults)
        return changed(self, _content=content, defaults=content.defaults)

    def render(self, values: Values | None = None, /, **keywords: Any) -> PromptMessage:
        """Fill the variables from `keywords`, then `values`, then the defaults."""
        return PromptMessage(self.role, self._content._fill({**(values or {}), **keywords}), self.name)

    def format(self, values: Values | None = None, /, **keywords: Any) -> str:
        """Render to the message's text."""
        return RenderedChatPrompt((self.render(values, **keywords),)).to_text(include_roles=False)

    def _add_to(self, messages: list[Any], values: Values, make: MessageFactory) -> None:
        messages.append(make(self.role, self._content._fill(values), self.name))


@dataclass(frozen=True, kw_only=True)
class _DictTemplate(MessageTemplate):
    """A message with more keys than a role, content and name, such as `tool_calls`."""

    rest: Values = field(hash=False)

    def _add_to(self, messages: list[Any], values: Values, make: MessageFactory) -> None:
        messages.append(
            {**message_dict(self.role, self._content._fill(values), self.name), **deepcopy(self.rest)}
        )


@dataclass(frozen=True)
class MessagesPlaceholder:
    """A place for the messages that a variable holds. An `optional` one may be left out."""

    variable_name: str
    _: KW_ONLY
    optional: bool = False
    defaults: Values = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not isinstance(self.variable_name, str) or not self.variable_name.isidentifier():
            raise PromptError(f"A placeholder takes a name such as 'history', not {self.variable_name!r}.")

    @property
    def variables(self) -> tuple[str, ...]:
        """The name of its one variable."""
        return (self.variable_name,)

    @property
    def placeholders(self) -> tuple[str, ...]:
        """The names of the variables that take a list of messages."""
        return self.variables

    def partial(self, /, **defaults: Any) -> "MessagesPlaceholder":
        """A copy with more defaults."""
        return changed(self, defaults={**self.defaults, **defaults})

    def _add_to(self, messages: list[Any], values: Values, make: MessageFactory) -> None:
        name = self.variable_name
        if self.optional and name not in values and name not in self.defaults:
            return
        given = value_of(name, values, self.defaults)
        if given is None and self.optional:
            return
        if not isinstance(given, (list, tuple)):
            # One message may be iterable too: a pydantic model gives its fields as pairs.
            if isinstance(given, (str, bytes, Mapping)) or role_of(given) or not isinstance(given, Iterable):
                raise PromptError(
                    f"The placeholder {name!r} takes a list of messages, not {type(given).__name__}."
                )
            given = list(given)
        if isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], str):
            raise PromptError(f"The placeholder {name!r} takes a list of messages. Put the pair in a list.")
        if given and _is_message_object(given[0]) and _is_message_object(given[-1]):
            messages += given  # An agent's conversation, however long, costs one copy.
        else:
            messages += [self._read(message, make) for message in given]

    def _read(self, message: Any, make: MessageFactory) -> Any:
        """Read one item of the variable's list as a message."""
        match message:
            case PromptMessage():
                return make(message.role, message.content, message.name)
            case str():
                return make("user", message, None)
            case (str(role), content):
                return make(role, content, None)
            case _ if role_of(message):
                return message
        raise PromptError(
            f"An item of the placeholder {self.variable_name!r} is no message, but {type(message).__name__}. "
            "Give a (role, text) pair, a dict with 'role' and 'content', or a message object."
        )


@dataclass(frozen=True)
class FixedMessage:
    """A finished message, which is not read as a template."""

    message: Any = field(hash=False)
    defaults: Values = field(default_factory=dict, hash=False, repr=False)
    variables = ()

    def partial(self, /, **defaults: Any) -> "FixedMessage":
        return changed(self, defaults={**self.defaults, **defaults})

    def _add_to(self, messages: list[Any], values: Values, make: MessageFactory) -> None:
        message = self.message
        if isinstance(message, PromptMessage):
            messages.append(make(message.role, deepcopy(message.content), message.name))
        else:
            messages.append(deepcopy(message) if type(message) is dict else message)


def as_entry(message: Any, template_format: TemplateFormat) -> Entry:
    """Read one item of the list that a chat template is made from."""
    match message:
        case _ if hasattr(message, "_add_to"):
            entry: Entry = message
            return entry
        case ("placeholder", str(text)):
            return placeholder_for(text)
        case (role, template):
            return MessageTemplate(role, template, template_format=template_format)
        case Mapping() if "role" in message:
            rest: dict[str, Any] = dict(message)
            role = rest.pop("role")
            template = rest.pop("content") if "content" in rest else rest.pop("template", None)
            defaults = rest.pop("defaults", None) or {}
            name = rest.pop("name", None)
            if not rest:
                return MessageTemplate(role, template, defaults, name, template_format=template_format)
            if template is None and "tool_calls" in rest:
                template = ""
            return _DictTemplate(role, template, defaults, name, template_format=template_format, rest=rest)
        case _ if isinstance(message, PromptMessage) or _is_message_object(message):
            return FixedMessage(message)
    raise TypeError(
        "A message is a (role, template) pair, a dict with 'role' and 'content', "
        f"a MessageTemplate or a message object, not {message!r:.80}."
    )


def placeholder_for(text: str) -> MessagesPlaceholder:
    """Read a text such as `{history}` as an optional placeholder."""
    name = lone_variable(text.strip(), "f-string") or lone_variable(text.strip(), "jinja2")
    if name is None or not name.isidentifier():
        raise PromptError("A placeholder holds one variable and nothing else, such as {history}.")
    return MessagesPlaceholder(name, optional=True)


def _is_message_object(message: object) -> bool:
    return not isinstance(message, _PLAIN_DATA) and hasattr(message, "content")
