"""What a tool takes is what its schema shows."""

import dataclasses
import datetime
import enum
import functools
import json
import operator
import random
import socket
import uuid
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import pydantic
import pytest
from jsonschema import Draft202012Validator
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from agentcore import FromContext, Tool, ToolArgumentsError, ToolDefinitionError, tool

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
INTEGERS = {"type": "array", "items": INTEGER}


def taking(annotation):
    def take(value): ...

    take.__annotations__["value"] = annotation
    return tool(take)


def from_schema(schema):
    return Tool(dict, name="it", parameters=schema)


def holding(schema, **root):
    return from_schema({"type": "object", "properties": {"value": schema}, **root})


def problem(made, arguments):
    with pytest.raises(ToolArgumentsError) as raised:
        made.parse(arguments)
    return str(raised.value).partition(": ")[2]


# Aliases


def annotated(origin: Annotated[int, Field(alias="from", gt=0)]): ...
def defaulted(origin: int = Field(alias="from", gt=0)): ...
def for_validation(origin: int = Field(validation_alias="from", gt=0)): ...
def with_choices(origin: Annotated[int, Field(validation_alias=AliasChoices("from", "source"), gt=0)]): ...
def with_others(origin: int = Field(alias="from", gt=0), **others): ...


@pytest.mark.parametrize("function", [annotated, defaulted, for_validation, with_choices, with_others])
def test_a_parameter_is_shown_by_its_alias_and_arrives_by_its_name(function):
    made = tool(function)
    assert (list(made.parameters["properties"]), made.parameters["required"]) == (["from"], ["from"])
    assert made.parse({"from": 1}) == {"origin": 1}
    assert "from: Input should be greater than 0" in problem(made, {"from": 0})
    assert "origin" in problem(made, {"from": 1, "origin": -1})


def test_an_aliased_parameter_keeps_its_default():
    def page(first: int = Field(1, alias="from"), tags: list[str] = Field(default_factory=list)): ...  # noqa: B008

    assert tool(page).parse({}) == {"first": 1, "tags": []}


@pytest.mark.parametrize("name", ["origin", "from"])
def test_once_per_takes_either_name_of_an_aliased_parameter(name):
    made = dataclasses.replace(tool(defaulted, once_per=name), timeout=1)
    assert made.action_key(made.parse({"from": 3})) == [3]


def test_an_alias_cannot_be_another_parameters_name():
    def pay(user: Annotated[str, FromContext("user")], payee: str = Field(alias="user")): ...

    with pytest.raises(ToolDefinitionError, match="go by 'user'"):
        tool(pay)


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)
    first_name: str = ""


class ByPath(BaseModel):
    first_name: str = Field("", validation_alias=AliasPath("names", 0))


class ByName(BaseModel):
    model_config = ConfigDict(validate_by_alias=False, validate_by_name=True)
    first_name: str = Field("", alias="first")


@pytest.mark.parametrize("model", [Camel, ByPath, ByName])
def test_a_nested_field_is_read_by_the_name_that_is_shown(model):
    made = taking(model)
    [shown] = made.parameters["$defs"][model.__name__]["properties"]
    assert made.parse({"value": {shown: "Ada"}})["value"].first_name == "Ada"


# Strict types, whole floats and JSON text


class Colour(enum.Enum):
    RED = "red"


class Booking(BaseModel, strict=True):
    day: datetime.date
    colour: Colour
    seat: tuple[int, int]


BOOKING = {"day": "2030-01-02", "colour": "red", "seat": [7.0, 2]}


def test_a_strict_model_takes_json_and_stays_strict():
    expected = Booking(day=datetime.date(2030, 1, 2), colour=Colour.RED, seat=(7, 2))
    for given in (BOOKING, json.dumps(BOOKING), expected):
        assert taking(Booking).parse({"value": given}) == {"value": expected}
    assert problem(taking(Booking), {"value": {**BOOKING, "seat": ["7", 2]}}) == (
        "value.seat.0: Input should be a valid integer"
    )


class Words(BaseModel):
    kind: Literal["words"]
    content: str


class Numbers(BaseModel):
    kind: Literal["numbers"]
    content: list[int]


@pytest.mark.parametrize(
    ("annotation", "sent", "meant"),
    [
        (int, 7.0, 7),
        (pydantic.StrictInt | None, 7.0, 7),
        (Literal[7, 8], 7.0, 7),
        (dict[str, list[int]], {"a": [7.0]}, {"a": [7]}),
        (float, 7.0, 7.0),
        (Any, 7.0, 7.0),
        (list[int] | None, " [2, 3.0]", [2, 3]),
        (dict[str, list[int]], json.dumps({"a": "[1]"}), {"a": [1]}),
        (tuple[str, list[int]], ["[1]", "[1]"], ["[1]", [1]]),
        (Iterable[str], '["ab"]', ["ab"]),
        (list[str], '["[1]"]', ["[1]"]),
        (str | list[int], "[1]", "[1]"),
        (Any, "[1]", "[1]"),
        (Words | Numbers, {"kind": "words", "content": "[1]"}, {"kind": "words", "content": "[1]"}),
        (Words | Numbers, {"kind": "numbers", "content": "[1]"}, {"kind": "numbers", "content": [1]}),
    ],
)
def test_a_slip_is_repaired_only_where_the_schema_asks_for_it(annotation, sent, meant):
    typed = taking(annotation)
    for made in (typed, from_schema(typed.parameters)):
        parsed = pydantic.TypeAdapter(Any).dump_python(made.parse({"value": sent}), mode="json")
        assert json.dumps(parsed["value"]) == json.dumps(meant)


@pytest.mark.parametrize("sent", ["[1", "[NaN]", '{"a": 1}', "1", "[" * 100_000, [7.5]], ids=range(6))
def test_what_is_no_slip_is_refused(sent):
    for made in (taking(list[int]), holding(INTEGERS)):
        assert problem(made, {"value": sent}).startswith("value")


# Tools from JSON Schema


def test_a_union_at_the_root_takes_exactly_one_of_its_cases():
    by_id = {"properties": {"ids": INTEGERS}, "required": ["ids"]}
    by_name = {"properties": {"name": STRING}, "required": ["name"]}
    made = from_schema({"properties": {"page": INTEGER}, "oneOf": [by_id, by_name]})
    assert made.parse({"ids": "[1]", "page": 1}) == {"ids": [1], "page": 1}
    assert problem(made, {}) == "ids: missing, or else name: missing"
    assert "only one" in problem(made, {"ids": [1], "name": "a"})
    assert problem(made, {"name": "a", "pgae": 1}) == "pgae: no such parameter"


@pytest.mark.parametrize(
    "root",
    [{"additionalProperties": True}, {"additionalProperties": {}}, {"patternProperties": {"^x": INTEGER}}],
)
def test_other_names_are_taken_if_the_schema_says_so(root):
    assert holding(STRING, **root).parse({"x": 1}) == {"x": 1}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "object", "required": None, "properties": None, "additionalProperties": None}, {"a": 1}, 1),
        ({"type": "object", "required": "name", "properties": {"a": None, "b": "string"}}, {"a": 1}, 1),
        ({"type": "String", "required": True, "enum": [], "anyOf": [], "maxLength": "x"}, "a", 1),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
        ({"type": "int", "maximum": 3}, 2, 4),
        ({"minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
        ({"items": [INTEGER], "additionalItems": STRING}, [1, "a"], [1, 2]),
        ({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 2}, {"a": 1}),
        ({"pattern": r"^\p{Lu}+$"}, "ÄB", "ab"),
        ({"pattern": "^(a+)+$"}, "aa", "a" * 100 + "!"),
        ({"type": "string", "pattern": "(?<name>[", "$id": 1}, "a", 1),
        ({"type": "object", "patternProperties": {"[": {}}, "additionalProperties": False}, {"a": 1}, 1),
        ({"type": "integer", "$ref": "#/nowhere"}, 1, "a"),
        ({"type": "integer", "$ref": "#/properties/value"}, 1, "a"),
        ({"type": "string", "oneOf": [{"pattern": "(?=a)"}, {"pattern": "(?=b)"}]}, "a", 1),
        ({"type": "string", "not": {"$ref": "#/nowhere"}}, "a", 1),
        ({"$ref": "#"}, {"value": {}}, {"value": {"page": "a"}}),
    ],
)
def test_what_can_be_checked_of_an_old_or_a_sloppy_schema_is(schema, good, bad):
    draft = {"$schema": "http://json-schema.org/draft-07/schema#"}
    made = from_schema({**draft, "properties": {"value": schema, "page": INTEGER}, "required": None})
    assert made.parse({"value": good}) == {"value": good}
    assert problem(made, {"value": bad}).startswith("value")


def test_a_reference_is_never_fetched(tmp_path):
    (tmp_path / "string.json").write_text(json.dumps(STRING))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for address in (
            (tmp_path / "string.json").as_uri(),
            f"http://127.0.0.1:{listener.getsockname()[1]}/",
        ):
            assert holding({"$ref": address}).parse({"value": 1}) == {"value": 1}
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_references_that_multiply_are_followed_once():
    doubling = {f"S{n}": {"anyOf": [{"$ref": f"#/$defs/S{n + 1}"}] * 2} for n in range(30)}
    made = holding({"$ref": "#/$defs/S0"}, **{"$defs": {**doubling, "S30": INTEGERS}})
    assert made.parse({"value": "[1]"}) == {"value": [1]}
    assert problem(made, {"value": 1}) == "value: should be array"


def test_errors_are_short_and_quote_no_value():
    typed = taking(list[Literal[tuple(f"choice {n}" for n in range(1000))]])
    for made in (typed, from_schema(typed.parameters)):
        text = problem(made, {"value": ["s3cret" * 100] * 100})
        assert text.startswith("value.0: ") and "choice 0" in text
        assert len(text) < 3500 and "s3cret" not in text


def test_arguments_that_are_nested_without_end_are_refused():
    nested = functools.reduce(lambda inner, _: {"value": inner}, range(2000), {})
    assert problem(holding({"$ref": "#"}), nested) == "they are nested too deeply."


# Any type


LEAVES = [
    (int, 7),
    (float, 1.5),
    (bool, True),
    (str, "[1]"),
    (Colour, "red"),
    (Literal["a", "b"], "b"),
    (datetime.date, "2030-01-02"),
    (uuid.UUID, "00000000-0000-4000-8000-000000000000"),
]


def random_type(rng, depth=0):
    """A type, and a JSON value of it."""
    if depth == 3 or rng.random() < 0.2:
        return rng.choice(LEAVES)
    inner, value = random_type(rng, depth + 1)
    name = f"Type{rng.getrandbits(32)}"
    config = ConfigDict(strict=rng.random() < 0.7, alias_generator=to_camel)
    make, example = rng.choice(
        [
            (lambda: list[inner], [value]),
            (lambda: tuple[inner, int], [value, 7]),
            (lambda: dict[str, inner], {"key": value}),
            (lambda: inner | None, value),
            (lambda: TypedDict(name, {"a": inner}), {"a": value}),
            (lambda: dataclasses.make_dataclass(name, [("a", inner)]), {"a": value}),
            (lambda: pydantic.create_model(name, __config__=config, a_b=(inner, ...)), {"aB": value}),
        ]
    )
    return make(), example


def with_slips(rng, value):
    if isinstance(value, dict | list):
        slipped = [with_slips(rng, each) for each in (value.values() if isinstance(value, dict) else value)]
        slipped = dict(zip(value, slipped, strict=True)) if isinstance(value, dict) else slipped
        return json.dumps(slipped) if rng.random() < 0.4 else slipped
    return float(value) if type(value) is int else value


def damaged(rng, arguments):
    """A copy of the arguments, with one value of another shape or gone."""
    copy = json.loads(json.dumps(arguments))
    path = ["value"]
    while (
        isinstance(inner := functools.reduce(operator.getitem, path, copy), dict | list)
        and rng.random() < 0.7
    ):
        path.append(next(iter(inner)) if isinstance(inner, dict) else 0)
    holder = functools.reduce(operator.getitem, path[:-1], copy)
    if rng.random() < 0.3:
        del holder[path[-1]]
    else:
        holder[path[-1]] = rng.choice([None, [], {}, [[]]])
    return copy


@pytest.mark.parametrize("seed", range(60))
def test_a_tool_takes_what_fits_its_schema_and_refuses_what_does_not(seed):
    rng = random.Random(seed)
    annotation, value = random_type(rng)
    typed = taking(annotation)
    oracle = Draft202012Validator(json.loads(json.dumps(typed.parameters)))
    assert oracle.is_valid({"value": value})
    for made in (typed, from_schema(typed.parameters)):
        assert repr(made.parse({"value": with_slips(rng, value)})) == repr(made.parse({"value": value}))
        for arguments in (damaged(rng, {"value": value}) for _ in range(5)):
            if oracle.is_valid(arguments):
                made.parse(arguments)
            else:
                assert problem(made, arguments).startswith("value")
