from typing import Annotated

import pytest

from agentcore import ChatAgent, FromContext, Regenerate, ToolCall, tool
from agentcore.errors import ThreadOwnerError
from agentcore.testing import MockModel
from agentcore.types import Command

THREAD = {"configurable": {"thread_id": "t"}}


def clerk(request):
    last = request.messages[-1]
    return ToolCall(id="1", name="credit") if last.text == "Credit me" else [last.text]


@pytest.fixture
def build(saver, paid):
    @tool(approve=True)
    def credit(customer: Annotated[str, FromContext("customer")]) -> str:
        """Credit the customer."""
        paid.append(customer)
        return f"Credited {customer}."

    def build(name="shop", **options):
        options.setdefault("context_for", lambda user: {"customer": user})
        return ChatAgent(MockModel(clerk), tools=[credit], checkpointer=saver, name=name, **options)

    return build


def test_a_thread_records_its_agent_its_user_and_its_metadata(build, saver, send):
    send(build(), "Hello", thread="t", user="bob", metadata={"plan": "pro"})
    send(build(), "Hello again", thread="t")

    [info] = saver.list_threads(metadata={"plan": "pro", "agentcore.user": "bob"})
    assert (info.agent, info.user) == ("shop", "bob")
    assert build().owns(info) and not build("mail").owns(info)


def test_a_reviewer_gets_the_context_of_the_threads_user(build, send, paid):
    [approval] = send(build(), "Credit me", thread="t", user="bob").pending

    assert send(build(), approval.approved(by="ada")).text == "Credited bob."
    assert paid == ["bob"]


def test_context_for_may_be_async_and_serves_a_call_without_a_thread(build, send, paid):
    async def look_up(user):
        return {"customer": user.upper()}

    agent = build(context_for=look_up)
    send(agent, send(agent, "Credit me", user="bob").pending[0].approved())

    assert paid == ["BOB"]


def test_a_context_that_is_passed_wins(build, paid):
    agent, context = build(), {"customer": "bob's firm"}
    agent.approve(
        agent.chat("Credit me", thread="t", user="bob", context=context).pending[0], context=context
    )

    assert paid == ["bob's firm"]


@pytest.mark.parametrize(("name", "user"), [("mail", None), ("mail", "bob"), ("shop", "ada")])
def test_nobody_else_decides_continues_or_gets_the_reply(build, saver, send, paid, name, user):
    [approval] = build().chat("Credit me", thread="t", user="bob", request_id="r").pending
    before = saver.verify("t")

    for message in (approval.approved(), approval.rejected(), "Hello", Regenerate()):
        with pytest.raises(ThreadOwnerError):
            send(build(name), message, thread="t", user=user)
    with pytest.raises(ThreadOwnerError):
        send(build(name), "Credit me", thread="t", user=user, request_id="r")

    assert saver.verify("t") == before and paid == []


@pytest.mark.parametrize("reader", ["history", "pending", "unknown"])
async def test_nobody_else_reads_a_thread(build, reader):
    agent = build()
    await agent.achat("Credit me", thread="t", user="bob")
    read, aread = getattr(agent, reader), getattr(agent, f"a{reader}")

    assert read("t", user="bob") == await aread("t", user="bob") == read("t")
    assert not read("new", user="ada")
    with pytest.raises(ThreadOwnerError):
        read("t", user="ada")
    with pytest.raises(ThreadOwnerError):
        await aread("t", user="ada")
    with pytest.raises(ThreadOwnerError):
        getattr(build("mail"), reader)("t", user="bob")
    with pytest.raises(TypeError, match="not empty"):
        read("t", user="")


def test_the_graph_of_another_agent_is_refused_too(build, saver, paid):
    [approval] = build().chat("Credit me", thread="t", user="bob").pending
    other, before = build("mail").graph, saver.verify("t")

    with pytest.raises(ThreadOwnerError, match="aliases=\\['shop'\\]"):
        other.invoke(Command(resume={approval.id: approval.approved()}), THREAD, context={"customer": "bob"})
    with pytest.raises(ThreadOwnerError):
        other.update_state(THREAD, {"messages": [("user", "Hello")]}, "model")

    assert saver.verify("t") == before and paid == []


def test_a_config_cannot_give_a_thread_to_someone_else(build, saver):
    agent = build()
    agent.chat("Hello", thread="t", user="bob")
    config = {**THREAD, "metadata": {"agentcore.user": "ada"}}
    agent.graph.invoke({"messages": [("user", "Hi")]}, config, context={"customer": "bob"})

    assert saver.get_thread("t").user == "bob"


def test_a_renamed_agent_and_a_variant_keep_their_threads(build, saver, paid):
    [approval] = build().chat("Credit me", thread="t", user="bob").pending
    renamed = build("store", aliases=["shop"])
    renamed.variant(name="terse").approve(approval)

    assert paid == ["bob"]
    assert saver.get_thread("t").agent == "store"


def test_a_thread_without_owners_is_known_by_its_open_calls(build, saver, paid):
    context = {"customer": "bob"}
    [approval] = build().chat("Credit me", thread="t", context=context).pending
    saver.put_thread(saver.get_thread("t")._replace(metadata={}))  # As the first release left it.

    with pytest.raises(ThreadOwnerError):
        build("mail").approve(approval, context=context)
    build().approve(approval, user="bob")

    assert paid == ["bob"]
    assert (saver.get_thread("t").agent, saver.get_thread("t").user) == ("shop", "bob")


@pytest.mark.parametrize(
    "options",
    [
        {"user": 7},
        {"user": ""},
        {"metadata": {"tags": ["a"]}},
        {"metadata": {"agentcore.user": "ada"}},
        {"metadata": "pro"},
    ],
)
def test_a_user_or_metadata_that_cannot_be_stored_is_refused(build, saver, options):
    with pytest.raises((TypeError, ValueError), match=r"user=|metadata"):
        build().chat("Hello", thread="t", **options)

    assert saver.get_thread("t") is None


def test_a_request_that_is_overtaken_by_its_duplicate_leaves_the_approval_waiting(build, send, paid):
    """The other process pauses after this one has read the thread, which makes no new checkpoint."""
    first, request = build(), {"thread": "t", "user": "bob", "request_id": "r"}
    stream = first.stream("Credit me", **request)
    assert isinstance(next(event for event in stream if isinstance(event, ToolCall)), ToolCall)
    replies = []

    def let_the_first_finish(user):
        replies.append([*stream][-1])
        return {"customer": user}

    second = send(build(context_for=let_the_first_finish), "Credit me", **request)

    assert second == replies[0]
    assert first.approve(second.pending[0]).text == "Credited bob."
    assert paid == ["bob"]


def test_reconciling_does_not_take_a_thread_without_owners(saver):
    def pay() -> None:
        raise TimeoutError

    model = MockModel([ToolCall(id="1", name="pay"), "Sorry."])
    [call] = ChatAgent(model, tools=[pay], checkpointer=saver, name="shop").chat("Pay", thread="t").unknown
    saver.put_thread(saver.get_thread("t")._replace(metadata={}))
    ChatAgent("mock:", checkpointer=saver).reconcile(call, "Paid.", thread="t")

    assert saver.get_thread("t").agent is None
