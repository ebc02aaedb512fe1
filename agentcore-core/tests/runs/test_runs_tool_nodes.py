"""A graph's tool calls get results, however its run ends."""

import asyncio
import time

import pytest

from agentcore import START, Command, Message, OutcomeUnknownError, StateGraph, ToolCall, tool
from agentcore.graph import MessagesState
from agentcore.prebuilt import ToolNode, create_react_agent, tools_condition
from agentcore.testing import MockModel
from agentcore.types import Reconciled, Send, interrupt

THREAD = {"configurable": {"thread_id": "t"}}


def says(text):
    return {"messages": [Message("user", text)]}


def answer(request):
    last = request.messages[-1]
    if last.role == "user" and last.text.startswith("do "):
        return [ToolCall(id=f"call-{name}", name=name) for name in last.text.split()[1:]]
    return f"heard {last.text}"


class Store:
    """A graph with tools that wait at a gate."""

    def __init__(self, saver, gate, version="v2", **node_options):
        self.paid = []

        @tool
        async def pay() -> str:
            await gate.wait()
            self.paid.append("pay")
            return "paid"

        @tool(safe_to_repeat=True)
        async def look() -> str:
            await gate.wait()
            return "seen"

        @tool(approve=True)
        def refund() -> str:
            self.paid.append("refund")
            return "refunded"

        @tool(approve=True, approval_expires=60)
        def offer() -> str:
            return "offered"

        @tool(sequential=True)
        def ship() -> str:
            self.paid.append("ship")
            return "shipped"

        @tool
        def tip() -> str:
            self.paid.append("tip")
            return "tipped"

        @tool
        def lose() -> str:
            raise OutcomeUnknownError("No answer came.")

        @tool
        def crash() -> str:
            raise RuntimeError("The password is secret.")

        self.node = ToolNode([pay, look, refund, offer, ship, tip, lose, crash], **node_options)
        self.graph = create_react_agent(
            MockModel(answer), self.node, checkpointer=saver, name="store", version=version
        )

    def said(self):
        messages = self.graph.get_state(THREAD).values["messages"]
        return [message.text.removeprefix("Error: ") for message in messages if message.text]


@pytest.fixture(params=["v1", "v2"])
def store(request, saver, gate):
    return Store(saver, gate, request.param)


async def send(runner, text, **options):
    return await runner.aresult(await runner.astart(says(text), thread="t", **options), timeout=60)


async def stop_at(gate, runner, run):
    await gate.reached.wait()
    await runner.astop(run)
    gate.opened.set()
    await runner.aresult(run)


async def until_held(runner, run):
    while (await runner.aget("t", run.id)).due_at == run.due_at:
        assert not (await runner.aget("t", run.id)).has_ended
        await asyncio.sleep(0.01)


async def test_a_stop_keeps_the_result_of_a_payment_and_runs_no_other_tool(store, gate, open_runner):
    runner = await open_runner(store.graph)
    await stop_at(gate, runner, await runner.astart(says("do pay ship"), thread="t"))
    assert store.said() == ["do pay ship", "paid", "The call was stopped, and did not run."]
    await send(runner, "hello")
    assert store.said()[3:] == ["hello", "heard hello"]
    assert store.paid == ["pay"]


async def test_a_message_can_interrupt_a_tool(store, gate, open_runner):
    runner = await open_runner(store.graph)
    await runner.astart(says("do look"), thread="t")
    await gate.reached.wait()
    await send(runner, "no", if_busy="interrupt")
    assert store.said() == ["do look", "The call was stopped before it had a result.", "no", "heard no"]


async def test_a_message_withdraws_its_senders_approval_and_keeps_the_other_results(store, open_runner):
    runner = await open_runner(store.graph)
    await send(runner, "do tip refund")
    await send(runner, "no")
    assert store.said()[1:] == ["tipped", "The call was not approved, and did not run.", "no", "heard no"]
    assert store.paid == ["tip"]


async def test_a_message_waits_for_an_approval_that_someone_else_must_give(store, open_runner):
    runner = await open_runner(store.graph)
    [question] = (await send(runner, "do refund", may_approve=False))["__interrupt__"]
    thanks = await runner.astart(says("thanks"), thread="t", may_approve=False, if_busy="interrupt")
    await until_held(runner, thanks)
    await runner.astart(Command(resume=question.value.approved()), thread="t")
    await runner.aresult(thanks)
    assert store.said() == ["do refund", "refunded", "heard refunded", "thanks", "heard thanks"]


async def test_a_message_does_not_wait_for_an_approval_that_has_expired(store, open_runner, monkeypatch):
    runner = await open_runner(store.graph)
    await send(runner, "do offer", config={"configurable": {"key": "k"}})  # So it gets no timer.
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 61)
    await send(runner, "well?", may_approve=False)
    assert store.said()[1:] == ["The call was not approved, and did not run.", "well?", "heard well?"]


async def test_a_thread_goes_on_after_a_tool_has_failed(store, open_runner):
    runner = await open_runner(store.graph)
    with pytest.raises(RuntimeError):
        await send(runner, "do crash")
    await send(runner, "hello")
    assert store.said()[1:] == ["The tool failed with an unexpected error.", "hello", "heard hello"]


async def test_a_message_waits_behind_an_unknown_outcome(store, open_runner):
    runner = await open_runner(store.graph)
    with pytest.raises(OutcomeUnknownError):
        await send(runner, "do lose")
    hello = await runner.astart(says("hello"), thread="t")
    await until_held(runner, hello)
    await runner.aresult(await runner.astart(None, thread="t"))
    await runner.astart(Command(resume=Reconciled(True, "found")), thread="t")
    await runner.aresult(hello)
    assert store.said() == ["do lose", "found", "heard found", "hello", "heard hello"]


async def test_an_input_may_bring_the_result_itself(store, open_runner):
    runner = await open_runner(store.graph)
    await send(runner, "do refund")
    own = Message("tool", "by hand", tool_call_id="call-refund")
    await runner.aresult(await runner.astart({"messages": [own]}, thread="t"))
    assert store.said() == ["do refund", "by hand", "heard by hand"]


async def test_a_branch_from_an_earlier_checkpoint_has_the_recorded_results(store, open_runner):
    runner = await open_runner(store.graph)
    await send(runner, "do tip")
    before = next(each for each in store.graph.get_state_history(THREAD) if each.next == ("tools",))
    await send(runner, "hello", config=before.config)
    assert store.said() == ["do tip", "tipped", "hello", "heard hello"]


async def test_a_result_is_shown_only_as_its_wrapper_gave_it(saver, gate, open_runner):
    async def redact(request, execute):
        await execute(request)
        if request.tool_call["name"] == "ship":
            await gate.wait()
        return Message("tool", "redacted", tool_call_id=request.tool_call["id"])

    store = Store(saver, gate, awrap_tool_call=redact)
    runner = await open_runner(store.graph)
    await runner.astart(says("do tip ship"), thread="t")
    await gate.reached.wait()
    await send(runner, "no", if_busy="interrupt")
    _, tip, ship, *rest = store.said()
    assert (tip, rest) == ("redacted", ["no", "heard no"])
    assert ship.startswith("The tool has run")


def by_hand(saver, store, model, after_tools=lambda state: "model"):
    builder = StateGraph(MessagesState).add_node("model", model).add_node("tools", store.node)
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    return builder.add_conditional_edges("tools", after_tools).compile(saver, name="by-hand")


def calls_once(name):
    def model(state):
        calls = [ToolCall(id="call", name=name)] if len(state["messages"]) == 1 else []
        return {"messages": [Message("assistant", "", tool_calls=calls)]}

    return model


async def test_a_router_that_needs_the_context_does_not_block_the_thread(saver, gate, open_runner):
    graph = by_hand(
        saver, Store(saver, gate), calls_once("refund"), lambda state, runtime: runtime.context["to"]
    )
    runner = await open_runner(graph)
    await send(runner, "one", context={"to": "model"})
    output = await send(runner, "two", context={"to": "model"})
    assert [each.role for each in output["messages"]] == ["user", "assistant", "tool", "user", "assistant"]


async def test_steering_never_comes_between_a_call_and_its_result(saver, gate, open_runner):
    async def model(state):
        await gate.wait()
        return calls_once("tip")(state)

    runner = await open_runner(by_hand(saver, Store(saver, gate), model))
    await runner.astart(says("one"), thread="t")
    await gate.reached.wait()
    second = await runner.astart(says("two"), thread="t", if_busy="steer")
    gate.opened.set()
    output = await runner.aresult(second)
    assert [each.role for each in output["messages"]] == ["user", "assistant", "tool", "user", "assistant"]


async def test_each_call_is_closed_as_its_own_node_would_and_a_commands_update_stays(saver, open_runner):
    class Basket(MessagesState):
        total: int

    @tool
    def add() -> Command:
        return Command(update={"total": 5, "messages": [Message("tool", "added", tool_call_id="add")]})

    @tool
    def ask() -> str:
        return interrupt("Which?")

    @tool
    def secret() -> str:
        return "1234"

    def review(request, execute):
        execute(request)
        return interrupt("May it be shown?")

    calls = [ToolCall(id=name, name=name) for name in ("add", "ask", "secret")]

    def model(state):
        if len(state["messages"]) > 1:
            return Command()
        sends = [Send("open", calls[:2]), Send("guarded", calls[2:])]
        return Command(update={"messages": [Message("assistant", "", tool_calls=calls)]}, goto=sends)

    builder = StateGraph(Basket).add_node(model).add_edge(START, "model")
    builder.add_node("open", ToolNode([add, ask])).add_node(
        "guarded", ToolNode([secret], wrap_tool_call=review)
    )
    runner = await open_runner(builder.compile(saver, name="basket"))
    await send(runner, "one")
    output = await send(runner, "two")
    results = {each.tool_call_id: each.text for each in output["messages"] if each.role == "tool"}
    assert (output["total"], results["add"]) == (5, "added")
    assert "stopped partway" in results["ask"]
    assert "withheld" in results["secret"]
