"""Customers whose calls a reviewer decides, for agents and for graphs."""

import asyncio
from typing import Annotated

import pytest

from agentcore import FromContext, Message, OutcomeUnknownError, ToolCall, tool
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.prebuilt import ToolNode
from agentcore.types import interrupt
from agentcore_serve import Caller


def context_for(user):
    return {"user": user}


def identify_without_context(request):
    user = request.headers["authorization"].split()[1]
    return Caller(user, is_reviewer=user == "reviewer")


def text_of(response):
    return response.raise_for_status().json()["choices"][0]["message"]["content"]


@pytest.fixture
def refund(shop):
    @tool(approve=True)
    def refund(order: str, customer: Annotated[str, FromContext("user")]) -> str:
        """Pay an order back."""
        shop.effects.append(f"refund {order} to {customer}")
        return f"Refunded {order}."

    return refund


@pytest.fixture
async def desk(serve, shop, refund):
    return await serve(shop.agent(tools=[refund], context_for=context_for))


async def listed(served, path, user):
    return (await served.get(path, user)).json()["data"]


async def test_a_customers_call_waits_for_a_reviewer_while_the_chat_goes_on(desk, shop):
    reply = await desk.chat("refund 17", user="guest", thread="t")
    [approval] = reply.agentcore["pending"]
    assert "POST" not in reply.choices[0].message.content
    said = ["refund 17", "-", "Thanks"]
    assert await desk.say(*said, user="guest", thread="t") == "Heard: Thanks"

    assert await listed(desk, "approvals", "reviewer") == [approval]
    assert (approval["user"], approval["agent"], approval["thread"]) == ("guest", "shop", "t")
    thread = (await desk.get("threads/t?user=guest", "reviewer")).json()
    assert thread["messages"][0] == {"role": "user", "content": "refund 17"}
    assert text_of(await desk.decide(approval, "reviewer", approved=True)) == "Heard: Refunded 17."
    assert shop.effects == ["refund 17 to guest"]

    messages = (await desk.get("threads/t", "guest")).json()["messages"]
    assert [each["content"] for each in messages if each["role"] == "user"] == ["refund 17", "Thanks"]
    assert messages[-1]["content"] == "Heard: Refunded 17."
    assert await desk.say(*said, "-", "Bye", user="guest", thread="t") == "Heard: Bye"
    assert await listed(desk, "approvals", "reviewer") == []
    assert (await desk.get("threads/t?user=guest", "reviewer")).status_code == 404


@pytest.mark.parametrize("customer", ["guest", "ada"], ids=["set aside", "paused"])
async def test_a_reviewer_can_edit_or_reject_a_call(desk, shop, customer):
    [approval] = (await desk.chat("refund 17", user=customer)).agentcore["pending"]
    unfit = await desk.decide(approval, "reviewer", approved=True, args={"order": ["17"]})
    assert unfit.json()["error"]["code"] == "invalid_arguments"
    assert "Refunded 18." in text_of(
        await desk.decide(approval, "reviewer", approved=True, args={"order": "18"})
    )

    [approval] = (await desk.chat("refund 19", user=customer)).agentcore["pending"]
    assert "Too late" in text_of(await desk.decide(approval, "reviewer", approved=False, reason="Too late"))
    assert shop.effects == [f"refund 18 to {customer}"]


async def test_reviewers_who_click_at_once_pay_once_and_can_retry(desk, shop):
    [approval] = (await desk.chat("refund 17", user="guest", thread="t")).agentcore["pending"]
    reviewers = ["reviewer1", "reviewer2", "reviewer3"]
    clicks = await asyncio.gather(*(desk.decide(approval, each, approved=True) for each in reviewers))
    [winner] = [each for each, click in zip(reviewers, clicks, strict=True) if click.status_code == 200]
    await desk.say("Thanks", user="guest", thread="t")

    headers = {"authorization": f"Bearer {winner}", "x-stainless-retry-count": "1"}
    path = f"threads/t/approvals/{approval['id']}?user=guest"
    assert (
        text_of(await desk.http.post(path, json={"approved": True}, headers=headers)) == "Heard: Refunded 17."
    )
    assert shop.effects == ["refund 17 to guest"]


async def test_a_decision_is_not_mistaken_for_the_customers_own_turn(desk, shop):
    await desk.say("Hi", user="guest", thread="t")
    reply = await desk.chat("refund 17", user="guest", thread="t")
    await desk.decide(*reply.agentcore["pending"], "reviewer", approved=True)

    headers = {"authorization": "Bearer guest", "x-thread-id": "t", "x-stainless-retry-count": "1"}
    retried = await desk.chat("refund 17", extra_headers=headers)
    assert (retried.choices, retried.agentcore["pending"]) == (reply.choices, [])
    assert len((await desk.chat("refund 17", user="guest", thread="t")).agentcore["pending"]) == 1


async def test_a_reviewer_approves_their_own_call_only_with_may_approve(desk, serve, shop, refund):
    [approval] = (await desk.chat("refund 17", user="reviewer")).agentcore["pending"]
    assert (await desk.decide(approval, "reviewer", approved=True)).status_code == 403
    assert shop.effects == []

    chief = Caller("reviewer", is_reviewer=True, may_approve=True)
    served = await serve(shop.agent(tools=[refund], context_for=context_for), identify=lambda request: chief)
    assert text_of(await served.decide(approval, approved=True)) == "Heard: Refunded 17."


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize("reads_context", [True, False])
async def test_without_context_for_a_call_still_waits(serve, shop, refund, reads_context, approved):
    served = await serve(shop.agent(tools=[refund] if reads_context else shop.tools))
    [approval] = (await served.chat("refund 17", user="guest", thread="t")).agentcore["pending"]
    refused = await served.decide(approval, "reviewer", approved=approved)
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "context_unavailable")
    assert "context_for" in refused.json()["error"]["message"]
    assert (await listed(served, "approvals", "reviewer"), shop.effects) == ([approval], [])


async def test_users_without_a_context_need_no_context_for(serve, shop):
    served = await serve(identify=identify_without_context)
    [approval] = (await served.chat("refund 17", user="guest")).agentcore["pending"]
    assert text_of(await served.decide(approval, "reviewer", approved=True)) == "Heard: Refunded 17."


async def test_a_reviewer_reconciles_a_customers_call(serve, shop):
    def pay(order: str) -> str:
        """Pay through a bank that hangs up."""
        raise OutcomeUnknownError

    served = await serve(shop.agent(tools=[pay]))
    await served.say("Hi", user="guest", thread="t")
    assert await listed(served, "unknown", "reviewer") == []
    [call] = (await served.chat("pay 1", user="guest", thread="t")).agentcore["unknown"]
    for user, calls in [("reviewer", [call]), ("guest", [call]), ("bob", [])]:
        assert await listed(served, "unknown", user) == calls
    assert (call["name"], call["user"], call["agent"]) == ("pay", "guest", "shop")

    assert (await served.reconcile(call, "guest", done=False)).status_code == 403
    assert (await served.reconcile(call, "bob", done=False)).status_code == 404
    assert (await served.reconcile(call, "reviewer", done=True, result="It arrived.")).json()["unknown"] == []
    assert (await served.reconcile(call, "reviewer", done=True)).status_code == 404
    assert await listed(served, "unknown", "reviewer") == []
    await served.say("Well?", user="guest", thread="t")
    assert ("tool", "It arrived.") in shop.heard


def graph_of(node, saver):
    return StateGraph(dict).add_node("work", node).add_edge(START, "work").compile(saver, name="orders")


async def serve_after_runs(serve, graph, *inputs):
    """Serve a graph that the user "guest" has run on the thread "t", through the Agent Server API."""
    served = await serve(graph, context_for=context_for)
    for input in inputs:
        body = {"assistant_id": "orders", "input": input, "if_not_exists": "create"}
        (await served.post(f"{served.url}/threads/t/runs/wait", "guest", **body)).raise_for_status()
    return served


async def test_a_reviewer_approves_a_graphs_call(serve, shop, refund):
    asking = Message("assistant", tool_calls=[ToolCall(id="1", name="refund", args={"order": "17"})])
    builder = StateGraph(MessagesState).add_edge(START, "ask")
    builder.add_sequence([("ask", lambda state: {"messages": [asking]}), ("work", ToolNode([refund]))])
    served = await serve_after_runs(serve, builder.compile(shop.saver, name="orders"), {"messages": []})

    [approval] = await listed(served, "approvals", "reviewer")
    assert (approval["agent"], approval["args"]) == ("orders", {"order": "17"})
    assert (await served.decide(approval, "guest", approved=True)).status_code == 403
    assert (await served.decide(approval, "reviewer", approved=True)).json()["pending"] == []
    assert shop.effects == ["refund 17 to guest"]


@pytest.mark.parametrize(("verdict", "receipt"), [({"done": True, "result": 7}, 7), ({"done": False}, 2)])
@pytest.mark.parametrize("inputs", [[{}], [{}, None]], ids=["failed", "paused"])
async def test_a_reviewer_reconciles_a_graphs_effect(serve, shop, inputs, verdict, receipt):
    def pay(state, runtime):
        def send():
            shop.effects.append(runtime.context["user"])
            if len(shop.effects) == 1:
                raise OutcomeUnknownError
            return len(shop.effects)

        return {"receipt": runtime.effect("pay", send)}

    graph = graph_of(pay, shop.saver)
    served = await serve_after_runs(serve, graph, *inputs)
    [effect] = await listed(served, "unknown", "reviewer")
    assert (effect["key"], effect["node"], effect["user"]) == ("pay", "work", "guest")

    assert (await served.reconcile(effect, "guest", **verdict)).status_code == 403
    assert (await served.reconcile(effect, "reviewer", **verdict)).json()["unknown"] == []
    assert graph.get_state({"configurable": {"thread_id": "serve/guest/t"}}).values == {"receipt": receipt}
    assert shop.effects == ["guest"] * (1 if verdict["done"] else 2)


async def test_a_user_answers_a_graphs_question(serve, shop):
    graph = graph_of(lambda state: {"card": interrupt("Which card?")}, shop.saver)
    served = await serve_after_runs(serve, graph, {})
    [question] = (await served.get("threads/t", "guest")).json()["interrupts"]
    answered = await served.post(f"threads/t/interrupts/{question['id']}", "guest", value="Visa")
    assert answered.json()["interrupts"] == []
    assert graph.get_state({"configurable": {"thread_id": "serve/guest/t"}}).values == {"card": "Visa"}
