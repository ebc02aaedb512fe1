"""A procedure is written once, as a function of a Store. Its method, route and command derive from that."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial, wraps
from itertools import islice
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
"""The roles that may read a tenant's records."""


class ProcedureTransport(Protocol):
    """Takes one identity's calls to a control plane, and brings back the results."""

    def call(self, procedure: Procedure[Any, R], arguments: Record) -> R: ...
    def close(self) -> None: ...


class _Caller(Protocol):
    """An object that has procedures as its methods, and a transport to send their calls through."""

    _transport: ProcedureTransport


class Procedure(Generic[P, R]):
    """One thing that a client can ask: a function of a Store, and the roles that may call it.

    As an attribute of Client, it is a method that takes the function's arguments after the store.
    """

    def __init__(self, function: Callable[Concatenate[Store, P], R], roles: tuple[Role, ...]) -> None:
        self.function = function
        self.roles = roles
        self.name = function.__name__
        self.summary, _, _ = (inspect.getdoc(function) or "").partition("\n\n")
        signature = inspect.signature(function)
        _store, *parameters = signature.parameters.values()
        self.signature = signature.replace(parameters=parameters)

    @cached_property
    def arguments(self) -> type[Record]:
        """The model that validates a call's arguments, with a field for each parameter."""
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
        """The adapter that reads its result from JSON."""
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
    """Make a function a procedure for callers with one of these roles, or for all if none is named."""
    return partial(Procedure, roles=roles)


def parse(kind: type[M], data: object) -> M:
    """Validate data as a record of this kind, and raise GovernanceError if it is none."""
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise invalid(error.errors()) from None


def invalid(problems: Iterable[Mapping[str, Any]]) -> GovernanceError:
    """Turn pydantic's errors into one that names the fields, and never their values."""
    messages = []
    for problem in islice(problems, 5):
        field = ".".join(map(str, problem["loc"][:6]))[:200] or "it"
        messages.append(f"{field}: {problem['msg']}")
    return GovernanceError(f"The request is not valid. {'; '.join(messages)}.")


def check_size(arguments: Record) -> None:
    """Refuse arguments that are too large, nest too deep, or are not plain JSON."""
    try:
        data = arguments.model_dump()
        size = len(json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode())
    except ValueError:
        raise GovernanceError("The request holds NaN, infinity or broken Unicode. Send plain JSON.") from None
    level: list[Any] = [data]  # The containers at one depth. Any that are left at the end are too deep.
    for _ in range(MAX_DEPTH):
        containers = (each.values() if isinstance(each, dict) else each for each in level)
        level = [inner for each in containers for inner in each if isinstance(inner, dict | list | tuple)]
    if size > MAX_BYTES or level:
        raise GovernanceError(
            f"A request may take {MAX_BYTES // 1024} KiB and nest {MAX_DEPTH} deep. Send a reference.",
            "TOO_LARGE",
        )
