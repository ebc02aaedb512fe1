"""A server's questions, as interrupts."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from agentcore import ChatAgent, ToolCall, ToolContext, ToolError, tool
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import JournalError, ResumeError
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.prebuilt import ToolNode
from agentcore.testing import MockModel
from agentcore.types import Command
from agentcore_mcp import Elicitation, _rounds, mcp_tools

KEY = "k" * 32
FIXTURE = Path(__file__).parent / "fixtures" / "question-1.jsonl"
EMAIL = {"email": "ada@example.com"}
PAID = "Paid. Receipt: ada@example.com."


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def connect(host, load):
    """Starts a new server, and gives its tools."""
    box_office = load("box_office").box_office
    opened = []

    def connect(key=None, wrap=lambda app: app):
        opened.append(mcp_tools(host(lambda _: wrap(box_office(key).streamable_http_app())) + "/mcp"))
        opened[-1].open()
        return opened[-1]

    yield connect
    for tools in opened:
        tools.close()


@pytest.fixture(scope="module")
def office(connect):
    return connect(KEY)


@pytest.fixture(scope="module")
def restarted(connect):
    """A server that knows nothing of the other's calls."""
    return connect()


def clerk(request):
    """Calls the tools that the user names, and then repeats the last result."""
    last = request.messages[-1]
    if last.role != "user" or last.text == "Never mind":
        return last.text
    calls = enumerate(last.text.split())
    return [
        ToolCall(id=str(at), name=name, args={"show": "Cats"} if name == "book" else {}) for at, name in calls
    ]


def agent_with(tools, checkpointer="sqlite:chats.db", approve=False):
    return ChatAgent(MockModel(clerk), tools=[tools.override(approve=approve)], checkpointer=checkpointer)


def answering(reply, answer):
    return Command(resume={reply.interrupts[0].id: answer})


def deeds():
    return Path("deeds.txt").read_text().splitlines() if Path("deeds.txt").exists() else []


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("answer", "action", "text"),
    [(EMAIL, "accept", PAID), *((each, each, f"Paid. Receipt: {each}.") for each in ("decline", "cancel"))],
)
def test_another_agent_goes_on_with_the_answer_and_nothing_runs_twice(office, is_async, answer, action, text):
    def send(message):
        with agent_with(office, approve=True) as agent:
            return (
                asyncio.run(agent.achat(message, thread="t")) if is_async else agent.chat(message, thread="t")
            )

    paused = send(send("pay").pending[0].approved())
    [question] = paused.interrupts
    assert (question.value.tool, question.value.message) == ("pay", "Where to?")
    assert question.response_schema["anyOf"] == [question.value.form, {"enum": ["decline", "cancel"]}]
    assert (paused.unknown, deeds()) == ((), ["charged"])

    reply = send(answering(paused, answer))
    assert (reply.text, reply.unknown, reply.pending) == (text, (), ())
    assert deeds() == ["charged", f"receipt {action}"]
    with pytest.raises(ResumeError):
        send(answering(paused, answer))
    with agent_with(office, approve=True) as agent:
        assert agent.graph.replay({"configurable": {"thread_id": "t"}}).departure is None
    assert len(deeds()) == 2


def test_an_answer_that_does_not_fit_leaves_the_question_open(office):
    misfits = [
        ({}, "count: missing"),
        ({"count": 0}, "count: should satisfy minimum: 1"),
        ({"count": 2, "isle": True}, "no field 'isle'"),
        ({"count": float("nan")}, "finite number"),
        ({"count": {"adults": 2}}, "finite number"),
        (True, "a dict of its fields"),
    ]
    with agent_with(office, approve=True) as agent:
        paused = agent.approve(agent.chat("book", thread="t").pending[0])
        for answer, reason in misfits:
            with pytest.raises(ResumeError, match=reason):
                agent.chat(answering(paused, answer), thread="t")
        assert agent.unknown("t") == ()
        assert agent.chat(answering(paused, {"count": 2}), thread="t").text == "Booked 2 for Cats."
    assert deeds() == ["booked 2"]


def test_each_round_of_several_questions_is_sent_once(office):
    asked = []
    with agent_with(office) as agent:
        reply = agent.chat("join", thread="t")
        while reply.interrupts:
            asked.append((reply.interrupts[0].value.message, reply.interrupts[0].value.url))
            reply = agent.chat(answering(reply, "accept"), thread="t")
    assert sorted(asked, key=str) == [
        ("Read.", "https://club.example/terms"),
        ("Sure?", None),
        ("Sure?", None),
    ]
    assert reply.text == "Joined: accept."
    assert deeds() == ["None", "first", "waiting", "last"]


def test_calls_beside_a_question_run_once(office):
    with agent_with(office) as agent:
        reply = agent.chat("tip pay book", thread="t")
        answers = {"pay": EMAIL, "book": {"count": 1}}
        for question in reply.interrupts:
            reply = agent.chat(Command(resume={question.id: answers[question.value.tool]}), thread="t")
    assert reply.text == "Booked 1 for Cats."
    assert sorted(deeds()) == ["booked 1", "charged", "receipt accept", "tipped"]


def test_a_tool_that_makes_two_calls_does_not_repeat_the_first(office):
    @tool
    def settle(call: ToolContext) -> str:
        """Tip, and then pay."""
        return f"{office.get('tip').run({}, call)} {office.get('pay').run({}, call)}"

    with ChatAgent(MockModel(clerk), tools=[settle]) as agent:
        assert (
            agent.chat(answering(agent.chat("settle", thread="t"), EMAIL), thread="t").text
            == f"Tipped. {PAID}"
        )
    assert deeds() == ["tipped", "charged", "receipt accept"]


def test_an_inner_agents_question_pauses_the_outer_one(office):
    inner = ChatAgent(
        MockModel(clerk), tools=[office.override(approve=False)], name="desk", description="Sells."
    )
    model = MockModel([ToolCall(id="1", name="desk", args={"request": "pay"}), "Done."])
    with inner, ChatAgent(model, tools=[inner.as_tool()]) as outer:
        *_, paused = outer.stream("Pay", thread="t")
        reply = outer.chat(answering(paused, EMAIL), thread="t")
    assert (reply.messages[1].text, reply.unknown) == (PAID, ())
    assert deeds() == ["charged", "receipt accept"]


def test_a_graphs_tool_node_pauses_too(office):
    node = ToolNode([office.override(approve=False).get("pay")])
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile("memory:")
    thread = {"configurable": {"thread_id": "t"}}
    call = {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "name": "pay", "args": {}}]}
    graph.invoke({"messages": [call]}, thread)
    with pytest.raises(ResumeError):
        graph.invoke(Command(resume={"email": 7}), thread)
    assert graph.invoke(Command(resume=EMAIL), thread)["messages"][-1].content == PAID
    assert deeds() == ["charged", "receipt accept"]


def test_a_new_message_withdraws_the_question_and_no_outcome_is_unknown(office):
    with agent_with(office) as agent:
        agent.chat("pay", thread="t")
        reply = agent.chat("Never mind", thread="t")
        assert reply.unknown == ()
        assert "What it had done by then stands" in agent.history("t")[2].text
    assert deeds() == ["charged"]


def test_a_refused_answer_does_not_let_an_action_begin_twice_unasked(office):
    with agent_with(office.override("pay", once_per=lambda args: "the bill")) as agent:
        paused = agent.chat("pay", thread="t")
        with pytest.raises(ResumeError):
            agent.chat(answering(paused, {"email": 7}), thread="t")
        agent.chat("Never mind", thread="t")
        assert "may have done it" in agent.chat("pay", thread="t").pending[0].note
    assert deeds() == ["charged"]


def test_a_forgotten_call_that_is_safe_starts_again_with_its_answer(office, restarted):
    with agent_with(office) as before, agent_with(restarted) as after:
        assert after.chat(answering(before.chat("quote", thread="t"), {"count": 2}), thread="t").text == "40"


@pytest.mark.parametrize(
    ("verdict", "text", "done"),
    [("accept", PAID, ["charged", "charged", "receipt accept"]), ("decline", "not to go on", ["charged"])],
)
def test_any_other_starts_again_only_if_the_user_says_so(office, restarted, verdict, text, done):
    with agent_with(office) as before, agent_with(restarted) as after:
        paused = after.chat(answering(before.chat("pay", thread="t"), EMAIL), thread="t")
        assert "may then happen twice" in paused.interrupts[0].value.message
        assert deeds() == ["charged"]
        reply = after.chat(answering(paused, verdict), thread="t")
    assert text in reply.text
    assert (reply.unknown, deeds()) == ((), done)


def test_a_forgotten_call_that_was_declined_just_ends(office, restarted):
    with agent_with(office) as before, agent_with(restarted) as after:
        assert (
            "not to go on"
            in after.chat(answering(before.chat("book", thread="t"), "cancel"), thread="t").text
        )
    assert deeds() == []


def test_an_answer_is_not_sent_to_a_server_that_would_take_it_for_a_new_call(office, connect, older):
    with agent_with(office) as before, agent_with(connect(KEY, older)) as after:
        paused = after.chat(answering(before.chat("pay", thread="t"), EMAIL), thread="t")
    assert "Start the call again" in paused.interrupts[0].value.message
    assert deeds() == ["charged"]


def test_an_older_server_is_not_invited_to_ask_and_is_refused_if_it_does(connect, older):
    with agent_with(connect(KEY, older)) as agent:
        reply = agent.chat("haggle", thread="t")
    assert "Elicitation not supported" in reply.text
    assert (reply.interrupts, reply.unknown, deeds()) == ((), (), ["not invited"])


@pytest.mark.parametrize(("name", "arguments"), [("book", {"show": "Cats"}), ("pay", {})])
def test_without_a_thread_a_question_is_a_failure(office, name, arguments):
    with pytest.raises(ToolError, match="only a run with a thread"):
        office.get(name).run(arguments)


def test_a_link_that_is_no_web_page_is_never_shown(office):
    model = MockModel([ToolCall(id="1", name="join", args={"link": "javascript:alert(1)"}), "Sorry."])
    with ChatAgent(model, tools=[office.override(approve=False)]) as agent:
        assert "no web page" in agent.chat("Join", thread="t").messages[1].text


@pytest.mark.parametrize(
    "asked",
    [
        {"method": "roots/list"},
        {"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": "a name"}},
    ],
)
def test_a_question_that_cannot_be_put_is_a_failure_and_not_an_unknown_outcome(connect, asked):
    def asking_oddly(app):
        async def wrapped(scope, receive, send):
            if (b"mcp-method", b"tools/call") not in scope.get("headers", ()):
                return await app(scope, receive, send)
            request = await Request(scope, receive).json()
            result = {"resultType": "input_required", "inputRequests": {"odd": asked}}
            reply = JSONResponse({"jsonrpc": "2.0", "id": request["id"], "result": result})
            return await reply(scope, receive, send)

        return wrapped

    with agent_with(connect(wrap=asking_oddly)) as agent:
        reply = agent.chat("tip", thread="t")
    assert (reply.messages[1].status, reply.unknown, reply.interrupts) == ("error", (), ())


def test_a_stored_question_of_format_1_goes_on(restarted):
    saver = InMemorySaver()
    saver.import_thread(str(FIXTURE))
    [question] = saver.read_thread("t").interrupts
    assert isinstance(question.value, Elicitation)
    assert (question.value.message, question.value.format) == ("How many seats?", 1)
    with agent_with(restarted, saver) as agent:
        paused = agent.chat(Command(resume={question.id: {"count": 3}}), thread="t")
        assert agent.chat(answering(paused, "accept"), thread="t").text == "Booked 3 for Cats."
    assert deeds() == ["booked 3"]


def test_a_stored_call_of_another_format_is_refused(restarted, monkeypatch):
    monkeypatch.setattr(_rounds, "_FORMAT", 0)  # As if the fixture came from a later release.
    saver = InMemorySaver()
    saver.import_thread(str(FIXTURE))
    with agent_with(restarted, saver) as agent, pytest.raises(JournalError, match="format 1"):
        agent.chat(Command(resume={"count": 3}), thread="t")
    assert deeds() == []


def test_a_careless_pattern_does_not_hold_up_an_answer(office):
    model = MockModel([ToolCall(id="1", name="subscribe"), "Done."])
    with ChatAgent(model, tools=[office.override(approve=False)]) as agent:
        paused = agent.chat("Subscribe", thread="t")
        with pytest.raises(ResumeError, match=r"open\. email: should satisfy pattern"):
            agent.chat(answering(paused, {"email": "a" * 80 + "!"}), thread="t")
        assert agent.chat(answering(paused, EMAIL), thread="t").messages[1].text == "Subscribed."


@pytest.mark.processes
def test_the_command_line_answers_after_both_programs_have_restarted(servers):
    entry = {"command": sys.executable, "args": [str(servers / "box_office.py")], "env": {"STATE_KEY": KEY}}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"office": entry}}))
    Path("rules.json").write_text(json.dumps({"script": [{"tool": "office__quote"}]}))

    def chat(*arguments):
        command = [Path(sys.executable).with_name("agentcore"), "chat", "--json", "--db", "chats.db"]
        command += ["-m", "mock:rules.json", "--tool", ".mcp.json", *arguments]
        ended = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        return ended.returncode, {
            event["type"]: event for event in map(json.loads, ended.stdout.splitlines())
        }

    status, events = chat("How much?")
    assert (status, events["question"]["text"]) == (
        3,
        "The MCP server office asks, for quote: How many seats?",
    )
    Path("rules.json").write_text(json.dumps({"script": ["Sixty."]}))
    status, events = chat("--answer", events["question"]["id"], '{"count": 3}')
    assert (status, events["tool_result"]["text"]) == (0, "60")
