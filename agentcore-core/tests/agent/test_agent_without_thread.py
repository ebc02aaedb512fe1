"""A call without a thread stores nothing, and its tools and models can't tell."""

import asyncio
import dataclasses
import enum
import pickle

import pytest

from agentcore import ChatAgent, Message, Middleware, ModelRequest, Reply, ToolCall, ToolContext, Usage
from agentcore.errors import OutcomeUnknownError, ResumeError
from agentcore.runtime import get_runtime
from agentcore.types import interrupt

either_way = pytest.mark.parametrize("thread", [None, "t"])


@pytest.fixture
def keys():
    return []


@pytest.fixture
def pay(keys):
    def pay(call: ToolContext) -> str:
        keys.append(call.idempotency_key)
        return "Paid."

    return pay


@either_way
def test_each_call_has_its_own_idempotency_key(model, send, pay, keys, thread):
    model.calls(("pay", {}), ("pay", {})).calls(("pay", {})).says("Done").calls(("pay", {})).says("Done")
    agent = ChatAgent(model, tools=[pay])
    send(agent, "Pay thrice", thread=thread)
    send(agent, "Once more", thread=thread)
    assert len(set(keys)) == 4


@either_way
def test_each_try_of_middleware_has_its_own_idempotency_key(model, send, pay, keys, thread):
    class Twice(Middleware):
        def around_tool(self, call, proceed, turn):
            proceed(call)
            return proceed(call)

    agent = ChatAgent(model.calls(("pay", {})).says("Done"), tools=[pay], middleware=[Twice()])
    send(agent, "Pay", thread=thread)
    assert len(set(keys)) == 2


@either_way
def test_only_a_tool_that_finishes_keeps_the_knowledge_that_it_wrote(model, send, thread):
    def plan(key: str) -> None:
        get_runtime().intelligence.upsert_task(key, owner=key)
        if key == "lost":
            raise OutcomeUnknownError("No answer.")

    def look() -> list:
        return [bool(get_runtime().intelligence.next_task(owner=key)) for key in ("kept", "lost")]

    model.calls(("plan", {"key": "kept"}), ("plan", {"key": "lost"})).calls(("look", {})).says("Done")
    send(ChatAgent(model, tools=[plan, look]), "Plan", thread=thread)
    assert model.heard[-1] == ("tool", "[true, false]")


@either_way
def test_an_async_tool_may_gather_effects_of_one_key(model, send, thread):
    async def count() -> list:
        effects = (get_runtime().aeffect("tick", lambda: asyncio.sleep(0, 1)) for _ in range(2))
        return await asyncio.gather(*effects)

    send(ChatAgent(model.calls(("count", {})).says("Done"), tools=[count]), "Count", thread=thread)
    assert model.heard[-1] == ("tool", "[1, 1]")


def test_the_request_and_the_reply_are_ordinary_frozen_dataclasses(model):
    reply = ChatAgent(model.says("Hello")).chat("Hi")
    [request] = model.requests
    assert (type(request), type(reply)) == (ModelRequest, Reply)
    assert request == ModelRequest([reply.history[0]])
    assert dataclasses.replace(reply) == reply == pickle.loads(pickle.dumps(reply))
    with pytest.raises(dataclasses.FrozenInstanceError):
        request.max_tokens = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        reply.cost = 1


def test_a_turns_messages_equal_those_that_the_constructor_makes(model):
    class Size(str, enum.Enum):
        LARGE = "large"

    def measure() -> Size:
        return Size.LARGE

    reply = ChatAgent(model.calls(("measure", {})).says("Done"), tools=[measure]).chat("How big?")
    asked, result, _ = (message.with_id(None) for message in reply.messages)
    assert {asked, result} == {
        Message("assistant", tool_calls=[ToolCall(id="c1", name="measure")], usage=Usage(10, 5)),
        Message("tool", "large", name="measure", tool_call_id="c1"),
    }
    assert type(result.content) is str


def test_a_tools_own_question_needs_a_thread(model, send):
    def ask() -> str:
        return interrupt("Which colour?")

    with pytest.raises(ResumeError, match="Pass thread="):
        send(ChatAgent(model.calls(("ask", {})), tools=[ask]), "Paint it")
