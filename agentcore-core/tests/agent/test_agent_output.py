import dataclasses
import datetime
import json
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest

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


def test_an_answer_that_could_be_either_member_is_sent_back(model):
    model.says('{"value": {"reason": "Late"}}').says('{"value": {"Denied": {"reason": "Late"}}}')
    assert ChatAgent(model, output=Approved | Denied).chat("Go").value == Denied(reason="Late")
    assert "Denied" in model.heard[-1][1]
