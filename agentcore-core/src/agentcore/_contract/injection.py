"""The parameters of a tool that the model neither sees nor sets."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from agentcore._contract.errors import MissingSettingError

ContextT = TypeVar("ContextT")


class Injected:
    """Marks a parameter that the model neither sees nor sets: whoever runs the tool fills it.

    Annotate the parameter with a subclass, or with `Annotated[T, marker]`, where the marker is this class,
    a subclass, or an instance of one.
    """

    __slots__ = ()


class WholeContext(Injected):
    """The base of the markers through which a tool can read all of the request's context."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class FromContext(Injected):
    """Stands for the key, or attribute, of this name in the request's context.

    A tool's parameter takes it as `Annotated[int, FromContext("customer_id")]`.
    """

    key: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolProgress:
    """What a running tool has said of its work."""

    call_id: str
    name: str
    message: str
    fraction: float | None = None
    """From 0 to 1, if the tool knows."""


class ToolContext(WholeContext, Generic[ContextT]):
    """A tool's parameter of this type gets the request's context, and a line back to the caller.

    To call a tool yourself, pass one to `Tool.run`.
    """

    context: ContextT
    """What the application passed as `context=`."""
    call_id: str
    thread: str | None

    def __init__(
        self,
        context: Any = None,
        *,
        call_id: str = "",
        thread: str | None = None,
        idempotency_key: str | None = None,
        on_progress: Callable[[str, float | None], object] | None = None,
    ) -> None:
        self.context, self.call_id, self.thread = context, call_id, thread
        self._key, self._on_progress, self._is_abandoned = idempotency_key, on_progress, False

    @property
    def idempotency_key(self) -> str:
        """A key to pass on to a service. It is the same each time that this call is tried."""
        self._key = self._key or os.urandom(16).hex()
        return self._key

    @property
    def is_cancelled(self) -> bool:
        """Whether the call was stopped or has timed out. A blocking tool that takes long should ask."""
        return self._is_abandoned

    def progress(self, message: str = "", fraction: float | None = None) -> None:
        """Tell whoever streams the run how far the tool has come. The model does not see it."""
        if self._on_progress:
            self._on_progress(message, fraction)

    def resolve(self, value: Any) -> Any:
        """What a `FromContext` stands for. Any other value is returned as it is."""
        if not isinstance(value, FromContext):
            return value
        context, key = self.context, value.key
        found = context.get(key) if isinstance(context, Mapping) else getattr(context, key, None)
        if found is None:
            raise MissingSettingError(
                f"A tool needs {key!r} from the request's context. Pass context={{{key!r}: ...}}."
            )
        return found


def is_from_context(marker: object) -> bool:
    """Whether a ToolContext can fill the parameter that has this marker."""
    return isinstance(marker, FromContext) or marker is ToolContext
