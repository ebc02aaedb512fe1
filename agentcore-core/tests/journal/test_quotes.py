"""A large value is stored once on its way into the state."""

import operator
import random
import shutil
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore import Attachment, Capabilities, ChatAgent, Model
from agentcore._journal.values.deltas import LARGE
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import START, StateGraph

THREAD = {"configurable": {"thread_id": "t"}}


class Pile(TypedDict):
    items: Annotated[list, operator.add]


def noise(seed, size=LARGE):
    return random.Random(seed).randbytes(size)


def stored_bytes(saver):
    return sum(len(record.body) for record in saver.read_records("t"))


def piling(saver):
    """Large values come from the input, from two parallel tasks, and from a step's only task."""
    builder = StateGraph(Pile)
    for name in ("left", "right", "last"):
        builder.add_node(name, lambda state, *, name=name: {"items": [noise(name)]})
    builder.add_edge(START, "left").add_edge(START, "right").add_edge(["left", "right"], "last")
    return builder.compile(saver)


PILE = list(map(noise, ["input", "left", "right", "last"]))


def test_attachments_are_stored_once(tmp_path):
    class Terse(Model):
        capabilities = Capabilities(files=True)

        def generate(self, request):
            yield "Noted."

    files = [Attachment.from_bytes(noise(seed, 300_000), "application/pdf") for seed in range(4)]
    with SqliteSaver(tmp_path / "db") as saver, SqliteSaver(tmp_path / "db") as reader:
        agent = ChatAgent(Terse(), checkpointer=saver)
        agent.chat("Read this", thread="t", attachments=files[:1])
        agent.chat("And these", thread="t", attachments=files[1:])
        assert stored_bytes(saver) < 1.05 * sum(len(file.url) for file in files)
        assert ChatAgent(Terse(), checkpointer=reader).history("t") == agent.history("t")


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_inputs_and_writes_are_stored_once_and_outlast_forks_and_pruning(tmp_path, durability):
    with SqliteSaver(tmp_path / "db") as saver:
        piling(saver).invoke({"items": PILE[:1]}, THREAD, durability=durability)
        assert stored_bytes(saver) < (4.1 if durability == "async" else 5.1) * LARGE
    with SqliteSaver(tmp_path / "db") as saver:
        graph = piling(saver)
        assert graph.replay(THREAD).departure is None
        *_, first = graph.get_state_history(THREAD)
        assert graph.invoke(None, first.config) == {"items": PILE}
        saver.prune_thread("t")
    with SqliteSaver(tmp_path / "db") as saver:
        assert piling(saver).get_state(THREAD).values == {"items": PILE}


block = st.sampled_from([noise(1, 40_000), noise(2, 70_000), bytes(50_000), b"ab" * 30_000, b"x", b""])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(block, max_size=5), st.lists(block, max_size=5))
def test_a_reducer_may_make_anything_of_what_it_is_given(tmp_path_factory, given, kept):
    class Mixed(TypedDict):
        data: Annotated[bytes, lambda old, new: b"".join(kept)]

    path = tmp_path_factory.mktemp("quotes") / "db"
    builder = StateGraph(Mixed).add_node("idle", lambda state: None).add_edge(START, "idle")
    with SqliteSaver(path) as saver, SqliteSaver(path) as reader:
        state = builder.compile(saver).invoke({"data": b"".join(given)}, THREAD)
        assert builder.compile(reader).get_state(THREAD).values == state


def test_the_fixture_opens(tmp_path):
    with SqliteSaver(shutil.copy(Path(__file__).parent / "fixtures/quotes-v2.db", tmp_path)) as saver:
        states = [each.values["items"] for each in piling(saver).get_state_history(THREAD)]
        assert states == [PILE, PILE[:3], PILE[:1], []]
