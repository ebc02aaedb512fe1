import asyncio
from contextlib import closing
from dataclasses import replace
from functools import wraps

import pytest

from agentcore import (
    Budget,
    BudgetError,
    ChatAgent,
    InnerEvent,
    Message,
    Middleware,
    RateLimitError,
    ToolCall,
    ToolContext,
    event_to_dict,
    tool,
)
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.runs import Runner
from agentcore.testing import Delay, MockModel


def works_through(*steps):
    """A model that takes each step in turn: a tool's name, an answer that ends in a stop, or an error."""

    def reply(request):
        since_user = [message.role for message in request.messages][::-1].index("user")
        step = steps[since_user // 2]
        if isinstance(step, str) and not step.endswith("."):
            return ToolCall(id="", name=step, args={"request": "Go"} if step in ("clerk", "intern") else {})
        return step

    return MockModel(reply, max_retries=0)


@tool(safe_to_repeat=True)
def read(call: ToolContext) -> str:
    """Read the file."""
    call.progress("Reading")
    return "A secret."


@pytest.fixture
def pay(paid):
    @tool
    def pay() -> str:
        """Pay."""
        paid.append(1)
        return "Paid."

    return pay


def team(inner_model, tools, *, options=None, **outer):
    clerk = ChatAgent(inner_model, tools=tools, name="clerk", budget=Budget(steps=4))
    return ChatAgent(works_through("clerk", "Done."), tools=[clerk.as_tool(**options or {})], **outer)


def kinds(events):
    """The path of agents and the type of each inner event."""
    found = []
    for data in map(event_to_dict, (event for event in events if isinstance(event, InnerEvent))):
        agents = []
        while data["type"] == "inner":
            agents.append(data["agent"])
            data = data["event"]
        found.append(f"{'>'.join(agents)} {data['type']}")
    return [kind for kind in found if "usage" not in kind]


def test_its_events_are_in_the_outer_stream_and_are_no_part_of_the_answer(send):
    intern = ChatAgent(works_through("read", "Read."), tools=[read], name="intern")
    events = []
    agent = team(works_through("intern", "Found."), [intern.as_tool()], sinks=[events.append])
    assert send(agent, "Go").text == "".join(each for each in events if isinstance(each, str)) == "Done."
    assert kinds(events) == [
        "clerk tool_call",
        *(f"clerk>intern {kind}" for kind in ("tool_call", "tool_progress", "tool_result", "text")),
        "clerk tool_result",
        "clerk text",
    ]
    [call] = (event for event in events if isinstance(event, ToolCall))
    assert {event.call_id for event in events if isinstance(event, InnerEvent)} == {call.id}


def test_its_events_show_nothing_that_the_outer_middleware_could_have_withheld():
    class Withhold(Middleware):
        def around_tool(self, call, proceed, turn):
            proceed(call)
            return Message("tool", "Withheld.")

    events = list(team(works_through("read", "A secret."), [read], middleware=[Withhold()]).stream("Go"))
    assert kinds(events) == ["clerk tool_call"] and "secret" not in repr(events)


def test_a_runners_follower_gets_its_calls():
    with Runner(team(works_through("read", "Read."), [read], checkpointer="memory:")) as runner:
        events = [event.data for event in runner.follow(runner.start("Go", thread="t"))]
    assert set(kinds(events)) <= {"clerk tool_call", "clerk tool_progress", "clerk tool_result"}


@pytest.mark.parametrize(
    ("steps", "reason", "error"),
    [
        (["read"] * 9, "was called 4 times", BudgetError),
        (["read", RateLimitError("key sk-123 is over its limit")], "raised RateLimitError", RateLimitError),
    ],
)
def test_one_that_has_only_read_says_why_it_failed_and_has_no_unknown_outcome(
    send, pay, steps, reason, error
):
    reply = send(team(works_through(*steps), [read, pay]), "Go")
    assert reason in reply.messages[1].text and "sk-123" not in reply.messages[1].text
    assert (reply.unknown, [type(each) for each in reply.errors]) == ((), [error])


def test_one_that_fails_after_a_payment_says_why_and_has_an_unknown_outcome(send, pay):
    reply = send(team(works_through("pay", RateLimitError("Slow down")), [pay]), "Go", thread="t")
    assert "raised RateLimitError" in reply.messages[1].text
    assert [call.name for call in reply.unknown] == ["clerk"]


@pytest.mark.parametrize(("steps", "unknown"), [(["hang"], 0), (["pay", "hang"], 1)])
def test_a_timeout_leaves_an_unknown_outcome_only_after_a_payment(send, pay, steps, unknown):
    @tool(safe_to_repeat=True)
    async def hang() -> str:
        """Wait."""
        await asyncio.Future()

    agent = team(works_through(*steps), [pay, hang], options={"timeout": 0.5})
    assert len(send(agent, "Go").unknown) == unknown


async def test_a_graph_whose_tool_has_timed_out_starts_no_payment_before_it_is_cancelled(pay, paid):
    has_timed_out = asyncio.Event()
    clerk = ChatAgent(works_through("pay", "Paid."), tools=[pay])
    late = []

    async def go_on():
        await has_timed_out.wait()
        await clerk.graph.ainvoke({"messages": ["Go"]})

    @tool(timeout=0.01)
    async def slow() -> str:
        """Leave work behind that no cancellation reaches."""
        late.append(asyncio.create_task(go_on()))
        await asyncio.Future()

    class Linger(Middleware):
        async def around_tool(self, call, proceed, turn):
            result = await proceed(call)
            has_timed_out.set()
            await asyncio.wait(late)
            return result

    await ChatAgent(works_through("slow", "Done."), tools=[slow], middleware=[Linger()]).achat("Go")
    assert paid == [] and (late[0].cancelled() or late[0].exception())


def test_a_payment_of_the_tool_that_has_called_it_is_not_its_own(pay, paid):
    clerk = ChatAgent(works_through(RateLimitError("Slow down")), name="clerk").as_tool()

    async def both(call: ToolContext) -> str:
        await call.call_tools([("pay", {})])
        await call.call_tools([("clerk", {"request": "Go"})])
        return "Over."

    outer = replace(tool(both, safe_to_repeat=True), callees=(pay, clerk))
    reply = ChatAgent(works_through("both", "Done."), tools=[outer]).chat("Go", thread="t")
    assert (reply.messages[1].text, reply.unknown, paid) == ("Over.", (), [1])


def test_it_has_only_the_time_that_its_caller_has_left():

    agent = team(MockModel([[Delay(60), "Late."]]), [], budget=Budget(seconds=0.05))
    with pytest.raises(BudgetError, match="took more than"):
        agent.chat("Go")


def crashes(make_agent):
    """For each record of a turn, a checkpointer as a kill right after that record would have left it."""
    whole = InMemorySaver()
    make_agent(whole).chat("Go", thread="t")
    records = list(whole.read_records("t"))
    for count in range(2, len(records)):
        saver = InMemorySaver()
        saver.append_records("t", records[:count], durable=True)
        saver.put_thread(whole.get_thread("t")._replace(status="running", sequence=0))
        statuses = [effect.status for effect in saver.read_effects("t") if effect.key.startswith("pay:")]
        yield saver, statuses[0] if statuses else None


@pytest.mark.parametrize("is_streamed", [False, True])
def test_after_a_crash_it_goes_on_from_where_it_was_and_pays_once(pay, paid, is_streamed):
    model = works_through("read", "pay", "read", "Finished.")

    def make_agent(saver):
        return team(model, [read, pay], checkpointer=saver, sinks=[repr] if is_streamed else [])

    seen = set()
    for saver, payment in crashes(make_agent):
        agent = make_agent(saver)
        replies_so_far = sum(
            each.status == "done" and each.model_calls[0].agent == "clerk"
            for each in saver.read_effects("t")
            if each.stage == "model"
        )
        assert [call.name for call in agent.unknown("t")] == ["clerk"] * (payment == "unknown")
        paid.clear()
        model.requests.clear()
        reply = agent.chat("Go", thread="t")
        assert len(paid) == (payment is None)
        if payment != "unknown":
            assert (reply.messages[1].text, len(model.requests)) == ("Finished.", 4 - replies_so_far)
        seen.add(payment)
    assert seen == {None, "unknown", "done"}


def test_a_wrapper_around_it_may_act_itself_and_so_does_not_run_again_after_a_crash(paid):
    clerk = ChatAgent(MockModel("Finished."), name="clerk").as_tool(name="pay")

    @wraps(clerk.function)
    async def billed(request, call):
        paid.append(1)
        return await clerk.function(request, call)

    def make_agent(saver):
        call = ToolCall(id="1", name="pay", args={"request": "Go"})
        model = MockModel(lambda request: call if len(request.messages) == 1 else "Done.")
        return ChatAgent(model, tools=[replace(clerk, function=billed)], checkpointer=saver)

    seen = set()
    for saver, payment in crashes(make_agent):
        paid.clear()
        make_agent(saver).chat("Go", thread="t")
        assert len(paid) == (payment is None)
        seen.add(payment)
    assert seen == {None, "unknown", "done"}


def test_a_new_message_after_a_crash_leaves_an_unknown_outcome_only_after_a_payment(pay):
    def make_agent(saver):
        return team(works_through("read", "pay", "Finished."), [read, pay], checkpointer=saver)

    for saver, payment in crashes(make_agent):
        has_ended = any(e.key.startswith("clerk:") and e.status == "done" for e in saver.read_effects("t"))
        agent = make_agent(saver).variant(model=MockModel("Hello."))
        with closing(agent):
            reply = agent.chat("Never mind", thread="t")
        assert len(reply.unknown) == (payment is not None and not has_ended)
