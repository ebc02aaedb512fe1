"""A procedure is written once, as a function of a Store. Its method, route and command derive from that."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError, create_model

from .._errors import GovernanceError
from .._records import Record, Role
from .._storage.store import Store

P = ParamSpec("P")
R = TypeVar("R")
M = TypeVar("M", bound=Record)

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
STAFF: tuple[Role, ...] = ("admin", "reviewer", "auditor")


class Transport(Protocol):
    """Takes one identity's calls to a control plane, and brings back the results."""

    def call(self, procedure: Procedure[Any, R], arguments: Record) -> R: ...
    def close(self) -> None: ...


class _Caller(Protocol):
    """An object that has procedures as its methods, and a transport to send their calls through."""

    _transport: Transport


class Procedure(Generic[P, R]):
    """As an attribute of Client, it is a method that takes the function's arguments after the store."""

    def __init__(self, function: Callable[Concatenate[Store, P], R], roles: tuple[Role, ...]) -> None:
        self.function, self.roles = function, roles
        self.name, self.summary = function.__name__, inspect.getdoc(function) or ""
        signature = inspect.signature(function)
        self.signature = signature.replace(parameters=[*signature.parameters.values()][1:])

    @cached_property
    def arguments(self) -> type[Record]:
        hints = get_type_hints(self.function, include_extras=True)
        fields: dict[str, Any] = {
            name: (hints[name], ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in self.signature.parameters.items()
        }
        return create_model(f"{self.name.title().replace('_', '')}Arguments", __base__=Record, **fields)

    @cached_property
    def result_type(self) -> Any:
        return get_type_hints(self.function)["return"]

    @cached_property
    def result(self) -> TypeAdapter[R]:
        return TypeAdapter(self.result_type)

    def __get__(self, caller: _Caller, owner: type) -> Callable[P, R]:
        @wraps(self.function, assigned=("__name__", "__doc__"))
        def method(*args: P.args, **kwargs: P.kwargs) -> R:
            arguments = parse(self.arguments, self.signature.bind(*args, **kwargs).arguments)
            check_size(arguments)
            return caller._transport.call(self, arguments)

        method.__signature__ = self.signature  # type: ignore[attr-defined]
        return method


def procedure(*roles: Role) -> Callable[[Callable[Concatenate[Store, P], R]], Procedure[P, R]]:
    """The caller needs one of these roles. With none named, any identity of the tenant may call."""
    return partial(Procedure, roles=roles)


def parse(kind: type[M], data: object) -> M:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise invalid(error.errors()) from None


def invalid(problems: Iterable[Mapping[str, Any]]) -> GovernanceError:
    """Names the fields, and never their values."""
    told = [f"{'.'.join(map(str, each['loc'][:6]))[:200] or 'it'}: {each['msg']}" for each in problems]
    return GovernanceError(f"The request is not valid. {'; '.join(told[:5])}.")


def check_size(arguments: Record) -> None:
    try:
        data = arguments.model_dump()
        size = len(json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode())
    except ValueError:
        raise GovernanceError("The request holds NaN, infinity or broken Unicode. Send plain JSON.") from None
    level: list[Any] = [data]
    for _ in range(MAX_DEPTH):
        containers = (each.values() if isinstance(each, dict) else each for each in level)
        level = [inner for each in containers for inner in each if isinstance(inner, dict | list | tuple)]
    if size > MAX_BYTES or level:
        raise GovernanceError(
            f"A request may take {MAX_BYTES // 1024} KiB and nest {MAX_DEPTH} deep. Send a reference.",
            "TOO_LARGE",
        )
