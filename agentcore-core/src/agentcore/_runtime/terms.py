"""What a caller asks of one run, beside its input and its config. Subgraphs inherit none of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from agentcore._contract.observing import Observer
    from agentcore._runtime.callbacks.node_runs import NodeRuns
    from agentcore._runtime.stop_switch import StopSwitch

NodeNames = Sequence[str] | str | None
"""Some nodes, one node, "*" for all, or None for the graph's own choice."""


class WriteConditions(NamedTuple):
    """The conditions under which a run may write its thread. `recording/ownership.py` checks them."""

    user: str | None = None
    """Whom the thread must belong to. A thread without a user becomes theirs."""
    last_sequence: int | None = None
    """The sequence number of the record that must still be the thread's last, or 0 for an empty thread."""
    labels: Mapping[str, str | int | float | bool] | None = None
    """What the thread's entry in the index must say before the run's first record."""
    may_be_resent: bool = True
    """Whether an input that equals that of the thread's unfinished run continues that run."""


class Dependencies(Protocol):
    """What a run's nodes share in memory, such as an agent's turn. It is never stored.

    Between workers and their caller, it travels packed as plain data.
    """

    def pack(self) -> Any: ...
    def unpack(self, packed: Any) -> None: ...


class Terms(NamedTuple):
    """The terms of one run. Most runs have the defaults."""

    stop_before: NodeNames = None
    stop_after: NodeNames = None
    observers: Sequence[Observer] = ()
    access: WriteConditions | None = None
    dependencies: Dependencies | None = None
    stop_switch: StopSwitch | None = None
    node_runs: NodeRuns | None = None
    """Tells langchain-core's callbacks of its nodes, if it is traced."""


DEFAULT_TERMS = Terms()
