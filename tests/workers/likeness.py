"""Plays a random graph and script in this process and on workers, and compares all that a user can see."""

import warnings
from dataclasses import replace

from agentcore.errors import ResumeError

from ..differential.engines import Engine, plain
from ..differential.operations import Call
from .random_graphs import graph_of

LIMITS = ("Workers do not answer at", "Several tasks are about to run")


def compare(seed, dispatch, *, shares_memory):
    """`dispatch` puts a compiled graph on workers. Returns how many operations were compared."""
    generator, graph = graph_of(seed)
    if may_race(graph):
        return 0
    local, remote = Engine("agentcore", graph), Engine("agentcore", graph)
    remote.program.graph, compared = dispatch(remote.program.graph), 0
    for operation in generator.script(graph, lambda: local.sight):
        if isinstance(operation, Call):
            # Workers save every step. The siblings of a failed task finish, as in a sync run of the root.
            has_outage = operation.outage and shares_memory and not (graph.is_async or graph.graphs()[1:])
            operation = replace(operation, durability=None, is_async=False, outage=has_outage)
        source = operation.source(graph)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected, actual = local.perform(source), remote.perform(source)
        if isinstance(actual.error, ResumeError) and str(actual.error).startswith(LIMITS):
            break
        if expected.error and graph.is_async:
            assert type(actual.error) is type(expected.error), (seed, source)
            break
        seen = [_seen(engine, shares_memory) for engine in (local, remote)]
        for part in seen[0]:
            assert seen[1][part] == seen[0][part], (seed, part, source, actual.error)
        compared += 1
    return compared


def may_race(graph):
    """Only as a node of the root does a session make its callers take turns."""
    return any(
        node.subgraph and node.subgraph.checkpointer and (node.calls or node not in graph.nodes)
        for node in graph.walk()
    )


def _seen(engine, shares_memory):
    sight = engine.sight
    ids = (snapshot.config["configurable"]["checkpoint_id"] for snapshot in sight.history)
    checkpoints = {id: f"checkpoint({index})" for index, id in enumerate(ids)}
    saver = engine.program.graph.checkpointer
    return {
        "error": plain(sight.error, checkpoints),
        "ran": shares_memory and sorted(plain(sight.ran, checkpoints), key=repr),
        "out": sorted(plain(sight.out, checkpoints), key=repr),  # Parallel tasks' chunks come in any order.
        "state": plain(sight.state, checkpoints),
        "history": plain(sight.history, checkpoints),
        "proof": sight.history and saver.verify("t").proof,
        "status": sight.history and saver.get_thread("t").status,
    }
