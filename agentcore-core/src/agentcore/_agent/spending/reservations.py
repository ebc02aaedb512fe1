"""What a user's model calls that are under way in this process are expected to spend."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from agentcore._agent.spending.totals import Spending
from agentcore._journal.log.storage import Storage

_open: dict[Reservation, None] = {}
"""As an ordered set, which OS threads can change and copy without a lock."""


@dataclass(eq=False)
class Reservation:
    """One call's claim on its user's budget, from before it is admitted until it is on record."""

    payer: tuple[Hashable, str]
    spending: Spending

    @classmethod
    def open(cls, storage: Storage, user: str, spending: Spending) -> Reservation:
        reservation = cls((storage.location, user), spending)
        _open[reservation] = None
        return reservation

    def earlier_ones(self) -> list[Spending]:
        """The claims of the user's calls that came before this one. Those that came later give way to it."""
        earlier = []
        for other in _open.copy():
            if other is self:
                break
            if other.payer == self.payer:
                earlier.append(other.spending)
        return earlier

    def close(self) -> None:
        _open.pop(self, None)
