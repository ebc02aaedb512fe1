"""A result that is cut is kept whole in its thread's journal."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from agentcore import ChatAgent, ContextWindow, Middleware, ToolCall
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.graph.message import RemoveMessage
from agentcore.testing import MockModel
from agentcore_memory import result_tools

FIXTURE = Path(__file__).parent / "fixtures" / "memory-1.db"
LOG = "".join(f"line {number} is fine\n" for number in range(3000)) + "An ERROR (a.*b) in é\ud800\0 the end"


def log() -> str:
    return LOG


def id_in(message):
    return re.search(r'read_result or search_result with the id "(\w+)"', message.text)[1]


def agent_on(checkpointer, model, **options):
    return ChatAgent(
        model, tools=[log, "results:"], max_tool_output=100, checkpointer=checkpointer, **options
    )


@pytest.fixture
def db(tmp_path):
    return f"sqlite:{tmp_path}/chats.db"


@pytest.mark.parametrize("database", ["db", "postgres_url"])
def test_all_of_it_can_be_read_after_a_restart(model, request, database):
    spec = request.getfixturevalue(database)
    with agent_on(spec, model) as agent:
        cut = model.result_of(agent, "log", {}, thread="t")
    assert cut.text.endswith(f"]\n{LOG[:100]}\n[{len(LOG) - 100} more characters are left out.]")
    read = ""
    with agent_on(spec, model) as agent:
        while len(read) < len(LOG):
            part = model.result_of(agent, "read_result", {"id": id_in(cut), "start": len(read)}, thread="t")
            read += part.text.rpartition("\n[")[0]
        assert agent.graph.checkpointer.verify("t")
    assert read == LOG
    assert part.text.endswith("That is the end.]")


@pytest.mark.parametrize("thread", [None, "t"])
async def test_it_is_searched_in_the_same_turn(db, thread):
    def search(request):
        args = {"id": id_in(request.messages[-1]), "text": "error (A.*B)"}
        return ToolCall(id="2", name="search_result", args=args)

    with agent_on(db, MockModel([ToolCall(id="1", name="log"), search, "Found."])) as agent:
        reply = await agent.achat("Any errors?", thread=thread)
        assert not thread or agent.graph.replay({"configurable": {"thread_id": thread}})
    assert reply.messages[3].text.startswith(f"At {LOG.index('ERROR')}: ")


def test_its_id_still_shows_when_a_window_shortens_it(model):
    agent = ChatAgent(model, tools=[log, "results:"], window=ContextWindow(2000))
    cut = model.result_of(agent, "log", {}, thread="t")
    shown = model.requests[-1].messages[-1]
    assert len(shown.text) < len(cut.text)
    assert id_in(shown) == id_in(cut)


def test_each_call_gives_at_most_a_page(model):
    agent = ChatAgent(model, tools=[log, result_tools(page=500)], max_tool_output=100)
    id = id_in(model.result_of(agent, "log", {}, thread="t"))

    def call(name, **args):
        return model.result_of(agent, name, {"id": id, **args}, thread="t").text

    assert call("read_result", length=10**9).startswith(LOG[:500] + "\n[Characters 0 to 500 of ")
    assert call("read_result", start=-7).startswith("the end\n[")
    assert call("read_result", start=10**30).startswith(f"Error: The result has {len(LOG)} characters")
    *matches, more = call("search_result", text="fine").split("\n")
    assert (len(matches), more) == (2, f"[For more matches, pass start={LOG.index('fine', 30)}.]")
    assert call("search_result", text="fine", start=10**30) == "It was not found."
    assert call("search_result", text="").startswith("Error")


def test_it_belongs_to_its_thread_and_goes_with_it(model, db, tmp_path):
    with agent_on(db, model) as agent:
        id = id_in(model.result_of(agent, "log", {}, thread="t"))
        agent.graph.checkpointer.export_thread("t", tmp_path / "t.jsonl")

        def is_readable(thread, id=id):
            return (
                model.result_of(agent, "read_result", {"id": id, "length": 9}, thread=thread).status
                != "error"
            )

        assert [is_readable(thread) for thread in ("t", "other", None)] == [True, False, False]
        assert not is_readable("t", id="\0'")
        agent.graph.checkpointer.delete_thread("t")
        assert not any(b"line 2999" in file.read_bytes() for file in tmp_path.glob("chats.db*"))
        assert not is_readable("t")
        agent.graph.checkpointer.delete_thread("t")
        agent.graph.checkpointer.import_thread(tmp_path / "t.jsonl")
        assert is_readable("t")


def copies_in(saver, thread="t"):
    return sum(record.body.count(b"line 2999") for record in saver.read_records(thread))


def test_it_is_stored_once_and_no_later_turn_reads_it(model):
    class Watched(InMemorySaver):
        has_read_it = False

        def scan_records(self, *arguments):
            for record in super().scan_records(*arguments):
                self.has_read_it |= b"line 2999" in record.body
                yield record

    agent = agent_on(saver := Watched(), model)
    model.result_of(agent, "log", {}, thread="t")
    for number in range(30):
        agent.chat(f"Hi {number}", thread="t")
    assert len(list(agent.graph.get_state_history({"configurable": {"thread_id": "t"}}))) > 30
    assert (copies_in(saver), saver.has_read_it) == (1, False)


def test_an_agent_without_the_tools_keeps_nothing(model):
    agent = ChatAgent(model, tools=[log], max_tool_output=100, checkpointer=(saver := InMemorySaver()))
    assert model.result_of(agent, "log", {}, thread="t").text.endswith("left out.]")
    assert copies_in(saver) == 0


def test_pruning_keeps_it_while_the_conversation_names_it(model):
    agent = agent_on(saver := InMemorySaver(), model)
    cut = model.result_of(agent, "log", {}, thread="t")
    assert saver.prune_thread("t")
    assert (copies_in(saver), bool(saver.verify("t"))) == (1, True)
    assert agent.chat("Hi", thread="t").text == "OK"
    agent.graph.update_state(
        {"configurable": {"thread_id": "t"}}, {"messages": [RemoveMessage(cut.id)]}, "model"
    )
    saver.prune_thread("t")
    assert copies_in(saver) == 0


def test_what_middleware_has_removed_cannot_be_read_back(model):
    class Redact(Middleware):
        def around_tool(self, call, proceed, turn):
            result = proceed(call)
            return (
                replace(result, content=result.text.replace("ERROR", "*****"))
                if call.name == "log"
                else result
            )

    agent = agent_on(None, model, middleware=[Redact()])
    id = id_in(model.result_of(agent, "log", {}, thread="t"))
    assert "An ***** " in model.result_of(agent, "read_result", {"id": id, "start": -50}, thread="t").text


def test_one_that_is_stored_in_format_2_is_read(model, tmp_path):
    with SqliteSaver(shutil.copy(FIXTURE, tmp_path)) as saver:
        agent = agent_on(saver, model)
        id = id_in(agent.history("t")[2])
        read = model.result_of(agent, "read_result", {"id": id, "start": -8}, thread="t")
    assert read.text.startswith("The end.\n[Characters 600 to 608 of 608.")
