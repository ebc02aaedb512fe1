import asyncio
import contextlib
import json
import threading

import pytest

from agentcore import (
    AuthenticationError,
    ChatAgent,
    ContextTooLongError,
    Middleware,
    ModelError,
    Regenerate,
    SpecError,
    UnavailableError,
    tool,
)
from agentcore.chat_state import failure_cause
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import OutcomeUnknownError, ResumeError, ThreadBusyError

CONFIG = {"configurable": {"thread_id": "t"}}


@pytest.fixture
def pay(paid):
    def pay(then: str = "") -> str:
        paid.append(then)
        if then:
            raise {"ctrl-c": KeyboardInterrupt, "doubt": OutcomeUnknownError, "bug": ValueError}[then]("sk-1")
        return "Paid."

    return pay


def test_a_failed_message_is_not_doubled_when_it_is_sent_again(model, send):
    agent = ChatAgent(model.says(AuthenticationError()).says("Hel", UnavailableError()).says("Hello"))
    for _ in range(2):
        with pytest.raises(ModelError):
            send(agent, "Hi", thread="t")
    assert send(agent, "Hi", thread="t").text == "Hello"
    assert model.heard == [("user", "Hi")]


def test_a_message_that_was_answered_may_be_said_twice(model):
    agent = ChatAgent(model.says("1").says("2"))
    agent.chat("More", thread="t")
    agent.chat("More", thread="t")
    assert [text for _, text in model.heard] == ["More", "1", "More"]


def test_a_message_that_the_model_failed_on_does_not_block_the_next(model, send):
    agent = ChatAgent(model.says("Hello").says(ContextTooLongError()).says("OK"))
    send(agent, "Hi", thread="t")
    with pytest.raises(ContextTooLongError):
        send(agent, "A whole book", thread="t")
    send(agent, "A page", thread="t")
    assert [text for _, text in model.heard] == ["Hi", "Hello", "A page"]


def test_a_message_whose_reply_was_stopped_stays(model):
    agent = ChatAgent(model.says("Once", KeyboardInterrupt()).says("The end."))
    with pytest.raises(KeyboardInterrupt):
        agent.chat("A story", thread="t")
    agent.chat("Shorter", thread="t")
    assert model.heard == [("user", "A story"), ("user", "Shorter")]


def test_closing_a_stream_frees_the_thread(model):
    release = threading.Event()
    agent = ChatAgent(model.says("Once", lambda: release.wait(20) and " upon").says("The end."))
    with contextlib.closing(agent.stream("A story", thread="t")) as events:
        next(events)
    release.set()
    assert agent.chat("A story", thread="t").text == "The end."
    assert model.heard == [("user", "A story")]


def test_sending_again_continues_after_the_tools_that_had_run(model, send, pay, paid):
    agent = ChatAgent(model.calls(("pay", {})).says(UnavailableError()).says("Done."), tools=[pay])
    with pytest.raises(UnavailableError):
        send(agent, "Pay", thread="t")
    assert send(agent, "Pay", thread="t").text == "Done."
    assert (len(paid), model.heard) == (1, [("user", "Pay"), ("assistant", ""), ("tool", "Paid.")])


def test_an_unexpected_error_reaches_the_caller_and_its_text_goes_nowhere_else(model, send, pay, caplog):
    saver = InMemorySaver()
    model.calls(("pay", {}), ("pay", {"then": "bug"})).says("Sorry.")
    reply = send(ChatAgent(model, tools=[pay], checkpointer=saver), "Pay", thread="t")
    assert (reply.text, reply.unknown, repr(reply.errors)) == ("Sorry.", (), "(ValueError('sk-1'),)")
    assert [text for _, text in model.heard[2:]] == [
        "Paid.",
        "Error: The tool failed with an unexpected error.",
    ]
    assert "pay raised ValueError" in caplog.text and "sk-1" not in caplog.text
    assert not any(b"sk-1" in record.body for record in saver.read_records("t"))


def test_a_tool_that_raises_does_not_cut_off_the_calls_beside_it(model, send):
    has_failed = threading.Event()

    def crash():
        has_failed.set()
        raise ValueError

    async def slow() -> str:
        while not has_failed.is_set():
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.05)
        return "Finished."

    agent = ChatAgent(model.calls(("slow", {}), ("crash", {})).says("OK"), tools=[crash, slow])
    send(agent, "Go", thread="t")
    assert model.heard[2] == ("tool", "Finished.")


@pytest.mark.parametrize("then", ["ctrl-c", "doubt"])
def test_a_cut_off_tool_needs_approval_until_it_is_reconciled(model, pay, paid, then):
    agent = ChatAgent(model.calls(("pay", {"then": then})).calls(("pay", {})), tools=[pay])
    if then == "ctrl-c":
        with pytest.raises(KeyboardInterrupt):
            agent.chat("Pay", thread="t")

    reply = agent.chat("Pay", thread="t")
    assert "outcome is unknown" in model.heard[-1][1]
    assert "cut off" in reply.pending[0].note
    assert len(paid) == 1

    agent.reconcile(reply.unknown[0], {"paid": True}, thread="t")
    with pytest.raises(ResumeError, match="no such call"):
        agent.reconcile(reply.unknown[0], "Again", thread="t")
    model.calls(("pay", {})).says("Done.")
    assert agent.chat("Pay another", thread="t").text == "Done."
    assert (len(paid), model.heard[2]) == (2, ("tool", '{"paid": true}'))


def test_a_cut_off_tool_that_is_safe_to_repeat_raises_no_doubt(model, pay):
    model.calls(("pay", {"then": "ctrl-c"})).calls(("pay", {})).says("Done.")
    agent = ChatAgent(model, tools=[tool(pay, safe_to_repeat=True)])
    with pytest.raises(KeyboardInterrupt):
        agent.chat("Pay", thread="t")
    reply = agent.chat("Try again", thread="t")
    assert (reply.text, reply.unknown) == ("Done.", ())


async def test_a_running_turn_holds_its_thread_and_cancelling_it_leaves_a_doubt(model):
    started = asyncio.Event()

    async def pay():
        started.set()
        await asyncio.Event().wait()

    agent = ChatAgent(model.calls(("pay", {})).says("Not sure."), tools=[pay])
    turn = asyncio.create_task(agent.achat("Pay", thread="t"))
    await started.wait()
    with pytest.raises(ThreadBusyError):
        await agent.achat("Hello?", thread="t")
    turn.cancel()
    await asyncio.wait([turn])
    assert [call.name for call in (await agent.achat("Hello?", thread="t")).unknown] == ["pay"]


def test_an_input_straight_to_the_graph_leaves_no_call_without_a_reply(model, refund):
    model.calls(("refund", {"order": 1})).says("OK").says("Bye")
    graph = ChatAgent(model, tools=[refund], checkpointer="memory:").graph
    for text in ("Refund 1", "Never mind", "Thanks"):
        graph.invoke({"messages": [text]}, CONFIG)
    assert [role for role, _ in model.heard] == ["user", "assistant", "tool", "user", "assistant", "user"]


def test_without_a_thread_a_tool_in_doubt_is_not_called_again(model, pay, paid):
    model.calls(("pay", {"then": "doubt"})).calls(("pay", {})).says("Not sure.")
    reply = ChatAgent(model, tools=[pay]).chat("Pay")
    assert (len(paid), len(reply.unknown), reply.pending) == (1, 1, ())
    assert "this one did not run" in model.heard[-1][1]


@pytest.mark.parametrize("then", ["ctrl-c", "doubt"])
def test_a_call_in_doubt_shows_the_arguments_that_it_ran_with(model, pay, then):
    agent = ChatAgent(model.calls(("pay", {})).says("Hm.").says("Hm."), tools=[tool(pay, approve=True)])
    with contextlib.suppress(KeyboardInterrupt):
        agent.approve(agent.chat("Pay", thread="t").pending[0], args={"then": then})
    [call] = agent.chat("Well?", thread="t").unknown
    assert call.args == {"then": then}
    agent.reconcile(call, "Paid.", thread="t")
    assert agent.unknown("t") == ()


def test_a_cut_off_call_can_be_listed_and_reconciled_before_any_new_message(model, pay):
    agent = ChatAgent(model.calls(("pay", {})).says("OK"), tools=[tool(pay, approve=True)])
    [approval] = agent.chat("Pay", thread="t").pending
    assert agent.unknown("t") == ()
    with pytest.raises(KeyboardInterrupt):
        agent.approve(approval, args={"then": "ctrl-c"})
    [call] = agent.unknown("t")
    assert call.args == {"then": "ctrl-c"}
    agent.reconcile(call, "Paid after all.", thread="t")
    assert agent.chat("Well?", thread="t").unknown == ()
    assert model.heard[2][1].endswith("\nPaid after all.")


async def test_a_cut_off_call_is_listed_and_reconciled_under_asyncio(model):
    def transfer() -> str:
        raise OutcomeUnknownError("No answer.")

    agent = ChatAgent(model.calls(("transfer", {})).says("Unsure").says("It went"), tools=[transfer])
    await agent.achat("Pay", thread="t")
    [call] = await agent.aunknown("t")
    await agent.areconcile(call, "Sent.", thread="t")
    assert await agent.aunknown("t") == ()
    assert (await agent.aregenerate("t")).text == "It went"
    assert model.heard[-1] == ("tool", "Sent.")


@pytest.mark.parametrize("settled_by", ["nobody", "agent", "saver", "saver, and then resumed"])
def test_the_model_learns_of_an_edit_though_the_call_was_cut_off(model, pay, settled_by):
    saver = InMemorySaver()
    agent = ChatAgent(
        model.calls(("pay", {})).says("OK"), tools=[tool(pay, approve=True)], checkpointer=saver
    )
    with pytest.raises(KeyboardInterrupt):
        agent.approve(agent.chat("Pay", thread="t").pending[0], args={"then": "ctrl-c"})
    if settled_by == "agent":
        agent.reconcile(agent.unknown("t")[0], "Paid.", thread="t")
    elif settled_by != "nobody":
        saver.reconcile("t", saver.read_thread("t").unknown_effects[0], done=True, result="Paid.")
    agent.chat("Pay" if "resumed" in settled_by else "Well?", thread="t")

    note, result = dict(model.heard)["tool"].splitlines()
    assert note == 'The reviewer changed the arguments to {"then": "ctrl-c"}.'
    assert "unknown" in result if settled_by == "nobody" else result == "Paid."


def test_a_failures_cause_is_in_the_tool_and_not_in_a_library(model):
    def read() -> str:
        return json.loads("<html>")

    reply = ChatAgent(model.calls(("read", {})).says("Sorry"), tools=[read]).chat("Read")
    line = read.__code__.co_firstlineno + 1
    assert failure_cause(reply.messages[1]) == f"JSONDecodeError at test_agent_recovery.py:{line}"


@pytest.mark.parametrize(("spec", "advice"), [("shop.DB", "'sqlite:shop.DB'"), ("tools.py", "Import the")])
def test_a_file_in_place_of_a_spec_gets_advice(model, spec, advice):
    with pytest.raises(SpecError, match=advice):
        ChatAgent(model, **({"tools": [spec]} if spec == "tools.py" else {"checkpointer": spec}))


def test_a_message_whose_answer_a_crash_kept_from_its_caller_gets_it_once(model, saver, send):
    agent = ChatAgent(model.says("First.").says("Second."), checkpointer=saver)
    agent.chat("Pay", thread="t")
    saver.put_thread(saver.get_thread("t")._replace(status="running", sequence=0))  # As the run began.

    assert [send(agent, "Pay", thread="t").text for _ in range(2)] == ["First.", "Second."]


@pytest.mark.parametrize("again", ["decision", "message", "regenerate"])
def test_a_call_that_was_approved_just_before_a_crash_runs_without_a_new_approval(
    model, refund, saver, paid, send, again
):
    crashes = []

    class Crash(Middleware):
        def around_tool(self, call, proceed, turn):
            if crashes:
                raise crashes.pop()
            return proceed(call)

    model.calls(("refund", {"order": 1})).says("Done.")
    agent = ChatAgent(model, tools=[refund], checkpointer=saver, middleware=[Crash()])
    decision = agent.chat("Refund 1", thread="t").pending[0].approved()
    crashes.append(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        agent.chat(decision)
    saver.put_thread(saver.get_thread("t")._replace(status="running", sequence=0))  # As a kill leaves it.
    message = {"decision": decision, "message": "Refund 1", "regenerate": Regenerate()}[again]

    assert (send(agent, message, thread="t").text, paid) == ("Done.", [1])
    with pytest.raises(ResumeError, match="settled"):
        agent.chat(decision)
