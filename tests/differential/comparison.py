"""Plays a case on both engines, one operation at a time, until they disagree."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field

from . import differences
from .engines import Engine, Oracle, plain
from .generator import Generator
from .operations import Call, Case
from .ordering import in_rounds
from .turns import Turn


@dataclass(frozen=True)
class Disagreement:
    path: tuple
    """Where it is in the last operation's Sight."""
    langgraph: object
    agentcore: object


@dataclass
class Verdict:
    case: Case
    """As far as it was played."""
    turns: list[Turn] = field(default_factory=list)
    """The operations on which the engines agreed."""
    left_out: set = field(default_factory=set)
    """The rules of `differences` that applied."""
    disagreement: Disagreement | None = None


def play_seed(seed):
    generator = Generator(seed)
    graph = generator.graph()
    oracle = Oracle(graph)
    return _play(graph, generator.script(graph, lambda: oracle.sight), oracle)


def play(case):
    return _play(case.graph, case.script, Oracle(case.graph))


def _play(graph, script, oracle):
    subject, verdict = Engine("agentcore", graph), Verdict(Case(graph, ()))
    for operation in script:
        turn = Turn(graph, operation, tuple(verdict.turns), oracle.sight)
        if skip := differences.first("skip", turn):
            verdict.left_out.add(skip)
            continue
        verdict.case = Case(graph, (*verdict.case.script, operation))
        source = operation.source(graph)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            turn.after, ours = oracle.perform(source), subject.perform(source)
        turn.tasks = oracle.tasks
        if cut := differences.first("cut", turn):
            verdict.left_out.add(cut)
            break
        if last := differences.first("last", turn):
            verdict.left_out.add(last)
        expected, actual = (
            _comparable(sight.without_thread() if last else sight, turn) for sight in (turn.after, ours)
        )
        verdict.left_out.update(mask for mask in differences.RULES["mask"] if mask(turn, expected, actual))
        verdict.disagreement = _first_difference(expected, actual, ())
        if verdict.disagreement:
            break
        verdict.turns.append(turn)
        if last:
            break
    return verdict


def _comparable(sight, turn):
    ids = (snapshot.config["configurable"]["checkpoint_id"] for snapshot in sight.history)
    checkpoints = {id: f"checkpoint({index})" for index, id in enumerate(ids)}
    call = turn.operation
    rounds = in_rounds(sight.out, call, turn.tasks) if isinstance(call, Call) and call.modes else [sight.out]
    return {
        "error": plain(sight.error, checkpoints),
        "ran": sorted(plain(sight.ran, checkpoints), key=repr),
        "out": [chunk for chunks in plain(rounds, checkpoints) for chunk in sorted(chunks, key=repr)],
        "unreadable": plain(sight.unreadable, checkpoints),
        "state": plain(sight.state, checkpoints),
        "history": plain(sight.history, checkpoints),
    }


def _first_difference(expected, actual, path):
    if expected == actual:
        return None
    if type(expected) is type(actual) is dict and expected.keys() == actual.keys():
        keys = expected
    elif (
        type(expected) is type(actual) and isinstance(actual, (list, tuple)) and len(expected) == len(actual)
    ):
        keys = range(len(expected))
    else:
        return Disagreement(path, expected, actual)
    return next(filter(None, (_first_difference(expected[key], actual[key], (*path, key)) for key in keys)))
