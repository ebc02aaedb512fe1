"""What `agentcore swarm` says. The answer goes to standard output, and the rest to standard error."""

from __future__ import annotations

import json
import re
import shlex
import sys
from collections.abc import Iterator

from agentcore.types import UnknownEffect

from ._hooks import Event
from ._results import FINAL, RunResult, RunStatus
from ._review import is_review

# Control characters but for tab and newline, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_EXCERPT = 100


def show_progress(event: Event) -> None:
    data = event.data
    match event.name:
        case "started":
            _notify(f"Run {event.run_id} has started.")
        case "planned":
            _notify(f"A {data['difficulty']} {data['kind']} task. The team: {', '.join(data['agents'])}.")
        case "agent_started":
            _notify(f"{data['agent_id']} is working.")
        case "agent_finished":
            said = data["content"]
            _notify(f"{data['agent_id']}: {said[:_EXCERPT]}{'...' * (len(said) > _EXCERPT)}")
        case "superstep":
            _notify(f"Superstep {data['superstep']} has ended, with trust {data['trust_score']:g}.")


def show_result(result: RunResult, options: str) -> None:
    """`options` are those that a further command on this run needs too."""
    _notify(
        f"Run {result.run_id}: {result.status.replace('_', ' ')}. Supersteps: {result.supersteps}, "
        f"trust: {result.trust_score:g}, tokens: {result.usage.total_tokens}. {result.reason}"
    )
    for line in _advice(result, options):
        _notify(line)
    if result.final_answer:
        print(_printable(result.final_answer))


def _advice(result: RunResult, options: str) -> Iterator[str]:
    resume = f"agentcore swarm resume {shlex.quote(result.run_id)} {options}"
    if result.is_mock:
        yield "The mock model answered. For a real one, set KORCH_MODEL or pass -m, as in -m openai:MODEL."
    for approval in result.pending:
        yield f"{approval.name}({json.dumps(approval.args, ensure_ascii=False)}) {approval.note}"
        yield f"To decide: {resume} --approve {approval.id} (or --reject)"
    for question in result.interrupts:
        if isinstance(question.value, UnknownEffect):
            yield f"Find out, and record it with agentcore threads reconcile. To go on then: {resume}"
        elif not is_review(question):
            yield f"To answer: {resume} --answer {question.id}=VALUE"
        else:
            yield f"To go on: {resume} (or edit-resume, or cancel)"
    if result.status not in (*FINAL, RunStatus.RUNNING, RunStatus.PAUSED):
        yield f"To go on: {resume}"
    if result.expires_at:
        yield f"It times out at {result.expires_at:%Y-%m-%d %H:%M} UTC."


def _notify(text: str) -> None:
    print(" ".join(_printable(text).split()), file=sys.stderr, flush=True)


def _printable(text: str) -> str:
    """Text that cannot steer a terminal. Carriage returns are dropped, and the rest show as escapes."""
    return _UNSAFE.sub(lambda found: "" if found[0] == "\r" else ascii(found[0])[1:-1], text)
