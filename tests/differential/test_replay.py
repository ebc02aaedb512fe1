"""Whatever was done to a random program's thread, unchanged code replays it."""

import warnings
from dataclasses import dataclass, replace

import pytest

pytest.importorskip("langgraph", reason="The generator's engines need LangGraph, which needs Python 3.11.")

from .engines import Engine
from .generator import Generator
from .operations import Call, Command

RARE_SEEDS = (105, 109, 115, 151, 168, 196, 252, 301, 311, 365, 986, 1336, 1870, 2199)
"""Commands in mid-step and on forks, edits inside subgraphs, and sessions that an edit or a fork overtook."""


@dataclass(frozen=True)
class Statement:
    """An operation that only AgentCore is asked to do."""

    text: str

    def source(self, graph):
        return self.text


class SessionGenerator(Generator):
    """Its programs are full of persistent subgraphs that ask, and its users keep editing and going back."""

    def _graph(self, prefix, parent_names):
        graph = super()._graph(prefix, parent_names)
        return replace(graph, checkpointer=self.choice([True, True, True, None]))

    def _node(self, names, index, schema, parent_names):
        node, depth = super()._node(names, index, schema, parent_names), names[index].count("_")
        if node.subgraph:
            return node
        if self.chance((0.4, 0.15, 0)[depth]):
            return replace(node, subgraph=self._graph(f"{node.name}_", names), calls=self.choice([1, 1, 2]))
        return replace(node, questions=self.choice([1, 1, 2])) if depth and self.chance(0.3) else node

    def script(self, graph, look):
        for operation in super().script(graph, look):
            yield operation
            if look().history and self.chance(0.5):
                yield self._detour(graph, look())
        # Only a step that has ended is replayed.
        for _ in range(6):
            if (state := look().state) and state.tasks:
                answers = tuple(range(len(state.interrupts)))
                yield Call(Command("last", answers) if answers else None, limit=4)

    def _detour(self, graph, sight):
        older = self.randrange(len(sight.history))
        session = self.choice([node.name for node in graph.nodes if node.subgraph] or graph.names)
        inside = f"{{'configurable': {{'thread_id': 't', 'checkpoint_ns': {session!r}}}}}"
        answers = f"{{each.id: 'late' for each in graph.get_state(checkpoint({older})).interrupts}}"
        fork_inside = f"list(graph.get_state_history(inside({session!r})))[{self.randrange(3)}].config"
        return self.choice(
            [
                self._edit(graph, sight),
                self._call(graph, self._command(graph)),
                self._call(graph, None, at=len(sight.history) - 1),
                self._call(graph, None, at=older),
                Statement(
                    f"graph.invoke(Command(resume={answers}), checkpoint({older}) | {{'recursion_limit': 9}})"
                ),
                Statement(f"graph.update_state({inside}, {{'total': 7}})"),
                Statement(f"graph.invoke(None, {fork_inside} | {{'recursion_limit': 9}})"),
                Statement("graph.checkpointer.prune_thread('t')"),
            ]
        )


def replay_of(generator):
    """None if the program leaves no thread."""
    graph = generator.graph()
    if not graph.checkpointer:
        return None
    engine = Engine("agentcore", graph)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for operation in generator.script(graph, lambda: engine.sight):
            engine.perform(operation.source(graph))
    engine.program.outage = False
    return engine.program.graph.replay(engine.program.thread) if engine.sight.history else None


@pytest.mark.parametrize(
    ("generator", "seeds"),
    [(Generator, (*range(100), *RARE_SEEDS)), (SessionGenerator, (*range(25), 387, 664, 1485))],
)
def test_unchanged_code_never_departs(generator, seeds):
    steps = 0
    for seed in seeds:
        if replay := replay_of(generator(seed)):
            assert replay.departure is None, f"Seed {seed}"
            steps += replay.steps
    assert steps > 50
