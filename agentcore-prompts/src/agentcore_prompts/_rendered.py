"""Prompts with their values filled in, and the forms that a model takes them in."""

from dataclasses import dataclass
from typing import Any, Literal, overload

# The chat classes write their own __init__: a frozen dataclass's takes longer than the rendering does.


@dataclass(frozen=True)
class RenderedPrompt:
    """The text of a rendered `PromptTemplate`."""

    text: str
    name: str | None = None

    def to_model_input(self) -> str:
        """The text."""
        return self.text

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, init=False)
class PromptMessage:
    """One rendered message. `name` tells apart speakers who share a role."""

    role: str
    content: str
    name: str | None = None

    def __init__(self, role: str, content: str, name: str | None = None) -> None:
        fields = self.__dict__
        fields["role"], fields["content"], fields["name"] = role, content, name

    def as_dict(self) -> dict[str, Any]:
        """`role` and `content`, and `name` if there is one."""
        if self.name:
            return {"role": self.role, "content": self.content, "name": self.name}
        return {"role": self.role, "content": self.content}


@dataclass(frozen=True, init=False)
class RenderedChatPrompt:
    """The messages of a rendered `ChatPromptTemplate`."""

    messages: tuple[PromptMessage, ...]
    name: str | None = None
    separator: str = "\n\n"

    def __init__(
        self, messages: tuple[PromptMessage, ...], name: str | None = None, separator: str = "\n\n"
    ) -> None:
        fields = self.__dict__
        fields["messages"], fields["name"], fields["separator"] = messages, name, separator

    def as_messages(self) -> list[dict[str, Any]]:
        """A new `{role, content}` dict for each message."""
        return [message.as_dict() for message in self.messages]

    def to_text(self, *, include_roles: bool = True, separator: str | None = None) -> str:
        """The messages as one text, each under a heading such as `USER:`."""
        return (self.separator if separator is None else separator).join(
            f"{message.role.upper()}:\n{message.content}" if include_roles else message.content
            for message in self.messages
        )

    @overload
    def to_model_input(self, mode: Literal["text"] = "text") -> str: ...
    @overload
    def to_model_input(self, mode: Literal["messages"]) -> list[dict[str, Any]]: ...
    def to_model_input(self, mode: str = "text") -> str | list[dict[str, Any]]:
        """`to_text()`, or `as_messages()` for `mode="messages"`."""
        if mode == "messages":
            return self.as_messages()
        if mode == "text":
            return self.to_text()
        raise ValueError(f"mode is 'text' or 'messages', not {mode!r}.")

    def __str__(self) -> str:
        return self.to_text()
