"""Inline <think> text is reasoning, wherever a reply goes."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from agentcore import (
    ChatAgent,
    ContextWindow,
    FallbackModel,
    Incomplete,
    Reasoning,
    ToolCall,
    UnavailableError,
)
from agentcore.testing import MockModel

REPLIES = [
    ("<think>Is 2 < 3?</think>Yes.", "Is 2 < 3?", "Yes."),
    ("\n<think>\nHm.\n</think>\n\nYes.", "\nHm.\n", "Yes."),
    ("<think>One.</think> <think>Two.</think>\nYes.", "One.Two.", "Yes."),
    ("<think>\n\n</think>\n\n", "\n\n", ""),
    ("<think>It was cut off </thi", "It was cut off </thi", ""),
    ("<think>Hm.</think><thin", "Hm.", "<thin"),
    ("Write <think>this</think> first.", "", "Write <think>this</think> first."),
    ("Like so:\n<think>\nHm.\n</think>\nSee?", "", "Like so:\n<think>\nHm.\n</think>\nSee?"),
    ("  <thing/>", "", "  <thing/>"),
    (" <", "", " <"),
]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(REPLIES), st.sets(st.integers(0, 50)))
def test_thinking_is_split_from_the_answer_wherever_the_chunks_end(case, cuts):
    text, reasoning, answer = case
    ends = [0, *sorted(cuts), None]
    pieces = [text[start:end] for start, end in pairwise(ends)]

    chunks = list(MockModel([pieces]).stream("Hi"))

    assert "".join(chunk.text for chunk in chunks if isinstance(chunk, Reasoning)) == reasoning
    assert "".join(chunk for chunk in chunks if isinstance(chunk, str)) == answer


@pytest.mark.parametrize(("text", "reasoning", "answer"), REPLIES)
async def test_an_async_call_through_a_fallback_is_split_too(text, reasoning, answer):
    reply = await FallbackModel([MockModel([list(text)])]).ainvoke("Hi")

    assert (reply.reasoning, reply.text) == (reasoning, answer)


def test_thinking_streams_before_its_block_ends():
    stream = MockModel([["<think>Hm", ", well", "</think>Yes."]]).stream("Hi")

    assert [next(stream), next(stream)] == [Reasoning("Hm"), Reasoning(", well")]


@pytest.mark.parametrize("end", ["\n</think>\n\n", "</think>"])
def test_a_block_that_the_prompt_has_opened_is_reasoning(end):
    thought = '```json\n{"refund": true}\n```\nNo.'

    reply = MockModel(f'{thought}{end}{{"refund": false}}').invoke("Hi")

    assert (reply.reasoning, reply.text) == (thought, '{"refund": false}')


@pytest.mark.parametrize(
    "text", ["So:\n```\n</think>\n```\nSee?", "It is `</think>`.", '{"tag": "</think>"}']
)
def test_a_closing_tag_that_the_answer_quotes_stays(text):
    assert MockModel(text).invoke("Hi").text == text


@pytest.mark.parametrize("last", [ToolCall(id="a", name="look"), Incomplete()])
def test_held_text_keeps_its_place(last):
    assert list(MockModel([["<", last]]).stream("Hi"))[:2] == ["<", last]


def test_a_retry_does_not_inherit_an_open_block():
    model = MockModel([["<think>", UnavailableError("Down.", retry_after=0)], "Yes."])

    assert model.invoke("Hi").text == "Yes."


def test_a_rejected_draft_is_not_the_output():
    class Verdict(BaseModel):
        refund: bool

    model = MockModel('<think>```json\n{"refund": true}\n```\nNo, too late.</think>\n{"refund": false}')

    assert ChatAgent(model, output=Verdict).chat("Refund?").value == Verdict(refund=False)


def test_thinking_is_not_a_part_of_a_summary():
    def answer(request):
        is_summary = "user:" in request.messages[-1].text
        return "<think>A wrong guess.</think>They talked." if is_summary else "Fine. " * 30

    model = MockModel(answer)
    agent = ChatAgent(model, window=ContextWindow(400, summarize=True))
    for _ in range(10):
        agent.chat("How are you? " * 10, thread="t")

    sent = " ".join(message.text for message in model.requests[-1].messages)
    assert "They talked." in sent
    assert "wrong guess" not in sent
