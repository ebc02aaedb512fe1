"""Whatever was done to a random program's thread, unchanged code replays it."""

import warnings

import pytest

pytest.importorskip("langgraph", reason="The generator's engines need LangGraph, which needs Python 3.11.")

from .engines import Engine
from .generator import Generator

RARE_SEEDS = (105, 109, 115, 151, 196, 252, 301, 365, 1336)
"""Commands in mid-step and on forks, edits inside subgraphs, and a session below a called subgraph."""


def test_unchanged_code_never_departs():
    steps = 0
    for seed in (*range(100), *RARE_SEEDS):
        generator = Generator(seed)
        graph = generator.graph()
        if not graph.checkpointer:
            continue
        engine = Engine("agentcore", graph)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for operation in generator.script(graph, lambda engine=engine: engine.sight):
                engine.perform(operation.source(graph))
        if engine.sight.history:
            engine.program.outage = False
            replay = engine.program.graph.replay(engine.program.thread)
            assert replay.departure is None, f"Seed {seed}"
            steps += replay.steps
    assert steps > 100
