"""The runs that carry out decisions on approvals: one at a time for each, and what became of its call."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Iterable, Sequence
from contextlib import aclosing
from dataclasses import asdict, dataclass
from itertools import count
from typing import Any, Literal, TypeAlias

from agentcore import Approval, Decision
from agentcore.chat_state import PENDING_LABEL, effect_key
from agentcore.checkpoint.base import RecordedEffect
from agentcore.errors import ResumeError
from agentcore.runs import Run, Step

from ._failures import Failure
from ._off_loop import off_loop
from ._served import Served
from ._threads import TEMPORARY, Thread

Outcome: TypeAlias = Literal["accepted", "ran", "failed", "unknown", "rejected", "waiting", "not_run"]
"""What became of a call that someone has decided on."""

_IN_WORDS: dict[Outcome, str] = {
    "accepted": "The decision is stored, and will be carried out. Nothing more needs to be sent.",
    "ran": "The call has run.",
    "failed": "The call was made, and its tool has failed.",
    "unknown": "The call has begun, and may or may not have taken effect. Check before anyone repeats it.",
    "rejected": "The call is rejected, and did not run.",
    "waiting": "The call did not run, and still waits for a decision.",
    "not_run": "This decision did not run the call, and the approval no longer waits.",
}
_DETAILS = "decision"
"""The key of a `Ruling` in its run's details."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Ruling:
    """What a run records of the decision that it carries out."""

    approval: str
    approved: bool
    by: str | None
    terms: str
    """A digest of the reason and the edited arguments."""
    effect: str | None
    """The key of the call's effect. None if it was set aside, since its run then makes the call anew."""
    checkpoint: str | None
    """Where the call has paused its thread. A model may use a call's id again in another step."""

    @classmethod
    async def on(cls, served: Served, thread: Thread, approval: Approval, decision: Decision) -> Ruling:
        effect = checkpoint = None
        if not approval.is_set_aside:
            effect = effect_key(approval.call)
            snapshot = await served.graph.aget_state(thread.config)
            checkpoint = snapshot.config["configurable"]["checkpoint_id"]
        return cls(
            approval=approval.id,
            approved=decision.approved,
            by=decision.by,
            terms=_digest(decision.reason, decision.args),
            effect=effect,
            checkpoint=checkpoint,
        )

    @classmethod
    def of(cls, run: Run) -> Ruling | None:
        return cls(**run.details[_DETAILS]) if _DETAILS in run.details else None

    @property
    def details(self) -> dict[str, Any]:
        return {_DETAILS: asdict(self)}


def latest_run(runs: Iterable[Run], approval_id: str) -> Run | None:
    """Find the latest decision on an approval among a thread's runs, which come newest first."""
    return next((run for run in runs if (ruling := Ruling.of(run)) and ruling.approval == approval_id), None)


def next_run_id(thread: Thread, approval_id: str, runs: Sequence[Run]) -> str:
    """Name a decision's run as every server would, so that the inbox takes only one of two that race.

    The name changes when that run has ended, since a call that it has left waiting can be decided again.
    """
    latest = latest_run(runs, approval_id)
    if latest and not latest.has_ended:
        return latest.id
    taken = {run.id for run in runs if run.has_ended}
    ids = (str(uuid.uuid5(uuid.NAMESPACE_URL, f"{thread.id}#{approval_id}#{each}")) for each in count())
    return next(id for id in ids if id not in taken)


def already_decided() -> Failure:
    return Failure(409, "already_decided", "This call has a decision already, which will be carried out.")


async def no_such_approval(served: Served, thread: Thread, latest: Run | None) -> Failure:
    """Make the error for an approval that does not wait. `latest` is the run that has decided it, if any."""
    if latest is None:
        return Failure(404, "approval_not_found", "No such call waits. It may be decided or withdrawn.")
    if not latest.has_ended:
        return already_decided()
    failure = Failure(404, "approval_not_found", "That call was decided before.")
    return with_outcome(failure, await outcome_of(served, thread, latest))


def check_may_stop(run: Run) -> None:
    """Raise if the run carries out a reviewer's decision, which is not for the thread's user to undo."""
    if (ruling := Ruling.of(run)) and ruling.by != run.user and not run.has_ended:
        raise Failure(409, "run_is_decision", "A reviewer's decision is being carried out. Wait for its end.")


async def undecided(served: Served, thread: Thread) -> list[Approval]:
    """Read the thread's approvals, without those whose decision is stored and not yet carried out."""
    runs = await served.runner.aopen_runs(thread.id)
    return [each for each in await served.approvals(thread) if latest_run(runs, each.id) is None]


def shared_key(served: Served, thread: Thread, approval: Approval) -> str | None:
    """What a user's identical calls on temporary threads share. None for a call that stands alone.

    A client that names no thread gets a new one with each request, so the agent cannot see that a call waits.
    """
    if not (thread.is_temporary and approval.is_set_aside):
        return None
    # A model may write 20 once and 20.0 the next time.
    args = json.loads(json.dumps(approval.args, default=repr), parse_float=_whole_or_float)
    return _digest(served.name, thread.user, approval.name, args)


async def duplicates(served: Served, thread: Thread, key: str) -> list[tuple[Thread, Approval]]:
    """Find the approvals with that `shared_key` on the user's other temporary threads."""
    prefix = Thread(thread.user, TEMPORARY).id

    def find_threads() -> list[Thread]:
        infos = served.saver.find_threads(metadata={PENDING_LABEL: True})
        ids = [info.id for info in infos if info.id.startswith(prefix) and served.owns(info)]
        return [other for other in map(Thread.from_id, ids) if other and other != thread]

    return [
        (other, approval)
        for other in await off_loop(served.saver, find_threads)
        for approval in await served.approvals(other)
        if shared_key(served, other, approval) == key
    ]


async def outcome_of(served: Served, thread: Thread, run: Run) -> Outcome:
    """Read from the journal what became of a decision's call, once its run has ended in whatever way."""
    ruling = Ruling.of(run)
    assert ruling is not None
    effects = await _effects_of(served, thread, run, ruling) if ruling.approved else []
    results = [effect.result for effect in effects if effect.status == "done"]
    if any(getattr(result, "status", None) != "error" for result in results):
        return "ran"
    if any(effect.status not in ("done", "failed") for effect in effects):
        return "unknown"
    if any(approval.id == ruling.approval for approval in await served.approvals(thread)):
        return "waiting"
    if effects:
        return "failed"
    ended = await served.runner.aget(run.thread, run.id)
    was_refused = isinstance(ended.error, ResumeError)  # Someone has come first, as in the console.
    return "not_run" if ruling.approved or was_refused else "rejected"


def describe_outcome(outcome: Outcome) -> dict[str, str]:
    return {"outcome": outcome, "message": _IN_WORDS[outcome]}


def with_outcome(failure: Failure, outcome: Outcome) -> Failure:
    """Copy an error, and add what became of the call."""
    told = Failure(failure.status, failure.code, f"{failure.message} {_IN_WORDS[outcome]}")
    told.body["decision"] = describe_outcome(outcome)
    return told


async def _effects_of(served: Served, thread: Thread, run: Run, ruling: Ruling) -> list[RecordedEffect]:
    """Read each try at an approved call. Middleware may make several."""
    key = ruling.effect or await _key_of_first_call(served, run)
    effects = await off_loop(served.saver, served.saver.read_effects, thread.id)
    return [each for each in effects if each.key == key and ruling.checkpoint in (None, each.checkpoint_id)]


async def _key_of_first_call(served: Served, run: Run) -> str | None:
    async with aclosing(served.runner.afollow(run)) as events:
        async for event in events:
            for message in event.data.messages if isinstance(event.data, Step) else ():
                if calls := getattr(message, "tool_calls", ()):
                    return effect_key(calls[0])
    return None


def _whole_or_float(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=repr).encode()).hexdigest()
