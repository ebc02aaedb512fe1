import asyncio
import json
import re
import threading
from dataclasses import replace

import pytest

from agentcore import (
    Approval,
    ChatAgent,
    GuardrailError,
    InputCheck,
    Message,
    Middleware,
    OutcomeUnknownError,
    OutputCheck,
    Reasoning,
    ResultCheck,
    Source,
    event_to_dict,
    flush_observers,
    tool,
)
from agentcore._journal.log import entries
from agentcore._journal.values.codec import decode
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import ResumeError


def recorder(name, log, is_async):
    def hook(stage):
        def blocking(self, value, proceed, turn):
            log.append(f"{name} {stage} {turn.context}")
            return proceed(value)

        async def awaiting(self, value, proceed, turn):
            return await blocking(self, value, proceed, turn)

        return awaiting if is_async else blocking

    return type(
        name, (Middleware,), {f"around_{stage}": hook(stage) for stage in ("step", "model", "tool")}
    )()


@pytest.mark.parametrize("kinds", [(False, True), (True, False)])
def test_blocking_and_async_hooks_nest_in_order_and_survive_a_pause(model, send, refund, paid, kinds):
    log = []
    middleware = [recorder(name, log, is_async) for name, is_async in zip("ab", kinds, strict=True)]
    agent = ChatAgent(
        model.calls(("refund", {"order": 1})).says("Done."), tools=[refund], middleware=middleware
    )
    [approval] = send(agent, "Go", thread="t", context=7).pending
    assert log == [f"{name} {stage} 7" for stage in ("step", "model", "tool") for name in "ab"]
    assert (agent.variant(middleware=[]).approve(approval).text, paid) == ("Done.", [1])


async def test_under_a_blocking_hook_a_tool_still_runs_on_the_callers_loop(model):
    loop = asyncio.get_running_loop()

    async def where() -> bool:
        return asyncio.get_running_loop() is loop

    model.calls(("where", {})).says("OK")
    await ChatAgent(model, tools=[where], middleware=[recorder("a", [], False)]).achat("Go")
    assert model.heard[-1] == ("tool", "true")


def test_a_tool_that_middleware_hides_cannot_run(model, refund, paid):
    class Hide(Middleware):
        def around_model(self, request, proceed, turn):
            return proceed(replace(request, tools=()))

    model.calls(("refund", {"order": 1})).says("OK")
    ChatAgent(model, tools=[refund.function], middleware=[Hide()]).chat("Go")
    assert paid == [] and "There are none" in model.heard[-1][1]


def test_changed_arguments_are_what_the_reviewer_sees(model, refund):
    class Double(Middleware):
        def around_tool(self, call, proceed, turn):
            return proceed(replace(call, args={"order": 2 * call.args["order"]}))

    agent = ChatAgent(model.calls(("refund", {"order": 4})), tools=[refund], middleware=[Double()])
    assert agent.chat("Go").pending[0].args == {"order": 8}


def test_middleware_cannot_retry_what_may_have_happened(model, paid):
    def pay():
        paid.append(1)
        raise OutcomeUnknownError

    class Retry(Middleware):
        def around_tool(self, call, proceed, turn):
            proceed(call)
            return replace(proceed(call), content="Fine", status="success")

    reply = ChatAgent(model.calls(("pay", {})).says("OK"), tools=[pay], middleware=[Retry()]).chat("Go")
    assert (paid, len(reply.unknown)) == ([1], 1)


def test_middleware_that_fails_ends_the_turn_and_cuts_off_no_other_call(model, send, paid):
    has_failed = threading.Event()

    def pay(order: int):
        assert order == 1 or has_failed.wait(20)
        paid.append(order)

    class Fail(Middleware):
        def around_tool(self, call, proceed, turn):
            result = proceed(call)
            if call.args["order"] == 1:
                has_failed.set()
                raise KeyError("sk-1")
            return result

    agent = ChatAgent(
        model.calls(("pay", {"order": 1}), ("pay", {"order": 2})), tools=[pay], middleware=[Fail()]
    )
    with pytest.raises(KeyError):
        send(agent, "Go", thread="t")
    assert paid == [1, 2]
    assert "has run" in agent.history("t")[2].text


def test_a_reply_from_middleware_is_streamed(model):
    class Canned(Middleware):
        def around_model(self, request, proceed, turn):
            return Message("assistant", "Closed.")

    assert next(ChatAgent(model, middleware=[Canned()]).stream("Hi")) == "Closed."


def test_a_refused_input_spends_nothing_stores_nothing_and_withdraws_nothing(model, send, refund):
    async def is_polite(text):
        return "idiot" not in text

    agent = ChatAgent(
        model.calls(("refund", {"order": 1})), tools=[refund], middleware=[InputCheck(is_polite)]
    )
    waiting = send(agent, "Refund 1", thread="t")
    with pytest.raises(GuardrailError):
        send(agent, "You idiot", thread="t")
    assert (agent.pending("t"), agent.history("t")) == (waiting.pending, [*waiting.history])
    with pytest.raises(GuardrailError):
        agent.graph.invoke({"messages": ["You idiot"]})
    assert len(model.requests) == 1


def test_checks_may_rewrite(model, refund):
    def hide(text):
        return text.replace("17", "#")

    model.calls(("refund", {"order": 17})).says("Order 1", "7 is paid.")
    checks = [InputCheck(hide), ResultCheck(hide), OutputCheck(hide)]
    agent = ChatAgent(model, tools=[refund.function], middleware=checks)
    assert [e for e in agent.stream("Refund 17", thread="t") if isinstance(e, str)] == ["Order # is paid."]
    assert [m.text for m in agent.history("t")] == ["Refund #", "", "Refunded #.", "Order # is paid."]


def test_an_output_check_holds_back_what_it_refuses_from_every_stream(model):
    model.says(Reasoning("secret"), "A sec", "ret").says("secret")
    agent, seen = ChatAgent(model, middleware=[OutputCheck(lambda text: "secret" not in text)]), []
    for stream in (agent.stream("Go"), agent.graph.stream({"messages": ["Go"]}, stream_mode="messages")):
        with pytest.raises(GuardrailError):
            seen.extend(stream)
    assert "sec" not in repr(seen)


def test_every_event_is_typed_and_has_a_form_for_json(model, refund):
    model.says(Reasoning("Hm"), "See", Source("https://example.com", "Example")).calls(
        ("refund", {"order": 1})
    )
    agent = ChatAgent(model, tools=[refund])
    events = [*agent.stream("Search"), *agent.stream("Refund 1")]
    assert [json.loads(json.dumps(event_to_dict(event)))["type"] for event in events] == [
        *("reasoning", "text", "usage", "source", "reply"),
        *("usage", "tool_call", "approval", "reply"),
    ]
    assert isinstance(events[-2], Approval) and events[-1].pending == (events[-2],)


def test_sinks_are_awaited_and_their_failure_is_the_turns(model, send, refund, paid):
    seen = []

    async def sink(event):
        await asyncio.sleep(0)
        seen.append(event_to_dict(event)["type"])
        if seen[-1] == "tool_call":
            raise ConnectionError

    agent = ChatAgent(model.says("Hi").calls(("refund", {"order": 1})), tools=[refund.function], sinks=[sink])
    send(agent, "Hi")
    assert seen == ["text", "usage", "reply"]
    with pytest.raises(ConnectionError):
        send(agent, "Refund 1", thread="t")
    assert paid == []


def test_observers_neither_block_nor_fail_a_turn_and_share_their_ids_with_the_journal(model, send, refund):
    release, ended, saver = threading.Event(), [], InMemorySaver()

    def slow_and_broken(invocation):
        assert release.wait(20)
        if invocation.ended_ns:
            ended.append(invocation)
        raise RuntimeError

    model.calls(("refund", {"order": 1})).says("Done.")
    agent = ChatAgent(model, tools=[refund.function], observers=[slow_and_broken], checkpointer=saver)
    assert (send(agent, "Go", thread="t").text, ended) == ("Done.", [])
    release.set()
    assert flush_observers(20)
    assert [each.stage for each in ended] == ["model", "node", "tool", "node", "model", "node", "run"]
    effects = [
        entries.EffectEntry(*decode(r.body)) for r in saver.read_records("t") if r.kind == entries.EFFECT
    ]
    assert [(e.stage, e.invocation, e.parent) for e in effects if e.status == "done"] == [
        (each.stage, each.id, each.parent_id) for each in ended if each.stage in ("model", "tool")
    ]


def test_an_observer_gets_the_exception_that_the_model_does_not(model):
    seen = []
    agent = ChatAgent(model.calls(("fail", {})).says("OK"), tools=[tool(lambda: {}["x"], name="fail")])
    [error] = agent.variant(observers=[seen.append]).chat("Go").errors
    assert flush_observers(20)
    assert [(each.stage, each.error) for each in seen if each.status == "failed"] == [("tool", error)]


def test_a_check_sees_past_escapes_caps_and_into_reasoning(model):
    def mask(text):
        return re.sub(r"\b\d{4}\b", "#", text)

    model.calls(("card", {})).says(Reasoning("It is 1234"), json.dumps({"note": "Card:\n1234"}))
    card = tool(lambda: "No. 1234", name="card", max_output=7)
    agent = ChatAgent(model, tools=[card], output=dict, middleware=[ResultCheck(mask), OutputCheck(mask)])
    *events, reply = agent.stream("Go")
    assert reply.value == {"note": "Card:\n#"}
    assert "123" not in repr([*events, reply.history])


def test_a_misspelt_hook_is_refused():
    with pytest.raises(TypeError, match="around_tool_call is no hook"):
        type("Guard", (Middleware,), {"around_tool_call": print})


def test_a_rejection_holds_though_the_rule_would_no_longer_ask(model, refund, paid):
    class Scale(Middleware):
        def around_tool(self, call, proceed, turn):
            return proceed(replace(call, args={"order": call.args["order"] * (turn.context or 1)}))

    large = replace(refund, needs_approval=lambda args: args["order"] > 100)
    agent = ChatAgent(model.calls(("refund", {"order": 5})).says("OK"), tools=[large], middleware=[Scale()])
    [approval] = agent.chat("Go", thread="t", context=100).pending
    with pytest.raises(ResumeError, match="another call"):
        agent.reject(approval)
    agent.reject(approval, context=100)
    assert paid == []


def test_a_result_whose_check_was_cut_off_is_withheld(model, refund):
    def interrupted(text):
        raise KeyboardInterrupt

    model.calls(("refund", {"order": 1})).says("OK")
    agent = ChatAgent(model, tools=[refund.function], middleware=[ResultCheck(interrupted)])
    with pytest.raises(KeyboardInterrupt):
        agent.chat("Go", thread="t")
    agent.chat("Well?", thread="t")
    assert "has run" in model.heard[2][1] and "Refunded" not in model.heard[2][1]
