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
from typing import Annotated, Any, ClassVar, get_args, get_origin

from agentcore._journal.values.class_names import see_annotation
from agentcore._journal.values.keys import ROOT
from agentcore._runtime.blueprint import Key, View
from agentcore.managed.is_last_step import _Managed

_CONCRETE: dict[Any, type] = {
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
        self.is_open = is_open(state_schema)

    def add(self, schema: Any, *, is_boundary: bool = False) -> None:
        """`is_boundary` is for an input or output schema."""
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
        return bool(self._schemas[annotation]) if annotation in self._schemas else has_fields(annotation)

    def _add_key(self, key: Key) -> None:
        known = self.keys.setdefault(key.name, key)
        if key.reducer is None or key.reducer == known.reducer:
            return
        if not all(getattr(each.reducer, "__name__", None) == "<lambda>" for each in (key, known)):
            raise ValueError(
                f"The schemas disagree on the reducer of {key.name!r}. Give it the same one in each."
            )

    def view(self, schema: Any, key_ids: dict[str, int]) -> View:
        fields = self._schemas[schema]
        if is_open(schema):
            return View(tuple(key_ids[name] for name in self.keys), is_open=True)
        managed = {name: _managed(annotation) for name, annotation in fields.items()}
        return View(
            keys=tuple(key_ids[name] for name, kind in managed.items() if kind is None),
            is_root=ROOT in fields,
            build=schema if ROOT not in fields and is_instance_schema(schema) else None,
            managed=tuple((name, kind is _Managed.IS_LAST_STEP) for name, kind in managed.items() if kind),
        )


def is_open(schema: Any) -> bool:
    return schema is dict or get_origin(schema) is dict


def is_instance_schema(schema: Any) -> bool:
    return dataclasses.is_dataclass(schema) or hasattr(schema, "__pydantic_fields__")


def has_fields(annotation: Any) -> bool:
    if not isinstance(annotation, type) or get_origin(annotation) or is_open(annotation):
        return False
    with suppress(ValueError):
        return bool(fields_of(annotation).keys() - {ROOT})
    return False


def fields_of(schema: Any) -> dict[str, Any]:
    """Each field's annotation. A schema without fields is one value."""
    if is_open(schema):
        return {}
    if get_origin(schema) is not Annotated and isinstance(origin := get_origin(schema) or schema, type):
        if hasattr(origin, "__pydantic_fields__"):
            model_fields = origin.__pydantic_fields__.items()
            return {name: Annotated[(f.annotation, None, *f.metadata)] for name, f in model_fields}
        try:
            hints = typing.get_type_hints(origin, include_extras=True)
        except NameError as error:
            raise ValueError(
                f"Cannot read the schema {origin.__name__}: {error}. Define that at module level."
            ) from None
        fields = {
            n: h for n, h in hints.items() if get_origin(h) is not ClassVar and h is not dataclasses.KW_ONLY
        }
        if fields or hasattr(origin, "__total__") or dataclasses.is_dataclass(origin):
            return fields
    return {ROOT: schema}


def _unwrap(annotation: Any) -> tuple[Any, Any]:
    """The bare type, and the last item of its `Annotated`."""
    last = None
    while get_origin(annotation) is Annotated or getattr(get_origin(annotation), "_name", "").endswith(
        "Required"
    ):
        annotation, *items = get_args(annotation)
        last = last or (items[-1] if items else None)
    return annotation, last


def _managed(annotation: Any) -> _Managed | None:
    marker = _unwrap(annotation)[1]
    return marker if isinstance(marker, _Managed) else None


def _key_for(name: str, annotation: Any) -> Key:
    bare, reducer = _unwrap(annotation)
    if str(getattr(reducer, "__module__", "")).startswith(("langgraph.channels", "langgraph.managed")):
        raise ValueError(
            f"The key {name!r} uses a channel object, which AgentCore lacks. Annotate it with a reducer."
        )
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
        return Key(name, reducer, _empty_maker(bare), messages._give_ids)
    return Key(name, reducer, _empty_maker(bare))


def _empty_maker(annotation: Any) -> Callable[[], Any] | None:
    cls = get_origin(annotation) or annotation
    try:
        maker: Callable[[], Any] = _CONCRETE.get(cls, cls)
        maker()
    except Exception:
        return None
    return maker
