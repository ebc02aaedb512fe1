"""A quick share of the differential test, and proof that it notices a broken rule."""

import pytest

pytest.importorskip("langgraph", reason="LangGraph, the oracle, is not installed. It needs Python 3.11.")

from agentcore._runtime.recording import opening
from agentcore.graph import StateGraph
from agentcore.graph.state import CompiledStateGraph

from .comparison import play, play_seed
from .shrinking import reproduction, shrink

SEEDS = range(120)


def test_both_engines_agree():
    for seed in SEEDS:
        verdict = play_seed(seed)
        assert not verdict.disagreement, f"Seed {seed}:\n{reproduction(shrink(verdict))}"


def join_does_not_wait(patch):
    add_edge = StateGraph.add_edge

    def add_plain_edges(self, sources, target):
        for source in [sources] if isinstance(sources, str) else sources:
            add_edge(self, source, target)

    patch.setattr(StateGraph, "add_edge", add_plain_edges)


def deferred_node_does_not_wait(patch):
    add_node = StateGraph.add_node
    patch.setattr(
        StateGraph, "add_node", lambda self, name, action, defer=False: add_node(self, name, action)
    )


def recursion_limit_allows_one_step_more(patch):
    invoke = CompiledStateGraph.invoke

    def invoke_longer(self, input, config=None, **options):
        config = config and {**config, "recursion_limit": config["recursion_limit"] + 1}
        return invoke(self, input, config, **options)

    patch.setattr(CompiledStateGraph, "invoke", invoke_longer)


def finished_sibling_runs_again(patch):
    patch.setattr(opening, "recall", lambda *arguments, **keywords: None)


def persistent_subgraph_forgets(patch):
    patch.setattr(opening, "session_head", lambda *arguments: None)


@pytest.mark.parametrize(
    "break_rule",
    [
        join_does_not_wait,
        deferred_node_does_not_wait,
        recursion_limit_allows_one_step_more,
        finished_sibling_runs_again,
        persistent_subgraph_forgets,
    ],
)
def test_a_broken_rule_is_caught(break_rule, monkeypatch):
    with monkeypatch.context() as patch:
        break_rule(patch)
        caught = next((verdict for verdict in map(play_seed, SEEDS) if verdict.disagreement), None)

    assert caught
    assert not play(caught.case).disagreement  # The broken rule was the cause.


def test_a_disagreement_shrinks_to_a_short_program(monkeypatch):
    join_does_not_wait(monkeypatch)
    caught = next(verdict for verdict in map(play_seed, SEEDS) if verdict.disagreement)

    small = shrink(caught)

    assert len(small.case.script) == 1
    assert len(list(small.case.graph.walk())) <= 4
    assert "add_edge([" in reproduction(small)
