"""Ties an approval to whom its call acts for: the plain values that the tool takes from the context.

The context is never stored, so an approval keeps only a digest of each value. Of an object that is no
record, only its identifiers count. Credentials may rotate while the call waits, so they count only where
nothing else says who the user is.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from functools import partial
from inspect import ismemberdescriptor
from numbers import Number
from types import SimpleNamespace
from typing import Any, TypeAlias

from agentcore._contract.errors import SettingError
from agentcore._contract.fields import fields_of_record
from agentcore._contract.injection import FromContext, WholeContext
from agentcore._contract.messages import ToolCall
from agentcore._runtime.tasks.ids import derive_id
from agentcore.errors import ResumeError

Binding: TypeAlias = tuple[tuple[str, str], ...]
"""Pairs of a key of the context and the digest of its value."""

_WHOLE = ""
"""The key of a context that is one value, such as a customer's id."""
_CONFIGURABLE = "configurable."
"""Starts the key of an entry of the config."""
_WITH_CREDENTIALS = "credentials."
"""Starts a key whose credentials count too."""
_RUNTIME_ENTRIES = ("__", "checkpoint_", "langgraph_", "run_id", "thread_id")
_IDENTIFIERS = (
    *("id", "pk", "uuid", "name", "username", "email"),
    *("account_id", "customer_id", "tenant_id", "user_id"),
)
_MAX_DEPTH = 8
_TEXTUAL_MODULES = ("datetime", "ipaddress", "pathlib", "uuid")
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[- .]")
_CREDENTIAL = re.compile(
    r"(^|_)(auth|auth_header|authorization|bearer|cookie|credentials?|jwt|passwd|password"
    r"|secret|token|(access|api|private|secret)_?key)$"
)
_EXPIRY = re.compile(r"(^|_)expir\w+$")
_USER = re.compile(
    r"(^|_)(account|customer|email|login|member|owner|principal|sub|subject|uid|user)(_?(id|name))?$"
)
_OWN_IDS = ("id", "pk", "uuid")
"""The keys that name the user in a context that is itself the user's record."""


def keys_taken(markers: Iterable[object], context: Any) -> list[str]:
    """The keys of the context that hidden parameters with these markers can read."""
    keys: list[str] = []
    for marker in markers:
        if isinstance(marker, FromContext):
            keys.append(marker.key)
        elif isinstance(marker, type) and issubclass(marker, WholeContext):
            keys += all_keys(context)
    return keys


def all_keys(context: Any) -> list[str]:
    """Every key or attribute of a context."""
    if _is_scalar(context) or type(context) in (list, tuple, set, frozenset):
        return [_WHOLE]
    fields = _fields_of(context)
    if fields is None:  # An object of the application's own class.
        slots = [
            name for name in dir(type(context)) if ismemberdescriptor(getattr(type(context), name, None))
        ]
        fields = dict.fromkeys([*getattr(context, "__dict__", ()), *slots, *_IDENTIFIERS])
    return [key for key in fields if isinstance(key, str)]


def configurable_keys(configurable: Mapping[str, Any]) -> list[str]:
    """The keys for the application's own entries of a config, which LangGraph's tools use as a context."""
    own = (key for key in configurable if not key.startswith(_RUNTIME_ENTRIES))
    return [_CONFIGURABLE + key for key in own]


@dataclasses.dataclass(frozen=True, slots=True)
class CallerValues:
    """The context and the config's entries that a run's caller has passed, and that its tools can read."""

    context: Any
    configurable: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def bind_plain(self, call: ToolCall, keys: Iterable[str]) -> Binding:
        """Bind those of the keys that have plain values. Credentials count if no key names the user."""
        values = {key: self._value(key) for key in keys}
        has_user = any(_names_user(value, key) for key, value in values.items())
        bound = []
        for key, value in values.items():
            plain = _canonical_text(value, key)
            if not has_user and _canonical_text(value, key, with_credentials=True) != plain:
                bound.append(_WITH_CREDENTIALS + key)
            elif plain is not None:
                bound.append(key)
        return self._bind(call, bound)

    def bind_all(self, call: ToolCall, keys: Sequence[str]) -> Binding:
        """Bind the keys that a tool names. One that would match anything is an error."""
        for key in keys:
            if _canonical_text(self._value(key)) is None:
                raise SettingError(
                    f"{call.name} binds {key!r}, and the context has no plain value under that key. "
                    "Check its spelling, and give it an id or a record."
                )
        return self._bind(call, keys)

    def differing_keys(self, binding: Binding, call: ToolCall) -> list[str]:
        """The keys that have other values now than were bound."""
        now = dict(self._bind(call, dict(binding)))
        return [key for key, digest in binding if now[key] != digest]

    def check(self, binding: Binding, call: ToolCall) -> None:
        """Raise ResumeError unless these are the values that were bound."""
        if keys := [key.removeprefix(_WITH_CREDENTIALS) for key in self.differing_keys(binding, call)]:
            what = "context" if keys == [_WHOLE] else f"{', '.join(map(repr, keys))} in the context"
            raise ResumeError(
                f"The call to {call.name} was made with another {what}, so it still waits. Approve it with "
                "the context that it was made with, or reject it. Its tool's binds= names what counts."
            )

    def _bind(self, call: ToolCall, keys: Iterable[str]) -> Binding:
        return tuple((key, derive_id(call.id, key, self._text(key))) for key in dict.fromkeys(keys))

    def _text(self, key: str) -> str | None:
        value = self._value(key.removeprefix(_WITH_CREDENTIALS))
        return _canonical_text(value, with_credentials=key.startswith(_WITH_CREDENTIALS))

    def _value(self, key: str) -> Any:
        if key == _WHOLE:
            return self.context
        if key.startswith(_CONFIGURABLE):
            return self.configurable.get(key.removeprefix(_CONFIGURABLE))
        return self.context.get(key) if isinstance(self.context, Mapping) else _attribute(self.context, key)


def _names_user(value: Any, name: object, depth: int = 0) -> bool:
    """Whether a value, or one inside it, says who the user is. A tenant or a locale does not."""
    if _is_named(_USER, name) or (depth == 0 and name in _OWN_IDS):
        return _canonical_text(value) is not None
    if depth == _MAX_DEPTH:
        return False
    fields = _fields_of(value) or _identifiers_of(value)
    return any(_names_user(item, key, depth + 1) for key, item in fields.items())


def _canonical_text(
    value: Any, name: object = "", depth: int = 0, *, with_credentials: bool = False
) -> str | None:
    """A text that is equal for equal plain data, in any process. None if the value has no plain part."""
    if isinstance(value, Enum):
        value = value.value
    if with_credentials and hasattr(type(value), "get_secret_value"):  # Such as pydantic's SecretStr.
        value = value.get_secret_value()
    if _is_scalar(value):
        if _is_named(_EXPIRY, name) or (_is_named(_CREDENTIAL, name) and not with_credentials):
            return None
        # As text, so that the customer 7 is also the customer "7" that a user's name gives.
        return repr(str(value))
    if value is None or depth == _MAX_DEPTH:
        return None
    text_of = partial(_canonical_text, depth=depth + 1, with_credentials=with_credentials)
    fields = _fields_of(value)
    if fields is None and isinstance(value, (Sequence, set, frozenset)):
        texts = (text_of(item, name) for item in value)
        parts = [text for text in texts if text is not None]
        if not isinstance(value, Sequence):
            parts.sort()
    else:
        fields = _identifiers_of(value) if fields is None else fields
        inner = {key: text_of(item, key) for key, item in fields.items()}
        parts = sorted(f"{key}: {text}" for key, text in inner.items() if text is not None)
    return f"[{', '.join(parts)}]" if parts else None


def _is_scalar(value: Any) -> bool:
    is_textual = type(value).__module__.partition(".")[0] in _TEXTUAL_MODULES
    return is_textual or isinstance(value, (str, bytes, Number, Enum))


def _identifiers_of(value: Any) -> dict[str, Any]:
    """The attributes that identify an object, such as an ORM's row. The others may be a client's state."""
    attributes = {name: _attribute(value, name) for name in _IDENTIFIERS}
    return {name: each for name, each in attributes.items() if _is_scalar(each)}


def _attribute(value: Any, name: str) -> Any:
    try:
        return getattr(value, name)
    except Exception:  # A property may raise anything.
        return None


def _fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The items of a mapping or a namespace, or the fields of a record. None for any other value."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, SimpleNamespace):
        return vars(value)
    return fields_of_record(value)


def _is_named(pattern: re.Pattern[str], name: object) -> bool:
    """Whether a name fits the pattern, once it is written in snake case."""
    return bool(pattern.search(_WORD_START.sub("_", str(name)).lower()))
