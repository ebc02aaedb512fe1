"""Going back to a subgraph's checkpoint, and copying a checkpoint."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage

from agentcore.checkpoint.memory import InMemorySaver
from agentcore.errors import InvalidUpdateError, ResumeError
from agentcore.graph import START, MessagesState, StateGraph
from agentcore.prebuilt import ToolNode
from agentcore.types import Command, Send, interrupt

THREAD = {"configurable": {"thread_id": "1"}}


class Log(TypedDict):
    log: Annotated[list, operator.add]


def chain(*actions, checkpointer=None, **options):
    builder = StateGraph(Log).add_sequence([(f"n{index}", action) for index, action in enumerate(actions)])
    return builder.add_edge(START, "n0").compile(checkpointer, **options)


def beside(**actions):
    builder = StateGraph(Log)
    for name, action in actions.items():
        builder.add_node(name, action).add_edge(START, name)
    return builder.compile(InMemorySaver())


def ask(state):
    return {"log": [interrupt("Go on?")]}


class Bank:
    def __init__(self):
        self.paid = []
        self.keys = []

    def payer(self, name):
        def pay(state, runtime):
            def transfer():
                self.paid.append(name)
                self.keys.append(runtime.idempotency_key)

            runtime.effect(name, transfer)
            return {"log": [name]}

        return pay


@pytest.fixture
def bank():
    return Bank()


def innermost(graph):
    state = graph.get_state(THREAD, subgraphs=True)
    while below := [task.state for task in state.tasks if task.state and task.state.next]:
        state = below[0]
    return state


def questions(result):
    return [question.value for question in result.get("__interrupt__", ())]


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("is_persistent", [None, True])
@pytest.mark.parametrize("depth", [1, 3])
def test_only_what_follows_the_checkpoint_is_done_again(driver, bank, depth, is_persistent, durability):
    child = chain(bank.payer("before"), ask, bank.payer("after"), checkpointer=is_persistent)
    for _ in range(depth - 1):
        child = chain(child, lambda state: None, checkpointer=is_persistent)
    graph = chain(child, bank.payer("last"), checkpointer=InMemorySaver())

    def run(input, config=THREAD):
        return driver.invoke(graph, input, config, durability=durability)

    run({"log": []})
    asked = innermost(graph).config
    run(Command(resume="first"))

    assert questions(run(None, asked)) == ["Go on?"]
    assert bank.paid == ["before", "after", "last"]
    assert graph.get_state(THREAD).metadata["source"] == "fork"
    assert run(Command(resume="second")) == {"log": ["before", "second", "after", "last"]}
    assert bank.paid == ["before", "after", "last", "after", "last"]
    assert len(set(bank.keys)) == 5
    assert graph.replay(THREAD).departure is None


def test_an_edit_of_an_older_checkpoint_of_a_subgraph_is_a_fork():
    graph = chain(chain(lambda _: {"log": ["a"]}, ask), checkpointer=InMemorySaver())
    graph.invoke({"log": []}, THREAD)
    asked = innermost(graph).config
    graph.invoke(Command(resume="first"), THREAD)

    edited = graph.update_state(asked, {"log": ["edit"]})
    graph.invoke(None, edited)
    assert graph.invoke(Command(resume="second"), edited) == {"log": ["a", "edit", "second"]}


def test_the_calling_node_keeps_what_it_did_and_was_told_on_the_way_in(bank):
    child = chain(ask)

    def call(state, runtime):
        way_in = interrupt("Start?")
        bank.payer("deposit")(state, runtime)
        result = child.invoke({"log": []})
        return {"log": [way_in, *result["log"], interrupt("Accept?")]}

    graph = beside(call=call, sibling=bank.payer("sibling"))
    graph.invoke({"log": []}, THREAD)
    graph.invoke(Command(resume="start"), THREAD)
    asked = innermost(graph).config
    graph.invoke(Command(resume="first"), THREAD)
    graph.invoke(Command(resume="accepted"), THREAD)

    assert questions(graph.invoke(None, asked)) == ["Go on?"]
    assert questions(graph.invoke(Command(resume="second"), THREAD)) == ["Accept?"]
    assert graph.invoke(Command(resume="refused"), THREAD) == {
        "log": ["start", "second", "refused", "sibling"]
    }
    assert sorted(bank.paid) == ["deposit", "sibling"]


def test_a_run_that_fails_on_its_way_in_still_goes_back_when_it_is_continued():
    child, outages = chain(ask), []

    def call(state):
        if outages:
            raise outages.pop()
        return child.invoke(state)

    graph = chain(call, checkpointer=InMemorySaver())
    graph.invoke({"log": []}, THREAD)
    asked = innermost(graph).config
    graph.invoke(Command(resume="first"), THREAD)
    outages.append(ConnectionError())
    with pytest.raises(ConnectionError):
        graph.invoke(None, asked)

    assert questions(graph.invoke(None, THREAD)) == ["Go on?"]
    assert graph.invoke(Command(resume="second"), THREAD) == {"log": ["second"]}


def test_only_the_send_that_made_the_call_runs_again():
    calls = []
    child = chain(lambda state: {"log": [interrupt("Go on?")]} if state["log"] == ["b"] else None)

    def call(state):
        calls.extend(state["log"])
        return child.invoke(state)

    builder = StateGraph(Log).add_node(call)
    builder.add_conditional_edges(START, lambda _: [Send("call", {"log": [name]}) for name in "ab"])
    graph = builder.compile(InMemorySaver())
    graph.invoke({"log": []}, THREAD)
    asked = innermost(graph).config
    graph.invoke(Command(resume="first"), THREAD)
    calls.clear()

    graph.invoke(None, asked)
    assert graph.invoke(Command(resume="second"), THREAD) == {"log": ["a", "b", "second"]}
    assert calls == ["b", "b"]


def test_a_breakpoint_in_a_subgraph_that_led_to_an_effect_holds_again(bank):
    child = chain(lambda _: None, bank.payer("pay"), interrupt_before=["n1"])
    graph = chain(child, checkpointer=InMemorySaver())
    graph.invoke({"log": []}, THREAD)
    held = innermost(graph).config
    graph.invoke(None, THREAD)

    graph.invoke(None, held)
    assert bank.paid == ["pay"]
    assert graph.invoke(None, THREAD) == {"log": ["pay"]}
    assert bank.paid == ["pay", "pay"]


def test_a_stale_answer_to_a_subgraphs_checkpoint_is_refused():
    graph = chain(chain(ask, ask), checkpointer=InMemorySaver())
    graph.invoke({"log": []}, THREAD)
    first = innermost(graph).config
    graph.invoke(Command(resume="one"), first)
    with pytest.raises(ResumeError, match="moved on"):
        graph.invoke(Command(resume="one"), first)
    assert graph.invoke(Command(resume="two"), THREAD) == {"log": ["one", "two"]}


def test_persistent_subgraphs_keep_the_calls_that_the_thread_has_not_gone_back_over():
    def counter():
        counting = chain(lambda _: {"log": ["call"]}, checkpointer=True)
        return lambda state: {"log": [len(counting.invoke({"log": []})["log"])]}

    child = chain(counter(), ask, counter())
    graph = beside(child=lambda _: child.invoke({"log": []}), sibling=counter())
    graph.invoke({"log": []}, THREAD)
    asked = innermost(graph).config
    graph.invoke(Command(resume="first"), THREAD)
    graph.invoke(None, asked)
    assert graph.invoke(Command(resume="second"), THREAD) == {"log": [1, "second", 1, 1]}

    graph.invoke({"log": []}, THREAD)
    assert graph.invoke(Command(resume="third"), THREAD)["log"][4:] == [2, "third", 2, 2]


def in_an_effect(child):
    children = {"child": child}  # As a tool has it, out of sight.
    return lambda state, runtime: runtime.effect("tool", lambda: children["child"].invoke({"log": []}))


def test_a_subgraph_that_an_effect_calls_can_be_read_and_gone_back_to(bank):
    graph = chain(in_an_effect(chain(bank.payer("before"), ask)), checkpointer=InMemorySaver())
    [question] = graph.invoke({"log": []}, THREAD)["__interrupt__"]

    state = innermost(graph)
    assert (state.values, state.next, state.interrupts) == ({"log": ["before"]}, ("n1",), (question,))
    place = {"thread_id": "1", "checkpoint_ns": state.config["configurable"]["checkpoint_ns"]}
    history = graph.get_state_history({"configurable": place})
    assert [each.next for each in history] == [("n1",), ("n0",), (START,)]
    with pytest.raises(ValueError, match="read but not edited"):
        graph.update_state(state.config, {"log": ["edit"]})

    graph.invoke(Command(resume="first"), THREAD)
    graph.invoke(None, state.config)
    assert graph.invoke(Command(resume="second"), THREAD) == {"log": ["before", "second"]}
    assert bank.paid == ["before"]


@pytest.mark.parametrize("is_persistent", [None, True])
def test_going_back_into_a_tools_subgraph_leaves_the_other_tool_calls_done(driver, tmp_path, is_persistent):
    child = chain(ask, checkpointer=is_persistent)
    paid = []

    def pay() -> str:
        """Pay the bill."""
        paid.append(17)
        return "paid"

    def research() -> str:
        """Ask around."""
        return child.invoke({"log": []})["log"][-1]

    builder = StateGraph(MessagesState).add_node("tools", ToolNode([pay, research])).add_edge(START, "tools")
    graph = builder.compile(f"sqlite:{tmp_path / 'threads.db'}")
    calls = [{"id": name, "name": name, "args": {}} for name in ("pay", "research")]
    driver.invoke(graph, {"messages": [AIMessage("", tool_calls=calls)]}, THREAD)
    asked = innermost(graph).config
    driver.invoke(graph, Command(resume="first"), THREAD)

    assert questions(driver.invoke(graph, None, asked)) == ["Go on?"]
    _, *replies = driver.invoke(graph, Command(resume="second"), THREAD)["messages"]
    assert [reply.content for reply in replies] == ["paid", "second"]
    assert paid == [17]
    graph.checkpointer.close()


def test_an_unsafe_effect_that_has_never_paused_is_not_run_again_to_reach_its_subgraph():
    graph = chain(in_an_effect(chain(lambda _: {"log": ["a"]})), checkpointer=InMemorySaver())
    graph.invoke({"log": []}, THREAD)
    history = list(graph.get_state_history(THREAD))
    [task] = graph.get_state(history[1].config, subgraphs=True).tasks

    with pytest.raises(ResumeError, match="not safe to repeat"):
        graph.invoke(None, task.state.parent_config)
    assert list(graph.get_state_history(THREAD)) == history


def test_a_copy_is_a_fork_that_has_not_run(bank):
    graph = chain(ask, bank.payer("pay"), checkpointer=InMemorySaver())
    graph.invoke({"log": ["in"]}, THREAD)
    asked = graph.get_state(THREAD).config
    graph.invoke(Command(resume="first"), THREAD)

    copy = graph.update_state(asked, None, as_node="__copy__")
    state = graph.get_state(THREAD)
    assert (state.config, state.values, state.next) == (copy, {"log": ["in"]}, ("n0",))
    assert (state.metadata["source"], state.interrupts) == ("fork", ())
    assert questions(graph.invoke(None, copy)) == ["Go on?"]

    graph.update_state(asked, [({"log": ["given"]}, "n0")], as_node="__copy__")
    assert graph.invoke(None, THREAD) == {"log": ["in", "given", "pay"]}


def test_a_copy_of_a_breakpoint_that_led_to_an_effect_stops_there_again(bank):
    graph = chain(bank.payer("pay"), checkpointer=InMemorySaver(), interrupt_before=["n0"])
    graph.invoke({"log": []}, THREAD)
    held = graph.get_state(THREAD).config
    graph.invoke(None, THREAD)

    graph.invoke(None, graph.update_state(held, None, as_node="__copy__"))
    assert bank.paid == ["pay"]
    graph.invoke(None, THREAD)
    assert bank.paid == ["pay", "pay"]


def test_an_update_as_the_input_waits_for_the_next_call():
    graph = chain(lambda _: {"log": ["a"]}, checkpointer=InMemorySaver())
    graph.update_state(THREAD, {"log": ["in"]}, as_node="__input__")
    state = graph.get_state(THREAD)
    assert (state.metadata["source"], state.metadata["step"], state.next) == ("input", -1, (START,))
    assert graph.invoke(None, THREAD) == {"log": ["in", "a"]}


def test_an_update_as_the_input_warns_of_the_unknown_effect_that_it_leaves_behind():
    def transfer():
        raise TimeoutError

    graph = chain(lambda state, runtime: runtime.effect("pay", transfer), checkpointer=InMemorySaver())
    with pytest.raises(TimeoutError):
        graph.invoke({"log": []}, THREAD)
    with pytest.warns(UserWarning, match="leaves behind 'pay'"):
        graph.update_state(THREAD, {"log": []}, as_node="__input__")


@pytest.mark.parametrize(
    "updates",
    [
        [(None, "__copy__")],
        [({"log": []}, "__copy__")],
        [(None, "__input__")],
        [({}, "__input__"), ({}, "n0")],
    ],
)
def test_a_copy_or_an_input_that_makes_no_sense_is_refused(updates):
    graph = chain(lambda _: None, checkpointer=InMemorySaver())
    with pytest.raises(InvalidUpdateError):
        graph.bulk_update_state(THREAD, [updates])
    assert not list(graph.get_state_history(THREAD))


def test_a_fork_does_not_repeat_the_writes_that_an_edit_has_carried_over():
    graph = beside(a=lambda _: {"log": ["a"]}, b=ask)
    graph.invoke({"log": []}, THREAD)
    edited = graph.update_state(THREAD, {"log": ["edit"]})
    graph.invoke(Command(resume="first"), THREAD)

    graph.invoke(None, edited)
    assert graph.invoke(Command(resume="second"), THREAD) == {"log": ["a", "edit", "second"]}
    assert graph.replay(THREAD).departure is None
