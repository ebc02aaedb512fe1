import dataclasses
import datetime
import enum
import json
from collections import deque
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypeAliasType

from agentcore import (
    Capabilities,
    ChatAgent,
    ContextWindow,
    Incomplete,
    OutputError,
    OutputSchema,
    PartialOutput,
    SettingError,
    UnavailableError,
    Usage,
)


class Person(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True)
    name: str
    born: datetime.date


@dataclasses.dataclass
class Point:
    x: int


ADA = '{"name": "Ada", "born": "1815-12-10"}'


@pytest.mark.parametrize(
    ("output", "text", "value"),
    [
        (Person, ADA, Person(name="Ada", born=datetime.date(1815, 12, 10))),
        (Point, 'Here it is:\n```json\n{"x": 1}\n```', Point(1)),
        (Point, 'It is {"x": 1}.', Point(1)),
        (list[Point], '{"value": [{"x": 1}]}', [Point(1)]),
        (list[int], "[1, 2]", [1, 2]),
        (Literal["yes", "no"], '{"value": "no"}', "no"),
        (OutputSchema({"type": "object"}, lambda data: data["n"] * 2), '{"n": 2}', 4),
    ],
)
def test_an_answer_becomes_a_value_of_the_output_type(model, output, text, value):
    assert ChatAgent(model.says(text), output=output).chat("Go").value == value


def test_a_wrong_answer_is_repaired_and_only_the_right_one_is_kept(model, send):
    agent = ChatAgent(model.says('{"x": "one"}').says('{"x": 1').says('{"x": 1}'), output=Point)
    reply = send(agent, "Go", thread="t")
    assert (reply.value, reply.usage) == (Point(1), Usage(30, 15))
    assert "x: Input should be a valid integer" in model.requests[1].messages[-1].text
    assert "not JSON" in model.heard[3][1]
    assert [message.text for message in agent.history("t")] == ["Go", '{"x": 1}']


def test_repairs_are_bounded_and_a_cut_off_answer_gets_none(model):
    for _ in range(4):
        model.says("No")
    agent = ChatAgent(model.says('{"x": 1', Incomplete()), output=Point)
    with pytest.raises(OutputError, match="still does not fit") as caught:
        agent.chat("Go")
    assert caught.value.text == "No"
    with pytest.raises(OutputError, match="max_tokens"):
        agent.chat("Go")


@pytest.mark.parametrize(
    ("can", "sent"),
    [
        (Capabilities(), [(True, False)] * 3),
        (Capabilities(structured_output=True), [(True, False), (True, False), (False, True)]),
        (Capabilities(structured_output=True, structured_output_with_tools=True), [(True, True)] * 3),
    ],
)
def test_output_works_with_tools_whatever_the_model_can_do(model, refund, can, sent):
    model.capabilities = can
    agent = ChatAgent(
        model.calls(("refund", {"order": 1})).says("One").says('{"x": 1}'), tools=[refund], output=Point
    )
    waiting = agent.chat("Go")
    with pytest.raises(OutputError, match="no answer yet"):
        _ = waiting.value
    assert agent.approve(waiting.pending[0]).value == Point(1)
    assert [(bool(request.tools), bool(request.output_schema)) for request in model.requests] == sent
    assert '"required":["x"]' in model.heard[0][1]


def test_an_answer_is_streamed_in_part(model):
    events = ChatAgent(model.says(ADA[:12], ADA[12:22], ADA[22:]), output=Person).stream("Go")
    assert [event.value for event in events if isinstance(event, PartialOutput)] == [
        {"name": "Ad"},
        {"name": "Ada"},
        {"name": "Ada", "born": "1815-12-10"},
    ]


@pytest.mark.parametrize(
    ("output", "advice"), [({"type": "object"}, "OutputSchema"), (OutputError, "plain types")]
)
def test_an_output_that_cannot_be_checked_is_refused(model, output, advice):
    with pytest.raises(SettingError, match=advice):
        ChatAgent(model, output=output)


def test_a_repair_stays_within_the_window(model):
    ChatAgent(model.says("x" * 2000).says('{"x": 1}'), output=Point, window=ContextWindow(400)).chat("Go")
    assert sum(map(model.count_tokens, model.requests[1].messages)) <= 400


def test_each_of_a_list_of_models_can_give_the_output(model):
    able = type(model)().says(UnavailableError())
    able.capabilities = Capabilities(structured_output=True)
    assert ChatAgent([able, model.says('{"x": 1}')], output=Point).chat("Go").value == Point(1)


@dataclasses.dataclass
class Approved:
    reason: str


class Denied(pydantic.BaseModel):
    reason: str


class Deferred(Denied):
    days: int = 1


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]


@pytest.mark.parametrize(
    ("output", "written", "value"),
    [
        (Point | Denied, {"reason": "Late"}, Denied(reason="Late")),
        (Point | None, None, None),
        (Point | list[Point] | str, "Neither", "Neither"),
        (Cat | Dog, {"kind": "dog"}, Dog(kind="dog")),
        (Annotated[Cat | Dog, pydantic.Field(discriminator="kind")], {"kind": "dog"}, Dog(kind="dog")),
        (Approved | Denied, {"Denied": {"reason": "Late"}}, Denied(reason="Late")),
        (Approved | Denied, {"Approved": {"reason": "Due"}}, Approved("Due")),
        (Deferred | Denied, {"Denied": {"reason": "Late"}}, Denied(reason="Late")),
        (Approved | Denied | Point | None, {"x": 1}, Point(1)),
    ],
)
def test_a_union_gives_the_member_that_the_model_chose(model, output, written, value):
    model.capabilities = Capabilities(structured_output=True)
    assert ChatAgent(model.says(json.dumps({"value": written})), output=output).chat("Go").value == value
    schema = model.requests[0].output_schema
    jsonschema.validate({"value": written}, schema)
    assert schema["type"] == "object" and "anyOf" not in schema
    assert "oneOf" not in json.dumps(schema) and "discriminator" not in json.dumps(schema)


@dataclasses.dataclass
class Case:
    type: Approved | Denied


class Review(pydantic.BaseModel, strict=True):
    verdict: Approved | Denied
    appeal: "Review | None" = None


Colour = enum.Enum("Colour", {"BLUE": "blue"})
Mood = enum.Enum("Mood", {"BLUE": "blue"})
NAMED = {"Denied": {"reason": "Late"}}
DENIED = Denied(reason="Late")
in_a_model = pytest.mark.skipif(pydantic.VERSION.startswith("2.12."), reason="It needs pydantic 2.13.")


@pytest.mark.parametrize(
    ("output", "written", "value"),
    [
        (list[Approved | Denied], [NAMED, {"Approved": {"reason": "Due"}}], [DENIED, Approved("Due")]),
        (Annotated[Approved | Denied, "The verdict."], NAMED, DENIED),
        (Approved | Annotated[Denied, "If it is late."], NAMED, DENIED),
        (TypeAliasType("Verdict", Approved | Denied), NAMED, DENIED),
        (tuple[int, dict[str, Approved | Denied | None]], [1, {"a": NAMED}], (1, {"a": DENIED})),
        (Sequence[Approved | Denied], [NAMED], [DENIED]),
        (deque[Approved | Denied], [NAMED], deque([DENIED])),
        (list[Approved] | list[Denied], {"DeniedList": [{"reason": "Late"}]}, [DENIED]),
        (list[Colour | Mood], [{"Mood": "blue"}], [Mood.BLUE]),
        (list[Approved | Denied | SkipJsonSchema[None]], [NAMED], [DENIED]),
        (list[Path | Decimal | Approved | Denied], [NAMED], [DENIED]),
        pytest.param(
            pydantic.RootModel[Approved | Denied],
            NAMED,
            pydantic.RootModel[Approved | Denied](DENIED),
            marks=in_a_model,
        ),
        (Approved | Annotated[Denied, pydantic.BeforeValidator(dict)], NAMED, DENIED),
        (list[Case], [{"type": NAMED}], [Case(DENIED)]),
        pytest.param(
            list[Review],
            [{"verdict": NAMED, "appeal": {"verdict": NAMED}}],
            [Review(verdict=DENIED, appeal=Review(verdict=DENIED))],
            marks=in_a_model,
        ),
    ],
)
def test_members_that_look_alike_go_under_their_names_at_any_depth(model, output, written, value):
    model.capabilities = Capabilities(structured_output=True)
    assert ChatAgent(model.says(json.dumps({"value": written})), output=output).chat("Go").value == value
    jsonschema.validate({"value": written}, model.requests[0].output_schema)


@in_a_model
def test_a_class_with_such_a_union_is_left_as_it_was(model):
    before = Review.model_json_schema()
    assert (
        ChatAgent(model.says(json.dumps({"verdict": NAMED})), output=Review).chat("Go").value.verdict
        == DENIED
    )
    assert Review.model_json_schema() == before
    assert Review.model_validate_json('{"verdict": {"reason": "Due"}}').verdict.reason == "Due"


class Initialised(Review):
    def __init__(self, **fields):
        super().__init__(**fields)


@pytest.mark.parametrize("output", [Initialised, Annotated[Case, pydantic.BeforeValidator(dict)]])
def test_members_that_look_alike_are_refused_where_the_users_code_reads_them_first(model, output):
    with pytest.raises(SettingError, match=r"looks like another member.*kind: Literal"):
        ChatAgent(model, output=output)


def test_an_answer_that_could_be_either_member_is_sent_back(model):
    model.says('{"value": {"reason": "Late"}}').says('{"value": {"Denied": {"reason": "Late"}}}')
    assert ChatAgent(model, output=Approved | Denied).chat("Go").value == Denied(reason="Late")
    assert "Denied" in model.heard[-1][1]
