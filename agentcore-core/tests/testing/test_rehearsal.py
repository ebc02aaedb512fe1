"""In a rehearsal no tool runs and nothing is kept, whatever an agent is made of."""

import asyncio

import pytest

from agentcore import (
    ChatAgent,
    Middleware,
    Registry,
    SettingError,
    ToolCall,
    Toolset,
    default_registry,
    flush_observers,
    run_blocking,
    tool,
)
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.prebuilt import create_react_agent
from agentcore.store.memory import InMemoryStore
from agentcore.testing import MockModel, rehearse
from agentcore.workers import GraphRuntime


class Workers(GraphRuntime):
    """Workers that must never hear of a rehearsal."""

    def submit(self, *arguments):
        raise AssertionError("A worker was asked.")

    is_running = cancel = submit


def caller_of(name, **args):
    return MockModel(
        {"^Go": ToolCall(id="", name=name, args=args), "": lambda request: request.messages[-1].text}
    )


class Shop:
    """Agents that each come to call `pay` in another way."""

    def __init__(self, saver):
        self.paid = []
        self.saver = saver

        def pay() -> str:
            self.paid.append(1)
            return "Paid."

        self.pay = tool(pay, timeout=60)

    def plain(self, **options):
        return ChatAgent(caller_of("pay"), **{"tools": [self.pay], "checkpointer": self.saver, **options})

    def by_context(self):
        return self.plain(tools=lambda context: [self.pay])

    def by_spec(self):
        registry = Registry(default_registry)
        registry.tools.add("bank", lambda account: Toolset([self.pay]))
        return self.plain(tools=["bank:main"], registry=registry)

    def on_workers(self):
        return self.plain(runtime=Workers())

    def by_handoff(self):
        model = MockModel(ToolCall(id="", name="transfer_to_till"))
        till = ChatAgent(MockModel([ToolCall(id="", name="pay"), "Pretend."]), tools=[self.pay], name="till")
        return ChatAgent(model, handoffs=[till], checkpointer=self.saver)

    def by_inner_agent(self):
        inner = self.plain(name="inner")
        return ChatAgent(caller_of("inner", request="Go"), tools=[inner.as_tool()], checkpointer=self.saver)

    def by_middleware(self):
        other = self.plain(name="other")

        class Delegates(Middleware):
            def around_model(self, request, proceed, turn):
                return other.chat("Go", thread="aside").message

        return ChatAgent(MockModel(), middleware=[Delegates()], checkpointer=self.saver)


@pytest.fixture
def shop(tmp_path):
    with SqliteSaver(tmp_path / "chats.db") as saver:
        yield Shop(saver)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "way", ["plain", "by_context", "by_spec", "on_workers", "by_handoff", "by_inner_agent", "by_middleware"]
)
def test_no_tool_runs_and_no_thread_is_stored(shop, way, is_async):
    agent = getattr(shop, way)()
    asked = []
    with rehearse(lambda call: asked.append(call.name) or "Pretend.", real_tools=["inner"]):
        reply = run_blocking(agent.achat("Go", thread="t")) if is_async else agent.chat("Go", thread="t")

    assert (reply.text, asked, shop.paid, list(shop.saver.list_threads())) == ("Pretend.", ["pay"], [], [])


def test_a_store_starts_empty_and_observers_and_sinks_hear_nothing():
    store = InMemoryStore()
    store.put(("notes",), "old", {})
    heard = []

    class Notes(Middleware):
        def before_turn(self, message, turn):
            for each in (turn.store, agent.store):
                assert each.get(("notes",), "old") is None
                each.put(("notes",), "new", {})

    agent = ChatAgent(
        MockModel(), store=store, middleware=[Notes()], observers=[heard.append], sinks=[heard.append]
    )
    with rehearse(lambda call: None):
        agent.chat("Hello", thread="t")
        agent.chat("Hello")
    flush_observers()

    assert ([item.key for item in agent.store.search(("notes",))], heard) == (["old"], [])


async def test_other_tasks_and_later_turns_are_real(shop):
    agent = shop.plain()
    real = asyncio.ensure_future(agent.achat("Go", thread="real"))
    with rehearse(lambda call: "Pretend."):
        assert (await real).text == "Paid."
        assert agent.history("real") == []
        variant = agent.variant(prompt="Be brief.")

    assert (await variant.achat("Go", thread="real")).text == "Paid."
    assert len(agent.history("real")) == 8


def test_a_stream_that_is_read_after_its_rehearsal_is_refused(paid):
    pay = tool(lambda: paid.append(1), name="pay")
    with rehearse(lambda call: "Paid."):
        events = ChatAgent(MockModel([ToolCall(id="1", name="pay"), "Done."]), tools=[pay]).stream("Go")
    with pytest.raises(SettingError, match="inside the same"):
        list(events)
    assert paid == []


def test_a_tool_node_does_not_run_its_tool_in_a_rehearsal(paid):
    pay = tool(lambda: paid.append(1), name="pay")
    graph = create_react_agent(MockModel([ToolCall(id="1", name="pay"), "Done."]), [pay])
    with rehearse(lambda call: "Paid."), pytest.raises(SettingError, match="real_tools"):
        graph.invoke({"messages": ["Go"]})
    assert paid == []
