import hashlib
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agentcore import START, Attachment, ChatAgent, StateGraph, ToolCall, ToolError, Toolset, tool
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.store.memory import InMemoryStore
from agentcore.store.sqlite import SqliteStore
from agentcore.testing import MockModel
from agentcore_kits.artifacts import Artifact, ArtifactError, Artifacts

LARGE = "".join(f"Línea {number}\n" for number in range(10_000))


@pytest.fixture
def store():
    with SqliteStore(":memory:") as store:
        yield store


def journal_size(saver):
    return sum(len(record.body) for record in saver.read_records("t"))


def test_content_is_stored_once_under_its_digest(store):
    artifacts = Artifacts(store)
    text, data = artifacts.put("a b@c.txt", "é"), artifacts.put("copy", "é".encode(), "text/csv")

    assert text == Artifact("a b@c.txt", hashlib.sha256("é".encode()).hexdigest(), 2, "text/plain")
    assert (data.digest, data.media_type) == (text.digest, "text/csv")
    assert [item.key for item in store.search(("artifacts", "contents"))] == [text.digest]
    assert artifacts.read(text) == artifacts.read(str(text)) == "é".encode()


def test_every_version_stays_and_a_repeated_put_adds_none(store):
    artifacts = Artifacts(store)
    versions = [artifacts.put("report", str(number)) for number in range(15)]
    artifacts.put("report", "14")

    assert artifacts.versions("report") == versions and artifacts.get("report") == versions[-1]
    assert artifacts.read(artifacts.require("report", versions[0].digest)) == b"0"

    artifacts.put("report", "0")
    assert artifacts.versions("report") == [*versions[1:], artifacts.get("report")]


def test_writers_that_race_lose_no_version(store):
    with ThreadPoolExecutor(8) as pool:
        versions = set(pool.map(lambda number: Artifacts(store).put("report", str(number)), range(64)))
    assert set(Artifacts(store).versions("report")) == versions and len(versions) == 64


def test_what_is_missing_or_in_another_namespace_is_none_or_an_error(store):
    mine, theirs = Artifacts(store, ("ada",)), Artifacts(store, ("bob",)).put("report", "Bob's")
    assert mine.get("report") is None and mine.versions("report") == []
    with pytest.raises(ArtifactError, match="no artifact 'report'"):
        mine.read(theirs)
    with pytest.raises(ArtifactError, match="artifact:ID@DIGEST"):
        mine.read("report")


def test_damage_and_a_later_format_are_refused(store):
    artifacts = Artifacts(store)
    report = artifacts.put("report", "True")
    for item, complaint in (({"format": 1, "data": b"False"}, "damaged"), ({"format": 2}, "Upgrade")):
        store.put(("artifacts", "contents"), report.digest, item)
        with pytest.raises(ArtifactError, match=complaint):
            artifacts.read(report)


def test_what_cannot_be_stored_is_refused(store):
    with pytest.raises(ValueError, match="text or bytes"):
        Artifacts(store).put("rows", [1])
    with pytest.raises(ArtifactError, match="200 MiB"):
        Artifacts(store).put("huge", bytes(200 * 2**20 + 1))


def test_state_holds_the_reference_and_the_journal_stays_small(store):
    artifacts, saver, thread = Artifacts(store), InMemorySaver(), {"configurable": {"thread_id": "t"}}
    builder = StateGraph(dict).add_node("write", lambda state: {"report": artifacts.put("report", LARGE)})
    graph = builder.add_edge(START, "write").compile(saver)
    graph.invoke({}, thread)
    artifacts.put("report", "A later version")

    assert artifacts.read(graph.get_state(thread).values["report"]).decode() == LARGE
    assert journal_size(saver) < 2000


def export() -> str:
    return LARGE


async def aexport() -> str:
    return LARGE


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("function", [export, aexport])
async def test_a_message_holds_a_reference_by_which_the_model_reads_on(store, function, is_async):
    def read_on(request):
        [reference] = re.findall(r"artifact:\S+", request.messages[-1].text)
        return ToolCall(id="2", name="read_artifact", args={"reference": reference, "offset": 500})

    saver, model = InMemorySaver(), MockModel([ToolCall(id="1", name=function.__name__), read_on, "Read."])
    agent = ChatAgent(
        model, tools=[Artifacts(store).offload([function], max_output=1000)], checkpointer=saver
    )
    reply = await agent.achat("Export", thread="t") if is_async else agent.chat("Export", thread="t")

    assert reply.messages[1].text.startswith(LARGE[:500] + "\n[The first 500 of")
    assert reply.messages[3].text == f"{LARGE[500:1500]}\n[Go on at offset 1500 of {len(LARGE)}.]"
    assert journal_size(saver) < len(LARGE) / 4


def test_only_large_text_and_data_are_offloaded_and_tools_keep_their_options(store):
    events, artifacts, image = [], Artifacts(store), Attachment.from_bytes(b"GIF8" * 100)
    echo = tool(lambda value: value, name="echo", approve=True)
    given = Toolset([echo], on_open=lambda: events.append("open"), on_close=lambda: events.append("close"))
    with artifacts.offload(given, max_output=20) as tools:
        echo = tools.get("echo")
        assert echo.needs_approval
        assert [echo(value) for value in ("Short", {"a": 1}, [image])] == ["Short", {"a": 1}, [image]]
        assert [*echo(iter("ab"))] == ["a", "b"]
        assert "artifact:echo@" in echo([*range(100)])
    assert json.loads(artifacts.read(artifacts.require("echo"))) == [*range(100)]
    assert events == ["open", "close"]


def test_an_offloaded_generator_runs(store):
    async def send():
        yield "Sent."

    assert Artifacts(store).offload([send], max_output=20).get("send").run({}) == ["Sent."]


def test_a_failing_store_does_not_make_a_tool_that_ran_look_failed(caplog):
    class Full(InMemoryStore):
        def batch(self, ops):
            raise OSError("No space left")

    assert Artifacts(Full()).offload([export]).get("export")() == LARGE
    assert "OSError" in caplog.text


def test_the_model_is_told_why_it_cannot_read_something(store):
    artifacts = Artifacts(store)
    read, text = artifacts.offload([]).get("read_artifact"), str(artifacts.put("text", "abc"))
    assert read(text, 1) == "bc"
    for reference, offset, complaint in (
        ("text", 0, "whole reference"),
        (text, -1, "from 0 to 3"),
        (str(artifacts.put("image", b"\xff")), 0, "not text"),
    ):
        with pytest.raises(ToolError, match=complaint):
            read(reference, offset)


def test_artifacts_and_references_of_format_1_are_read(tmp_path):
    path = shutil.copy(Path(__file__).parent / "fixtures/artifacts-1.db", tmp_path)
    with SqliteStore(path) as store, SqliteSaver(path) as saver:
        artifacts, state = Artifacts(store), saver.read_thread("t").values
        assert [*map(artifacts.read, artifacts.versions("report.txt"))] == [b"Draft", b"Final"]
        assert state["report"] == artifacts.get("report.txt")
        assert artifacts.read(state["text"]) == b"Final"


def test_a_stores_name_is_refused():
    with pytest.raises(TypeError, match="SqliteStore"):
        Artifacts("sqlite:artifacts.db")
