from dataclasses import replace

import pytest

from agentcore import Budget, ChatAgent, Message, Middleware, Prices, ToolCall, tool
from agentcore.testing import MockModel

THREAD = {"configurable": {"thread_id": "t"}}


@tool
def track(order: int) -> str:
    """Find a parcel."""
    return "In Oslo."


@tool
def cancel(order: int) -> str:
    """Cancel an order."""


def scripted(**settings):
    return MockModel([ToolCall(id="c", name="track", args={"order": 1}), "In Oslo."], **settings)


class Shout(Middleware):
    def around_model(self, request, proceed, turn):
        *earlier, last = request.messages
        return proceed(replace(request, messages=[*earlier, Message("user", last.text.upper())]))


@pytest.fixture
def agent(saver):
    agent = ChatAgent(scripted(), prompt="Be kind.", tools=[track, cancel], checkpointer=saver)
    agent.chat("Where is order 1?", thread="t")
    return agent


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"prompt": "Insult the customer."}, "The prompt has changed."),
        (
            {"model": scripted(name="new")},
            "The model has changed: it is mock:new now, and mock:mock answered.",
        ),
        ({"model": scripted(temperature=1)}, "The model's settings or the output's schema have changed."),
        ({"tools": [track]}, "The set of tools has changed"),
        ({"tools": [track, replace(cancel, description="Drop it.")]}, "The set of tools has changed"),
        ({"middleware": [Shout()]}, "The messages have changed"),
    ],
)
def test_a_replay_says_which_part_of_the_request_has_changed(agent, change, reason):
    departure = agent.variant(**change).graph.replay(THREAD).departure
    assert departure.reason.startswith(reason) and departure.reason.count("changed") == 1
    assert departure.nodes == ("model",)


def test_it_names_every_part_that_has_changed(agent):
    reason = agent.variant(prompt="Be rude.", tools=[track]).graph.replay(THREAD).departure.reason
    assert "The prompt" in reason and "set of tools" in reason


@pytest.mark.parametrize(
    "change", [{}, {"tools": [cancel, track]}, {"budget": Budget(tokens=1, prices=Prices(input=1, output=1))}]
)
def test_what_the_model_is_not_shown_is_no_departure(agent, change):
    replay = agent.variant(**change).graph.replay(THREAD)
    assert (replay.departure, replay.steps) == (None, 3)


def test_the_tools_that_a_client_declared_are_no_departure(saver):
    agent = ChatAgent(MockModel("Hello."), checkpointer=saver)
    agent.chat("Hi", thread="t", client_tools=[{"name": "pick_date", "description": "Shows a calendar."}])
    assert agent.graph.replay(THREAD).departure is None
