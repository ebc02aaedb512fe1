"""The one message type of every provider, and its parts. All are deeply immutable."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import countOf
from typing import Any, NoReturn, final

from agentcore._contract.attachments import Attachment, read_part
from agentcore._contract.frozen import EMPTY_DICT, EMPTY_LIST, FrozenList, freeze, thaw

_TYPE_OF_ROLE = {"system": "system", "user": "human", "assistant": "ai", "tool": "tool"}
_ROLE_OF_NAME = {
    **{role: role for role in _TYPE_OF_ROLE},
    **{type_: role for role, type_ in _TYPE_OF_ROLE.items()},
    **{f"{type_}messagechunk": role for role, type_ in _TYPE_OF_ROLE.items()},
    "developer": "system",
}
_set = object.__setattr__
"""How a frozen class sets its own fields, in `__init__`."""


class _ReadsByKey:
    """Lets code that was written for dicts read an object's attributes."""

    __slots__ = ()
    __iter__ = None  # Without this, Python would iterate by asking for the keys 0, 1, 2...

    def __getitem__(self, key: str) -> Any:
        if key in self.__slots__ or isinstance(getattr(type(self), key, None), property):
            return getattr(self, key)
        return getattr(self, "extra", EMPTY_DICT)[key]

    def __contains__(self, key: object) -> bool:
        return key in self.to_dict() or key in getattr(self, "extra", ())

    def get(self, key: str, default: Any = None) -> Any:
        """Read by key; `default` stands in for what is unknown or None."""
        try:
            value = self[key]
        except KeyError:
            return default
        return default if value is None else value

    def keys(self) -> Iterable[str]:
        """The keys of `to_dict()`, so that `{**value}` works."""
        return self.to_dict().keys()

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError


@final
@dataclass(frozen=True, slots=True)
class Usage(_ReadsByKey):
    """Tokens spent. The last three counts are parts of the first two, and add nothing to the total."""

    input_tokens: int = 0
    """All that the model has read."""
    output_tokens: int = 0
    """All that the model has written."""
    cached_tokens: int = 0
    """The part of the input that the provider read from its cache."""
    reasoning_tokens: int = 0
    """The part of the output that was thinking."""
    cache_write_tokens: int = 0
    """The part of the input that the provider wrote to its cache."""

    @property
    def total_tokens(self) -> int:
        """The input and the output together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        if not isinstance(other, Usage):
            return NotImplemented
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )

    def counts(self) -> list[int]:
        """All of the counts; `Usage(*counts)` reads them back."""
        return [
            self.input_tokens,
            self.output_tokens,
            self.cached_tokens,
            self.reasoning_tokens,
            self.cache_write_tokens,
        ]

    def to_dict(self) -> dict[str, int]:
        """The counts that are not zero; `Usage(**counts)` reads them back."""
        return {key: count for key in self.__slots__ if (count := getattr(self, key))}

    def to_langchain(self) -> dict[str, Any]:
        """The counts as the `usage_metadata` of a LangChain message."""
        return {
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "total_tokens": self.total_tokens,
            "input_token_details": {
                "cache_read": self.cached_tokens,
                "cache_creation": self.cache_write_tokens,
            },
            "output_token_details": {"reasoning": self.reasoning_tokens},
        }


NO_USAGE = Usage()


@final
@dataclass(frozen=True, slots=True)
class Source(_ReadsByKey):
    """A page that a reply draws on, as found by the provider's search."""

    url: str
    """The page's address."""
    title: str = ""
    """The page's title, if the provider gives one."""

    def to_dict(self) -> dict[str, str]:
        """The source as plain data."""
        return {"url": self.url, "title": self.title}


@final
@dataclass(frozen=True, slots=True, init=False, repr=False)
class ToolCall(_ReadsByKey):
    """A model's request to run a tool. It is immutable, and reads by attribute and by key.

    Example:
        call = ToolCall(id="call_1", name="refund", args={"order_id": 17})
        result = Message("tool", "Refunded.", tool_call_id=call.id)
    """

    id: str
    """The id by which the tool's result names this call."""
    name: str
    """The tool's name."""
    args: Mapping[str, Any]
    """The arguments, by parameter."""
    invalid_args: str | None
    """What the model wrote, if that was not a JSON object. `args` is then empty, and no tool accepts it."""
    provider_data: Mapping[str, Any]
    """What the provider must get back with this call, such as a signature."""

    def __init__(
        self,
        *,
        id: str,
        name: str,
        args: Mapping[str, Any] = EMPTY_DICT,
        invalid_args: str | None = None,
        provider_data: Mapping[str, Any] = EMPTY_DICT,
    ) -> None:
        """Make a call. Its dicts are copied and frozen.

        Args:
            id: The id by which the tool's result names this call.
            name: The tool's name.
            args: The arguments, by parameter.
            invalid_args: What the model wrote, if that was not a JSON object.
            provider_data: What the provider must get back with this call.

        Raises:
            TypeError: `args` is not a dict, or holds something other than plain data.
        """
        args = freeze(args)
        if not isinstance(args, dict):
            raise TypeError(
                f"The args of a call to {name!r} must be a dict. For text, use ToolCall.from_json."
            )
        _set(self, "id", id)
        _set(self, "name", name)
        _set(self, "args", args)
        _set(self, "invalid_args", invalid_args)
        _set(self, "provider_data", freeze(provider_data) if provider_data else EMPTY_DICT)

    @property
    def type(self) -> str:
        """Always "tool_call", as LangGraph programs expect."""
        return "tool_call"

    @classmethod
    def from_json(
        cls, text: str, *, id: str, name: str, provider_data: Mapping[str, Any] = EMPTY_DICT
    ) -> ToolCall:
        """Make a call from its arguments as a model wrote them. Broken JSON is kept, never repaired."""
        import json

        try:
            args = json.loads(text.strip() or "{}", parse_constant=_refuse_constant)
            return cls(id=id, name=name, args=args, provider_data=provider_data)
        except (ValueError, TypeError, RecursionError):
            return cls(id=id, name=name, invalid_args=text, provider_data=provider_data)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> ToolCall:
        """Read what `to_dict` wrote, or a call in the style of OpenAI or LangChain.

        Raises:
            ValueError: The call has no name.
        """
        call = data.get("function") or data
        if "name" not in call:
            raise ValueError(f"A tool call needs a 'name'; this one has only {list(call)}.")
        id = data.get("id") or ""
        name = call["name"] or ""
        args = call.get("args", call.get("arguments")) or EMPTY_DICT
        provider_data = data.get("provider_data", EMPTY_DICT)
        if "extra_content" in data:
            provider_data = {**provider_data, "extra_content": data["extra_content"]}
        if isinstance(args, str):
            return cls.from_json(args, id=id, name=name, provider_data=provider_data)
        return cls(
            id=id, name=name, args=args, invalid_args=data.get("invalid_args"), provider_data=provider_data
        )

    def to_dict(self) -> dict[str, Any]:
        """The call as plain data."""
        data = {"id": self.id, "name": self.name, "args": thaw(self.args)}
        if self.invalid_args is not None:
            data["invalid_args"] = self.invalid_args
        if self.provider_data:
            data["provider_data"] = thaw(self.provider_data)
        return data

    def __repr__(self) -> str:
        return _repr_without_defaults(self)


@final
@dataclass(frozen=True, slots=True, init=False, repr=False)
class Message(_ReadsByKey):
    """One message of a conversation. It is immutable, and reads by attribute and by key.

    `dataclasses.replace` gives a changed copy.

    Example:
        message = Message("user", "Where is order 17?")
        assert message.text == message["content"] == "Where is order 17?"
    """

    role: str
    """"system", "user", "assistant" or "tool"."""
    content: Any
    """Text, or a list of parts such as `{"type": "text", "text": ...}`. Read it by `text` or `parts`."""
    id: str | None
    """Its id in a thread."""
    name: str | None
    """Its author's name, or in a tool message the tool's."""
    tool_calls: Sequence[ToolCall]
    """The calls that an assistant asks for."""
    tool_call_id: str | None
    """The call that a tool message answers."""
    status: str
    """"success"; "error" for a tool that failed; "incomplete" for a reply that met its token limit."""
    reasoning: str
    """The model's thinking, which is no part of its answer."""
    usage: Usage | None
    """The tokens that the reply has cost."""
    sources: Sequence[Source]
    """The pages that the reply draws on, without repeats."""
    provider_data: Mapping[str, Any]
    """What the provider must get back with this message. Only its adapter reads it."""
    extra: Mapping[str, Any]
    """The keys of a source dict that are none of the above. They read by key, and reach no provider."""

    def __init__(
        self,
        role: str,
        content: Any = "",
        *,
        id: str | None = None,
        name: str | None = None,
        tool_calls: Iterable[ToolCall | Mapping[str, Any]] = (),
        tool_call_id: str | None = None,
        status: str = "success",
        reasoning: str = "",
        usage: Usage | None = None,
        sources: Iterable[Source | Mapping[str, str]] = (),
        provider_data: Mapping[str, Any] = EMPTY_DICT,
        extra: Mapping[str, Any] = EMPTY_DICT,
    ) -> None:
        """Make a message. Its lists and dicts are copied and frozen.

        Args:
            role: "system", "user", "assistant" or "tool". "developer", "human" and "ai" are read too.
            content: Text, an `Attachment`, or a list of texts, attachments and content parts.
            id: Its id in a thread. `add_messages` gives one to a message that has none.
            name: Its author's name, or in a tool message the tool's.
            tool_calls: The calls that an assistant asks for, as `ToolCall`s or dicts.
            tool_call_id: The call that a tool message answers.
            status: "success", "error" or "incomplete".
            reasoning: The model's thinking, which is no part of its answer.
            usage: The tokens that the reply has cost.
            sources: The pages that the reply draws on.
            provider_data: What the provider must get back with this message.
            extra: Other keys, which read by key and reach no provider.

        Raises:
            ValueError: The role is unknown, or a tool call has no name.
            TypeError: The content is neither text nor a list, or a value is not plain data.
        """
        _set(self, "role", role if role in _TYPE_OF_ROLE else _role_named(role))
        _set(self, "content", content if type(content) is str else _frozen_content(content))
        _set(self, "id", id)
        _set(self, "name", name)
        _set(self, "tool_calls", FrozenList(map(_as_call, tool_calls)) if tool_calls else EMPTY_LIST)
        _set(self, "tool_call_id", tool_call_id)
        _set(self, "status", status)
        _set(self, "reasoning", reasoning)
        _set(self, "usage", usage)
        _set(self, "sources", FrozenList(map(_as_source, sources)) if sources else EMPTY_LIST)
        _set(self, "provider_data", freeze(provider_data) if provider_data else EMPTY_DICT)
        _set(self, "extra", freeze(extra) if extra else EMPTY_DICT)

    @property
    def type(self) -> str:
        """The role as LangGraph programs spell it: "system", "human", "ai" or "tool"."""
        return _TYPE_OF_ROLE[self.role]

    @property
    def text(self) -> str:
        """The content's text, without its other parts."""
        if isinstance(self.content, str):
            return self.content
        return "".join(
            part if isinstance(part, str) else part.get("text", "")
            for part in self.content
            if isinstance(part, str) or (isinstance(part, dict) and part.get("type") == "text")
        )

    @property
    def parts(self) -> tuple[str | Attachment | Mapping[str, Any], ...]:
        """The content in order: texts, images and files, and the dict of any part that is none of these."""
        if isinstance(self.content, str):
            return (self.content,) if self.content else ()
        return tuple(map(read_part, self.content))

    def with_id(self, id: str | None) -> Message:
        """The same message under another id."""
        # Each message that a graph writes comes through here, and `replace` would check its fields anew.
        copy = object.__new__(Message)
        for name in self.__slots__:
            _set(copy, name, getattr(self, name))
        _set(copy, "id", id)
        return copy

    def to_dict(self) -> dict[str, Any]:
        """The message as plain data, without its defaults. `from_dict` gives back an equal message."""
        content = self.content
        data = {"role": self.role, "content": content if type(content) is str else thaw(content)}
        if self.id is not None:
            data["id"] = self.id
        if self.name is not None:
            data["name"] = self.name
        if self.tool_calls:
            data["tool_calls"] = [call.to_dict() for call in self.tool_calls]
        if self.tool_call_id is not None:
            data["tool_call_id"] = self.tool_call_id
        if self.status != "success":
            data["status"] = self.status
        if self.reasoning:
            data["reasoning"] = self.reasoning
        if self.usage is not None:
            data["usage"] = self.usage.to_dict()
        if self.sources:
            data["sources"] = [source.to_dict() for source in self.sources]
        if self.provider_data:
            data["provider_data"] = thaw(self.provider_data)
        if self.extra:
            data["extra"] = thaw(self.extra)  # Nested, so that no later field can collide with a stored key.
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Message:
        """Read what `to_dict` wrote, or a message in the style of OpenAI or LangChain.

        Keys that are no field of a message are kept in `extra`.

        Raises:
            ValueError: The role is missing or unknown.
        """
        rest = dict(data)
        role = rest.pop("role", None) or rest.pop("type", None)
        if role is None:
            raise ValueError(f"A message needs a 'role' and a 'content'; this one has {list(data)}.")
        fields = {}
        for key in list(rest):
            if _fits_field(key, rest[key]):
                value = rest.pop(key)
                if value is not None:
                    fields[key] = value
        if "usage" in fields and not isinstance(fields["usage"], Usage):
            fields["usage"] = Usage(**fields["usage"])
        if broken := rest.pop("invalid_tool_calls", None):
            fields["tool_calls"] = [*fields.get("tool_calls", ()), *map(_broken_call, broken)]
        if rest:
            fields["extra"] = {**fields.get("extra", EMPTY_DICT), **rest}
        return cls(role, **fields)

    def pretty_repr(self) -> str:
        """The message laid out for reading."""
        lines = [f" {self.type.title()} Message ".center(80, "=")]
        if self.name:
            lines.append(f"Name: {self.name}")
        lines += ["", self.text]
        for call in self.tool_calls:
            args = ", ".join(f"{key}={value!r}" for key, value in call.args.items())
            lines.append(f"Tool call {call.id}: {call.name}({call.invalid_args or args})")
        return "".join(
            char if char.isprintable() or char in "\n\t" or char > "\x9f" else repr(char)[1:-1]
            for char in "\n".join(lines)
        )

    def pretty_print(self) -> None:
        """Print the message for reading. Control characters show as escapes."""
        print(self.pretty_repr())

    def __repr__(self) -> str:
        return _repr_without_defaults(self)


def as_message(value: object) -> Message:
    """Return the Message for any of the usual ways to write one.

    Args:
        value: A Message, a text (the user's), a `(role, text)` pair, a dict, or a langchain-core message.

    Raises:
        TypeError: It is none of these.
        ValueError: Its role is missing or unknown.
    """
    if type(value) is Message:
        return value
    if isinstance(value, str):
        return Message("user", value)
    if isinstance(value, (tuple, list)) and len(value) == 2 and isinstance(value[0], str):
        role, content = value
        return Message(role, content)
    if isinstance(value, (dict, Mapping)):
        return Message.from_dict(value)
    if hasattr(value, "type") and hasattr(value, "content"):
        return _from_langchain(value)
    raise TypeError(
        f"Cannot make a message of this {type(value).__name__}. "
        "Give a Message, a text, a (role, text) pair, or a dict with 'role' and 'content'."
    )


def as_messages(values: Sequence[object]) -> list[Message]:
    """Return a new list of the values, each as a Message."""
    # A long chat is nearly always made of Messages, and then takes no call for each.
    if countOf(map(type, values), Message) == len(values):
        return list(values)  # type: ignore[arg-type]
    return [as_message(value) for value in values]


def attribute_reader(source: Any) -> Callable[[str], Any]:
    """Return a function that gives a foreign message's attribute by its name, or None.

    `getattr` is too slow for langchain-core's messages: pydantic takes microseconds to find one missing.
    """
    if not type(source).__module__.startswith("langchain_core.messages"):
        return lambda name: getattr(source, name, None)
    return {**vars(source), **(source.__pydantic_extra__ or EMPTY_DICT)}.get


def _from_langchain(source: Any) -> Message:
    """Make a Message of a langchain-core message, or of an object with the same attributes."""
    read = attribute_reader(source)
    keys = ("role", "id", "name", "tool_calls", "invalid_tool_calls", "tool_call_id", "status")
    data = {key: value for key in keys if (value := read(key))}
    if "role" not in data:
        data["role"] = source.type
    if counts := read("usage_metadata"):
        data["usage"] = usage_from_langchain(counts)
    for key in ("additional_kwargs", "response_metadata", "artifact"):
        if (value := read(key)) not in (None, EMPTY_DICT):
            data[key] = value
    return Message.from_dict({**data, "content": source.content})


def usage_from_langchain(counts: Mapping[str, Any]) -> Usage:
    """Read the `usage_metadata` of a langchain-core message."""

    def total(details: str, ending: str) -> int:
        """A count may come under a service tier's name, or in parts by how long the cache lasts."""
        return sum(
            count or 0 for key, count in counts.get(details, EMPTY_DICT).items() if key.endswith(ending)
        )

    return Usage(
        counts["input_tokens"],
        counts["output_tokens"],
        total("input_token_details", "cache_read"),
        total("output_token_details", "reasoning"),
        total("input_token_details", "cache_creation") or total("input_token_details", "_input_tokens"),
    )


def _fits_field(key: str, value: object) -> bool:
    """Whether a source dict's item is one of our fields, and not a namesake of another shape."""
    if key == "usage" and isinstance(value, Mapping):
        return all(count in Usage.__slots__ for count in value)
    if key == "sources":
        return isinstance(value, list) and all(
            isinstance(each, Source) or (isinstance(each, Mapping) and each.keys() == {"url", "title"})
            for each in value
        )
    return key in _FIELD_TYPES and (value is None or isinstance(value, _FIELD_TYPES[key]))


_FIELD_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("content", "tool_calls"), object),
    **dict.fromkeys(("id", "tool_call_id"), (str, int)),
    **dict.fromkeys(("name", "status", "reasoning"), str),
    **dict.fromkeys(("provider_data", "extra"), Mapping),
    "usage": Usage,
}


def _role_named(name: object) -> str:
    try:
        return _ROLE_OF_NAME[str(name).lower()]
    except KeyError:
        raise ValueError(f"Unknown role {name!r}. Use 'system', 'user', 'assistant' or 'tool'.") from None


def _frozen_content(content: object) -> Any:
    if content is None:
        return ""
    if isinstance(content, str):
        return str.__str__(content)  # A plain str, even of a subclass such as an enum's member.
    if isinstance(content, (list, tuple)):
        return FrozenList(
            freeze(part.to_dict() if isinstance(part, Attachment) else part) for part in content
        )
    if isinstance(content, Attachment):
        return _frozen_content([content])
    raise TypeError(f"A message's content is text or a list of parts, not {type(content).__name__}.")


def _as_call(call: ToolCall | Mapping[str, Any]) -> ToolCall:
    return call if isinstance(call, ToolCall) else ToolCall.from_dict(call)


def _as_source(source: Source | Mapping[str, str]) -> Source:
    return source if isinstance(source, Source) else Source(**source)


def _broken_call(call: Mapping[str, Any]) -> ToolCall:
    """Read an item of LangChain's `invalid_tool_calls`."""
    return ToolCall(id=call.get("id") or "", name=call.get("name") or "", invalid_args=call.get("args") or "")


def _refuse_constant(constant: str) -> NoReturn:
    """Refuse NaN and Infinity, which Python's JSON reader would accept."""
    raise ValueError(f"{constant} is not JSON")


def _repr_without_defaults(value: Message | ToolCall) -> str:
    fields = ", ".join(f"{key}={value[key]!r}" for key in value.to_dict())
    return f"{type(value).__name__}({fields})"
