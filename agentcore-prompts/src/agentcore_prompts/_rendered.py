"""Prompts with their values filled in, and the forms that a model takes them in."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, overload

Content: TypeAlias = str | list[dict[str, Any]]

_ROLE_OF_TYPE = {"human": "user", "ai": "assistant"}


class RenderedPrompt(str):
    """The text of a rendered `PromptTemplate`. It is a string, so any model takes it."""

    name: str | None

    def __new__(cls, text: str, name: str | None = None) -> "RenderedPrompt":
        rendered = super().__new__(cls, text)
        rendered.name = name
        return rendered

    @property
    def text(self) -> str:
        """The text, as a plain string."""
        return str(self)

    def to_model_input(self) -> str:
        """The text."""
        return self.text


# The chat classes write their own __init__: a frozen dataclass's takes longer than the rendering does.


@dataclass(frozen=True, init=False)
class PromptMessage:
    """One rendered message. `name` tells apart speakers who share a role."""

    role: str
    content: Content
    name: str | None = None

    def __init__(self, role: str, content: Content, name: str | None = None) -> None:
        fields = self.__dict__
        fields["role"] = role
        fields["content"] = content
        fields["name"] = name

    def as_dict(self) -> dict[str, Any]:
        """`role` and `content`, and `name` if there is one."""
        return message_dict(self.role, self.content, self.name)


@dataclass(frozen=True, init=False)
class RenderedChatPrompt(Sequence[Any]):
    """The messages of a rendered `ChatPromptTemplate`.

    It is a sequence of what `as_messages()` gives, so any model takes it.
    """

    messages: tuple[Any, ...]
    """`PromptMessage`s, and the dicts and message objects that were given whole."""
    name: str | None = None
    separator: str = "\n\n"

    def __init__(self, messages: tuple[Any, ...], name: str | None = None, separator: str = "\n\n") -> None:
        fields = self.__dict__
        fields["messages"] = messages
        fields["name"] = name
        fields["separator"] = separator

    def as_messages(self) -> list[Any]:
        """A new `{role, content}` dict for each `PromptMessage`, and any other message as it is."""
        messages = []
        for message in self.messages:
            if type(message) is PromptMessage:
                message = message_dict(message.role, message.content, message.name)
            messages.append(message)
        return messages

    def to_text(self, *, include_roles: bool = True, separator: str | None = None) -> str:
        """The messages as one text, each under a heading such as `USER:`."""
        if separator is None:
            separator = self.separator
        return separator.join(
            f"{role_of(message).upper()}:\n{_text_of(message)}" if include_roles else _text_of(message)
            for message in self.messages
        )

    @overload
    def to_model_input(self, mode: Literal["text"] = "text") -> str: ...
    @overload
    def to_model_input(self, mode: Literal["messages"]) -> list[Any]: ...
    def to_model_input(self, mode: str = "text") -> str | list[Any]:
        """`to_text()`, or `as_messages()` for `mode="messages"`."""
        if mode == "messages":
            return self.as_messages()
        if mode == "text":
            return self.to_text()
        raise ValueError(f"mode is 'text' or 'messages', not {mode!r}.")

    def __str__(self) -> str:
        return self.to_text()

    def __len__(self) -> int:
        return len(self.messages)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.as_messages())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self.as_messages()[index]
        message = self.messages[index]
        return message.as_dict() if type(message) is PromptMessage else message


def message_dict(role: str, content: Content, name: str | None = None) -> dict[str, Any]:
    if name:
        return {"role": role, "content": content, "name": name}
    return {"role": role, "content": content}


def role_of(message: object) -> str:
    """The role of a dict or message object of any library, or "" if it is no message."""
    kind = _read(message, "type")
    role = _read(message, "role") or (isinstance(kind, str) and _ROLE_OF_TYPE.get(kind, kind))
    return role if isinstance(role, str) else ""


def _text_of(message: object) -> str:
    """A message as text, with a note in brackets for each image, file and tool call."""
    content = _read(message, "content") or ""
    parts = content if isinstance(content, (list, tuple)) else [content]
    lines = [_text_of_part(part) for part in parts]
    for call in _read(message, "tool_calls") or ():
        call = _read(call, "function") or call
        args = _read(call, "args") or _read(call, "arguments") or {}
        args = args if isinstance(args, str) else json.dumps(args, ensure_ascii=False, default=str)
        lines.append(f"[call {_read(call, 'name')} {args}]")
    return "\n".join(filter(None, lines))


def _text_of_part(part: object) -> str:
    text = part if isinstance(part, str) else _read(part, "text")
    return text if isinstance(text, str) else f"[{str(_read(part, 'type')).removesuffix('_url')}]"


def _read(item: object, key: str) -> Any:
    return item.get(key) if isinstance(item, Mapping) else getattr(item, key, None)
