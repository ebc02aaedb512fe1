"""What the outcome of an attempt changes in its thread's inbox."""

from __future__ import annotations

import time
import uuid
from dataclasses import replace

from agentcore._runs.inbox import rules, timers
from agentcore._runs.inbox.entries import OpenRun
from agentcore._runs.inbox.store import Inbox
from agentcore._runs.records import Run
from agentcore._runs.serving.attempts import Attempt, Ended, Unfinished
from agentcore._runs.targets.execution import Secrets

KeptSecrets = dict[tuple[str, str], tuple[Run, Secrets]]
"""What a server keeps in memory for the runs that it has accepted, by thread and run."""


def record_outcome(
    inbox: Inbox, attempt: Attempt, outcome: Ended | Unfinished, server: str, secrets: KeptSecrets
) -> Run | None:
    """Put an attempt's outcome on the agenda. Returns the run, if that has ended it."""
    open_run = inbox.agenda.find(attempt.execution.run.id)
    now = time.time()
    if open_run is None:  # Its thread was deleted, or another server has ended it.
        return None
    if isinstance(outcome, Unfinished):
        open_run.crashes += outcome.cause == "storage"
        if outcome.cause == "held":  # What it waits for may be queued behind it.
            rules.put_off(inbox, open_run, now)
        return None
    if outcome.error and inbox.agenda.server not in ("", server):
        return None  # Another server has taken it over, which may be why it has failed here.
    successor = inbox.agenda.steering(now) if outcome.status == "steered" else None
    if outcome.status == "steered" and successor is None:  # That one has been stopped since.
        return None
    run = inbox.end(
        open_run,
        outcome.status,
        last_checkpoint=outcome.last_checkpoint,
        error=outcome.error,
        steered_by=successor.run.id if successor else None,
    )
    if successor:
        rules.put_first(inbox, successor)
        successor.takes_over = True
    if open_run.takes_over and outcome.error and not outcome.last_checkpoint and attempt.encoded_request:
        _continue_steered_work(inbox, open_run, attempt.encoded_request, secrets)
    rules.release_held(inbox.agenda.runs)
    if outcome.expiries is not None:
        timers.set_expiries(inbox, run, outcome.expiries)
    return run


def _continue_steered_work(
    inbox: Inbox, refused: OpenRun, encoded_request: bytes, secrets: KeptSecrets
) -> None:
    """Add a run that finishes what a refused run was to take over. It has that one's options."""
    run = replace(refused.run, id=str(uuid.uuid4()), status="queued", if_busy="queue", started_at=None)
    inbox.agenda.runs.insert(0, OpenRun(run, home=refused.home, continues=True))
    inbox.add_request(run.id, encoded_request)
    if known := secrets.get((run.thread, refused.run.id)):
        secrets[run.thread, run.id] = (run, known[1])
