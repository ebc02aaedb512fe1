"""A payment whose answer is lost is never made again unasked, whoever would try it again."""

import asyncio
import sys
from contextlib import suppress

import httpx
import pytest

from agentcore import ChatAgent, Message, Middleware, OutcomeUnknownError, ToolCall, ToolError, tool
from agentcore.func import entrypoint, task
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.prebuilt import ToolNode
from agentcore.testing import MockModel
from agentcore.types import Command, Reconciled, RetryPolicy, UnknownEffect

AT_ONCE = RetryPolicy(initial_interval=0, jitter=False)
CALL = {"messages": [Message("assistant", tool_calls=[ToolCall(id="a", name="pay")])]}


@pytest.fixture
def pay(paid):
    def pay() -> str:
        """Pay."""
        paid.append(1)
        raise httpx.ReadTimeout("No answer.")

    return pay


def one_node(action, saver, state=dict, **policies):
    return StateGraph(state).add_node("node", action, **policies).add_edge(START, "node").compile(saver)


def reconcile(graph, thread, paused, result):
    [question] = paused["__interrupt__"]
    assert isinstance(question.value, UnknownEffect)
    return graph.invoke(Command(resume={question.id: Reconciled(done=True, result=result)}), thread)


def test_a_retry_policy_pauses_at_a_lost_answer(saver, thread, pay, paid):
    graph = one_node(lambda state, runtime: {"r": runtime.effect("pay", pay)}, saver, retry_policy=AT_ONCE)

    assert reconcile(graph, thread, graph.invoke({}, thread), "R-1") == {"r": "R-1"}
    assert paid == [1]
    assert graph.replay(thread).departure is None


def test_a_retry_policy_still_tries_a_refused_connection_again(saver, thread):
    failures = [ConnectionRefusedError(), httpx.ConnectError("Refused.")]

    def pay():
        if failures:
            raise failures.pop()
        return "R-1"

    graph = one_node(lambda state, runtime: {"r": runtime.effect("pay", pay)}, saver, retry_policy=AT_ONCE)
    assert graph.invoke({}, thread) == {"r": "R-1"}


def test_an_effect_that_is_safe_to_repeat_is_tried_again(saver, thread, pay, paid):
    def node(state, runtime):
        runtime.effect("look up", pay, safe_to_repeat=True)

    with pytest.raises(httpx.ReadTimeout):
        one_node(node, saver, retry_policy=AT_ONCE).invoke({}, thread)
    assert paid == [1, 1, 1]


def test_a_nodes_own_retry_loop_pauses_too(saver, thread, pay, paid):
    def node(state, runtime):
        for _ in range(3):
            try:
                return {"r": runtime.effect("pay", pay)}
            except httpx.TimeoutException:
                continue
        return None

    graph = one_node(node, saver)
    assert reconcile(graph, thread, graph.invoke({}, thread), "R-1") == {"r": "R-1"}
    assert paid == [1]


def test_a_node_that_deals_with_a_lost_answer_goes_on_and_replays(saver, thread, pay):
    def node(state, runtime):
        try:
            runtime.effect("pay", pay)
        except httpx.ReadTimeout:
            return {"r": runtime.effect("tell staff", lambda: "told")}

    graph = one_node(node, saver)
    assert graph.invoke({}, thread) == {"r": "told"}
    assert [effect.status for effect in saver.read_effects("t")] == ["unknown", "done"]
    assert graph.replay(thread).departure is None


def test_an_unsafe_task_is_not_retried(saver, thread, pay, paid):
    payment = task(pay, safe_to_repeat=False, retry_policy=AT_ONCE)
    graph = entrypoint(saver)(lambda order: payment().result())

    assert reconcile(graph, thread, graph.invoke(17, thread), "R-1") == "R-1"
    assert paid == [1]


def test_a_graphs_own_tool_is_not_retried(saver, thread, pay, paid):
    graph = one_node(lambda state: {"r": graph.tools.invoke_with_metadata("pay", 17)["attempts"]}, saver)
    graph.tools.register("pay", lambda request: pay(), policy={"retry_limit": 2})

    assert graph.invoke({}, thread) == {"r": 1}
    assert paid == [1]


def tries_twice(request, execute):
    for _ in range(2):
        try:
            return execute(request)
        except Exception:
            continue
    return Message("tool", "It failed.", tool_call_id=request.tool_call["id"], status="error")


@pytest.mark.parametrize("as_tool", [tool, lambda function: function], ids=["ours", "langchain's"])
@pytest.mark.parametrize("options", [{}, {"handle_tool_errors": True}, {"wrap_tool_call": tries_twice}])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_tool_node_never_calls_it_a_failure(saver, thread, pay, paid, as_tool, options, is_async):
    graph = one_node(ToolNode([as_tool(pay)], **options), saver, MessagesState, retry_policy=AT_ONCE)
    paused = asyncio.run(graph.ainvoke(CALL, thread)) if is_async else graph.invoke(CALL, thread)

    assert reconcile(graph, thread, paused, "R-1")["messages"][-1].content == "R-1"
    assert paid == [1]


def persistent(request):
    """A model that tries again after any error."""
    return ToolCall(id=f"c{len(request.messages)}", name="pay")


class TriesTwice(Middleware):
    def around_tool(self, call, proceed, turn):
        proceed(call)
        return proceed(call)


@pytest.mark.parametrize("middleware", [[], [TriesTwice()]])
@pytest.mark.parametrize("is_reworded", [False, True])
def test_an_agent_asks_before_it_tries_again(saver, thread, pay, paid, middleware, is_reworded):
    def politely() -> str:
        try:
            return pay()
        except httpx.HTTPError:
            raise ToolError("The bank is down.") from None

    tools = [tool(politely if is_reworded else pay, name="pay")]
    agent = ChatAgent(MockModel(persistent), tools=tools, checkpointer=saver, middleware=middleware)
    reply = agent.chat("Pay", thread="t")

    assert (len(reply.unknown), len(reply.pending), paid) == (1, 1, [1])
    assert agent.graph.replay(thread).departure is None


def test_an_agent_without_a_thread_does_not_try_again(pay, paid):
    model = MockModel([ToolCall(id="1", name="pay"), ToolCall(id="2", name="pay"), "Sorry."])

    assert len(ChatAgent(model, tools=[pay]).chat("Pay").unknown) == 1
    assert paid == [1]


@pytest.fixture
def slow_pay(paid):
    async def pay() -> str:
        paid.append(1)
        await asyncio.Event().wait()

    return pay


async def until_paid(paid, work):
    """Gives `work` up as a timeout does, once it has paid."""
    running, count = asyncio.ensure_future(work), len(paid)
    while len(paid) == count and not running.done():
        await asyncio.sleep(0)
    return await asyncio.wait_for(running, 0)


async def test_middleware_that_times_a_tool_out_cannot_repeat_or_hide_it(saver, slow_pay, paid):
    class Impatient(Middleware):
        async def around_tool(self, call, proceed, turn):
            for _ in range(2):
                with suppress(asyncio.TimeoutError):
                    await until_paid(paid, proceed(call))
            raise ToolError("It took too long.")

    model = MockModel([ToolCall(id="1", name="pay"), "Sorry."])
    agent = ChatAgent(model, tools=[slow_pay], checkpointer=saver, middleware=[Impatient()])

    assert len((await agent.achat("Pay", thread="t")).unknown) == 1
    assert paid == [1]


async def test_a_wrapper_that_times_a_tool_out_cannot_repeat_or_hide_it(saver, thread, slow_pay, paid):
    async def impatient(request, execute):
        for _ in range(2):
            with suppress(Exception):
                await until_paid(paid, execute(request))
        return Message("tool", "It took too long.", tool_call_id="a", status="error")

    graph = one_node(ToolNode([tool(slow_pay)], awrap_tool_call=impatient), saver, MessagesState)
    with pytest.raises(OutcomeUnknownError):
        await graph.ainvoke(CALL, thread)

    assert paid == [1]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="asyncio.timeout came with Python 3.11.")
async def test_a_node_that_times_an_effect_out_and_tries_again_pauses(saver, thread, slow_pay, paid):
    async def node(state, runtime):
        for _ in range(3):
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as timeout:
                    await runtime.aeffect("pay", lambda timeout=timeout: timeout.reschedule(0) or slow_pay())

    [question] = (await one_node(node, saver).ainvoke({}, thread))["__interrupt__"]

    assert (question.value.key, paid) == ("pay", [1])


@pytest.mark.parametrize("order", [("pay", "billing"), ("billing", "pay")])
def test_a_lost_answer_guards_its_tool_inside_and_outside_an_inner_agent(saver, pay, paid, order):
    def pays_once(request):
        return ToolCall(id="1", name="pay") if request.messages[-1].role == "user" else "It failed."

    billing = ChatAgent(MockModel(pays_once), tools=[pay], name="billing")
    calls = [ToolCall(id=n, name=n, args={"request": "Pay"} if n == "billing" else {}) for n in order]
    desk = ChatAgent(MockModel(calls), tools=[pay, billing.as_tool()], checkpointer=saver)
    [approval] = desk.chat("Pay", thread="t").pending

    assert approval.name == "pay" and "cut off" in approval.note
    assert paid == [1]
