"""Says in a sentence why a run stands where it does."""

from __future__ import annotations

import ast
import re
from contextlib import suppress

from agentcore import Approval
from agentcore.types import Interrupt, StateSnapshot, UnknownEffect

from ._graph.review import is_review

_REPR = re.compile(r"(?P<kind>\w+)\((?P<arguments>.*)\)", re.DOTALL)
_STAGES = {
    "begin": "The start",
    "classify": "The classifier",
    "plan": "The architect",
    "review": "The review before a superstep",
    "barrier": "The barrier after a superstep",
}


def why_it_waits(questions: tuple[Interrupt, ...]) -> str:
    """Say what a paused run waits for."""
    return " ".join(map(_describe, questions)) or "It was paused from outside the swarm, as by its runtime."


def why_it_failed(snapshot: StateSnapshot, error: Exception | None) -> str:
    """Say what failed a run. A thread keeps only its tasks' errors, so any other comes as `error`."""
    active = iter(snapshot.values.get("active", ()))  # In the order of the superstep's tasks.
    names = [_STAGES.get(task.name) or f"The agent {next(active, '')!r}" for task in snapshot.tasks]
    failures = [
        _failure(name, task.error) for name, task in zip(names, snapshot.tasks, strict=True) if task.error
    ]
    if failures:
        return " ".join(failures)
    if error:
        return _failure("The run", repr(error))
    return "It failed outside any turn, as when its workers are lost. The call that ran it got the error."


def _describe(question: Interrupt) -> str:
    value = question.value
    if isinstance(value, Approval):
        return f"A call to {value.name} waits for approval."
    if isinstance(value, UnknownEffect):
        return f"The effect {value.key!r} was cut off, and may or may not have happened."
    if is_review(question):
        return str(value["swarm_pause"])
    return f"An agent asks: {value}"


def _failure(name: str, error_repr: str) -> str:
    """Say how a part of the run failed, from the exception's repr, which is all that a thread keeps."""
    cause = error_repr
    if found := _REPR.fullmatch(error_repr):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError):
            match found["kind"], ast.literal_eval(f"[{found['arguments']}]"):
                case "NodeTimeoutError", ["agent", _, _, float(seconds) | int(seconds)]:
                    return f"{name} took longer than its timeout of {seconds:g} s."
                case kind, [] | [""]:
                    return f"{name} failed with {kind}."
                case kind, [str(message)] | [int(), str(message)]:
                    cause = f"{kind}: {message}"
    full_stop = "" if cause.endswith((".", "?", "!")) else "."
    return f"{name} failed with {cause}{full_stop}"
