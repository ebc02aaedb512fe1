import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pydantic
import pytest

from agentcore.errors import InvalidUpdateError
from agentcore.graph import END, START, StateGraph
from agentcore.types import Command, Overwrite


class State(TypedDict, total=False):
    value: int | None
    log: Annotated[list, operator.add]


def one_node(schema, action, **schemas):
    return StateGraph(schema, **schemas).add_node("node", action).add_edge(START, "node").compile()


def side_by_side(**actions):
    builder = StateGraph(State)
    for name, action in actions.items():
        builder.add_node(name, action).add_edge(START, name)
    return builder.compile()


def test_a_plain_key_is_replaced_and_a_reduced_one_is_folded(driver):
    graph = one_node(State, lambda state: {"value": None, "log": ["node"]})
    assert driver.invoke(graph, {"value": 1, "log": ["input"]}) == {"value": None, "log": ["input", "node"]}


def test_a_node_gets_a_dict_of_its_own():
    def scribble(state):
        state["value"] = 99

    builder = StateGraph(State).add_sequence([scribble, ("read", lambda state: {"log": [state["value"]]})])
    assert builder.add_edge(START, "scribble").compile().invoke({"value": 1}) == {"value": 1, "log": [1]}


def test_a_reduced_key_starts_empty_if_its_type_can():
    class Starts(TypedDict):
        count: Annotated[int, operator.add]
        items: Annotated[Sequence[str], operator.add]
        maybe: Annotated[int | None, max]

    seen = []
    assert one_node(Starts, lambda state: seen.append(state) or {"maybe": 3}).invoke({})["maybe"] == 3
    assert seen == [{"count": 0, "items": []}]


def test_a_run_that_writes_no_output_returns_none():
    assert one_node(State, lambda state: None).invoke({}) is None


def test_a_key_outside_the_schema_warns_once_and_suggests_the_nearest(recwarn):
    graph = one_node(State, lambda state: {"valeu": 1})
    assert graph.invoke({"value": 0, "stray": 1}) == graph.invoke({"value": 0}) == {"value": 0, "log": []}
    [warning] = recwarn
    assert "'valeu'" in str(warning.message) and "Did you mean 'value'?" in str(warning.message)


def test_two_writes_to_a_plain_key_in_one_step_are_refused(driver):
    graph = side_by_side(a=lambda state: {"value": 1}, b=lambda state: {"value": 1})
    with pytest.raises(InvalidUpdateError, match=r"'value'.*reducer"):
        driver.invoke(graph, {})


@pytest.mark.parametrize("overwrite", [Overwrite(["b"]), {"__overwrite__": ["b"]}])
def test_an_overwrite_beats_earlier_and_later_writes(overwrite):
    graph = side_by_side(
        a=lambda _: {"log": ["a"]}, b=lambda _: {"log": overwrite}, c=lambda _: {"log": ["c"]}
    )
    assert graph.invoke({"log": ["input"]}) == {"log": ["b"]}


def test_two_overwrites_in_one_step_are_refused():
    graph = side_by_side(a=lambda _: {"log": Overwrite([])}, b=lambda _: {"log": Overwrite([])})
    with pytest.raises(InvalidUpdateError, match="Overwrite"):
        graph.invoke({})


def test_a_reducer_that_mutates_runs_once_even_when_a_router_looks():
    class Mutating(TypedDict):
        log: Annotated[list, operator.iadd]

    builder = StateGraph(Mutating).add_node("a", lambda state: {"log": [1]}).add_edge(START, "a")
    assert builder.add_conditional_edges("a", lambda state: END).compile().invoke({}) == {"log": [1]}


def test_a_dataclass_state_gives_nodes_an_instance_and_callers_a_dict():
    @dataclass
    class Order:
        quantity: int
        price: int = 5
        notes: Annotated[list, operator.add] = field(default_factory=list)

    graph = one_node(Order, lambda order: {"notes": [order.quantity * order.price]})
    assert graph.invoke(Order(2, notes=["in"])) == {"quantity": 2, "price": 5, "notes": ["in", 10]}
    assert graph.invoke({"quantity": 3}) == {"quantity": 3, "notes": [15]}


def test_a_pydantic_state_is_validated_when_a_node_reads_it():
    class Order(pydantic.BaseModel):
        quantity: int
        note: str | None = None

    graph = one_node(Order, lambda order: Order(quantity=order.quantity + 1))
    assert graph.invoke({"quantity": "2", "note": "kept"}) == {"quantity": 3, "note": "kept"}
    with pytest.raises(pydantic.ValidationError):
        graph.invoke({"quantity": "many"})


def test_a_schema_without_fields_is_one_value():
    assert one_node(str, str.upper).invoke("quiet") == "QUIET"
    assert one_node(Annotated[list, operator.add], lambda items: [len(items)]).invoke([7]) == [7, 1]


def test_a_dict_state_merges_any_keys():
    assert one_node(dict, lambda state: {"b": state["a"] + 1}).invoke({"a": 1}) == {"a": 1, "b": 2}


def test_input_output_and_private_schemas_pick_their_keys():
    class Question(TypedDict):
        question: str

    class Answer(TypedDict):
        answer: str

    class Notes(TypedDict):
        notes: str

    def answer(state: Notes):
        return {"answer": str(state)}

    builder = StateGraph(State, input_schema=Question, output_schema=Answer)
    builder.add_sequence([("think", lambda state: {"notes": str(state)}), answer]).add_edge(START, "think")
    assert builder.compile().invoke({"question": "?", "value": 1}) == {
        "answer": str({"notes": "{'log': []}"})
    }


def test_a_list_of_commands_may_write_a_reduced_key_twice():
    graph = one_node(State, lambda state: [Command(update={"log": [1]}), {"log": [2]}])
    assert graph.invoke({}) == {"log": [1, 2]}


@pytest.mark.parametrize("result", [3, [{"value": 1}], object()])
def test_any_other_result_is_refused_by_the_nodes_name(result):
    with pytest.raises(InvalidUpdateError, match="node 'node'"):
        one_node(State, lambda state: result).invoke({})


def test_a_reducer_that_mutates_doubles_nothing_among_siblings_with_routers():
    class Mutating(TypedDict):
        log: Annotated[list, operator.iadd]

    builder = StateGraph(Mutating)
    for name in "ab":
        builder.add_node(name, lambda state, name=name: {"log": [name]}).add_edge(START, name)
        builder.add_conditional_edges(name, lambda state: END)
    assert builder.compile().invoke({}) == {"log": ["a", "b"]}


def test_adding_up_a_step_changes_no_value_that_a_caller_or_a_node_has(driver):
    class State(TypedDict):
        items: Annotated[list, operator.add]
        names: Annotated[dict, operator.or_]

    updates = {name: {"items": [name], "names": {name: 1, "last": name}} for name in "abc"}
    builder = StateGraph(State)
    for name, update in updates.items():
        builder.add_node(name, lambda state, update=update: update).add_edge(START, name)
    builder.add_conditional_edges("a", lambda state: END)
    states = driver.stream(builder.compile(), {"items": ["in"], "names": {}}, stream_mode="values")
    assert states == [
        {"items": ["in"], "names": {}},
        {"items": ["in", *"abc"], "names": {"a": 1, "b": 1, "c": 1, "last": "c"}},
    ]
    assert updates == {name: {"items": [name], "names": {name: 1, "last": name}} for name in "abc"}


def test_a_router_sees_all_of_many_writes_to_the_same_keys():
    keys, seen = [f"k{i}" for i in range(20)], []
    builder = StateGraph(TypedDict("State", dict.fromkeys(keys, Annotated[int, operator.add])))
    builder.add_node("add", lambda state: Command(update=[(key, n) for n in (1, 2) for key in keys]))
    builder.add_edge(START, "add").add_conditional_edges("add", lambda state: seen.append(state) or END)
    assert [builder.compile().invoke({})] == seen == [dict.fromkeys(keys, 3)]
