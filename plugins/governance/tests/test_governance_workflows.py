"""Governed actions in a graph, and governed tools in a chat agent."""

import asyncio
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Annotated, TypedDict

import pytest

from agentcore import (
    START,
    ChatAgent,
    Command,
    FromContext,
    Message,
    OutcomeUnknownError,
    StateGraph,
    ToolCall,
    ToolError,
    tool,
)
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import ResumeError
from agentcore.graph import MessagesState
from agentcore.prebuilt import ToolNode, create_react_agent
from agentcore.runs import Runner
from agentcore.testing import MockModel
from agentcore_governance import Operation, ReviewPendingError, Worker, build_action_graph, govern

THREAD = {"configurable": {"thread_id": "t"}}


def consent(paused, approved=True):
    return Command(resume={"approved": approved, "action_digest": paused["binding"]["action_digest"]})


def test_resuming_before_the_review_raises_and_the_thread_continues_afterwards(shop, tmp_path):
    def reopened():
        return build_action_graph(shop.agent, checkpointer=f"sqlite:{tmp_path}/threads.db")

    paused = reopened().invoke({"action": shop.refund()}, THREAD)
    audited = shop.admin.audit()
    with shop.worker:
        for input in (consent(paused), None):
            with pytest.raises(ReviewPendingError, match=paused["approval_id"]):
                reopened().invoke(input, THREAD)
        assert shop.admin.audit() == audited and shop.paid == []

        shop.approve()
        result = asyncio.run(reopened().ainvoke(None, THREAD))["result"]

    assert (result["status"], shop.paid) == ("succeeded", [17])
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("threads.db*"))
    assert result["id"].encode() in stored
    assert shop.tokens["agent"].encode() not in stored and b"card 4242" not in stored
    assert reopened().replay(THREAD).departure is None and shop.paid == [17]


def test_consent_is_for_one_digest_and_a_refusal_withdraws_the_request(shop):
    graph = build_action_graph(shop.agent, checkpointer="memory:")
    paused = graph.invoke({"action": shop.refund()}, THREAD)
    for answer in (True, {"approved": "no"}, {"approved": True, "action_digest": "other"}):
        with pytest.raises(ResumeError):
            graph.invoke(Command(resume=answer), THREAD)

    assert graph.invoke(consent(paused, False), THREAD)["result"]["status"] == "withdrawn"
    assert shop.ada.reviews("pending") == shop.ada.pending() == []


def test_an_edited_action_or_another_identity_cannot_use_the_review(shop, refused):
    graph = build_action_graph(shop.agent, checkpointer="memory:", wait=0)
    paused = graph.invoke({"action": shop.refund()}, THREAD)
    shop.approve()
    other = build_action_graph(shop.add("other", "requester"), checkpointer=graph.checkpointer)

    assert refused(other.invoke, consent(paused), THREAD) == "CONFLICT"
    graph.update_state(THREAD, {"action": shop.refund(18)})
    assert refused(graph.invoke, None, THREAD) == "IDEMPOTENCY_CONFLICT"
    assert shop.worker.run_once() is None


def test_a_workflow_outlasts_a_missing_worker(shop, refused):
    graph = build_action_graph(shop.agent, checkpointer="memory:", wait=0)
    paused = graph.invoke({"action": shop.refund()}, THREAD)
    shop.approve()

    assert refused(graph.invoke, consent(paused), THREAD) == "STILL_PENDING"
    shop.worker.run_once()
    assert graph.invoke(None, THREAD)["result"]["status"] == "succeeded" and shop.paid == [17]


def test_a_workflow_needs_a_thread_and_a_plain_action(shop, refused):
    assert refused(build_action_graph(shop.agent).invoke, {"action": shop.refund()}) == "INVALID"
    graph = build_action_graph(shop.agent, checkpointer="memory:")
    assert refused(graph.invoke, {"action": {**shop.refund(), "transcript": "..."}}, THREAD) == "INVALID"


def test_in_a_larger_graph_each_boundary_has_its_node_id_and_other_state_stays(shop):
    class State(TypedDict):
        action: dict
        result: dict
        transcript: str

    steps = [(name, build_action_graph(shop.agent, node_id=name)) for name in ("first", "second")]
    graph = StateGraph(State).add_sequence(steps).add_edge(START, "first").compile("memory:")
    state = graph.invoke({"action": shop.refund(), "transcript": "private words"}, THREAD)
    with shop.worker:
        for _ in steps:
            answer = {"approved": True, "action_digest": shop.approve().action_digest}
            state = graph.invoke(Command(resume=answer), THREAD)

    assert (state["result"]["status"], shop.paid) == ("succeeded", [17, 17])
    assert "private words" not in str([shop.admin.workloads(), shop.admin.reviews()])


def clerk(request):
    last = request.messages[-1]
    call = ToolCall(id=str(len(request.messages)), name="refund", args={"order": 17})
    return call if last.role == "user" else [last.text]


@pytest.fixture
def agent(shop):
    with ChatAgent(
        MockModel(clerk), tools=[govern(shop.tool, shop.agent, "payments", worker=shop.runner)]
    ) as agent:
        yield agent


def test_a_governed_tool_gives_the_model_a_status_and_no_output(shop, agent):
    text = agent.chat("Refund", context={"password": "private words"}).text

    assert '"status": "succeeded"' in text and "card 4242" not in text and shop.paid == [17]
    assert shop.admin.workloads()[0].action.context == {}
    assert agent.tools.get("refund").parameters == shop.tool.parameters

    shop.admin.set_policy("open", "deny")
    assert "The policy open denies payments/refund." in agent.chat("Refund").text and shop.paid == [17]


def test_a_governed_call_is_requested_with_its_slips_repaired(shop, agent):
    governed = agent.tools.get("refund")
    governed.run(governed.parse({"order": 17.0}))

    assert repr(shop.admin.workloads()[0].action.input["order"]) == "17"


@pytest.mark.parametrize("is_async", [False, True])
def test_an_escalated_call_waits_for_the_reviewer_whatever_the_application_says(shop, agent, is_async):
    def approve(**options):
        [approval] = agent.pending("t")
        return (
            asyncio.run(agent.aapprove(approval, **options))
            if is_async
            else agent.approve(approval, **options)
        )

    shop.admin.set_policy("careful", "escalate")
    [approval] = agent.chat("Refund", thread="t").pending
    assert shop.ada.reviews()[0].id in approval.note
    with pytest.raises(ReviewPendingError):
        approve()
    shop.approve()
    with pytest.raises(ResumeError, match="as it is"):
        approve(args={"order": 18})
    assert shop.paid == []

    assert "succeeded" in approve().text and shop.paid == [17]


def test_a_call_that_the_application_rejects_does_not_run_though_reviewed(shop, agent):
    shop.admin.set_policy("careful", "escalate")
    [approval] = agent.chat("Refund", thread="t").pending
    shop.approve()

    assert "withdrawn. Not now." in agent.reject(approval, "Not now.").text and shop.paid == []


@pytest.mark.parametrize(
    ("held_by", "told"),
    [
        ("the agent", "not approved, and did not run"),
        ("an inner agent", "where it had a question"),
        ("a script", "at a call that was not approved"),
    ],
)
def test_a_new_message_withdraws_the_review_of_an_escalated_call(shop, held_by, told):
    tools = [govern(shop.tool, shop.agent, "payments")]
    call = ToolCall(id="1", name="refund", args={"order": 17})
    if held_by == "an inner agent":
        tools = [ChatAgent(MockModel([call]), tools=tools, name="clerk").as_tool()]
        call = ToolCall(id="2", name="clerk", args={"request": "Refund"})
    elif held_by == "a script":
        pytest.importorskip("pydantic_monty")
        tools = [import_module("agentcore_code").code_mode(tools)]
        call = ToolCall(id="2", name="run_code", args={"code": "refund(order=17)"})
    shop.admin.set_policy("careful", "escalate")
    agent = ChatAgent(MockModel([call, "As you wish."]), tools=tools)
    [approval] = agent.chat("Refund", thread="t").pending

    agent.chat("Never mind", thread="t")

    assert shop.ada.review(approval.delegated_as).status == "withdrawn"
    assert told in agent.history("t")[2].text and not agent.unknown("t")


def test_a_graphs_new_input_withdraws_the_review_too(shop):
    shop.admin.set_policy("careful", "escalate")
    model = MockModel([ToolCall(id="1", name="refund", args={"order": 17}), "As you wish."])
    tools = list(govern(shop.tool, shop.agent, "payments"))
    graph = create_react_agent(model, tools, checkpointer=InMemorySaver(), name="shop")
    with Runner(graph) as runner:
        for text in ("Refund", "Never mind"):
            runner.result(runner.start({"messages": [("user", text)]}, thread="t"))

    assert [review.status for review in shop.ada.reviews()] == ["withdrawn"]
    assert model.requests[-1].messages[-2].text.endswith("The call was not approved, and did not run.")


def test_a_chat_goes_on_if_the_review_cannot_be_withdrawn_and_claims_nothing(shop, caplog):
    shop.admin.set_policy("careful", "escalate")
    model = MockModel([ToolCall(id="1", name="refund", args={"order": 17}), "As you wish."])
    agent = ChatAgent(model, tools=govern(shop.tool, shop.agent, "payments"))
    agent.chat("Refund", thread="t")
    shop.admin.set_identity("agent", [])

    assert agent.chat("Never mind", thread="t").text == "As you wish."
    assert "did not run" not in agent.history("t")[2].text and "could not withdraw" in caplog.text


@pytest.mark.parametrize("is_async", [False, True])
def test_a_call_that_is_cut_off_names_the_key_that_the_provider_got_and_never_runs_again(
    shop, tmp_path, is_async
):
    def die_after_paying(action, key, wait):
        shop.agent.submit(action, key)
        shop.worker.run_once()
        raise OutcomeUnknownError("The answer was lost.")

    shop.agent.invoke = die_after_paying
    node = ToolNode(list(govern(shop.tool, shop.agent, "payments")))
    builder = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
    graph = builder.compile(f"sqlite:{tmp_path / 'chats.db'}")
    config = {"configurable": {"thread_id": "t"}}
    asked = {
        "messages": [Message("assistant", tool_calls=[ToolCall(id="1", name="refund", args={"order": 17})])]
    }
    with pytest.raises(OutcomeUnknownError):
        asyncio.run(graph.ainvoke(asked, config)) if is_async else graph.invoke(asked, config)

    [effect] = graph.checkpointer.read_thread("t").unknown_effects
    assert (effect.idempotency_key, effect.is_delegated) == (shop.contexts[0].idempotency_key, True)
    assert [question.value for question in graph.invoke(None, config)["__interrupt__"]] == [effect]

    del shop.agent.invoke
    graph.checkpointer.reconcile("t", effect.idempotency_key, done=False)
    assert "succeeded" in graph.invoke(None, config)["messages"][-1].text and shop.paid == [17]


def test_a_lost_response_is_unknown_to_the_agent_too(shop, agent):
    shop.failure = ToolError("The bank is away.")
    shop.failure.__cause__ = TimeoutError()

    assert agent.chat("Refund", thread="t").unknown
    assert agent.chat("Refund it again", thread="t").pending and shop.paid == [17]


@dataclass
class Parcel:
    grams: int


def test_a_call_that_no_worker_takes_cannot_run_later(shop):
    [refund] = govern(shop.tool, shop.agent, "payments", wait=0)

    with pytest.raises(ToolError, match="No worker took it"):
        refund.run({"order": 17})

    assert shop.worker.run_once() is None and shop.paid == []


def test_a_governed_tool_never_runs_for_another_capabilitys_tool_of_its_name(shop):
    rehearsed = []
    rehearsal = tool(lambda order: rehearsed.append(order), name="refund")
    shop.admin.register_capability("staging", {"refund": Operation.of(rehearsal)})
    shop.admin.approve_capability("staging")
    shop.agent.submit({**shop.refund(1), "capability_id": "staging"}, "k")

    with govern(shop.tool, shop.agent, "payments", worker=shop.runner) as tools:
        tools.get("refund").run({"order": 2})
    Worker(shop.runner, rehearsal, capabilities=["staging"]).run_once()

    assert (rehearsed, shop.paid) == ([1], [2])


def test_a_governed_tool_keeps_its_types_its_approval_rule_and_the_forwarded_context(shop):
    sent = []

    @tool(approve=lambda arguments: arguments["parcel"].grams > 100 and arguments["user"] == "bo")
    async def ship(parcel: Parcel, user: Annotated[str, FromContext("user")]):
        sent.append((parcel, user))

    shop.admin.register_capability("post", {"ship": Operation.of(ship)})
    shop.admin.approve_capability("post")
    with pytest.raises(ValueError, match="reads 'user' from the context"):
        govern(ship, shop.agent, "post", worker=shop.runner)
    call = ToolCall(id="1", name="ship", args={"parcel": {"grams": 5}, "user": "forged"})
    model = MockModel([call, "Sent.", replace(call, args={"parcel": {"grams": 500}})])
    with ChatAgent(
        model, tools=govern(ship, shop.agent, "post", worker=shop.runner, forward=["user"])
    ) as agent:
        replies = [agent.chat("Ship", context={"user": "bo", "key": "private"}) for _ in range(2)]

    assert sent == [(Parcel(5), "bo")] and [len(reply.pending) for reply in replies] == [0, 1]
    assert shop.admin.workloads()[0].action.context == {"user": "bo"}


def test_the_readmes_example_pays_once(run_page, capsys):
    run_page(Path(__file__).parents[1] / "README.md")
    assert capsys.readouterr().out.count("Paid") == 1


def test_a_paused_action_of_format_1_goes_on(shop):
    saver = InMemorySaver()
    saver.import_thread(Path(__file__).parent / "fixtures" / "paused-action-1.jsonl")
    graph = build_action_graph(shop.agent, checkpointer=saver)
    paused = graph.get_state(THREAD).values
    review = shop.agent.request_review(paused["action"], paused["binding"]["key"])
    assert (review.id, review.action_digest) == (paused["approval_id"], paused["binding"]["action_digest"])
    shop.approve()

    with shop.worker:
        assert graph.invoke(consent(paused), THREAD)["result"]["status"] == "succeeded"
    assert graph.invoke({"action": shop.refund()}, THREAD)["binding"] == paused["binding"]
    assert shop.paid == [17]


def governed_credit(shop, model, paid, **options):
    @tool(**options)
    def credit(customer: Annotated[str, FromContext("customer")], order: int = 17):
        """Credit an order."""
        paid.append((customer, order))

    shop.admin.register_capability("credits", {"credit": Operation.of(credit)})
    shop.admin.approve_capability("credits")
    return ChatAgent(
        model, tools=govern(credit, shop.agent, "credits", worker=shop.runner, forward=["customer"])
    )


def test_an_approval_binds_what_is_forwarded_and_nothing_else(shop):
    paid, model = [], MockModel([ToolCall(id="1", name="credit", args={}), "Done."])
    with governed_credit(shop, model, paid, approve=True) as agent:
        [approval] = agent.chat("Credit", thread="t", context={"customer": "bob", "visit": 1}).pending
        with pytest.raises(ResumeError, match="customer"):
            agent.approve(approval, context={"customer": "eve", "visit": 1})
        agent.approve(approval, context={"customer": "bob", "visit": 2})

    assert paid == [("bob", 17)]


def test_once_per_reads_a_governed_call_as_its_tool_does(shop):
    calls = [ToolCall(id=str(n), name="credit", args=args) for n, args in enumerate([{"order": 17}, {}])]
    paid, model = [], MockModel([*calls, "Done."])
    with governed_credit(shop, model, paid, once_per=["customer", "order"]) as agent:
        agent.chat("Credit", thread="t", context={"customer": "bob"})

    assert paid == [("bob", 17)]
