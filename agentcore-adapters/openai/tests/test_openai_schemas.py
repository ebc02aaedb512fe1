"""A schema is made fit for strict mode, and what the model may then write still fits the original."""

import copy
import json
import random
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from typing_extensions import NotRequired, TypedDict

import agentcore
from agentcore_openai import OpenAIModel


class Cat(TypedDict):
    kind: Literal["cat"]
    lives: NotRequired[int]


class Dog(TypedDict):
    kind: Literal["dog"]
    lives: int | None


class Tree(TypedDict):
    default: str
    left: NotRequired["Tree"]
    pets: list[Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]]


class Address(pydantic.BaseModel):
    city: str = "Oslo"


class Person(pydantic.BaseModel):
    home: Address = pydantic.Field(description="Where they live.")
    nickname: str | None = None
    age: int = 7
    tags: list[str] = pydantic.Field(default_factory=list)


def written_under(schema, root, chance, depth=0):
    """Something that a model may write in strict mode. On the way, it checks that mode's rules."""
    assert not schema.keys() & {"default", "oneOf", "allOf", "discriminator"}
    if "$ref" in schema:
        assert len(schema) == 1
        return written_under(root["$defs"][schema["$ref"].rpartition("/")[2]], root, chance, depth)
    if "anyOf" in schema:
        branch = schema["anyOf"][-1] if depth > 4 else chance.choice(schema["anyOf"])
        return written_under(branch, root, chance, depth)
    if schema["type"] == "object":
        assert (schema["additionalProperties"], schema["required"]) == (False, list(schema["properties"]))
        return {
            key: written_under(each, root, chance, depth + 1) for key, each in schema["properties"].items()
        }
    if schema["type"] == "array":
        return [written_under(schema["items"], root, chance, depth + 1) for _ in range(chance.randrange(3))]
    return schema.get("const", {"string": "é", "integer": 1, "null": None}[schema["type"]])


@pytest.fixture
def send(provider):
    model = OpenAIModel("small")

    def send(schema, *reply):
        provider.replies(*reply)
        chunks = list(model.stream("Hi", output_schema=schema))
        return provider.requests[-1]["response_format"]["json_schema"], chunks

    return send


@pytest.mark.parametrize("kind", [Person, Tree])
def test_whatever_strict_mode_allows_fits_the_original(send, kind):
    schema, chance = pydantic.TypeAdapter(kind).json_schema(), random.Random(0)
    before = copy.deepcopy(schema)
    sent, _ = send(schema, "{}")
    assert (sent["strict"], sent["schema"]["type"], schema) == (True, "object", before)
    validator = jsonschema.Draft202012Validator(schema)
    for _ in range(20):
        _, [text] = send(schema, json.dumps(written_under(sent["schema"], sent["schema"], chance)))
        validator.validate(json.loads(text))


def test_only_a_null_that_stands_for_absence_is_taken_out(send):
    pets = [{"kind": "cat", "lives": None}, {"kind": "dog", "lives": None}]
    text = json.dumps({"default": "", "left": None, "pets": pets})
    _, [restored] = send(pydantic.TypeAdapter(Tree).json_schema(), text[:9], text[9:])
    assert json.loads(restored) == {"default": "", "pets": [{"kind": "cat"}, pets[1]]}


def test_json_that_met_the_token_limit_is_kept(send):
    _, chunks = send(pydantic.TypeAdapter(Tree).json_schema(), '{"def', agentcore.Incomplete())
    assert set(chunks) == {'{"def', agentcore.Incomplete()}


def test_defaults_are_told_in_words_and_the_text_streams(send):
    sent, chunks = send(Person.model_json_schema(), '{"a', 'ge": 7}')
    assert sent["schema"]["properties"]["age"]["description"] == "(default: 7)"
    assert chunks == ['{"a', 'ge": 7}']


@pytest.mark.parametrize("pattern", [r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", r"(?<=a)b", r"(.)\1"])
def test_a_pattern_that_strict_mode_refuses_is_told_in_words(provider, send, pattern):
    def compiles_patterns(body):
        if any(each.get("pattern") == pattern for each in amount(body["response_format"]["json_schema"])):
            return 400, "Invalid JSON schema: regex lookaround is not supported."
        return None

    def amount(sent):
        return sent["schema"]["properties"]["amount"]["anyOf"]

    provider.refuses(compiles_patterns)
    forms = [{"type": "string", "pattern": r"^\d+$"}, {"type": "string", "pattern": pattern}]
    sent, _ = send(
        {"type": "object", "properties": {"amount": {"anyOf": forms}}, "required": ["amount"]}, "{}"
    )
    assert sent["strict"]
    assert amount(sent) == [forms[0], {"type": "string", "description": f"(pattern: {json.dumps(pattern)})"}]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "object", "additionalProperties": {"type": "integer"}},
        {"type": "object", "properties": {}, "additionalProperties": True},
        {"type": "array", "items": {"type": "integer"}, "uniqueItems": True},
        {"type": "array", "prefixItems": [{"type": "integer"}]},
        {"oneOf": [{"type": "integer"}, {"type": "number"}]},
        {"type": "string", "enum": ['13" screen']},
        {"type": "string", "const": "two\nlines"},
        {"$ref": "#/properties/missing"},
        {},
        True,
    ],
)
def test_a_schema_that_strict_mode_would_change_is_sent_as_it_is(send, part):
    schema = {"type": "object", "properties": {"part": part}}
    sent, _ = send(schema, "{}")
    assert (sent["strict"], sent["schema"]) == (False, schema)
