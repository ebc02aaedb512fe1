"""A state that only grows is rebuilt from a bounded number of deltas."""

import operator
from typing import Annotated, TypedDict

from agentcore._journal.log.history import CheckpointReader
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph import START, StateGraph


class Notes(TypedDict):
    notes: Annotated[list[str], operator.add]


def test_many_small_deltas_end_in_a_snapshot_also_across_restarts(tmp_path, monkeypatch):
    monkeypatch.setattr("agentcore._journal.values.images._SHORT_CHAIN", 20)
    builder = StateGraph(Notes).add_node("note", lambda state: {"notes": ["done"]}).add_edge(START, "note")
    written = []
    for turn in range(30):
        written += [f"{turn} {'x' * 300}", "done"]
        with SqliteSaver(tmp_path / "notes.db") as saver:
            builder.compile(saver).invoke({"notes": written[-2:-1]}, {"configurable": {"thread_id": "t"}})

    with SqliteSaver(tmp_path / "notes.db") as saver:
        snapshots = [each.ordinal for each in CheckpointReader(saver, "t", "") if each.is_snapshot]
        assert snapshots == [85, 64, 43, 22, 1]
        assert saver.read_thread("t").values == {"notes": written}
        assert saver.read_thread("t", with_values=False).values == {}
        [last] = saver.read_steps("t", limit=1).steps
        assert (last.read_values("notes"), last.read_values("other")) == ({"notes": written}, {})
