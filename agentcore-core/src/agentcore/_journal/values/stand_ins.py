"""What is loaded in place of an object whose class cannot be imported. It saves back unchanged."""

from __future__ import annotations

import warnings
from functools import lru_cache
from typing import Any

from agentcore._journal.values.class_names import stand_in_namespace


class StandIn:
    """The fields of an object whose class is defined in a function that this process has not called.

    They read by attribute and by key.
    """

    __slots__ = ("__dict__", "__stored__")
    __stored__: list[Any]

    def __init__(self, name: str, data: Any) -> None:
        self.__stored__ = [name, data]
        fields = data[0] if type(data) is list and data else data  # A pydantic model's are its first part.
        if type(fields) is dict:
            self.__dict__ = fields  # Shared, so that a change is saved.

    def __getitem__(self, field: str) -> Any:
        return vars(self)[field]

    def __eq__(self, other: object) -> bool:
        return type(other) is StandIn and self.__stored__ == other.__stored__

    def __hash__(self) -> int:
        return hash(self.__stored__[0])

    def __repr__(self) -> str:
        name = self.__stored__[0].rpartition(".")[2]
        fields = ", ".join(f"{field}={value!r}" for field, value in vars(self).items())
        return f"{name}({fields})"


def local_stand_in(name: str, data: Any) -> StandIn:
    warnings.warn(
        f"A {name} was stored, whose class is defined in a function that this process has not called. It has "
        "its fields, but not its methods. Define the class at the top of a module to keep those.",
        stacklevel=1,
    )
    return StandIn(name, data)


@lru_cache(maxsize=256)
def generic_stand_in(name: str, origin: Any) -> type:
    """A class for a pydantic model such as `Page[Order]`, whose instances equal those of the real one.

    The name does not say where `Order` is, and nothing is validated on loading, so it has no arguments.
    """
    metadata = {"origin": origin, "args": (), "parameters": ()}
    make: Any = type(origin)
    cls: type = make(
        name.partition(":")[2], (origin,), stand_in_namespace(name), __pydantic_generic_metadata__=metadata
    )
    return cls


@lru_cache(maxsize=256)
def subclass_stand_in(name: str, base: type) -> type:
    """A subclass of a built-in type that adds nothing but its name."""
    return type(name.rpartition(".")[2].rpartition(":")[2], (base,), stand_in_namespace(name))
