import operator
import os
import subprocess
import sys
import threading
from typing import Annotated, TypedDict

import pytest

from agentcore import ChatAgent, Model, ToolCall, tool
from agentcore.cache.memory import InMemoryCache
from agentcore.graph import START, StateGraph
from agentcore.types import CachePolicy, Command, Send, interrupt


class Log(TypedDict):
    log: Annotated[list, operator.add]


def shop(saver, world, *, fee=1, items="ab", extra=lambda runtime: None, cache=None):
    """Uses effects, a failure that it catches, time, chance, Sends, a question, a session and a wait."""

    def look_up(item, runtime):
        def ask_the_world():
            world.append(item)
            return {"a": 2, "b": 3}[item] if item != "b" else [][0]

        try:
            return {"log": [runtime.effect("price", ask_the_world) + fee]}
        except IndexError:
            return {"log": ["sold out"]}

    def visit(state, runtime):
        extra(runtime)
        return {"visits": state.get("visits", 0) + 1, "sure": interrupt("sure?"), "at": runtime.now()}

    def wait_once(state):
        return {"waited": False} if state.get("waited") else Command(update={"waited": True}, wait=True)

    till = StateGraph(dict).add_sequence([visit, wait_once]).add_edge(START, "visit").compile(True)
    builder = StateGraph(Log).add_node(look_up).add_edge("look_up", "pay")
    builder.add_node("pay", lambda state, runtime: {"log": [till.invoke({}), runtime.random().random()]})
    builder.add_node("thank", lambda state: {"log": ["thanks"]}, cache_policy=CachePolicy(key_func=bool))
    builder.add_conditional_edges(START, lambda _: [Send("look_up", item) for item in items])
    return builder.add_edge("pay", "thank").compile(saver, cache=cache)


def buy_twice(graph, thread, **options):
    for _ in range(2):
        graph.invoke({}, thread, **options)
        graph.invoke(Command(resume="yes", update={"log": ["note"]}), thread, **options)
        graph.invoke(None, thread, **options)
    assert graph.get_state(thread).values["log"][-3]["visits"] == 2


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_thread_replays_without_its_world_and_writes_nothing(saver, thread, durability):
    buy_twice(shop(saver, [], cache=InMemoryCache()), thread, durability=durability)
    world, last = [], saver.last_record("t")
    replay = shop(saver, world).replay(thread)
    assert (replay.departure, replay.steps, len(replay.proof)) == (None, 6, 64)
    assert (world, saver.last_record("t")) == ([], last)


@pytest.mark.parametrize(
    ("change", "step", "reason"),
    [
        ({"items": "a"}, 0, "went on to"),
        ({"fee": 2}, 1, "other values for 'log'"),
        ({"extra": lambda runtime: runtime.effect("mail", pytest.fail)}, 2, "effect 'mail'"),
        ({"extra": lambda runtime: interrupt("really?")}, 2, "no recorded answer"),
        ({"extra": lambda runtime: 1 / 0}, 2, "ZeroDivisionError"),
    ],
)
def test_a_replay_names_the_first_step_where_changed_code_departs(saver, thread, change, step, reason):
    buy_twice(shop(saver, []), thread)
    replay = shop(saver, [], **change).replay(thread)
    assert (replay.departure.step, replay.proof) == (step, None) and reason in replay.departure.reason


def test_a_replay_follows_the_heads_branch_through_edits_and_forks(saver, thread):
    graph = shop(saver, [])
    buy_twice(graph, thread)
    graph.invoke(None, next(each.config for each in graph.get_state_history(thread) if each.next == ("pay",)))
    graph.update_state(thread, {"log": ["edit"]}, as_node="look_up")
    graph.invoke(Command(resume="no"), thread)
    graph.invoke(None, thread)
    assert graph.replay(thread).departure is None


def test_an_agents_thread_replays_without_its_model_or_tools(saver, thread):
    calls = []

    class Clerk(Model):
        def generate(self, request):
            calls.append("model")
            last = request.messages[-1]
            yield (
                ToolCall(id="1", name="refund", args={"amount": int(last.text)})
                if last.role == "user"
                else "Done."
            )

    @tool(approve=True)
    def refund(amount: int) -> float:
        calls.append("tool")
        return 1 / amount

    agent = ChatAgent(Clerk(), tools=[refund], checkpointer=saver)
    agent.chat("5", thread="t")  # The next message withdraws this approval.
    [error] = agent.approve(agent.chat("0", thread="t").pending[0]).errors
    assert isinstance(error, ZeroDivisionError)
    *_, reply = agent.stream(agent.chat("2", thread="t").pending[0].approved())
    calls.clear()
    assert (reply.text, agent.graph.replay(thread).departure, calls) == ("Done.", None, [])


def test_the_proof_is_the_same_on_any_thread_in_any_profile_and_order_of_finishing(saver):
    def proof(thread_id, first, durability, pauses):
        done = threading.Event()

        def work(name):
            done.set() if name == first else done.wait(10)
            return {"log": [name]}

        builder = StateGraph(Log).add_node(work).add_node("end", lambda _: None).add_edge("work", "end")
        graph = builder.add_conditional_edges(START, lambda _: [Send("work", name) for name in "ab"]).compile(
            saver
        )
        config = {"configurable": {"thread_id": thread_id}}
        graph.invoke({}, config, durability=durability, interrupt_before=["end"] * pauses)
        return graph.invoke_with_metadata(None, config)["proof"]["trace_digest"]

    runs = [("a", "sync", False), ("b", "async", True), ("b", "exit", False), ("a", "exit", True)]
    assert len({proof(index, *run) for index, run in enumerate(runs)}) == 1


@pytest.mark.processes
def test_the_proof_is_the_same_under_any_hash_seed():
    program = (
        "from agentcore.graph import *\n"
        "class State(MessagesState): words: object\n"
        "node = lambda _: {'messages': 'hi', 'words': [{*'abcdef'}, dict.fromkeys({*'abcdef'})]}\n"
        "print(StateGraph(State).add_node('a', node).add_edge(START, 'a')"
        ".compile().invoke_with_metadata({})['proof'])"
    )
    environments = ({**os.environ, "PYTHONHASHSEED": seed} for seed in "12")
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env=each) for each in environments
    )
    assert first == second and b"None" not in first


def with_session(saver, greeting="Hello"):
    """A persistent subgraph greets and then asks. Beside it, another node asks too."""
    builder = StateGraph(Log).add_edge(START, "greet").add_edge("greet", "ask")
    builder.add_node("greet", lambda state: {"log": [f"{greeting} {len(state['log'])}"]})
    builder.add_node("ask", lambda state: {"log": [interrupt("inside")]})
    outer = StateGraph(Log).add_node("session", builder.compile(checkpointer=True))
    outer.add_node("beside", lambda state: {"log": [interrupt("beside")]})
    return outer.add_edge(START, "session").add_edge(START, "beside").compile(saver)


def answer(graph, config, *values):
    questions = [each for each in graph.get_state(config).interrupts if each.value in values]
    assert len(questions) == len(values)
    graph.invoke(Command(resume={each.id: "yes" for each in questions}), config)


def fork_the_head(graph, thread):
    graph.invoke(None, graph.get_state(thread).config)
    answer(graph, thread, "inside", "beside")


def edit_the_parent(graph, thread):
    graph.update_state(thread, {"log": ["edit"]})
    graph.invoke(None, thread)
    answer(graph, thread, "inside", "beside")


def edit_the_session_after_it_returned(graph, thread):
    answer(graph, thread, "inside")
    graph.update_state(
        {"configurable": {**thread["configurable"], "checkpoint_ns": "session"}}, {"log": ["x"]}
    )
    answer(graph, thread, "beside")


def go_back_and_then_answer_the_first_branch(graph, thread):
    paused, before, *_ = graph.get_state_history(thread)
    graph.invoke(None, before.config)
    answer(graph, paused.config, "beside")
    answer(graph, paused.config, "inside")


@pytest.mark.parametrize(
    "detour",
    [
        fork_the_head,
        edit_the_parent,
        edit_the_session_after_it_returned,
        go_back_and_then_answer_the_first_branch,
    ],
)
def test_a_persistent_subgraph_replays_after_edits_and_forks(saver, thread, detour):
    graph = with_session(saver)
    graph.invoke({"log": ["input"]}, thread)
    detour(graph, thread)
    assert not graph.get_state(thread).next
    assert graph.replay(thread).departure is None


@pytest.mark.parametrize("detour", [fork_the_head, edit_the_session_after_it_returned])
def test_changed_code_in_a_persistent_subgraph_still_departs(saver, thread, detour):
    graph = with_session(saver)
    graph.invoke({"log": ["input"]}, thread)
    detour(graph, thread)
    assert with_session(saver, "Hi").replay(thread).departure.reason == "It wrote other values for 'log'."


def test_a_subgraph_replays_with_the_results_that_it_took_from_a_cache(saver, thread):
    def quote(state, runtime):
        return {"log": [runtime.effect("quote", lambda: 7)]}

    inner = StateGraph(Log).add_node(quote, cache_policy=CachePolicy(key_func=bool)).add_edge(START, "quote")
    outer = StateGraph(Log).add_node("inner", inner.compile()).add_edge(START, "inner")
    graph = outer.compile(saver, cache=InMemoryCache())
    for _ in range(2):
        graph.invoke({"log": []}, thread)
    assert graph.replay(thread).departure is None
