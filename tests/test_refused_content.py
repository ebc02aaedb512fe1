"""No content ends a chat: an agent uses the real SDK and a server that refuses what providers do."""

import asyncio
import base64
import json
import random
from dataclasses import replace

import httpx
import pytest

from agentcore import (
    Attachment,
    ChatAgent,
    ContextTooLongError,
    ContextWindow,
    Message,
    Middleware,
    ModelError,
    OutcomeUnknownError,
    RefusedError,
    Usage,
)
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.prebuilt import create_react_agent
from agentcore_openai import OpenAIModel

THREAD = {"configurable": {"thread_id": "t"}}
SIGNATURES = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8\xff"}
PHOTO = Attachment.from_bytes(b"\x89PNG" + bytes(100))
HUGE_PHOTO = Attachment.from_bytes(b"\x89PNG" + bytes(6000))
RESULTS = {
    "page": "A page.",
    "book": "word " * 9000,
    "slur": "A SLUR.",
    "nul": "a\0b",
    "half an emoji": "Great \ud83d",
    "svg": Attachment.from_bytes(b"<svg/>", "image/svg+xml"),
    "mislabelled": Attachment.from_bytes(b"\xff\xd8\xff" + bytes(20), "image/png"),
    "photo": PHOTO,
    "huge photo": ["The scan.", HUGE_PHOTO],
}


class Server:
    """Does what a message such as "pay, fetch book" asks for, a call at a time. "+" joins parallel calls."""

    def __init__(self):
        self.context = 12_000
        """In characters."""
        self.filtered, self.sees, self.faults = "SLUR", True, []
        self.accepted, self.refused = [], 0

    @property
    def heard(self):
        return json.dumps(self.accepted[-1])

    def __call__(self, request):
        body = json.loads(request.content)
        if objection := (self.faults.pop(0) if self.faults else self.objection(body)):
            self.refused += 1
            status, code, message = objection
            return httpx.Response(status, json={"error": {"message": message, "code": code}})
        self.accepted.append(body["messages"])
        delta = self.reply(body["messages"]) if "tools" in body else {"content": "Notes."}
        usage = {"prompt_tokens": 10, "total_tokens": 15}
        event = json.dumps({"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": usage})
        return httpx.Response(200, text=f"data: {event}\n\n", headers={"content-type": "text/event-stream"})

    def objection(self, body):
        waiting = []
        for message in body["messages"]:
            if message["role"] == "tool":
                waiting.remove(message["tool_call_id"])
            else:
                assert not waiting
                waiting = [call["id"] for call in message.get("tool_calls", ())]
            parts = message["content"] if isinstance(message["content"], list) else []
            for url in (part["image_url"]["url"] for part in parts if part["type"] == "image_url"):
                media_type, _, payload = url.removeprefix("data:").partition(";base64,")
                if not self.sees:
                    return 500, "server_error", "image input is not supported"
                if not base64.b64decode(payload).startswith(SIGNATURES.get(media_type, b"?")):
                    return 400, "invalid_image_format", "You uploaded an unsupported image."
                if len(payload) > 5000:
                    return 400, None, "image exceeds the maximum size"
        text = json.dumps(body["messages"])
        if len(text) > self.context:
            return 400, "context_length_exceeded", "Too long."
        if self.filtered in text:
            return 400, "content_filter", "The prompt was filtered."
        if "\\u0000" in text:
            return 400, None, "Bad request."
        return None

    def reply(self, messages):
        """It goes by the calls that it is shown, so it repeats one that it has lost."""
        asked = max(
            at for at, m in enumerate(messages) if m["role"] == "user" and "Attached to" not in str(m)
        )
        done = sum("tool_calls" in message for message in messages[asked:])
        steps = str(messages[asked]["content"]).split(", ")[done:]
        if not steps or not steps[0].startswith(("pay", "fetch", "transfer")):
            return {"content": "Done."}
        calls = []
        for index, (name, _, what) in enumerate(call.partition(" ") for call in steps[0].split(" + ")):
            function = {"name": name, "arguments": json.dumps({"what": what} if what else {})}
            calls.append({"index": index, "id": f"c{len(self.accepted)}-{index}", "function": function})
        return {"tool_calls": calls}


@pytest.fixture
def server(http_mock):
    server = Server()
    http_mock.route().mock(side_effect=server)
    return server


def model(name="small"):
    return OpenAIModel(name, base_url="http://127.0.0.1:9/v1", api_key="test", max_retries=0)


def fetch(what: str):
    return RESULTS[what]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def make_agent(server, paid, tmp_path):
    def pay(what: str = "") -> str:
        paid.append(what)
        if what == "late":
            raise OutcomeUnknownError
        return "Paid."

    def make_agent(**arguments):
        arguments = {"model": model(), "tools": [pay, fetch], **arguments}
        agents.append(ChatAgent(checkpointer=f"sqlite:{tmp_path}/chats.db", **arguments))
        return agents[-1]

    agents = []
    yield make_agent
    for agent in agents:
        agent.close()


def check_goes_on(agent, server):
    """The next turn takes one call, and the thread replays."""
    calls = len(server.accepted) + server.refused
    assert agent.chat("Thanks", thread="t").text == "Done."
    assert agent.graph.replay(THREAD).departure is None
    assert len(server.accepted) + server.refused == calls + 1


@pytest.mark.parametrize("what", ["half an emoji", "svg", "mislabelled"])
def test_what_is_known_to_be_refused_is_never_sent(make_agent, server, what):
    agent = make_agent()
    assert agent.chat(f"fetch {what}", thread="t").text == "Done."
    check_goes_on(agent, server)
    state = create_react_agent(model(), [fetch]).invoke({"messages": [("user", f"fetch {what}")]})
    assert (state["messages"][-1].content, server.refused) == ("Done.", 0)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("what", "refusals"), [("book", 2), ("huge photo", 1), ("slur", 3), ("nul", 4)])
def test_a_refused_result_is_left_out_alone_and_the_turn_goes_on(
    make_agent, server, paid, what, refusals, is_async
):
    agent = make_agent()
    agent.chat("I am Ada.", thread="t")
    question = f"pay, fetch {what} + fetch page"
    reply = asyncio.run(agent.achat(question, thread="t")) if is_async else agent.chat(question, thread="t")
    assert (reply.text, paid, reply.usage) == ("Done.", [""], Usage(30, 15))
    assert server.refused <= refusals + 1
    for kept in ("I am Ada.", "Paid.", "A page.", "left out", "Do not repeat it."):
        assert kept in server.heard
    result = RESULTS[what]
    assert agent.history("t")[-3].parts == ((result,) if isinstance(result, str) else tuple(result))
    check_goes_on(make_agent(), server)


def test_a_stream_hears_one_reply(make_agent, server):
    events = make_agent().stream("fetch slur + fetch nul", thread="t")
    assert [event for event in events if isinstance(event, str)] == ["Done."]


def test_an_agent_that_is_a_node_remembers_in_the_outer_graph(server):
    builder = StateGraph(MessagesState).add_node("agent", ChatAgent(model(), tools=[fetch]).graph)
    graph = builder.add_edge(START, "agent").compile(InMemorySaver())
    graph.invoke({"messages": [Message("user", "fetch book + fetch slur")]}, THREAD)
    refused = server.refused
    assert graph.invoke({"messages": [Message("user", "Thanks")]}, THREAD)["messages"][-1].text == "Done."
    assert (server.refused, graph.replay(THREAD).departure) == (refused, None)


def test_a_regenerated_answer_meets_no_refusal_again(make_agent, server):
    agent = make_agent()
    agent.chat("fetch slur", thread="t")
    refused = server.refused
    assert (agent.regenerate("t").text, server.refused) == ("Done.", refused)


def test_a_conversation_without_a_thread_remembers_in_its_history(make_agent, server):
    agent = make_agent()
    stored = json.dumps([message.to_dict() for message in agent.chat("fetch slur").history])
    refused = server.refused
    assert agent.chat("Thanks", history=json.loads(stored)).text == "Done."
    assert server.refused == refused


@pytest.mark.parametrize("window", [None, ContextWindow(50_000), ContextWindow(50_000, summarize=True)])
def test_a_chat_outgrows_the_context_many_times_and_is_refused_once(make_agent, server, window):
    agent = make_agent(window=window)
    agent.chat("My booking is X-4471.", thread="t", protect=True)
    for day in range(60):
        assert agent.chat(f"Day {day}. " * 100, thread="t").text == "Done."
    assert server.refused == 1
    assert "X-4471" in server.heard and "Day 57." in server.heard
    assert ("Notes." in server.heard) == bool(window and window.summarize)
    assert len(agent.history("t")) == 122
    assert agent.graph.replay(THREAD).departure is None


def test_an_overflow_keeps_the_handoff_the_unknown_outcome_and_word_of_finished_calls(
    make_agent, server, paid
):
    agent = make_agent(name="desk", handoffs=[make_agent(name="billing")])
    for message in ("transfer_to_billing", "pay rent", "pay late"):
        agent.chat(message, thread="t")
    for day in range(20):
        reply = agent.chat(f"Day {day}. " * 100, thread="t")
    assert (reply.agent, [call.args for call in reply.unknown]) == ("billing", [{"what": "late"}])
    assert "outcome is unknown" in server.heard and "pay {'what': 'rent'}" in server.heard
    assert '"pay rent"' not in server.heard
    assert agent.chat("pay late", thread="t").pending
    assert paid == ["rent", "late"]


@pytest.mark.parametrize("high", [2000, 16_000])
def test_a_window_shortens_results_and_keeps_the_calls_of_its_turn(make_agent, server, paid, high):
    server.context = 10**6
    agent = make_agent(window=ContextWindow(high))
    agent.chat("word " * 1000, thread="t")
    assert agent.chat("pay, fetch book", thread="t").text == "Done."
    assert (paid, server.refused) == ([""], 0)
    assert len(server.heard) < high * 4
    assert agent.history("t")[-2].text == RESULTS["book"]
    check_goes_on(agent, server)


def test_a_call_whose_result_is_left_out_does_not_run_again(make_agent, server):
    fetched = []

    def fetch(what: str) -> str:
        fetched.append(what)
        return RESULTS[what]

    reply = make_agent(tools=[fetch]).chat("fetch book, fetch book", thread="t")
    assert (reply.text, fetched) == ("Done.", ["book"])
    assert "already run" in server.heard


@pytest.mark.parametrize("cause", ["too long", "filtered"])
def test_a_summary_that_is_refused_does_not_end_the_chat(make_agent, server, cause):
    server.context, server.filtered = 10**6, "?"
    agent = make_agent(window=ContextWindow(8000, summarize=True))
    agent.chat("A SLUR.", thread="t")
    agent.chat("word " * 4000, thread="t")
    server.context, server.filtered = (12_000, "?") if cause == "too long" else (10**6, "SLUR")
    assert agent.chat("more " * 1000, thread="t").text == "Done."
    assert len(agent.history("t")) == 6
    check_goes_on(agent, server)


@pytest.mark.parametrize(
    ("text", "attachments", "error"),
    [
        ("word " * 9000, [], ContextTooLongError),
        ("A SLUR.", [], RefusedError),
        ("See", [HUGE_PHOTO], ModelError),
    ],
    ids=["too long", "filtered", "attachment"],
)
def test_the_sender_of_a_refused_message_is_told_and_can_send_another(
    make_agent, server, text, attachments, error
):
    agent = make_agent()
    agent.chat("I am Ada. " * 50, thread="t")
    with pytest.raises(error):
        agent.chat(text, thread="t", attachments=attachments)
    assert agent.chat("Never mind", thread="t").text == "Done."
    assert "I am Ada. " * 50 in server.heard
    assert agent.history("t")[2].parts == (text, *attachments)
    check_goes_on(agent, server)


def test_an_old_message_that_is_refused_now_is_found_among_many(make_agent, server):
    agent = make_agent()
    for day in range(12):
        agent.chat(f"Day {day}.", thread="t")
    server.filtered, calls = "Day 4.", len(server.accepted)
    assert agent.chat("Hello", thread="t").text == "Done."
    assert len(server.accepted) + server.refused - calls <= 21
    check_goes_on(agent, server)
    assert [day for day in range(12) if f"Day {day}." not in server.heard] == [4]


def test_the_model_s_own_refused_arguments_are_left_out(make_agent, server, paid):
    agent = make_agent()
    server.filtered = '\\"rent\\"'
    assert agent.chat("pay rent", thread="t").text == "Done."
    assert paid == ["rent"] and "Paid." in server.heard
    check_goes_on(agent, server)


def test_a_thread_moves_to_a_server_that_cannot_see_and_back(make_agent, server):
    seeing, blind = make_agent(), make_agent(model=model("blind"))
    for number in range(5):
        seeing.chat(f"Photo {number}", thread="t", attachments=[PHOTO])
    server.sees = False
    assert blind.chat("Hello", thread="t").text == "Done."
    assert all(f"Photo {number}" in server.heard for number in range(5))
    calls = len(server.accepted) + server.refused
    assert blind.chat("Thanks", thread="t").text == "Done."
    assert len(server.accepted) + server.refused == calls + 1
    assert "The model has changed" in blind.graph.replay(THREAD).departure.reason
    server.sees = True
    seeing.chat("Hello", thread="t")
    assert server.heard.count(PHOTO.url) == 5


@pytest.mark.parametrize(
    ("fault", "most_calls"),
    [
        ((401, "invalid_api_key", "Wrong key."), 1),
        ((429, "insufficient_quota", "No credit."), 1),
        ((503, None, "Down."), 1),
        ((404, "model_not_found", "No such model."), 1),
        ((400, "unsupported_value", "Unsupported value: 'temperature'."), 1),
        ((400, None, "Bad request."), 6),
    ],
)
def test_a_failure_that_is_not_about_content_costs_none(make_agent, server, fault, most_calls):
    agent = make_agent()
    agent.chat("fetch page + fetch photo", thread="t")
    server.faults = [fault] * 50
    with pytest.raises(ModelError):
        agent.chat("I am Ada.", thread="t")
    assert server.refused <= most_calls
    server.faults = []
    check_goes_on(agent, server)
    assert "I am Ada." in server.heard and "left out" not in server.heard


@pytest.mark.parametrize("times", [1, 2, 3, 4])
def test_an_unexplained_error_that_passes_is_blamed_on_nothing(make_agent, server, times):
    agent = make_agent()
    agent.chat("fetch page", thread="t")
    server.faults = [(400, None, "Bad request.")] * times
    try:
        agent.chat("Hello", thread="t")
    except ModelError:
        assert times == 4  # By then, it has refused the question alone too.
    check_goes_on(agent, server)
    assert "left out" not in server.heard


def test_every_extra_call_passes_the_middleware(make_agent, server):
    class Redact(Middleware):
        def around_step(self, step, proceed, turn):
            messages = [message for message in step.request.messages if message.text != "4242"]
            return proceed(replace(step, request=replace(step.request, messages=messages)))

    agent = make_agent(middleware=[Redact()], prompt="4242")
    assert agent.chat("fetch slur + fetch nul", thread="t").text == "Done."
    assert "4242" not in json.dumps(server.accepted)


@pytest.mark.parametrize("what", ["book", "slur", "huge photo"])
def test_a_thread_that_was_left_stuck_answers_its_next_message(make_agent, server, paid, what):
    agent = make_agent()
    server.faults = [None, (503, None, "Down.")]
    with pytest.raises(ModelError):
        agent.chat(f"pay + fetch {what}", thread="t")
    assert agent.chat("Hello", thread="t").text == "Done."
    assert paid == [""] and "Paid." in server.heard
    check_goes_on(agent, server)


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_content_is_answered_paid_once_and_kept_whole(make_agent, server, paid, seed):
    chance = random.Random(seed)
    agent = make_agent(window=[None, ContextWindow(3000), ContextWindow(9000, summarize=True)][seed % 3])
    questions = []
    for turn in range(12):
        fetches = " + ".join(f"fetch {what}" for what in chance.sample(list(RESULTS), chance.randint(1, 3)))
        questions.append(f"pay {turn}, {fetches}, " + "word " * chance.randrange(300))
        assert agent.chat(questions[-1], thread="t").text == "Done."
    assert paid == [str(turn) for turn in range(12)]
    assert [message.text for message in agent.history("t") if message.role == "user"] == questions
    assert agent.graph.replay(THREAD).departure is None
