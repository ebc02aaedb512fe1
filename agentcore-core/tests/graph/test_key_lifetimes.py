import operator
import shutil
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel

from agentcore.cache.memory import InMemoryCache
from agentcore.channels import EphemeralValue, UntrackedValue
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import InvalidUpdateError
from agentcore.graph import END, START, StateGraph
from agentcore.types import CachePolicy, Command, Send, interrupt


class State(TypedDict, total=False):
    hint: Annotated[str, EphemeralValue, "another marker"]
    lock: Annotated[object, UntrackedValue]
    seen: Annotated[list, operator.add]


def looks_at(key):
    return lambda state: {"seen": [state.get(key)]}


def chain(saver, *actions, **options):
    builder = StateGraph(State).add_sequence([(f"n{n}", action) for n, action in enumerate(actions)])
    return builder.add_edge(START, "n0").compile(saver, **options)


def test_a_step_key_is_seen_by_the_next_step_alone(driver):
    graph = chain(None, lambda state: {"hint": "left"}, looks_at("hint"), looks_at("hint"))
    assert driver.invoke(graph, {}) == {"seen": ["left", None]}


def test_a_router_sees_a_step_key_only_if_its_own_node_wrote_it(driver):
    routed = []

    def route(following):
        return lambda state: routed.append(state.get("hint")) or following

    builder = StateGraph(State).add_node("a", lambda state: {"hint": "left"}).add_node("b", looks_at("hint"))
    builder.add_edge(START, "a").add_conditional_edges("a", route("b")).add_conditional_edges("b", route(END))
    assert driver.invoke(builder.compile(), {}) == {"seen": ["left"]}
    assert routed == ["left", None]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_step_key_outlasts_a_pause_and_stays_gone_once_it_expires(saver, thread, durability):
    actions = (lambda state: {"hint": "left" * 500}, looks_at("hint"), looks_at("hint"))
    graph = chain(saver, *actions, interrupt_before=["n1", "n2"])
    graph.invoke({}, thread, durability=durability)
    graph.invoke(Command(update={"seen": ["steered"]}), thread, durability=durability)
    assert "hint" not in graph.get_state(thread).values
    assert "hint" not in saver.get(thread)["channel_values"]
    assert graph.invoke(None, thread, durability=durability) == {"seen": ["steered", "left" * 500, None]}


def test_a_step_key_can_come_back_in_a_subgraph(saver, thread):
    text = "left" * 500
    inner = chain(None, looks_at("hint"), lambda state: {"hint": f"{text}!"}, lambda state: interrupt("?"))
    graph = chain(saver, lambda state: {"hint": text}, inner)
    graph.invoke({}, thread)
    assert graph.get_state(thread, subgraphs=True).tasks[0].state.values["hint"] == f"{text}!"


def test_a_run_key_holds_what_cannot_be_saved_until_the_run_stops(driver, saver, thread):
    lock = threading.Lock()

    def has_lock(state):
        return {"seen": [state.get("lock") is lock]}

    graph = chain(saver, lambda state: {"lock": lock}, has_lock, has_lock, has_lock, interrupt_before=["n3"])
    assert driver.invoke(graph, {}, thread)["lock"] is lock
    assert "lock" not in graph.get_state(thread).values
    assert driver.invoke(graph, None, thread) == {"seen": [True, True, False]}


def test_a_run_key_reaches_no_record_by_any_way(tmp_path, thread):
    class Narrow(TypedDict):
        seen: Annotated[list, operator.add]

    def in_an_effect(state, runtime):
        runtime.effect("write", lambda: runtime.write({"lock": "SECRET"}))
        return runtime.effect("command", lambda: Command(goto=Send("inner", dict(state))))

    leaving = Command(graph=Command.PARENT, update={"lock": "SECRET"}, goto="last")
    inner = StateGraph(Narrow).add_node("leave", lambda state: leaving).add_edge(START, "leave").compile()
    builder = StateGraph(State).add_node(in_an_effect).add_node("inner", inner)
    builder.add_node("last", lambda state: {"seen": [len(state["lock"])]}).add_edge(START, "in_an_effect")
    with SqliteSaver(tmp_path / "threads.db") as saver:
        graph = builder.compile(saver, interrupt_before=["last"])
        graph.invoke({"lock": "SECRET", "seen": ["plain"]}, thread)
        assert graph.invoke(Command(update={"lock": "SECRET"}), thread)["seen"] == ["plain", 6]
        graph.update_state(thread, {"lock": "SECRET"})
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir() if file.is_file())
    assert b"plain" in stored
    assert b"SECRET" not in stored


def test_an_input_with_a_run_key_that_is_sent_again_continues_its_run(saver, thread, paid):
    def pay(state):
        paid.append(17)

    def fail_once(state):
        if "tried" not in paid:
            paid.append("tried")
            raise ConnectionError

    graph = chain(saver, pay, fail_once)
    with pytest.raises(ConnectionError):
        graph.invoke({"lock": threading.Lock(), "seen": []}, thread)
    graph.invoke({"lock": threading.Lock(), "seen": []}, thread)
    assert paid == [17, "tried"]


@pytest.mark.parametrize("channel", [EphemeralValue, UntrackedValue])
def test_two_writes_in_one_step_conflict_unless_the_guard_is_off(channel):
    def graph_with(marker):
        builder = StateGraph(TypedDict("Racing", {"key": Annotated[str, marker]}))
        for name in "ab":
            builder.add_node(name, lambda state, name=name: {"key": name}).add_edge(START, name)
        return builder.compile()

    with pytest.raises(InvalidUpdateError):
        graph_with(channel).invoke({})
    assert graph_with(channel(str, guard=False)).invoke({}) == {"key": "b"}


def test_a_thread_with_both_kinds_of_key_replays(saver, thread):
    graph = chain(saver, lambda state: {"hint": "left", "lock": object()}, looks_at("hint"), looks_at("hint"))
    graph.invoke({}, thread)
    assert graph.replay(thread).departure is None


@dataclass(frozen=True)
class FrozenLogin:
    token: Annotated[str, UntrackedValue] = ""
    length: int = 0


class ModelLogin(BaseModel):
    token: Annotated[str, UntrackedValue]
    length: int = 0


def holds_the_secret(saver):
    return any(b"sk-secret" in record.body for record in saver.read_records("t"))


@pytest.mark.parametrize("schema", [FrozenLogin, ModelLogin])
def test_a_run_key_of_an_object_is_not_saved_with_an_input_or_a_send(saver, thread, schema):
    child = StateGraph(schema).add_node("count", lambda login: {"length": len(login.token)})
    builder = StateGraph(schema).add_node("child", child.add_edge(START, "count").compile())
    graph = builder.add_conditional_edges(START, lambda login: Send("child", login)).compile(saver)
    assert graph.invoke(schema(token="sk-secret"), thread)["length"] == 9
    assert not holds_the_secret(saver)


def test_a_run_key_among_a_commands_pairs_is_not_saved_with_its_effect(saver, thread):
    def log_in(state, runtime):
        return runtime.effect("log in", lambda: Command(update=[("lock", "sk-secret")]))

    assert chain(saver, log_in).invoke({}, thread)["lock"] == "sk-secret"
    assert not holds_the_secret(saver)


def test_a_result_with_a_run_key_is_not_cached():
    builder = StateGraph(State).add_node("open", lambda state: {"lock": object()}, cache_policy=CachePolicy())
    graph = builder.add_edge(START, "open").compile(cache=InMemoryCache())
    assert graph.invoke({})["lock"] is not graph.invoke({})["lock"]


def noting_graph(saver, paid):
    def pay(state, runtime):
        runtime.effect("pay", lambda: paid.append(17) or runtime.write({"seen": ["paid"]}))
        return {"seen": [interrupt("Go on?")]}

    return chain(saver, lambda state: {"hint": "left"}, looks_at("hint"), pay)


def test_the_fixture_goes_on_without_its_expired_key_and_with_its_effects_write(tmp_path, thread, paid):
    fixture = Path(__file__).parent / "fixtures/key-lifetimes-v2.db"
    with SqliteSaver(shutil.copy(fixture, tmp_path)) as saver:
        graph = noting_graph(saver, paid)
        assert graph.get_state(thread).values == {"seen": ["left"]}
        assert graph.invoke(Command(resume="yes"), thread) == {"seen": ["left", "paid", "yes"]}
    assert paid == []
