import asyncio
import random
import shutil
import time
from contextlib import closing
from datetime import date, datetime, timedelta, timezone
from itertools import islice
from pathlib import Path

import pytest

from agentcore import (
    Budget,
    BudgetError,
    ChatAgent,
    ContextWindow,
    InputCheck,
    Middleware,
    Model,
    Prices,
    SettingError,
    ToolCall,
    UnavailableError,
    Usage,
    UserBudget,
    UserBudgetError,
    tool,
)
from agentcore._journal.log import usage
from agentcore._journal.log.model_calls import call_in
from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import JournalError
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.testing import Delay, MockModel

ONE_A_TOKEN = Prices(input=1e6, output=1e6)
TOKENS = Usage(100, 10)


def says(text="OK", usage=TOKENS, **settings):
    return MockModel(lambda request: [text, usage], **settings)


def calls_then_says(name, times=1, usage=TOKENS, **arguments):
    def reply(request):
        results = [message for message in request.messages if message.role == "tool"]
        return [ToolCall(id="", name=name, args=arguments) if len(results) < times else "Done.", usage]

    return MockModel(reply)


@tool(safe_to_repeat=True)
def look() -> str:
    """Look around."""
    return "Nothing."


def on_record(saver, thread="t"):
    return [(call.model, call.status, call.usage) for call in saver.read_model_calls(thread)]


def total(saver, **query):
    [found] = saver.read_usage(**query)
    return found


def by(saver, key, **query):
    return {each.group[key]: each.usage.total_tokens for each in saver.read_usage(by=key, **query)}


@pytest.fixture
def clock(monkeypatch):
    """Sets the time of day, which then runs on."""
    real = time.time_ns

    def set_to(*moment):
        ahead = int(datetime(*moment, tzinfo=timezone.utc).timestamp() * 1e9) - real()
        monkeypatch.setattr(time, "time_ns", lambda: real() + ahead)
        monkeypatch.setattr(time, "time", lambda: (real() + ahead) / 1e9)

    return set_to


def test_a_fallback_is_billed_as_the_model_that_answered(saver, send):
    dear = MockModel(lambda request: [Usage(7), UnavailableError("Down.")], name="dear", max_retries=1)
    prices = {"dear": Prices(input=10e6, output=0), "cheap": Prices(input=1e6, output=0)}
    budget = Budget(prices=lambda model: prices[model.name])
    reply = send(ChatAgent([dear, says(name="cheap")], checkpointer=saver, budget=budget), "Hi", thread="t")
    assert on_record(saver) == [("dear", "failed", Usage(14)), ("cheap", "done", TOKENS)]
    assert (reply.usage, reply.cost) == (Usage(114, 10), 240)
    [effect] = saver.read_effects("t")
    assert [call.cost for call in effect.model_calls] == [140, 100]


def test_a_call_that_fails_before_any_token_is_on_record_and_costs_nothing(saver):
    with pytest.raises(UnavailableError):
        ChatAgent(MockModel(UnavailableError, max_retries=0), checkpointer=saver).chat("Hi", thread="t")
    [call] = saver.read_model_calls("t")
    assert (call.status, call.usage, call.cost, call.is_estimate) == ("failed", Usage(), 0, False)


def test_a_stream_that_is_closed_leaves_an_estimate(saver):
    agent = ChatAgent(MockModel(lambda request: ["Once upon a time", Delay(60)]), checkpointer=saver)
    with closing(agent.stream("Tell a story", thread="t")) as events:
        next(events)
    [call] = saver.read_model_calls("t")
    assert (call.status, call.is_estimate) == ("stopped", True)
    assert call.usage.input_tokens > 0 and call.usage.output_tokens > 0


async def test_a_cancelled_call_keeps_what_its_provider_had_reported(saver):
    has_begun = asyncio.Event()

    class Silent(Model):
        generate = None

        async def agenerate(self, request):
            yield Usage(77)
            has_begun.set()
            await asyncio.Future()

    turn = asyncio.create_task(ChatAgent(Silent(), checkpointer=saver).achat("Hi", thread="t"))
    await has_begun.wait()
    turn.cancel()
    await asyncio.wait([turn])
    await saver.alabel_thread("t", {})  # It waits for the run's last writes.
    [call] = saver.read_model_calls("t")
    assert (call.status, call.usage, call.is_estimate) == ("stopped", Usage(77), False)


def test_a_summary_is_on_record(saver):
    model = says("word " * 60)
    agent = ChatAgent(model, checkpointer=saver, window=ContextWindow(700, summarize=True))
    replies = [agent.chat("word " * 60, thread="t") for _ in range(6)]
    assert len(model.requests) > 6
    assert total(saver).usage.total_tokens == 110 * len(model.requests)
    assert total(saver).usage == sum((reply.usage for reply in replies), Usage())


def test_a_model_that_a_tool_or_middleware_calls_is_charged_to_the_turn(saver, send):
    helper = says(usage=Usage(1), name="helper")

    def translate() -> str:
        return helper.invoke("Hi").text

    class Classify(Middleware):
        def around_step(self, step, proceed, turn):
            helper.invoke("Hi")
            return proceed(step)

    agent = ChatAgent(
        calls_then_says("translate"), tools=[translate], middleware=[Classify()], checkpointer=saver
    )
    assert send(agent, "Hi", thread="t").usage == Usage(203, 20) == total(saver).usage


def test_a_graphs_own_model_calls_are_on_record(saver, thread):
    model = says()
    builder = StateGraph(MessagesState).add_node("ask", lambda state: {"messages": [model.invoke("Hi")]})
    builder.add_edge(START, "ask").compile(saver).invoke({"messages": []}, thread)
    assert on_record(saver) == [("mock", "done", TOKENS)]


def test_a_model_that_only_passes_on_another_is_not_counted_beside_it(saver, send):
    class Router(Model):
        def generate(self, request):
            yield from says(name="chosen").stream(request)

    assert send(ChatAgent(Router(), checkpointer=saver), "Hi", thread="t").usage == TOKENS
    assert on_record(saver) == [("chosen", "done", TOKENS)]


def test_an_unknown_price_is_never_free(saver):
    budget = Budget(prices=lambda model: {"priced": ONE_A_TOKEN}[model.name])
    inner = ChatAgent(says(name="unpriced"), name="inner")
    model = calls_then_says("inner", request="Go")
    model.name = "priced"
    agent = ChatAgent(model, tools=[inner.as_tool()], budget=budget, checkpointer=saver)
    assert agent.chat("Hi", thread="t").cost is None
    found = total(saver)
    assert (found.cost, found.known_cost, found.unpriced_models) == (None, 220, ("mock:unpriced",))


def test_a_budget_on_cost_refuses_a_fallback_without_a_price_before_any_call():
    first = says(name="priced")
    budget = Budget(cost=1e9, prices=lambda model: ONE_A_TOKEN if model is first else None)
    with pytest.raises(SettingError, match="'other' has no known price"):
        ChatAgent([first, says(name="other")], budget=budget).chat("Hi")
    assert first.requests == []


def test_a_faulty_price_function_loses_neither_the_reply_nor_the_record(saver, caplog):
    agent = ChatAgent(says(), budget=Budget(prices=lambda model: 1 / 0), checkpointer=saver)
    reply = agent.chat("Hi", thread="t")
    assert (reply.text, reply.cost, total(saver).usage) == ("OK", None, TOKENS)
    assert "ZeroDivisionError" in caplog.text


def test_an_inner_agent_gets_what_is_left_of_the_outer_budget(saver, send):
    endless = calls_then_says("look", times=99, usage=Usage(1000))
    inner = ChatAgent(endless, tools=[look], name="inner")
    outer = calls_then_says("inner", times=3, usage=Usage(1000), request="Go")
    agent = ChatAgent(outer, tools=[inner.as_tool()], budget=Budget(tokens=5000), checkpointer=saver)
    with pytest.raises(BudgetError):
        send(agent, "Hi", thread="t")
    assert by(saver, "agent") == {"agent": 1000, "inner": 4000}


def test_an_inner_agent_that_fails_is_charged(saver, send):
    inner = ChatAgent(calls_then_says("look", times=99), tools=[look], name="inner", budget=Budget(steps=3))
    outer = calls_then_says("inner", request="Go")
    agent = ChatAgent(outer, tools=[inner.as_tool()], budget=Budget(prices=ONE_A_TOKEN), checkpointer=saver)
    reply = send(agent, "Hi", thread="t")
    assert (reply.usage, reply.cost) == (Usage(500, 50), 550)
    assert agent.graph.replay({"configurable": {"thread_id": "t"}}).departure is None


@pytest.mark.parametrize("prunes", [False, True])
def test_nothing_is_counted_twice_across_an_inner_agents_approvals(saver, send, refund, prunes):
    inner = ChatAgent(calls_then_says("refund", times=2, order=1), tools=[refund], name="inner")
    outer = calls_then_says("inner", request="Go")
    agent = ChatAgent(outer, tools=[inner.as_tool()], budget=Budget(prices=ONE_A_TOKEN), checkpointer=saver)
    reply = send(agent, "Hi", thread="t")
    costs = [reply.cost]
    while reply.pending:
        if prunes:
            saver.prune_thread("t")
        reply = send(agent, reply.pending[0].approved())
        costs.append(reply.cost)
    assert costs == [220, 330, 550]
    assert (total(saver).calls, total(saver).cost) == (5, 550)


def test_usage_is_grouped_and_picked(saver, clock):
    agent = ChatAgent(says(usage=Usage(100, 10, cached_tokens=25)), checkpointer=saver, name="shop")
    clock(2030, 1, 31, 23)
    agent.chat("Hi", thread="a", user="ada", metadata={"plan": "pro"})
    agent.chat("Hi", thread="b", user="bob")
    clock(2030, 2, 1, 1)
    agent.chat("Hi", thread="a")
    assert by(saver, "user") == {"ada": 220, "bob": 110}
    assert by(saver, "plan") == {"pro": 220, None: 110}
    assert by(saver, "thread", user="bob") == {"b": 110}
    assert list(by(saver, "day").items()) == [("2030-01-31", 220), ("2030-02-01", 110)]
    assert by(saver, "user", since=date(2030, 2, 1)) == {"ada": 110}
    in_tokyo = datetime(2030, 2, 1, 9, tzinfo=timezone(timedelta(hours=9)))
    assert by(saver, "user", until=in_tokyo) == {"ada": 110, "bob": 110}
    [both] = saver.read_usage(by=["agent", "model"])
    assert (both.group, both.calls, both.cached_share) == ({"agent": "shop", "model": "mock:mock"}, 3, 0.25)


def test_a_thread_with_very_many_calls_is_read_whole():
    saver = InMemorySaver()
    agent = ChatAgent(calls_then_says("look", times=130), tools=[look], budget=Budget(steps=200))
    agent.variant(checkpointer=saver).chat("Hi", thread="t")
    assert total(saver).calls == 131


def test_pruning_keeps_the_totals_in_one_record_a_day(saver, clock):
    agent = ChatAgent(says(), checkpointer=saver, budget=Budget(prices=ONE_A_TOKEN))
    for day in (1, 1, 1, 2, 2):
        clock(2030, 1, day)
        agent.chat("Hi", thread="t", user="ada")
    before = saver.read_usage(by=["day", "user", "model", "agent", "thread"])
    saver.prune_thread("t")
    assert saver.read_usage(by=["day", "user", "model", "agent", "thread"]) == before
    assert [call.calls for call in saver.read_model_calls("t")] == [3, 2]


def test_a_deleted_thread_leaves_its_sums_and_not_its_users_name(saver):
    agent = ChatAgent(says(), checkpointer=saver)
    for thread in "ab":
        agent.chat("Hi", thread=thread, user="ada@example.com", metadata={"plan": "pro"})
    saver.delete_thread("a")
    assert (by(saver, "user"), by(saver, "thread")) == ({"ada@example.com": 220}, {"b": 110, None: 110})
    saver.delete_thread("b")
    assert (by(saver, "user"), list(saver.list_threads())) == ({None: 220}, [])
    left = [(info, list(saver.read_records(info.id))) for info in saver.find_threads()]
    assert "ada" + "@" not in repr(left) and "plan" not in repr(left)


@pytest.mark.parametrize("may_ask", [False, True])
def test_a_turn_without_a_thread_is_counted_and_none_of_its_text_is_kept(saver, send, refund, may_ask):
    agent = ChatAgent(says(), tools=[refund] if may_ask else [], checkpointer=saver)
    send(agent, "A secret", user="ada", metadata={"plan": "pro"})
    assert (by(saver, "user"), by(saver, "plan")) == ({"ada": 110}, {"pro": 110})
    assert "secret" not in repr([list(saver.read_records(info.id)) for info in saver.find_threads()])
    saver.delete_usage("ada")
    assert list(saver.find_threads()) == []


def test_an_agent_that_a_tool_chats_with_is_counted_once(saver):
    inner = ChatAgent(says(), checkpointer=saver, name="inner")

    def ask() -> str:
        return inner.chat("Hi").text

    agent = ChatAgent(calls_then_says("ask"), tools=[ask], checkpointer=saver)
    replies = [agent.chat("Hi", thread="t"), agent.chat("Hi")]
    assert by(saver, "agent") == {"agent": 440, "inner": 220}
    assert [reply.usage.total_tokens for reply in replies] == [330, 330]


def test_a_users_budget_holds_over_threads_until_its_period_ends(saver, send, clock):
    per_user = [UserBudget(per="day", tokens=220), UserBudget(per="month", cost=330)]
    agent = ChatAgent(says(), checkpointer=saver, budget=Budget(per_user=per_user, prices=ONE_A_TOKEN))
    clock(2030, 1, 30)
    send(agent, "Hi", thread="a", user="ada")
    send(agent, "Hi", user="ada")
    saver.delete_thread("a")
    with pytest.raises(UserBudgetError, match="this day's tokens"):
        send(agent, "Hi", thread="b", user="ada")
    assert send(agent, "Hi", thread="c", user="bob").text == "OK"
    clock(2030, 1, 31)
    assert send(agent, "Hi", thread="b").text == "OK"
    with pytest.raises(UserBudgetError, match="this month's cost"):
        send(agent, "Hi", user="ada")
    clock(2030, 2, 1)
    assert send(agent, "Hi", user="ada").text == "OK"


@pytest.mark.parametrize("thread", ["t", None])
def test_a_users_budget_stops_an_inner_agent_in_mid_turn(saver, send, thread):
    endless = calls_then_says("look", times=99)
    inner = ChatAgent(endless, tools=[look], name="inner")
    budget = Budget(per_user=lambda user: None if user == "boss" else UserBudget(per="day", tokens=330))
    outer = calls_then_says("inner", request="Go")
    agent = ChatAgent(outer, tools=[inner.as_tool(safe_to_repeat=True)], budget=budget, checkpointer=saver)
    with pytest.raises(UserBudgetError):
        send(agent, "Hi", thread=thread, user="ada")
    assert by(saver, "user") == {"ada": 330}
    assert send(agent, "Hi", user="boss").text == "Done."


def test_a_users_budget_needs_a_user():
    agent = ChatAgent(says(), budget=Budget(per_user=UserBudget(per="day", tokens=110)))
    with pytest.raises(SettingError, match="user="):
        agent.chat("Hi")
    agent.chat("Hi", user="ada")
    with pytest.raises(UserBudgetError):
        agent.chat("Hi", user="ada")


@pytest.mark.parametrize(
    "make",
    [
        lambda: UserBudget(per="week", cost=1),
        lambda: UserBudget(per="day"),
        lambda: UserBudget(per="day", cost=0),
        lambda: Budget(per_user=5),
    ],
)
def test_a_wrong_user_budget_is_refused(make):
    with pytest.raises(SettingError):
        make()


def test_stored_calls_are_read_and_a_waiting_turn_goes_on_with_its_account(tmp_path, refund):
    path = shutil.copy(Path(__file__).parent / "fixtures" / "usage-v2.db", tmp_path)
    clerk = ChatAgent(says(), tools=[refund], name="clerk")
    budget = Budget(prices=ONE_A_TOKEN)
    with ChatAgent(says(), tools=[clerk.as_tool()], budget=budget, checkpointer=f"sqlite:{path}") as agent:
        saver = agent.graph.checkpointer
        assert by(saver, "thread") == {"waiting": 220, "pruned": 220, None: 220}
        assert (by(saver, "user"), by(saver, "plan")) == ({"ada": 550, "bob": 110}, {None: 550, "pro": 110})
        assert agent.approve(agent.pending("waiting")[0]).cost == 440


def test_a_stream_is_on_record_although_its_reader_has_called_a_model_meanwhile(saver, thread):
    def guarded(state):
        with closing(MockModel("Once upon a time", name="writer").stream("Go")) as chunks:
            says(name="guard").invoke(next(chunks))

    StateGraph(MessagesState).add_node(guarded).add_edge(START, "guarded").compile(saver).invoke({}, thread)
    assert [call[:2] for call in on_record(saver)] == [("guard", "done"), ("writer", "stopped")]


def test_a_thread_that_is_deleted_and_imported_again_counts_once(saver, tmp_path):
    agent = ChatAgent(says(), checkpointer=saver, budget=Budget(prices=ONE_A_TOKEN))
    agent.chat("An earlier thread of the same id", thread="t", user="ada")
    saver.delete_thread("t")
    agent.chat("Hi", thread="t", user="ada")
    saver.export_thread("t", tmp_path / "t.jsonl")
    for _ in range(2):
        saver.delete_thread("t")
        saver.import_thread(tmp_path / "t.jsonl")
        saver.import_thread(tmp_path / "t.jsonl")
        assert (by(saver, "thread"), total(saver).calls, total(saver).cost) == ({"t": 110, None: 110}, 2, 220)


def test_a_usage_log_is_no_thread(saver):
    agent = ChatAgent(says(), checkpointer=saver)
    agent.chat("Hi", user="ada")
    [log] = saver.find_threads()
    for misuse in (saver.delete_thread, lambda id: agent.chat("Hi", thread=id)):
        with pytest.raises(ValueError, match="another id"):
            misuse(log.id)
    assert total(saver).calls == 1


def test_a_turn_without_a_thread_keeps_its_reply_if_its_calls_cannot_be_recorded(send, caplog):
    class Full(InMemorySaver):
        def append_records(self, thread, records, *, durable):
            raise JournalError("The disk is full.")

    assert send(ChatAgent(says(), checkpointer=Full()), "Hi").text == "OK"
    assert "The disk is full." in caplog.text


@pytest.mark.parametrize("seed", range(4))
def test_a_users_budget_reads_what_the_report_does_whatever_becomes_of_the_threads(saver, seed):
    choose = random.Random(seed).choice
    limit = {}
    budget = Budget(per_user=lambda user: UserBudget(per="month", tokens=limit["tokens"]))
    agent = ChatAgent(says(), checkpointer=saver, budget=budget)
    for _ in range(25):
        thread = choose(["a", "b", None])
        if thread and saver.get_thread(thread):
            choose([saver.discard_history, saver.discard_thread, str, str])(thread)
        spent = total(saver).usage.total_tokens
        limit["tokens"] = spent + 1
        with pytest.raises(UserBudgetError):
            agent.chat("Hi", thread=thread, user="ada")
        limit["tokens"] = spent + 100_000 if thread else spent + 20
        agent.chat("Hi", thread=thread, user="ada")


def test_a_users_budget_decodes_only_the_calls_that_are_new(monkeypatch):
    agent = ChatAgent(says(), budget=Budget(per_user=UserBudget(per="month", tokens=10**9)))
    for thread in ("a", "b", None) * 20:
        agent.chat("Hi", thread=thread, user="ada")
    decoded = []
    monkeypatch.setattr(usage, "call_in", lambda *given: decoded.append(given) or call_in(*given))
    agent.chat("Hi", thread="a", user="ada")
    assert len(decoded) == 1


@pytest.mark.parametrize("is_agent", [False, True])
def test_a_model_that_checks_the_input_counts_until_its_user_has_nothing_left(saver, send, is_agent):
    guard = says(usage=Usage(50), name="guard")

    def check(text):
        ChatAgent(guard).chat(text) if is_agent else guard.invoke(text)

    budget = Budget(per_user=UserBudget(per="day", tokens=210))
    agent = ChatAgent(says(), middleware=[InputCheck(check)], budget=budget, checkpointer=saver)
    assert send(agent, "Hi", thread="t", user="ada", metadata={"plan": "pro"}).usage == Usage(150, 10)
    for _ in range(3):
        with pytest.raises(UserBudgetError):
            send(agent, "And?", thread="t")
    assert by(saver, "model", user="ada") == {"mock:guard": 100, "mock:mock": 110}
    assert by(saver, "plan") == {"pro": 210}


async def test_parallel_turns_of_a_user_do_not_each_get_all_that_is_left(saver):
    all_have_asked = asyncio.Event()

    class Slow(Model):
        generate = None

        async def agenerate(self, request):
            await all_have_asked.wait()
            yield Usage(100, 500)

    budget = Budget(per_user=UserBudget(per="day", tokens=1000))
    agent = ChatAgent(Slow(), budget=budget, checkpointer=saver)
    turns = [asyncio.create_task(agent.achat("Hi", thread=str(n), user="ada")) for n in range(12)]
    for ended in islice(asyncio.as_completed(turns), 10):
        with pytest.raises(UserBudgetError):
            await ended
    all_have_asked.set()
    await asyncio.wait(turns)
    assert total(saver).calls == 2
