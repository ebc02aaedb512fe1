import pytest

from agentcore import ChatAgent, ToolCall, flush_observers
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import JournalError, OutcomeUnknownError
from agentcore.func import entrypoint
from agentcore.testing import MockModel
from agentcore.types import RetryPolicy

THREAD = {"configurable": {"thread_id": "t"}}


def test_an_agents_calls_are_listed_under_the_ids_that_observers_saw():
    def pay() -> str:
        return "Paid."

    saver, seen = InMemorySaver(), []
    model = MockModel([ToolCall(id="1", name="pay"), "Done."])
    ChatAgent(model, tools=[pay], checkpointer=saver, observers=[seen.append]).chat("Pay", thread="t")
    flush_observers()

    effects = saver.read_effects("t")
    assert [(each.stage, each.safe_to_repeat) for each in effects] == [
        ("model", True),
        ("tool", False),
        ("model", True),
    ]
    assert effects[1].result.text == "Paid."
    assert {(e.stage, e.id, e.parent_id) for e in effects} <= {(i.stage, i.id, i.parent_id) for i in seen}


def test_an_effect_is_listed_once_with_its_failed_tries_and_how_it_stands():
    saver = InMemorySaver()
    failures = [KeyError("k"), type("Unheard", (Exception,), {"__module__": "gone"})("No luck.")]

    def flaky():
        if failures:
            raise failures.pop(0)
        return saver.read_effects("t")[0].status

    def lost():
        raise OutcomeUnknownError("The bank hung up.")

    @entrypoint(saver, retry_policy=RetryPolicy(0, retry_on=lambda e: "bank" not in str(e), jitter=False))
    def work(_, runtime):
        runtime.effect("flaky", flaky)
        runtime.effect("lost", lost)

    with pytest.raises(OutcomeUnknownError):
        work.invoke(1, THREAD)

    first, second = saver.read_effects("t")
    assert (first.status, first.result) == ("done", "running")
    assert first.errors == ("KeyError: 'k'", "Unheard: No luck.")
    [unknown] = saver.read_thread("t").unknown_effects
    assert (second.status, second.idempotency_key) == ("unknown", unknown.idempotency_key)

    saver.reconcile("t", unknown, done=False)
    [_, settled] = saver.read_effects("t")
    assert (settled.status, settled.is_reconciled) == ("failed", True)
    assert settled.errors == ("OutcomeUnknownError: The bank hung up.",)


def test_a_missing_thread_is_an_error():
    with pytest.raises(JournalError, match="no thread 't'"):
        InMemorySaver().read_effects("t")
