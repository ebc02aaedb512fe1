"""What an inbox's records say, and their encoding.

An inbox has three kinds of record. A request holds the input of a run or a schedule. An ended run has one
record. The agenda lists all that is still open, and is the last record of each commit, so the head of the
log is enough to act on.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from agentcore._journal.log.records import Record, check
from agentcore._journal.log.writer import Draft
from agentcore._journal.values.codec import decode, encode
from agentcore._journal.values.recorded_errors import class_and_text, error_from
from agentcore._runs.records import Run, Schedule
from agentcore.errors import JournalError

INBOX_VERSION: Final = 1

AGENDA: Final = 1
REQUEST: Final = 2
ENDED: Final = 3


class Request(NamedTuple):
    """What a run is to do."""

    input: Any
    options: Mapping[str, Any]


Halt: TypeAlias = Literal["stop", "rollback"]
"""How a running run has been asked to end early."""


@dataclass(slots=True)
class OpenRun:
    """A run that is queued or running, with what only the serving processes need to know of it."""

    run: Run
    home: str = ""
    """The server that has its context in memory, if it was given one."""
    waits_for_resume: bool = False
    """Whether it waits while the thread is paused, since it would withdraw the question."""
    held_since: float | None = None
    """When it first found the thread paused."""
    is_decision: bool = False
    """Whether it carries out a decision, which a new message must not cut short."""
    is_expiry: bool = False
    """Whether it is the timer of an approval."""
    takes_over: bool = False
    """Whether it has steered another run, whose work it goes on with."""
    halt: Halt | None = None
    crashes: int = 0
    is_watched: bool = False
    """Whether another process than its server follows it."""
    continues: bool = False
    """Whether it only finishes the work of a steered run, whose successor has been refused."""


@dataclass(slots=True)
class InboxAgenda:
    """All that is open in an inbox."""

    server: str = ""
    """The Runner that serves the thread now, if any."""
    runs: list[OpenRun] = field(default_factory=list)
    """In the order in which they are to run. Only the first may be running."""
    schedules: list[Schedule] = field(default_factory=list)
    garbage: int = 0
    """How many changes have left records that nothing needs, since the log was last tidied."""

    @property
    def is_open(self) -> bool:
        return bool(self.runs or self.schedules)

    @property
    def running(self) -> OpenRun | None:
        return self.runs[0] if self.runs and self.runs[0].run.status == "running" else None

    @property
    def origins(self) -> set[str]:
        work: list[Run | Schedule] = [*(each.run for each in self.runs), *self.schedules]
        return {each.origin for each in work if each.origin}

    def find(self, run_id: str) -> OpenRun | None:
        return next((each for each in self.runs if each.run.id == run_id), None)

    def due(self, now: float) -> list[OpenRun]:
        """The queued runs whose time has come."""
        return [each for each in self.runs if each.run.status == "queued" and each.run.due_at <= now]

    def steering(self, now: float) -> OpenRun | None:
        """The first run that waits to steer the running one."""
        return next((each for each in self.due(now) if each.run.if_busy == "steer"), None)

    def next_time(self) -> float:
        """When an open inbox next needs a server."""
        return min([*(each.run.due_at for each in self.runs), *(each.next_at for each in self.schedules)])


class EndedRun(NamedTuple):
    """A run that has ended."""

    run: Run
    last_checkpoint: int
    """The ordinal of the thread's newest checkpoint when it ended, or 0 if it never began."""


# Entries are stored as lists of their fields, in this order.
_RUN_FIELDS = [each.name for each in fields(Run) if each.name != "error"]
_SCHEDULE_FIELDS = [each.name for each in fields(Schedule)]
_OPEN_FIELDS = [each.name for each in fields(OpenRun) if each.name != "run"]


def request_namespace(owner_id: str) -> str:
    return f"request/{owner_id}"


def ended_namespace(run_id: str) -> str:
    return f"ended/{run_id}"


def request_draft(owner_id: str, encoded_request: bytes) -> Draft:
    return request_namespace(owner_id), 0, REQUEST, encoded_request


def encode_request(request: Request) -> bytes:
    return encode([request.input, dict(request.options)])


def decode_request(body: bytes) -> Request:
    return Request(*decode(body))


def agenda_draft(agenda: InboxAgenda) -> Draft:
    runs = [[_values(each.run, _RUN_FIELDS), *_values(each, _OPEN_FIELDS)] for each in agenda.runs]
    schedules = [_values(each, _SCHEDULE_FIELDS) for each in agenda.schedules]
    return "", 0, AGENDA, encode([INBOX_VERSION, agenda.server, runs, schedules, agenda.garbage])


def agenda_from(last: Record | None, inbox: str) -> InboxAgenda:
    """The agenda in an inbox's last record."""
    if last is None:
        return InboxAgenda()
    version, *rest = decode(check(last, inbox).body)
    if version != INBOX_VERSION:
        raise JournalError(
            f"The inbox {inbox!r} has format {version}, and this release reads {INBOX_VERSION}. "
            "Upgrade agentcore-core."
        )
    server, runs, schedules, garbage = rest
    return InboxAgenda(
        server,
        [OpenRun(_run_from(run), *rest) for run, *rest in runs],
        [Schedule(**dict(zip(_SCHEDULE_FIELDS, each, strict=True))) for each in schedules],
        garbage,
    )


def ended_draft(ended: EndedRun) -> Draft:
    error = class_and_text(ended.run.error) if ended.run.error else None
    body = encode([_values(ended.run, _RUN_FIELDS), ended.last_checkpoint, error])
    return ended_namespace(ended.run.id), 0, ENDED, body


def ended_from(record: Record, inbox: str) -> EndedRun:
    stored, last_checkpoint, error = decode(check(record, inbox).body)
    return EndedRun(_run_from(stored, error_from(error) if error else None), last_checkpoint)


def _values(entry: object, names: list[str]) -> list[Any]:
    return [getattr(entry, name) for name in names]


def _run_from(stored: list[Any], error: Exception | None = None) -> Run:
    return Run(**dict(zip(_RUN_FIELDS, stored, strict=True)), error=error)
