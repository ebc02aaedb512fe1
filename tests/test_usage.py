"""What `agentcore usage` reports, against what a provider has counted over HTTP."""

import json
import threading
from collections import Counter
from contextlib import closing, suppress

import pytest

from agentcore import (
    Budget,
    BudgetError,
    ChatAgent,
    ContextWindow,
    ModelError,
    Prices,
    ToolCall,
    UnavailableError,
    Usage,
    tool,
)
from agentcore.runs import Runner
from agentcore.testing import MockModel, MockServer
from agentcore_cli import main
from agentcore_openai import OpenAIModel


class Provider:
    """Serves a model for each of some functions, and keeps its own count of the tokens that it bills."""

    def __init__(self, stack):
        self.billed = Counter()
        self._stack = stack
        self._lock = threading.Lock()

    def model(self, name, reply):
        def bill(request):
            chunks = reply(request)
            size = len(repr(request.messages))
            usage = Usage(size, 3 + size % 7, cached_tokens=size // 3)
            with self._lock:
                self.billed.update({(f"openai:{name}", key): n for key, n in usage.to_dict().items()})
            return [chunks, usage]

        server = MockServer(MockModel(bill))
        self._stack.addfinalizer(server.close)
        return OpenAIModel(name, base_url=server.url, api_key="key", api="chat", max_retries=0)


@pytest.fixture
def provider(request):
    return Provider(request)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    is_file = request.param == "sqlite"
    return f"sqlite:{tmp_path / 'chats.db'}" if is_file else request.getfixturevalue("postgres_url")


@pytest.fixture
def usage(database, capsys):
    def run(*arguments):
        assert main(["usage", "--db", database, *arguments]) == 0
        return capsys.readouterr()

    return run


def on_request(tools):
    """Calls the tool that the user names, and otherwise answers."""

    def reply(request):
        last = request.messages[-1]
        if last.role == "user" and last.text in tools:
            return ToolCall(id="", name=last.text, args=tools[last.text])
        return "Done."

    return reply


def down(request):
    raise UnavailableError("Down.")


def test_it_agrees_with_the_provider_to_the_token(provider, database, usage):
    has_begun = threading.Event()

    @tool(approve=True)
    def refund() -> str:
        return "Paid."

    @tool(safe_to_repeat=True)
    async def wait() -> str:
        import asyncio

        has_begun.set()
        await asyncio.Future()

    clerk = ChatAgent(
        provider.model("gpt-4.1-nano", on_request({"refund": {}})), tools=[refund], name="clerk"
    )
    lost = provider.model("gpt-4.1-nano", lambda request: ToolCall(id="", name="nowhere"))
    tools = {"clerk": {"request": "refund"}, "lost": {"request": "Go"}, "wait": {}}
    with ChatAgent(
        [provider.model("gpt-4.1", down), provider.model("gpt-4.1-mini", on_request(tools))],
        tools=[clerk.as_tool(), ChatAgent(lost, name="lost", budget=Budget(steps=2)).as_tool(), wait],
        window=ContextWindow(1200, summarize=True),
        checkpointer=database,
    ) as agent:
        agent.approve(agent.chat("clerk", thread="approval", user="ada").pending[0])
        agent.reject(agent.chat("clerk", user="bob").pending[0])
        agent.chat("lost", thread="failure")
        for _ in range(4):
            agent.chat("word " * 200, thread="summary")
        with suppress(ModelError):
            agent.variant(model=provider.model("gpt-4.1", down)).chat("Hi", thread="outage")
        with pytest.raises(BudgetError):
            agent.variant(budget=Budget(steps=1)).chat("lost", thread="budget")
        with closing(agent.stream("clerk", thread="closed")) as events:
            next(event for event in events if isinstance(event, ToolCall))
        with Runner(agent) as runner:
            run = runner.start("wait", thread="stopped")
            assert has_begun.wait(60)
            runner.stop(run)
        agent.graph.checkpointer.prune_thread("summary")
        agent.graph.checkpointer.delete_thread("failure")

    rows = [json.loads(line) for line in usage("--by", "model", "--json").out.splitlines()]
    counts = ("input_tokens", "output_tokens", "cached_tokens")
    reported = {(row["group"]["model"], key): row[key] for row in rows for key in counts if row[key]}
    assert reported == provider.billed
    assert all(row["cost"] is not None and not row["estimated_calls"] for row in rows)


def test_listed_prices_need_no_typing_and_typed_ones_win(database, usage):
    tokens = Usage(1_000_000, 100_000, cached_tokens=400_000)
    with MockServer(MockModel(lambda request: ["Hi", tokens])) as server:
        model = OpenAIModel("gpt-4.1-mini", base_url=server.url, api_key="key", api="chat")
        with ChatAgent(model, budget=Budget(cost=1), checkpointer=database) as agent:
            listed = agent.chat("Hi", thread="a", user="ada\nbob")
            typed = agent.variant(budget=Budget(prices=Prices(input=1, output=0))).chat("Hi", thread="b")
            agent.variant(model="mock:", budget=Budget()).chat("Hi", user="cy")
    assert listed.cost == pytest.approx(0.6 * 0.40 + 0.4 * 0.10 + 0.1 * 1.60)
    assert typed.cost == 1
    shown = usage("--by", "User", "--since", "1d")
    header, *rows = (line.split() for line in shown.out.splitlines())
    assert header == ["user", "calls", "input", "cached", "output", "cost"]
    assert rows[:2] == [
        ["(none)", "1", "1,000,000", "40%", "100,000", "1.0000"],
        [r"ada\nbob", "1", "1,000,000", "40%", "100,000", "0.4400"],
    ]
    assert (rows[2][-1], rows[3][-3:]) == ("unknown", ["1.4400", "+", "unknown"])
    assert "No price was known for mock:mock" in shown.err
    assert "No thread has the metadata 'plan'" in usage("--by", "plan").err
    assert json.loads(usage("--until", "2020-01", "--json").out)["calls"] == 0


def test_claudes_cache_writes_have_their_listed_price():
    claude = MockModel([["Hi", Usage(100_000, cached_tokens=20_000, cache_write_tokens=30_000)]])
    claude.provider, claude.name = "anthropic", "claude-sonnet-4-5"
    assert ChatAgent(claude).chat("Hi").cost == pytest.approx(0.05 * 3 + 0.02 * 0.30 + 0.03 * 3.75)


def test_a_date_that_could_be_read_two_ways_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["usage", "--since", "01/02/2027"])
    assert "write the year first" in capsys.readouterr().err
