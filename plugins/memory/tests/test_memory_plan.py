"""A plan, in the conversation and in streams."""

import pytest

from agentcore import ChatAgent, ContextWindow, ToolProgress

PLAN = "1 of 3 steps are done.\n[x] Read\n[>] Fix it\n[ ] Test"
STEPS = [{"text": "Read", "status": "done"}, {"text": "Fix\nit", "status": "in_progress"}, {"text": "Test"}]


def test_a_change_is_in_the_stream(model):
    agent = ChatAgent(model.will_call("update_plan", steps=STEPS), tools=["plan:"])
    [progress] = [event for event in agent.stream("Fix it") if isinstance(event, ToolProgress)]
    assert (progress.message, progress.fraction) == (PLAN, pytest.approx(1 / 3))


@pytest.mark.parametrize("is_one_turn", [False, True])
def test_the_latest_plan_survives_compression(model, is_one_turn):
    def work() -> str:
        return "Some output. " * 20

    agent = ChatAgent(model, tools=["plan:", work], window=ContextWindow(900))
    model.will_call("update_plan", steps=[{"text": "An early idea"}]).will_call("update_plan", steps=STEPS)
    model.will_call("update_plan", steps=[{"text": "x" * 201}])
    for number in range(18):
        model.will_call("work")
        if not is_one_turn or number == 17:
            agent.chat(f"Go on {number}", thread="t")
    shown = [message.text for message in model.requests[-1].messages]
    assert PLAN in shown
    assert not any("early idea" in text for text in shown)


@pytest.mark.parametrize("steps", [[{"text": " "}], [{"text": "a"}] * 31, [{"text": "a", "status": "soon"}]])
def test_a_plan_that_does_not_fit_is_refused(model, steps):
    assert (
        model.result_of(ChatAgent(model, tools=["plan:"]), "update_plan", {"steps": steps}).status == "error"
    )
