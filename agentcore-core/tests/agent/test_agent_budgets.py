import threading

import pytest

from agentcore import Budget, BudgetError, Capabilities, ChatAgent, Prices, SettingError, Usage
from agentcore.testing import MockModel


def ping() -> str:
    return "pong"


@pytest.fixture
def looping(model):
    """Each call costs 10 + 5 tokens, and is expected to take 10."""
    model.count_tokens = lambda message: 10 * (message.text == "Go")
    for _ in range(10):
        model.calls(("ping", {}))
    return model


@pytest.mark.parametrize(
    ("budget", "limit", "caps"),
    [
        (Budget(tokens=50), "tokens", [40, 25, 10]),
        (Budget(cost=45, prices=Prices(input=1e6, output=2e6, cache_write=1e6)), "cost", [17, 7]),
        (Budget(cost=45, prices=Prices(input=1e6, output=2e6, cache_write=2e6)), "cost", [12, 2]),
        (Budget(steps=2), "steps", [None, None]),
    ],
)
def test_a_limit_is_checked_before_the_spend(looping, send, budget, limit, caps):
    agent = ChatAgent(looping, tools=[ping], budget=budget)
    with pytest.raises(BudgetError) as caught:
        send(agent, "Go", thread="t")
    assert (caught.value.limit, [request.max_tokens for request in looping.requests]) == (limit, caps)
    looping.replies[:] = [("OK",)]
    assert send(agent, "Stop", thread="t").text == "OK"


def test_a_pause_does_not_refill_the_budget(model, refund):
    agent = ChatAgent(model.calls(("refund", {"order": 1})), tools=[refund], budget=Budget(steps=1))
    with pytest.raises(BudgetError):
        agent.approve(agent.chat("Go").pending[0])


def test_a_reply_has_its_cost(model):
    model.says("Hi", Usage(990, 95, cached_tokens=500))
    budget = Budget(prices=lambda _: Prices(input=2, output=10, cached=1))
    assert ChatAgent(model, budget=budget).chat("Hi").cost == pytest.approx(0.0025)
    with pytest.raises(SettingError, match="needs prices"):
        ChatAgent(model, budget=Budget(cost=1)).chat("Hi")


def test_cache_writes_cost_a_quarter_more_unless_they_have_a_price():
    usage = Usage(1_000_000, cached_tokens=100_000, cache_write_tokens=400_000)
    assert Prices(input=2, output=10, cached=0).cost(usage) == pytest.approx(1 + 1)
    assert Prices(input=2, output=10, cached=0, cache_write=4).cost(usage) == pytest.approx(1 + 1.6)


def test_time_runs_out_while_the_model_is_silent(model, send):
    release = threading.Event()
    agent = ChatAgent(model.says(lambda: release.wait(20) and "Late"), budget=Budget(seconds=0.05))
    with pytest.raises(BudgetError, match=r"0\.05 s"):
        send(agent, "Go")
    release.set()


@pytest.mark.parametrize(
    ("settings", "sent"), [({"max_tokens": 50}, 50), ({"capabilities": Capabilities(context_size=999)}, None)]
)
def test_a_budget_never_asks_for_more_than_a_model_would_write(settings, sent):
    model = MockModel("OK", **settings)
    ChatAgent([model, MockModel()], budget=Budget(tokens=5000)).chat("Go")
    assert model.requests[0].max_tokens == sent
