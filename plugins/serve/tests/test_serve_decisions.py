"""Whoever decides on a call is told what became of it, and no call is decided twice."""

import asyncio
import json
from typing import Annotated

import pytest

from agentcore import FromContext, Message, OutcomeUnknownError, ToolCall, ToolError, UnavailableError, tool
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.prebuilt import ToolNode
from agentcore.testing import MockModel
from agentcore.types import interrupt

CUSTOMERS = pytest.mark.parametrize("customer", ["guest", "ada"], ids=["set aside", "paused"])


def context_for(user):
    return {"user": user}


def outcome_in(response):
    body = response.json()
    return response.status_code, body.get("agentcore", body)["decision"]["outcome"]


async def waiting(served):
    return (await served.get("approvals", "reviewer")).json()["data"]


async def ask(served, *messages, user="guest", **fields):
    return (await served.chat(*messages, user=user, **fields)).agentcore["pending"][-1]


@CUSTOMERS
@pytest.mark.parametrize("model_fails", [False, True])
@pytest.mark.parametrize(
    ("error", "approved", "outcome"),
    [
        (None, True, "ran"),
        (ToolError("Declined."), True, "failed"),
        (RuntimeError(), True, "failed"),
        (OutcomeUnknownError(), True, "unknown"),
        (None, False, "rejected"),
    ],
)
async def test_a_decision_tells_what_became_of_its_call(
    serve, shop, customer, model_fails, error, approved, outcome
):
    @tool(approve=True)
    def refund(order: str) -> str:
        """Pay an order back."""
        if error:
            raise error
        return "Refunded."

    def clerk(request):
        if is_down:
            raise UnavailableError("Down.")
        return shop.clerk(request)

    is_down = False
    model = MockModel(clerk, max_retries=0)
    served = await serve(shop.agent(model=model, tools=[refund], context_for=context_for))
    approval = await ask(served, "refund 17", user=customer, thread="t")
    is_down = model_fails
    reply = await served.decide(approval, "reviewer", approved=approved)

    assert outcome_in(reply) == (200, outcome)
    told = reply.json()["agentcore"]
    assert ("error" in told) == model_fails
    assert (told["decision"]["message"] in reply.json()["choices"][0]["message"]["content"]) == model_fails
    assert outcome_in(await served.decide(approval, "reviewer2", approved=True)) == (404, outcome)


@CUSTOMERS
async def test_a_decision_that_fails_before_the_call_can_be_made_again(serve, shop, customer):
    served = await serve(shop.agent(context_for=context_for))
    approval = await ask(served, "refund 17", user=customer, thread="t")
    for _ in range(2):
        unfit = await served.decide(approval, "reviewer", approved=True, args={"order": []})
        assert (outcome_in(unfit), await waiting(served)) == ((400, "waiting"), [approval])
    assert outcome_in(await served.decide(approval, "reviewer", approved=True)) == (200, "ran")
    assert shop.effects == ["refund 17"]


async def test_a_graph_that_fails_after_the_call_says_that_it_ran(serve, shop):
    asking = Message("assistant", tool_calls=[ToolCall(id="1", name="refund", args={"order": "17"})])
    nodes = [("ask", lambda state: {"messages": [asking]}), ("work", ToolNode(shop.tools))]
    builder = StateGraph(MessagesState).add_edge(START, "ask")
    builder.add_sequence([*nodes, ("fail", lambda state: 1 / 0)])
    served = await serve(builder.compile(shop.saver, name="orders"), context_for=context_for)
    body = {"assistant_id": "orders", "input": {"messages": []}, "if_not_exists": "create"}
    await served.post(f"{served.url}/threads/t/runs/wait", "guest", **body)

    reply = await served.decide(*await waiting(served), "reviewer", approved=True)
    assert (outcome_in(reply), reply.json()["error"]["code"]) == ((200, "ran"), "server_error")


async def test_a_customer_cannot_stop_a_reviewers_decision(serve, shop):
    served = await serve(shop.agent(tools=[tool(approve=True)(shop.tools[2])], context_for=context_for))
    approval = await ask(served, "wire 1", thread="t")
    deciding = asyncio.create_task(served.decide(approval, "reviewer", approved=True))
    await shop.started.wait()

    run = (await served.get("threads/t", "guest")).json()["runs"][0]["id"]
    for method, path in [
        ("POST", "api/chat/t/stop"),
        ("POST", f"threads/t/runs/{run}/cancel"),
        ("DELETE", "threads/t"),
    ]:
        refused = await served.http.request(method, f"{served.url}/{path}", headers={"x-api-key": "guest"})
        assert (refused.status_code, "reviewer's decision" in refused.text) == (409, True)
    shop.released.set()
    assert (await deciding).json()["choices"][0]["message"]["content"] == "Heard: Wired 1."


@pytest.mark.parametrize("approved", [True, False])
async def test_a_decision_on_a_paused_thread_is_accepted_once(serve, shop, until, stream, approved):
    def pay(order: str) -> str:
        """Ask for a card."""
        return interrupt("Which card?")

    servers = [await serve(shop.agent(tools=[shop.tools[0], pay], context_for=context_for)) for _ in "ab"]
    served = servers[0]
    approval = await ask(served, "refund 17", thread="t")
    [question] = (await served.chat("pay 1", user="guest", thread="t")).agentcore["interrupts"]

    for each in servers:
        reply = await each.decide(approval, "reviewer", approved=approved, stream=stream)
        assert outcome_in(reply) == (202, "accepted")
        other = await each.decide(approval, "reviewer", approved=not approved)
        assert (other.status_code, other.json()["error"]["code"]) == (409, "already_decided")
    assert await waiting(served) == (await served.get("threads/t", "guest")).json()["pending"] == []

    async def has_settled():
        return "queued" not in (statuses := await served.statuses(user="guest")) and "running" not in statuses

    await served.post(f"threads/t/interrupts/{question['id']}", "guest", value="Visa")
    await until(has_settled)
    assert shop.effects == ["refund 17"] * approved
    late = await served.decide(approval, "reviewer2", approved=True)
    assert outcome_in(late) == (404, "ran" if approved else "rejected")


async def test_a_stateless_chat_that_asks_again_is_paid_once(serve, shop):
    @tool(approve=True)
    def refund(order: float, customer: Annotated[str, FromContext("user")]) -> str:
        """Pay an order back."""
        shop.effects.append(f"refund {order:g} to {customer}")
        return "Refunded."

    def clerk(request):
        reply = shop.clerk(request)
        if isinstance(reply, ToolCall):
            return ToolCall(id=reply.id, name=reply.name, args={"order": json.loads(reply.args["order"])})
        return reply

    agent = shop.agent(model=MockModel(clerk), tools=[refund], context_for=context_for)
    servers = [await serve(agent) for _ in "ab"]
    served = servers[0]
    first = await ask(served, "refund 17")
    again = await ask(served, "refund 17", "It waits.", "refund 17.0")
    others = [await ask(served, "refund 18"), await ask(served, "refund 17", user="guest2")]
    assert await waiting(served) == [first, *others]

    pairs = zip(servers, [first, again], strict=True)
    await asyncio.gather(*(each.decide(approval, "reviewer", approved=True) for each, approval in pairs))
    assert (shop.effects, await waiting(served)) == (["refund 17 to guest"], others)


@CUSTOMERS
async def test_a_stateless_chat_that_asks_again_after_its_refund_is_known_to_be_paid(serve, shop, customer):
    served, other_server = [await serve(shop.agent(context_for=context_for)) for _ in "ab"]
    await served.decide(await ask(served, "refund 17", user=customer), "reviewer", approved=True)

    again = await ask(other_server, "refund 17", "It waits.", "refund 17", user=customer)
    assert "already approved in another conversation of this user, and ran on" in again["note"]
    assert await waiting(served) == [again]
    if customer == "guest":
        assert again["note"] in shop.heard[-1][1]
    others = [await ask(served, "refund 18", user=customer), await ask(served, "refund 17", user="guest2")]
    assert [each["note"] for each in others] == ["", ""]
    assert outcome_in(await served.decide(again, "reviewer", approved=True)) == (200, "ran")


@CUSTOMERS
@pytest.mark.parametrize(
    ("error", "decision", "told"),
    [
        (None, {"approved": False}, None),
        (ToolError("Declined."), {"approved": True}, None),
        (OutcomeUnknownError(), {"approved": True}, "and may have run"),
        (None, {"approved": True, "args": {"order": "A17"}}, "with edited arguments, and ran"),
    ],
)
async def test_a_repeated_call_is_told_what_came_of_the_first(serve, shop, customer, error, decision, told):
    @tool(approve=True)
    def refund(order: str) -> str:
        """Pay an order back."""
        if error:
            raise error
        return "Refunded."

    served = await serve(shop.agent(tools=[refund], context_for=context_for))
    await served.decide(await ask(served, "refund 17", user=customer), "reviewer", **decision)
    note = (await ask(served, "Hi", "Hello.", "refund 17", user=customer))["note"]
    assert told in note if told else note == ""
