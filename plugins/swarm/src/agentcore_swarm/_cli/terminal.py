"""What `agentcore swarm` says. The answer goes to standard output, and the rest to standard error."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import sys
from collections.abc import Iterator

from agentcore.commands import printable
from agentcore.types import UnknownEffect

from .._events import Event
from .._graph.review import is_review
from .._results import FINAL_STATUSES, RunResult, RunStatus

_EXCERPT_LENGTH = 100


def show_progress(flags: argparse.Namespace, event: Event) -> None:
    """Print one line for an event of a run under way."""
    data = event.data
    match event.name:
        case "started":
            _say(f"Run {event.run_id} has started.")
        case "resumed":
            _say(f"Run {event.run_id} has resumed{_resumed_with(flags)}.")
        case "planned":
            _say(f"A {data['difficulty']} {data['kind']} task. The team: {', '.join(data['agents'])}.")
        case "agent_started":
            _say(f"{data['agent_id']} is working.")
        case "agent_finished":
            content = data["content"]
            ellipsis = "..." if len(content) > _EXCERPT_LENGTH else ""
            _say(f"{data['agent_id']}: {content[:_EXCERPT_LENGTH]}{ellipsis}")
        case "superstep":
            _say(f"Superstep {data['superstep']} has ended, with trust {data['trust_score']:g}.")


def acknowledge(action: str, before: RunResult, after: RunResult) -> None:
    """Say what a pause or a cancel has done, from the run's results before and after it."""
    run = f"Run {after.run_id}"
    if before.status in FINAL_STATUSES:
        _say(f"{run} had already ended, so there was nothing to {action}.")
    elif after.status is RunStatus.CANCELLED:
        _say(f"{run} has been cancelled.")
    elif action == "pause" and before.status is RunStatus.PAUSED:
        _say(f"{run} was already paused.")
    elif action == "pause" and before.status is not RunStatus.RUNNING:
        _say(f"{run} is not running, so there was nothing to pause.")
    else:
        _say(f"{run} has been asked to {action} at its next barrier.")


def show_result(flags: argparse.Namespace, result: RunResult) -> None:
    """Print where the run stands, what can be done next, and the answer if it has one."""
    _say(
        f"Run {result.run_id}: {result.status.replace('_', ' ')}. Supersteps: {result.supersteps}, "
        f"trust: {result.trust_score:g}, tokens: {result.usage.total_tokens}. {result.reason}"
    )
    for line in _advice(flags, result):
        _say(line)
    if result.final_answer:
        print(printable(result.final_answer))


def _resumed_with(flags: argparse.Namespace) -> str:
    """Return the clause that says what a run was resumed with, such as ", with your answer"."""
    if flags.action == "edit-resume":
        changes = [f"{key!r} set" for key, _ in flags.set]
        if flags.trust:
            changes.append(f"trust {flags.trust:+g}")
        return f", with {', '.join(changes) or 'no change'}"
    if flags.approve or flags.reject:
        return f", with the call {'approved' if flags.approve else 'rejected'}"
    return ", with your answer" if flags.answer else ""


def _command(flags: argparse.Namespace, action: str, run_id: str) -> str:
    """Return the command line for an action on this run. It hides specs, which may hold a password."""
    options = ["--app", flags.app] if flags.app else []
    if flags.db:
        is_file = os.path.exists(flags.db.removeprefix("sqlite:"))
        options += ["--db", flags.db if is_file else "SPEC"]
    if action != "cancel":
        options += ["-t", "SPEC"] * len(flags.tool)
    return shlex.join(["agentcore", "swarm", action, run_id, *options])


def _advice(flags: argparse.Namespace, result: RunResult) -> Iterator[str]:
    """Yield a line for each thing that the user can or must do next."""
    resume = _command(flags, "resume", result.run_id)
    edit = _command(flags, "edit-resume", result.run_id)
    cancel = _command(flags, "cancel", result.run_id)
    if result.is_mock:
        yield "The mock model answered. For a real one, set KORCH_MODEL or pass -m, as in -m openai:MODEL."
    for approval in result.pending:
        yield f"{approval.name}({json.dumps(approval.args, ensure_ascii=False)}) {approval.note}"
        yield from approval.preview.splitlines()
        yield f"To approve: {resume} --approve {approval.id}"
        yield f"To reject: {resume} --reject {approval.id}"
    for question in result.interrupts:
        if isinstance(question.value, UnknownEffect):
            yield f"Find out, and record it with agentcore threads reconcile. To go on then: {resume}"
        elif not is_review(question):
            yield f"To answer: {resume} --answer {question.id}=VALUE"
        else:
            yield f"To go on: {resume}"
            yield f"To edit and go on: {edit} --set KEY=VALUE --trust DELTA"
    if result.status not in (*FINAL_STATUSES, RunStatus.RUNNING):
        if not (result.pending or result.interrupts):
            yield f"To go on: {resume}"
        yield f"To end it: {cancel}"
    if result.expires_at:
        yield f"It times out at {result.expires_at:%Y-%m-%d %H:%M} UTC."


def _say(text: str) -> None:
    print(printable(text).replace("\n", " ").strip(), file=sys.stderr, flush=True)
