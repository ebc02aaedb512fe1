"""Says in a sentence why a run stands where it does."""

from __future__ import annotations

import ast
import re
from contextlib import suppress

from agentcore import Approval
from agentcore.types import Interrupt, StateSnapshot, UnknownEffect

from ._graph.review import is_review

_REPR = re.compile(r"(\w+)\((.*)\)", re.DOTALL)
_STAGES = {
    "begin": "The start",
    "classify": "The classifier",
    "plan": "The architect",
    "review": "The review before a superstep",
    "barrier": "The barrier after a superstep",
}


def why_it_waits(questions: tuple[Interrupt, ...]) -> str:
    return " ".join(map(_describe, questions)) or "It was paused from outside the swarm, as by its runtime."


def why_it_failed(snapshot: StateSnapshot, error: Exception | None) -> str:
    """A thread keeps only its tasks' errors. Any other is known to the call that met it."""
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
    return str(value["swarm_pause"]) if is_review(question) else f"An agent asks: {value}"


def _failure(name: str, error: str) -> str:
    """`error` is an exception's repr."""
    if found := _REPR.fullmatch(error):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError):
            match found[1], ast.literal_eval(f"[{found[2]}]"):
                case "NodeTimeoutError", ["agent", _, _, float(seconds) | int(seconds)]:
                    return f"{name} took longer than its timeout of {seconds:g} s."
                case kind, [] | [""]:
                    return f"{name} failed with {kind}."
                case kind, [str(message)] | [int(), str(message)]:
                    error = f"{kind}: {message}"
    return f"{name} failed with {error}" + "." * (not error.endswith((".", "?", "!")))
