"""One tenant's records, inside one transaction. Every query names the tenant here, and nowhere else."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from .._errors import GovernanceError
from .._records import AuditEntry, AuditHead, Record, entry_digest
from .database import COLUMNS, Sql

R = TypeVar("R", bound=Record)

SYSTEM = "(system)"
"""The actor when time, a restore or the database's owner acts. No identity can have this name."""


@dataclass(frozen=True)
class Store:
    """One tenant's records in one transaction. `actor` is who the audit log names for its changes."""

    sql: Sql
    tenant: str
    actor: str = SYSTEM
    now: float = field(default_factory=lambda: time.time())

    def acting_as(self, identity: str) -> Store:
        """Return a store for the same transaction and time, whose changes are made by this identity."""
        return replace(self, actor=identity)

    def get(self, kind: type[R], id: str) -> R | None:
        return next(self._select(kind, "AND id = ?", id), None)

    def require(self, kind: type[R], id: str) -> R:
        """Return the record with this id, and refuse the call if there is none."""
        if (record := self.get(kind, id)) is None:
            raise not_found(kind, id)
        return record

    def all(self, kind: type[R]) -> Iterator[R]:
        """Yield every record of a kind, oldest first."""
        return self._select(kind, "ORDER BY position, id")

    def newest(self, kind: type[R], statuses: Sequence[str], limit: int, offset: int) -> list[R]:
        """Return a page of the records with one of these statuses, or with any, newest first."""
        where = f"AND status IN ({_placeholders(statuses)})" if statuses else ""
        # For several statuses, SQLite would rather walk the whole history by `position` than sort a few rows.
        order = f"ORDER BY {'position + 0' if len(statuses) > 1 else 'position'} DESC LIMIT ? OFFSET ?"
        return list(self._select(kind, f"{where} {order}", *statuses, limit, offset))

    def oldest(self, kind: type[R], status: str, labels: Sequence[str]) -> R | None:
        """Return the oldest record that has this status and one of these labels, if there is one."""
        where = f"AND status = ? AND label IN ({_placeholders(labels)}) ORDER BY position LIMIT 1"
        return next(self._select(kind, where, status, *labels), None)

    def overdue(self, kind: type[R]) -> list[R]:
        """Return the records whose `due` time has come."""
        return list(self._select(kind, "AND due <= ?", self.now))

    def put(self, record: R, *, label: str = "", due: float | None = None, **changes: Any) -> R:
        """Save the record with these changes. `label` and `due` are for `oldest` and `overdue`."""
        record = record.model_copy(update=changes)
        body = record.model_dump()
        position = record.id if isinstance(record, AuditEntry) else time.time_ns()
        self.sql(
            f"INSERT INTO governance_records ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (tenant, kind, id) DO UPDATE SET status = excluded.status, label = excluded.label, "
            "due = excluded.due, body = excluded.body",
            self.tenant,
            _kind_name(type(record)),
            str(body["id"]),
            position,
            body.get("status", ""),
            label,
            due,
            json.dumps(body),
        )
        return record

    def delete(self, kind: type[Record], id: str) -> None:
        self.require(kind, id)
        statement = "DELETE FROM governance_records WHERE tenant = ? AND kind = ? AND id = ?"
        self.sql(statement, self.tenant, _kind_name(kind), id)

    def audit(self, event: str, subject: str, detail: str = "", *, actor: str | None = None) -> str:
        """Chain an entry to the log, in the transaction of what it records, and return a reference to it."""
        head = self.get(AuditHead, "head") or AuditHead()
        entry = AuditEntry(
            id=head.entries + 1,
            at=self.now,
            actor=actor or self.actor,
            event=event,
            subject=subject,
            detail=detail,
            previous=head.digest,
            digest="",
        )
        entry = self.put(entry, digest=entry_digest(entry, self.tenant))
        self.put(head, entries=entry.id, digest=entry.digest)
        return f"audit:{entry.id}"

    def _select(self, kind: type[R], rest: str, *parameters: object) -> Iterator[R]:
        statement = f"SELECT id, body FROM governance_records WHERE tenant = ? AND kind = ? {rest}"
        for id, body in self.sql(statement, self.tenant, _kind_name(kind), *parameters):
            try:
                yield kind.model_validate_json(body)
            except ValueError:
                raise GovernanceError(
                    f"The {_kind_name(kind)} {id!r} is damaged. Restore a backup.", "DATABASE"
                ) from None


def not_found(kind: type[Record], id: str) -> GovernanceError:
    return GovernanceError(
        f"There is no {_kind_name(kind)} {id!r}. Check the id and the tenant.", "NOT_FOUND"
    )


def _kind_name(kind: type[Record]) -> str:
    return kind.__name__.lower()  # A part of the stored format.


def _placeholders(values: Sequence[str]) -> str:
    return ", ".join("?" * len(values))
