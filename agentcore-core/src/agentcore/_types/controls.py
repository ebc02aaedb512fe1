"""The values with which nodes and callers steer a run. `agentcore.types` exports them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

if TYPE_CHECKING:
    from agentcore._types.timeouts import Timeout

N = TypeVar("N")


@dataclass(slots=True, unsafe_hash=True, repr=False)
class Send:
    """Runs `node` in the next step, with `arg` as its whole input."""

    node: str
    arg: Any
    _: KW_ONLY
    timeout: Timeout | None = None
    """Replaces the node's own, for this task."""

    def __repr__(self) -> str:
        timeout = "" if self.timeout is None else f", timeout={self.timeout!r}"
        return f"Send(node={self.node!r}, arg={self.arg!r}{timeout})"


# No slots: with them, a frozen dataclass cannot be called with type arguments, as in `Command[str](...)`.
@dataclass(frozen=True, kw_only=True, repr=False)
class Command(Generic[N]):
    """A node's result that also says where to go, or an input that continues a thread.

    Annotate a node's return as `Command[Literal["a", "b"]]` to have its targets checked and drawn.
    """

    graph: str | None = None
    """`Command.PARENT` ends this subgraph, and makes the command the result of the node that called it."""
    update: Any = None
    """Writes to the state: a dict, pairs, or an instance of a schema."""
    resume: Any = None
    """As an input: the answer to the only open question, or `{interrupt id: answer}`."""
    goto: N | Send | Sequence[N | Send] = ()
    """Runs next, as well as whatever the node's edges and routers name."""
    wait: bool = False
    """Commit the update and pause. Resuming runs the node again."""

    PARENT: ClassVar[str] = "__parent__"

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in vars(self).items() if value)
        return f"Command({', '.join(given)})"


@dataclass(slots=True)
class Overwrite:
    """Sets a reduced key without its reducer, and beats that step's other writes to it."""

    value: Any


@dataclass(slots=True)
class Interrupt:
    """A question that a paused thread waits on."""

    value: Any
    id: str = "placeholder-id"
    _: KW_ONLY
    response_schema: dict[str, Any] | None = None
    """The JSON Schema of the answer, if the node asked for one."""


@dataclass(frozen=True, slots=True)
class UnknownEffect:
    """The value of an `Interrupt` about an effect that was cut off. Answer it with `Reconciled`."""

    key: str
    node: str
    idempotency_key: str
    """What the effect could pass on, and so what to look for at the other end."""


@dataclass(frozen=True, slots=True)
class Reconciled:
    """What became of an unknown effect. If it is not `done`, it runs again."""

    done: bool
    result: Any = None
