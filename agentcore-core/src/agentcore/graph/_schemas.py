"""Reads state schemas into the keys and views of a blueprint."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import sys
import typing
from collections import abc
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, ClassVar, get_args, get_origin

from agentcore._journal.values.class_names import see_annotation
from agentcore._journal.values.keys import ROOT
from agentcore._runtime.blueprint import Key, View
from agentcore._types.old_spellings import USE_THE_PLUGIN
from agentcore.channels import BaseChannel
from agentcore.managed.is_last_step import ManagedKey

_CONCRETE_TYPES: dict[Any, type] = {
    **dict.fromkeys((abc.Sequence, abc.MutableSequence), list),
    **dict.fromkeys((abc.Set, abc.MutableSet), set),
    **dict.fromkeys((abc.Mapping, abc.MutableMapping), dict),
}


class Layout:
    """The keys of all of a graph's schemas, and the part of them that each schema shows."""

    def __init__(self, state_schema: Any) -> None:
        self.keys: dict[str, Key] = {}
        self._schemas: dict[Any, dict[str, Any]] = {}
        self.add(state_schema)
        self.is_root = ROOT in self.keys
        """The state is one value, without keys."""
        self.is_open = is_open(state_schema)
        """The state also takes keys that no schema declares."""

    def add(self, schema: Any, *, is_boundary: bool = False) -> None:
        """Add a schema's keys. `is_boundary` says that it is the graph's input or output schema."""
        if schema in self._schemas and not is_boundary:
            return
        fields = self._schemas[schema] if schema in self._schemas else fields_of(schema)
        if self._schemas and (ROOT in fields) != (ROOT in self.keys):
            raise ValueError(
                f"{schema!r} does not fit the state: one of the two has no fields, and is a single value."
            )
        for name, annotation in fields.items():
            if _managed(annotation) is None:
                self._add_key(_key_for(name, annotation))
            elif is_boundary:
                raise ValueError(
                    f"The runtime fills in {name!r}, so it cannot be in an input or output schema."
                )
        self._schemas[schema] = fields
        see_annotation(schema)

    def copy(self) -> Layout:
        """A layout that schemas added to this one do not reach."""
        layout = copy.copy(self)
        layout.keys = dict(self.keys)
        layout._schemas = dict(self._schemas)
        return layout

    def is_schema(self, annotation: Any) -> bool:
        """Whether a parameter's annotation picks the keys that its function sees."""
        if self.is_root or not isinstance(annotation, type):
            return False
        if annotation in self._schemas:
            return bool(self._schemas[annotation])
        return _has_fields(annotation)

    def _add_key(self, key: Key) -> None:
        known = self.keys.setdefault(key.name, key)
        if key.lifetime not in (known.lifetime, "thread"):
            raise ValueError(
                f"The schemas disagree on how long {key.name!r} lasts. Give it the same annotation in each."
            )
        if key.reducer is None or key.reducer == known.reducer:
            return
        # Two lambdas never compare equal, so they are taken to agree.
        if not all(getattr(each.reducer, "__name__", None) == "<lambda>" for each in (key, known)):
            raise ValueError(
                f"The schemas disagree on the reducer of {key.name!r}. Give it the same one in each."
            )

    def view(self, schema: Any, key_ids: dict[str, int]) -> View:
        """The part of the state that a schema shows. `key_ids` has the index of each key."""
        fields = self._schemas[schema]
        if is_open(schema):
            return View(tuple(key_ids[name] for name in self.keys), is_open=True)
        managed = {name: _managed(annotation) for name, annotation in fields.items()}
        return View(
            keys=tuple(key_ids[name] for name, kind in managed.items() if kind is None),
            is_root=ROOT in fields,
            build=schema if ROOT not in fields and _is_instance_schema(schema) else None,
            managed=tuple((name, kind is ManagedKey.IS_LAST_STEP) for name, kind in managed.items() if kind),
        )


def is_open(schema: Any) -> bool:
    """Whether a schema takes any key."""
    return schema is dict or get_origin(schema) is dict


def _is_instance_schema(schema: Any) -> bool:
    """Whether nodes get an instance of the schema, and not a dict."""
    return dataclasses.is_dataclass(schema) or hasattr(schema, "__pydantic_fields__")


def _has_fields(annotation: Any) -> bool:
    if not isinstance(annotation, type) or get_origin(annotation) or is_open(annotation):
        return False
    with suppress(ValueError):
        return bool(fields_of(annotation).keys() - {ROOT})
    return False


def fields_of(schema: Any) -> dict[str, Any]:
    """Each field's annotation. A schema without fields is one value."""
    if is_open(schema):
        return {}
    cls = get_origin(schema) or schema
    if cls is Annotated or not isinstance(cls, type):
        return {ROOT: schema}
    if hasattr(cls, "__pydantic_fields__"):
        # Annotated needs at least one item after the type, hence the None.
        return {
            name: Annotated[(field.annotation, None, *field.metadata)]
            for name, field in cls.__pydantic_fields__.items()
        }
    try:
        hints = typing.get_type_hints(cls, include_extras=True)
    except NameError as error:
        raise ValueError(
            f"Cannot read the schema {cls.__name__}: {error}. Define that at module level."
        ) from None
    fields = {
        name: hint
        for name, hint in hints.items()
        if get_origin(hint) is not ClassVar and hint is not dataclasses.KW_ONLY
    }
    is_typed_dict = hasattr(cls, "__total__")
    if fields or is_typed_dict or dataclasses.is_dataclass(cls):
        return fields
    return {ROOT: schema}


def _unwrap(annotation: Any) -> tuple[Any, list[Any]]:
    """The bare type, and the items of its `Annotated`, last first."""
    markers: list[Any] = []
    while _is_wrapper(get_origin(annotation)):
        annotation, *items = get_args(annotation)
        markers += reversed(items)
    return annotation, markers


def _is_wrapper(origin: object) -> bool:
    """Whether it is Annotated, Required or NotRequired. The last two may be typing_extensions' own."""
    return origin is Annotated or getattr(origin, "_name", "").endswith("Required")


def _managed(annotation: Any) -> ManagedKey | None:
    _, markers = _unwrap(annotation)
    return next((marker for marker in markers if isinstance(marker, ManagedKey)), None)


def _key_for(name: str, annotation: Any) -> Key:
    """The key that a field declares, with the channel in its annotation, or the reducer that it ends in."""
    bare, markers = _unwrap(annotation)
    for marker in markers:
        if isinstance(marker, BaseChannel):
            return _key_of_channel(name, bare, marker)
        if isinstance(marker, type) and issubclass(marker, BaseChannel):
            return _key_of_channel(name, bare, marker(bare))
        if str(getattr(marker, "__module__", "")).startswith(("langgraph.channels", "langgraph.managed")):
            raise ValueError(
                f"The key {name!r} uses a channel of LangGraph's own. Annotate it with a reducer or with one "
                f"of agentcore.channels. {USE_THE_PLUGIN}"
            )
    reducer = next(filter(None, markers), None)
    if not callable(reducer):
        return Key(name)
    try:
        inspect.signature(reducer).bind(None, None)
    except TypeError:
        raise ValueError(
            f"Invalid reducer for {name!r}: it must take two arguments, the value and an update."
        ) from None
    except ValueError:
        pass  # A builtin without a signature, such as max.
    messages = sys.modules.get("agentcore.graph.message")  # Whoever uses its reducer has imported it.
    if messages and getattr(reducer, "func", reducer) is getattr(messages, "add_messages", None):
        return Key(name, reducer, _empty_maker(bare), partial(messages.give_ids, name))
    return Key(name, reducer, _empty_maker(bare))


def _key_of_channel(name: str, bare: Any, channel: BaseChannel) -> Key:
    if channel.reducer is None:
        return Key(name, None if channel.guard else _last_write, lifetime=channel.lifetime)
    if channel.lifetime == "step":
        raise ValueError(f"The key {name!r} lasts one step, so it can have no reducer.")
    from agentcore.graph.message import give_ids_if_messages

    prepare = partial(give_ids_if_messages, name) if channel.gives_ids else None
    return Key(name, channel.reducer, _empty_maker(bare), prepare, channel.lifetime)


def _last_write(current: Any, update: Any) -> Any:
    return update


def _empty_maker(annotation: Any) -> Callable[[], Any] | None:
    """What makes a reduced key's first value, such as `list`, or None if its type needs arguments."""
    cls = get_origin(annotation) or annotation
    try:
        maker: Callable[[], Any] = _CONCRETE_TYPES.get(cls, cls)
        maker()
    except Exception:
        return None
    return maker
