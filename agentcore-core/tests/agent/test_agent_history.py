import json
from pathlib import Path

import pytest

from agentcore import (
    Attachment,
    ChatAgent,
    ContextTooLongError,
    ContextWindow,
    CutShortError,
    Message,
    Middleware,
    Regenerate,
    UnavailableError,
    Usage,
    tool,
)
from agentcore.errors import ResumeError
from agentcore.testing import MockModel


def texts(messages):
    return [message.text for message in messages]


def test_a_history_survives_json_and_continues_without_a_thread(model, send, refund):
    agent = ChatAgent(
        model.calls(("refund", {"order": 1})).says("Done.").says("Bye"), tools=[refund.function]
    )
    reply = send(agent, "Refund 1", thread="t", attachments=[Attachment.from_bytes(b"%PDF-1", name="a.pdf")])
    assert agent.history("t") == [*reply.history]
    stored = json.loads(json.dumps([message.to_dict() for message in reply.history]))
    assert send(agent, "Thanks", history=stored).history[:-2] == reply.history
    assert agent.history("other") == []


def test_a_given_history_is_mended_or_refused(model, refund):
    asks = {"role": "assistant", "tool_calls": [{"id": "1", "name": "refund", "args": {"order": 1}}]}
    agent = ChatAgent(model.calls(("refund", {"order": 1})), tools=[refund.function])
    [approval] = agent.chat("Well?", history=["Refund 1", asks]).pending
    assert "cut off" in approval.note
    with pytest.raises(ValueError, match="follows no call"):
        agent.chat("Hi", history=[{"role": "tool", "content": "x", "tool_call_id": "1"}])
    with pytest.raises(ValueError, match="not both"):
        agent.chat("Hi", history=["Hello"], thread="t")


def test_only_a_path_object_names_a_file_to_attach(model, tmp_path):
    (path := tmp_path / "photo").write_bytes(b"\x89PNG")
    agent = ChatAgent(model.says("Nice"))
    agent.chat("Look", attachments=[Path(path)])
    text, image = model.requests[0].messages[0].parts
    assert (text, image.media_type, image.data) == ("Look", "image/png", b"\x89PNG")
    with pytest.raises(TypeError, match="from_path"):
        agent.chat("Look", attachments=[str(path)])


def test_regenerating_replaces_the_answer_and_repeats_no_tool(model, send, refund, paid):
    model.calls(("refund", {"order": 1})).says("Done.").says(UnavailableError()).says("All done.")
    agent = ChatAgent(model, tools=[refund.function])
    send(agent, "Refund 1", thread="t")
    with pytest.raises(UnavailableError):
        send(agent, Regenerate(), thread="t")
    assert agent.history("t")[-1].text == "Done."
    assert agent.regenerate("t").text == "All done."
    assert (texts(agent.history("t")), paid) == (["Refund 1", "", "Refunded 1.", "All done."], [1])
    model.calls(("refund", {"order": 1})).calls(("refund", {"order": 1})).says("Done, really.")
    assert (agent.regenerate("t").text, model.requests[-1].tool_choice, paid) == (
        "Done, really.",
        "none",
        [1],
    )
    with pytest.raises(ResumeError, match="no answer to redo"):
        agent.regenerate("empty")


def test_a_request_that_is_sent_again_gets_its_original_reply(model, send, refund, paid):
    agent = ChatAgent(model.calls(("refund", {"order": 1})).says("Done.").says("Bye"), tools=[refund])

    def again():
        return send(agent, "Refund 1", thread="t", request_id="r1")

    waiting = again()
    assert again() == waiting
    done = agent.approve(waiting.pending[0])
    assert again() == done
    send(agent, "Thanks", thread="t", request_id="r2")
    assert (again().messages, again().usage, paid) == (done.messages, done.usage, [1])
    with pytest.raises(ValueError, match="another message"):
        send(agent, "Refund 2", thread="t", request_id="r1")
    with pytest.raises(ValueError, match="needs a thread"):
        send(agent, "Refund 1", request_id="r1")


def test_a_request_that_failed_goes_on_when_it_is_sent_again(model, refund, paid):
    agent = ChatAgent(model.calls(("refund", {"order": 1})).says(UnavailableError()), tools=[refund.function])
    with pytest.raises(UnavailableError):
        agent.chat("Refund 1", thread="t", request_id="r")
    model.says("Done.")
    assert (agent.chat("Refund 1", thread="t", request_id="r").text, paid) == ("Done.", [1])


def test_a_second_click_that_is_overtaken_by_the_first_runs_nothing(model, refund, paid):
    first = ChatAgent(model.calls(("refund", {"order": 1})).says("Done."), tools=[refund.function])

    class Overtake(Middleware):
        def before_turn(self, message, turn):
            first.chat("Refund 1", thread="t", request_id="r")

    second = first.variant(middleware=[Overtake()])
    assert second.chat("Refund 1", thread="t", request_id="r").text == "Done."
    assert paid == [1]


def test_a_window_drops_down_to_its_low_mark_and_the_journal_keeps_all(model, send):
    model.count_tokens = lambda message: 10
    agent, sizes = ChatAgent(model, prompt="Hi", window=ContextWindow(high=100, low=40)), []
    for turn in range(12):
        model.says(f"a{turn}")
        send(agent, f"q{turn}", thread="t", request_id=str(turn))
        sizes.append(10 * len(model.heard))
    assert sizes == [20, 40, 60, 80, 100, 40, 60, 80, 100, 40, 60, 80]
    assert texts(agent.history("t")) == [f"{who}{turn}" for turn in range(12) for who in "qa"]
    assert send(agent, "q1", thread="t", request_id="1").text == "a1"


def test_protected_text_stays_word_for_word_with_the_question_that_led_to_it(model):
    model.count_tokens = lambda message: 10
    window = ContextWindow(high=80, low=50, protect=lambda message: "PIN" in message.text)
    agent = ChatAgent(model, window=window)
    for turn in range(10):
        model.says("The PIN is 12." if turn == 2 else "OK")
        agent.chat(f"q{turn}", thread="t", protect=turn == 0)
    assert [text for _, text in model.heard[:3]] == ["q0", "q2", "The PIN is 12."]
    assert texts(agent.history("t"))[::2] == [f"q{turn}" for turn in range(10)]


def test_a_summary_replaces_what_goes_and_is_neither_streamed_nor_free(model):
    writer = type(model)().says("Ada is here.").says("Ada likes tea.")
    agent = ChatAgent(model.says("OK").says("OK").says("Tea"), window=ContextWindow(300, summarize=writer))
    agent.chat("I am Ada, and like tea. " * 15, thread="t")
    agent.chat("Filler. " * 45, thread="t")
    *events, reply = agent.stream("What do I like? " * 10, thread="t")
    assert "I am Ada" in writer.requests[0].messages[-1].text and "Ada is here." in writer.heard[1][1]
    assert model.heard[0][1].endswith("\nAda likes tea.") and len(model.heard) == 2
    assert ([event for event in events if isinstance(event, str)], reply.usage) == (["Tea"], Usage(30, 15))
    assert len(agent.history("t")) == 6


def test_one_long_turn_drops_its_oldest_calls_with_their_results(model, refund):
    model.count_tokens = lambda message: 10
    for order in range(10):
        model.calls(("refund", {"order": order}))
    agent = ChatAgent(model.says("Done."), tools=[refund.function], window=ContextWindow(100, 60))
    assert agent.chat("Refund all", thread="t").usage == Usage(110, 55)
    assert (model.heard[0][1], model.heard[-1][1]) == ("Refund all", "Refunded 9.")
    assert max(len(request.messages) for request in model.requests) == 9
    assert len(agent.history("t")) == 22


@pytest.mark.parametrize("thread", [None, "t"])
def test_a_reply_has_its_whole_turn_though_the_window_has_dropped_some(model, refund, send, thread):
    model.count_tokens = lambda message: 10
    for order in range(10):
        model.calls(("refund", {"order": order}))
    window = ContextWindow(120, 80, protect=lambda message: message.text == "Refunded 1.")
    agent = ChatAgent(model.says("Done.").says("Bye."), tools=[refund.function], window=window)
    reply = send(agent, "Refund all", thread=thread)
    assert texts(reply.messages[1::2]) == [f"Refunded {order}." for order in range(10)]
    assert len(reply.history) < len(reply.messages) == 21
    if thread:
        assert list(reply.messages) == agent.history(thread)[1:]
        assert texts(send(agent, "Thanks", thread=thread).messages) == ["Bye."]


def test_a_message_that_cannot_fit_is_refused_unsent_and_blocks_nothing(model):
    agent = ChatAgent(model.says("OK"), window=ContextWindow(100))
    with pytest.raises(ContextTooLongError, match="widen"):
        agent.chat("x" * 1000, thread="t")
    agent.chat(Message("user", "Hi"), thread="t")
    assert model.heard == [("user", "Hi")]


def test_a_chat_of_two_thousand_turns_stays_within_its_window(model):
    agent = ChatAgent(model, window=ContextWindow(2000), checkpointer="memory:")
    for turn in range(2000):
        model.says("A reply of some length. " * 4)
        reply = agent.chat(f"Question {turn}. " * 5, thread="t")
        assert sum(map(model.count_tokens, model.requests.pop().messages)) <= 2000
    assert len(reply.history) < 70
    assert len(agent.history("t")) == 4000


def test_the_same_text_while_an_approval_waits_is_a_second_click(model, refund, paid):
    tools = [refund, tool(refund.function, name="pay")]
    agent = ChatAgent(model.calls(("refund", {"order": 1}), ("pay", {"order": 2})), tools=tools)
    assert agent.chat("Both", thread="t") == agent.chat("Both", thread="t")
    assert paid == [2]


@pytest.mark.parametrize("request_id", [None, "r"])
def test_a_retry_is_known_though_middleware_rewrites_each_message(model, refund, paid, request_id):
    class Stamp(Middleware):
        def before_turn(self, message, turn):
            return Message("user", f"{len(model.requests)}: {message.text}")

    model.calls(("refund", {"order": 1})).says(UnavailableError()).says("Done.")
    agent = ChatAgent(model, tools=[refund.function], middleware=[Stamp()])
    with pytest.raises(UnavailableError):
        agent.chat("Refund 1", thread="t", request_id=request_id)
    agent.chat("Refund 1", thread="t", request_id=request_id)
    assert (texts(agent.history("t")), paid) == (["0: Refund 1", "", "Refunded 1.", "Done."], [1])


def test_regenerating_continues_a_turn_that_failed_after_its_approval(model, refund, paid):
    agent = ChatAgent(
        model.calls(("refund", {"order": 1})).says(UnavailableError()).says("Done."), tools=[refund]
    )
    [approval] = agent.chat("Refund 1", thread="t").pending
    with pytest.raises(UnavailableError):
        agent.approve(approval)
    with pytest.raises(ResumeError, match="regenerate"):
        agent.approve(approval)
    assert (agent.regenerate("t").text, paid) == ("Done.", [1])


def test_an_outage_loses_no_message_and_an_empty_reply_is_not_sent_back(model):
    agent = ChatAgent(model.says().says(UnavailableError()).says("OK"))
    agent.chat("A", thread="t")
    with pytest.raises(UnavailableError):
        agent.chat("B", thread="t")
    agent.chat("C", thread="t")
    assert model.heard == [("user", "A"), ("user", "B"), ("user", "C")]


def test_an_empty_summary_drops_nothing_and_a_long_one_takes_no_steps(model):
    writer = MockModel("")
    agent = ChatAgent(model.says("OK"), window=ContextWindow(200, summarize=writer))
    history = [("user", "Words. " * 40), ("assistant", "Yes.")] * 30
    with pytest.raises(CutShortError, match="no summary"):
        agent.chat("Go", history=history)
    writer = MockModel("Words.")
    assert agent.variant(window=ContextWindow(200, summarize=writer)).chat("Go", history=history).text == "OK"
    assert len(writer.requests) > 25


def test_a_protected_request_gets_its_reply_after_that_was_dropped(model):
    agent = ChatAgent(MockModel(lambda request: request.messages[-1].text.upper()), window=ContextWindow(60))
    for turn in [*range(12), 0]:
        reply = agent.chat(f"q{turn}", thread="t", request_id=str(turn), protect=not turn)
    assert reply.text == "Q0"
