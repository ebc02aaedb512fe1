"""What an approval holds for, beside the model's arguments: the context, and what middleware allows."""

from dataclasses import dataclass, replace
from typing import Annotated

import pytest
from pydantic import SecretStr

from agentcore import (
    ChatAgent,
    FromContext,
    Message,
    Middleware,
    SettingError,
    Tool,
    ToolCall,
    ToolContext,
    ToolError,
    tool,
)
from agentcore.errors import ResumeError
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.prebuilt import ToolNode, ToolRuntime
from agentcore.runtime import get_runtime
from agentcore.testing import MockModel
from agentcore.types import Command, interrupt

BOB = {"customer": "bob-4711", "token": "first", "bank": object()}
BOB_LATER = {"customer": "bob-4711", "token": "second", "bank": object()}
ADA = {**BOB, "customer": "ada"}


def asks_for(*amounts):
    calls = [ToolCall(id=str(at), name="credit", args={"amount": n}) for at, n in enumerate(amounts)]
    return Message("assistant", tool_calls=calls)


def agent_with(credit, saver, *amounts, **options):
    def answer(request):
        last = request.messages[-1]
        return list(asks_for(*amounts).tool_calls) if last.role == "user" else [last.text]

    return ChatAgent(MockModel(answer), tools=[credit], checkpointer=saver, **options)


@pytest.fixture(params=["FromContext", "ToolContext"])
def credit(request, paid):
    def by_key(
        amount: int,
        customer: Annotated[str, FromContext("customer")],
        token: Annotated[str, FromContext("token")],
        bank: Annotated[object, FromContext("bank")],
    ) -> None:
        paid.append((customer, amount))

    def by_whole(amount: int, call: ToolContext) -> None:
        paid.append((call.context["customer"], amount))

    return tool(by_key if request.param == "FromContext" else by_whole, name="credit", approve=True)


def test_another_customers_context_is_refused_and_a_new_token_is_not(credit, saver, send, paid):
    agent = agent_with(credit, saver, 50)
    [approval] = send(agent, "Credit me", thread="t", context=BOB).pending
    before = saver.verify("t")

    with pytest.raises(ResumeError, match="another 'customer'"):
        send(agent, approval.approved(), context=ADA)
    assert saver.verify("t") == before
    send(agent, approval.approved(), context=BOB_LATER)

    assert paid == [("bob-4711", 50)]


def test_the_values_are_not_stored(credit, saver):
    agent_with(credit, saver, 50).chat("Credit me", thread="t", context=BOB)

    assert not any(b"bob-4711" in record.body for record in saver.read_records("t"))


def test_a_call_that_is_asked_again_under_another_context_stays_bound(credit, saver, paid):
    agent = agent_with(credit, saver, 50, 60)
    first, _ = agent.chat("Credit me", thread="t", context=BOB).pending
    [second] = agent.reject(first, context=ADA).pending

    with pytest.raises(ResumeError):
        agent.approve(second, context=ADA)
    agent.approve(second, context=BOB)
    assert paid == [("bob-4711", 60)]


@pytest.mark.parametrize(("context", "tool_choice"), [(BOB, None), (ADA, "none")])
def test_after_a_rejection_no_tool_acts_for_the_reviewer(credit, saver, context, tool_choice):
    agent = agent_with(credit, saver, 50)
    agent.reject(agent.chat("Credit me", thread="t", context=BOB).pending[0], context=context)

    assert agent.model.requests[-1].tool_choice == tool_choice


def test_an_inner_agents_approval_is_bound_too(credit, saver, paid):
    billing = agent_with(credit, None, 50, name="billing")
    model = MockModel([ToolCall(id="1", name="billing", args={"request": "Credit me"}), "Done."])
    desk = ChatAgent(model, tools=[billing.as_tool()], checkpointer=saver)
    [approval] = desk.chat("Credit me", thread="t", context=BOB).pending

    with pytest.raises(ResumeError, match="another 'customer'"):
        desk.approve(approval, context=ADA)
    desk.approve(approval, context=BOB_LATER)
    assert paid == [("bob-4711", 50)]


def test_a_tool_nodes_approval_is_bound_too(saver, thread, paid):
    @tool(approve=True)
    def credit(amount: int, runtime: ToolRuntime) -> None:
        paid.append(runtime.context["customer"])

    graph = StateGraph(MessagesState).add_node(ToolNode([credit])).add_edge(START, "tools").compile(saver)
    graph.invoke({"messages": [asks_for(50)]}, thread, context=BOB)
    [question] = graph.invoke(None, thread, context=ADA)["__interrupt__"]
    decision = Command(resume={question.id: question.value.approved()})

    with pytest.raises(ResumeError, match="another 'customer'"):
        graph.invoke(decision, thread, context=ADA)
    graph.invoke(decision, thread, context=BOB_LATER)
    assert paid == ["bob-4711"]


@dataclass
class Account:
    id: int
    accessToken: str


class Session:
    def __init__(self, customer):
        self.customer = customer


@pytest.mark.parametrize(
    ("asked", "same", "other"),
    [
        (7, "7", 8),
        (Session(7), Session(7), Session(8)),
        (Account(7, "a"), Account(7, "b"), Account(8, "a")),
        ({"user": Account(7, "a")}, {"user": Account(7, "b"), "is_staff": True}, {"user": Account(8, "a")}),
        (
            {"auth": {"sub": 7, "jwt": "a"}},
            {"auth": {"jwt": "b", "sub": 7}},
            {"auth": {"sub": 8, "jwt": "a"}},
        ),
        ({"shops": {1, 2}, "expires_at": 1.5}, {"shops": {2, 1}, "expires_at": 2.5}, {"shops": {1}}),
        ({"customer": 7}, {"customer": 7}, None),
        ({"token": "a"}, {"token": "a"}, {"token": "b"}),
        ({"token": "a"}, {"token": "a"}, None),
        ({"key": SecretStr("a")}, {"key": SecretStr("a")}, {"key": SecretStr("b")}),
        ({"auth": {"jwt": "a"}}, {"auth": {"jwt": "a"}}, {"auth": {"jwt": "b"}}),
        ({"tenant": 1, "token": "a"}, {"tenant": 1, "token": "a"}, {"tenant": 1, "token": "b"}),
        ({"user": None, "token": "a"}, {"token": "a"}, {"user": None, "token": "b"}),
    ],
)
def test_contexts_of_any_shape_are_compared_by_their_plain_values(saver, paid, asked, same, other):
    @tool(approve=True)
    def credit(amount: int, call: ToolContext) -> None:
        paid.append(amount)

    agent = agent_with(credit, saver, 50)
    [approval] = agent.chat("Credit me", thread="t", context=asked).pending
    with pytest.raises(ResumeError):
        agent.approve(approval, context=other)
    agent.approve(approval, context=same)

    assert paid == [50]


def test_binds_names_the_keys_that_count(credit, saver, paid):
    agent = agent_with(replace(credit, binds=["token"]), saver, 50)
    [approval] = agent.chat("Credit me", thread="t", context=BOB).pending

    with pytest.raises(ResumeError, match="another 'token'"):
        agent.approve(approval, context=BOB_LATER)
    agent.approve(approval, context=ADA)
    assert paid == [("ada", 50)]


@pytest.fixture
def plain_credit(paid):
    @tool(approve=True)
    def credit(amount: int) -> None:
        paid.append(amount)

    return credit


class Limit(Middleware):
    def around_tool(self, call, proceed, turn):
        if call.args["amount"] > 100:
            raise ToolError("That is over the limit.")
        return proceed(call)


class Clamp(Middleware):
    async def around_tool(self, call, proceed, turn):
        return await proceed(replace(call, args={"amount": min(call.args["amount"], 100)}))


@pytest.mark.parametrize(("amount", "expected"), [(80, [80]), (5000, [])])
def test_middleware_judges_a_reviewers_edit(plain_credit, saver, send, paid, thread, amount, expected):
    agent = agent_with(plain_credit, saver, 50, middleware=[Limit()])
    [approval] = send(agent, "Credit me", thread="t").pending
    reply = send(agent, approval.approved(args={"amount": amount}))

    assert paid == expected
    assert ("over the limit" in reply.text) is (amount > 100)
    assert agent.graph.replay(thread).departure is None


def test_an_edit_that_middleware_changes_is_approved_again(plain_credit, saver, send, paid):
    agent = agent_with(plain_credit, saver, 50, middleware=[Clamp()])
    [approval] = send(agent, "Credit me", thread="t").pending
    [again] = send(agent, approval.approved(args={"amount": 5000})).pending
    assert (again.args, paid) == ({"amount": 100}, [])

    assert '{"amount": 100}' in send(agent, again.approved()).text
    assert paid == [100]


@pytest.mark.parametrize(("amount", "expected"), [(80, [80]), (5000, [])])
def test_a_tool_nodes_wrapper_judges_a_reviewers_edit(plain_credit, saver, thread, paid, amount, expected):
    def limit(request, execute):
        if request.tool_call["args"]["amount"] > 100:
            return Message("tool", "That is over the limit.", tool_call_id=request.tool_call["id"])
        return execute(request)

    node = ToolNode([plain_credit], wrap_tool_call=limit)
    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "tools").compile(saver)
    [question] = graph.invoke({"messages": [asks_for(50)]}, thread)["__interrupt__"]
    graph.invoke(Command(resume={question.id: question.value.approved(args={"amount": amount})}), thread)

    assert paid == expected


class Row:
    """As an ORM's, with state of its own beside its id."""

    __slots__ = ("id", "loaded_at")

    def __init__(self, id, loaded_at=0):
        self.id, self.loaded_at = id, loaded_at


@pytest.mark.parametrize("binds", [None, ["customer"]])
def test_an_ordinary_object_is_known_by_its_id(credit, saver, paid, binds):
    agent = agent_with(replace(credit, binds=binds), saver, 50)
    [approval] = agent.chat("Credit me", thread="t", context={**BOB, "customer": Row(7)}).pending

    with pytest.raises(ResumeError, match="another 'customer'"):
        agent.approve(approval, context={**BOB, "customer": Row(8)})
    agent.approve(approval, context={**BOB, "customer": Row(7, loaded_at=1)})
    assert [customer.id for customer, _ in paid] == [7]


@pytest.mark.parametrize("key", ["custmer", "bank"])
def test_binding_a_key_that_would_match_anything_is_an_error(credit, saver, paid, key):
    with pytest.raises(SettingError, match=key):
        agent_with(replace(credit, binds=[key]), saver, 50).chat("Credit me", thread="t", context=BOB)

    assert paid == []


def test_tools_that_are_made_from_the_context_bind_all_of_it(saver, paid):
    def tools_for(context) -> list[Tool]:
        def credit(amount: int) -> None:
            paid.append(context["customer"])

        return [tool(credit, approve=True)]

    agent = agent_with(tools_for(BOB)[0], saver, 50).variant(tools=tools_for)
    [approval] = agent.chat("Credit me", thread="t", context=BOB).pending
    with pytest.raises(ResumeError, match="another 'customer'"):
        agent.approve(approval, context=ADA)
    agent.approve(approval, context=BOB_LATER)

    assert paid == ["bob-4711"]


def test_what_the_turns_other_tools_take_is_bound_too(plain_credit, saver, paid):
    def balance(customer: Annotated[str, FromContext("customer")]) -> None: ...

    agent = agent_with(plain_credit, saver, 50).variant(tools=[plain_credit, balance])
    [approval] = agent.chat("Credit me", thread="t", context={**BOB, "request": 1}).pending
    with pytest.raises(ResumeError, match="another 'customer'"):
        agent.approve(approval, context=ADA)
    agent.approve(approval, context={**BOB, "request": 2})

    assert paid == [50]


def test_a_rejection_inside_a_command_lets_no_tool_act_for_the_reviewer(credit, saver):
    agent = agent_with(credit, saver, 50)
    [approval] = agent.chat("Credit me", thread="t", context=BOB).pending
    agent.chat(Command(resume={approval.id: approval.rejected()}), thread="t", context=ADA)

    assert agent.model.requests[-1].tool_choice == "none"


def test_a_decision_stays_bound_after_an_edit_of_the_state(saver, thread, paid):
    @tool(approve=True)
    def credit(amount: int) -> None:
        paid.append(get_runtime().context["customer"])

    graph = StateGraph(MessagesState).add_node(ToolNode([credit])).add_edge(START, "tools").compile(saver)
    [question] = graph.invoke({"messages": [asks_for(50)]}, thread, context=BOB)["__interrupt__"]
    graph.update_state(thread, {"messages": []})

    with pytest.raises(ResumeError, match="another 'customer'"):
        graph.invoke(Command(resume=question.value.approved()), thread, context=ADA)
    assert paid == []


@pytest.mark.parametrize("takes", ["runtime", "config"])
def test_a_tool_that_gets_the_config_binds_its_entries(saver, paid, takes):
    langchain = pytest.importorskip("langchain_core.tools")
    config_type = pytest.importorskip("langchain_core.runnables").RunnableConfig

    def by_runtime(amount: int, runtime: ToolRuntime) -> None:
        paid.append(runtime.config["configurable"]["user_id"])

    def by_config(amount: int, config: config_type) -> None:
        paid.append(config["configurable"]["user_id"])

    credit = langchain.tool("credit", description="Credit.")(by_config if takes == "config" else by_runtime)
    credit.metadata = {"approve": True}
    graph = StateGraph(MessagesState).add_node(ToolNode([credit])).add_edge(START, "tools").compile(saver)
    bob, ada = ({"configurable": {"thread_id": "t", "user_id": user, "jwt": user}} for user in ("bob", "ada"))
    [question] = graph.invoke({"messages": [asks_for(50)]}, bob)["__interrupt__"]
    decision = Command(resume={question.id: question.value.approved()})

    with pytest.raises(ResumeError, match=r"another 'configurable\.user_id' in"):
        graph.invoke(decision, ada)
    graph.invoke(decision, bob)
    assert paid == ["bob"]


@pytest.mark.parametrize("is_inner", [False, True])
def test_another_customers_answer_to_an_approved_call_is_void_and_the_approval_stands(saver, paid, is_inner):
    @tool(approve=True)
    def credit(amount: int, customer: Annotated[str, FromContext("customer")]) -> None:
        paid.append((customer, interrupt("To which card?")))

    agent = agent_with(credit, None if is_inner else saver, 50, name="billing")
    if is_inner:
        model = MockModel([ToolCall(id="1", name="billing", args={"request": "Credit me"}), "Done."])
        agent = ChatAgent(model, tools=[agent.as_tool()], checkpointer=saver)
    [approval] = agent.chat("Credit me", thread="t", context=BOB).pending
    [question] = agent.approve(approval, context=BOB).interrupts
    for _ in range(2):
        with pytest.raises(ResumeError, match="another 'customer'"):
            agent.chat(Command(resume={question.id: "Ada's"}), thread="t", context=ADA)
        assert saver.read_thread("t").interrupts == (question,)

    agent.chat(Command(resume={question.id: "Bob's"}), thread="t", context=BOB)
    assert paid == [("bob-4711", "Bob's")]
