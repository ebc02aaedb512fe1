"""Any sequence of turns, failures, approvals and compressions leaves a history that providers accept."""

import contextlib
import random

import pytest

from agentcore import (
    BudgetError,
    ChatAgent,
    ContextTooLongError,
    ContextWindow,
    Model,
    OutcomeUnknownError,
    Regenerate,
    ToolCall,
    UnavailableError,
    tool,
)
from agentcore.errors import ResumeError

HIGH = 400


def check_is_valid(messages, *, may_end_open=False):
    open_calls = []
    assert messages[0].role == "user"
    for message in messages:
        if message.role == "tool":
            open_calls.remove(message.tool_call_id)
        else:
            assert not open_calls
            open_calls = [call.id for call in message.tool_calls]
    assert may_end_open or not open_calls


class Erratic(Model):
    max_retries = 0

    def __init__(self, chance):
        self.chance, self.orders, self.is_calm = chance, iter(range(10_000)), False

    def count_tokens(self, message):
        return 1 + len(message.text) // 8 + 10 * len(message.tool_calls)

    def generate(self, request):
        assert sum(map(self.count_tokens, request.messages)) <= HIGH
        check_is_valid([message for message in request.messages if message.role != "system"])
        assert request.messages[-1].role in ("user", "tool")
        kind = (
            "text" if self.is_calm else self.chance.choice(["text"] * 4 + ["calls"] * 4 + ["down", "ctrl-c"])
        )
        if kind in ("down", "ctrl-c"):
            raise UnavailableError if kind == "down" else KeyboardInterrupt
        if kind == "text" or not request.tools:
            yield "Words. " * self.chance.randint(1, 60)
            return
        for _ in range(self.chance.randint(1, 3)):
            name, order = self.chance.choice(["refund", "pay", "pay", "nope"]), next(self.orders)
            then = self.chance.choice(["", "", "", "", "bug", "doubt", "ctrl-c", 5])
            yield ToolCall(
                id=self.chance.choice([f"c{order}", "same"]), name=name, args={"order": order, "then": then}
            )


@pytest.mark.parametrize("seed", range(20))
def test_any_sequence_leaves_a_valid_history_and_pays_once(seed, paid):
    def pay(order: int, then: str) -> str:
        paid.append(order)
        if then:
            raise {"ctrl-c": KeyboardInterrupt, "doubt": OutcomeUnknownError, "bug": ValueError}[then]
        return "Paid."

    chance = random.Random(seed)
    model, window = Erratic(chance), ContextWindow(HIGH, 250, summarize=seed % 2 == 0)
    agent = ChatAgent(model, tools=[pay, tool(pay, name="refund", approve=True)], window=window)
    model.is_calm = True
    answered = [agent.chat("Keep this.", thread="t", protect=True).history[0].text]
    model.is_calm = False

    for turn in range(40):
        decisions = [each for a in agent.pending("t") for each in (a.approved(), a.approved(), a.rejected())]
        message = chance.choice(["Again", f"Turn {turn}. " * 9, Regenerate(), *decisions])
        is_new = isinstance(message, str) and message != "Again"
        with contextlib.suppress(
            UnavailableError, KeyboardInterrupt, BudgetError, ResumeError, ContextTooLongError
        ):
            reply = agent.chat(message, thread="t", **({"request_id": str(turn)} if is_new else {}))
            answered += [message] * is_new
            for call in reply.unknown[: chance.randrange(4)]:
                agent.reconcile(call, "Settled.", thread="t")
        check_is_valid(agent.history("t"), may_end_open=True)

    model.is_calm = True
    reply = agent.variant(window=ContextWindow(HIGH, HIGH - 1)).chat("Bye", thread="t")
    history = agent.history("t")
    check_is_valid(history)
    assert reply.history[0].text == "Keep this."
    assert [message.text for message in history if message.text in answered] == answered
    assert len(paid) == len(set(paid))
    assert len(history) > len(reply.history)
