"""A model is shown tool schemas that its provider takes, and calls are checked against the originals."""

import gc
import json
import subprocess
import sys
import weakref

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore import ChatAgent, FallbackModel, ModelError, SchemaDialect, Tool, ToolCall, tool
from agentcore.testing import MockModel

TEXT = {"type": "string"}
NUMBER = {"type": "integer"}
CARD = {
    "properties": {"kind": {"const": "card"}, "number": TEXT, "cvc": TEXT},
    "required": ["kind", "number"],
}
BANK = {"properties": {"kind": {"enum": ["bank"]}, "iban": TEXT}, "required": ["kind", "iban"]}
PAYMENT = {"oneOf": [{"$ref": "#/definitions/Card"}, BANK], "definitions": {"Card": CARD}}


class Hosted(MockModel):
    schema_dialect = SchemaDialect()


def of_schema(schema, name="act"):
    return Tool(lambda **arguments: "Done.", name=name, description="Act.", parameters=schema)


def with_value(schema, **rest):
    return {"type": "object", "properties": {"value": schema}, **rest}


def shown(schema, **dialect):
    model = Hosted()
    model.schema_dialect = SchemaDialect(**dialect)
    model.invoke("Hi", tools=[of_schema(schema)])
    return model.requests[0].tools[0]


def test_a_tool_that_every_provider_takes_is_not_copied():
    plain = of_schema(with_value({"type": "array", "items": {"$ref": "#/$defs/A"}}, **{"$defs": {"A": TEXT}}))
    model = Hosted()

    model.invoke("Hi", tools=[plain])

    assert model.requests[0].tools[0] is plain


def test_a_plain_typed_tool_is_neither_copied_nor_checked_with_jsonschema():
    script = """
import dataclasses, sys, typing
from agentcore import ChatAgent, SchemaDialect, ToolCall, tool
from agentcore.testing import MockModel

@dataclasses.dataclass
class Seat:
    row: int

@tool
def book(seats: list[Seat], kind: typing.Literal["a", "b"] = "a", note: str | None = None): ...

model = MockModel([ToolCall(id="a", name="book", args={"seats": [{"row": 1}]}), "Done."])
model.schema_dialect = SchemaDialect()
assert ChatAgent(model, tools=[book]).chat("Go").messages[-2].status == "success"
assert model.requests[0].tools[0] is book and "jsonschema" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def chain(length, link):
    """A root that leads through many definitions, each of which `link` makes of a reference to the next."""
    links = {f"S{n}": link({"$ref": f"#/$defs/S{n + 1}"}, n) for n in range(length)}
    return {"$ref": "#/$defs/S0", "$defs": {**links, f"S{length}": with_value(TEXT)}}


@pytest.mark.parametrize("keyword", ["allOf", "anyOf", "oneOf"])
def test_references_that_multiply_are_merged_and_explained_once(keyword):
    copy = shown(chain(30, lambda onward, _: {keyword: [onward, dict(onward)]}))

    assert copy.parameters == with_value(TEXT)
    assert len(copy.description) < 100


def test_a_property_has_each_of_its_schemas_once_however_many_ways_lead_to_them():
    def fork(onward, n):
        return {"anyOf": [with_value({"const": value}, **onward) for value in (n, str(n))]}

    assert len(shown(chain(30, fork)).parameters["properties"]["value"]["anyOf"]) == 61


def test_tuples_in_tuples_do_not_multiply():
    nested = TEXT
    for _ in range(40):
        nested = {"type": "array", "prefixItems": [nested], "maxItems": 1}

    assert len(json.dumps(shown(with_value(nested)).parameters)) < 10_000


def test_a_long_chain_of_references_is_shown():
    assert len(shown(chain(1000, lambda onward, _: with_value(onward))).parameters["$defs"]) == 1000
    assert shown(chain(1000, lambda onward, _: onward)).parameters["type"] == "object"


def test_a_tuple_is_shown_with_items_and_still_checked_member_by_member():
    @tool
    def label(pair: tuple[int, str]) -> str:
        return repr(pair)

    calls = [ToolCall(id="a", name="label", args={"pair": pair}) for pair in (["x", 1], [1, "x"])]
    model = Hosted([*calls, "Done."])

    reply = ChatAgent(FallbackModel([model]), tools=[label]).chat("Go")

    assert model.requests[0].tools[0].parameters["properties"]["pair"]["items"] == {"anyOf": [NUMBER, TEXT]}
    assert "items" not in label.parameters["properties"]["pair"]
    assert [message.status for message in reply.messages if message.role == "tool"] == ["error", "success"]


def test_a_choice_at_the_root_becomes_one_object_and_a_sentence():
    copy = shown(PAYMENT)

    assert copy.parameters == {
        "type": "object",
        "properties": {
            "kind": {"anyOf": [{"const": "card"}, {"enum": ["bank"]}]},
            "number": TEXT,
            "cvc": TEXT,
            "iban": TEXT,
        },
        "required": ["kind"],
    }
    assert copy.description == (
        "Act.\n\nGive the arguments in exactly one of these forms: "
        '(kind="card", number, optional cvc); (kind="bank", iban).'
    )


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({}, {"type": "object", "properties": {}}),
        (with_value(TEXT, required=None), with_value(TEXT)),
        (with_value({**TEXT, "required": True}), with_value(TEXT)),
        (with_value({"type": ["array", "null"]}), with_value({"type": ["array", "null"], "items": {}})),
        (
            with_value({"type": "array", "items": [TEXT], "additionalItems": False}),
            with_value({"type": "array", "prefixItems": [TEXT], "maxItems": 1, "items": TEXT}),
        ),
        (with_value({"$ref": "other.json#/A", "title": "A"}), with_value({"title": "A"})),
        (
            with_value({"$ref": "#/x/a~1b"}, x={"a/b": TEXT}),
            with_value({"$ref": "#/$defs/a_1b"}, x={"a/b": TEXT}, **{"$defs": {"a_1b": TEXT}}),
        ),
        (
            {"allOf": [with_value(TEXT), {"required": ["value"]}]},
            with_value(TEXT, required=["value"]),
        ),
        ({"$ref": "#"}, {"type": "object", "properties": {}}),
        (with_value(TEXT, allOf=[{"$ref": "#"}]), with_value(TEXT)),
        (with_value({"type": "Array"}), with_value({"type": "array", "items": {}})),
        (with_value({"type": "int", "maximum": "3"}), with_value({"maximum": 3})),
        (with_value({"minimum": 0, "exclusiveMinimum": True}), with_value({"exclusiveMinimum": 0})),
        (with_value({**TEXT, "nullable": True}), with_value({"type": ["string", "null"]})),
        (with_value(None), with_value({})),
        (
            with_value({"unevaluatedProperties": {"$ref": "#/definitions/A"}}, definitions={"A": TEXT}),
            with_value({"unevaluatedProperties": {"$ref": "#/$defs/A"}}, **{"$defs": {"A": TEXT}}),
        ),
        (
            with_value(
                TEXT, dependencies={"a": {"$ref": "#/definitions/A"}, "b": ["a"]}, definitions={"A": {}}
            ),
            with_value(TEXT, dependencies={"a": {"$ref": "#/$defs/A"}, "b": ["a"]}, **{"$defs": {"A": {}}}),
        ),
    ],
)
def test_what_providers_refuse_is_rewritten(schema, expected):
    assert shown(schema).parameters == expected


def test_a_dialect_may_keep_a_reference_alone():
    schema = with_value({"$ref": "#/$defs/A", "minLength": 2}, **{"$defs": {"A": TEXT}})

    value = shown(schema, ref_siblings=False).parameters["properties"]["value"]

    assert value == {"anyOf": [{"$ref": "#/$defs/A"}], "minLength": 2}


def test_a_parameter_whose_name_is_refused_is_described_instead():
    schema = {"properties": {"a[b]": TEXT}, "required": ["a[b]"], "additionalProperties": False}

    copy = shown(schema, any_parameter_name=False)

    assert copy.parameters == {"type": "object", "properties": {}, "required": []}
    assert copy.description.endswith('Also give the argument "a[b]", which must fit {"type":"string"}.')


NAMES = st.sampled_from("ab")
LEAVES = st.sampled_from([TEXT, NUMBER, {}, {"type": "array"}, {"$ref": "#/definitions/Pair"}])
PAIR = {"type": "array", "prefixItems": [TEXT, NUMBER], "items": False}
OBJECTS = st.fixed_dictionaries(
    {"properties": st.dictionaries(NAMES, LEAVES)},
    optional={"required": st.lists(NAMES, unique=True), "additionalProperties": st.booleans()},
)


def combining(inner):
    return st.builds(
        lambda base, keyword, branches: {**base, keyword: branches},
        OBJECTS,
        st.sampled_from(["allOf", "anyOf", "oneOf"]),
        st.lists(inner, min_size=1, max_size=2),
    )


ROOTS = st.recursive(OBJECTS, combining, max_leaves=4)
VALUES = [None, "x", 1, ["x", 1], [1]]
ARGUMENTS = [{k: v for k, v in (("a", a), ("b", b)) if v is not None} for a in VALUES for b in VALUES]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(ROOTS)
def test_a_copy_allows_each_call_that_is_valid_and_has_no_argument_of_another_form(root):
    schema = {**root, "definitions": {"Pair": PAIR}}
    copy = json.loads(json.dumps(shown(schema).parameters))

    jsonschema.Draft202012Validator.check_schema(copy)
    assert copy.keys().isdisjoint({"allOf", "anyOf", "oneOf"})
    original = jsonschema.Draft202012Validator({**schema, "unevaluatedProperties": False})
    is_open = '"additionalProperties": true' in json.dumps(schema)
    for arguments in filter(original.is_valid, [{}] if is_open else ARGUMENTS):
        jsonschema.validate(arguments, copy)


def refusing(message):
    """A model whose provider refuses a pattern in any tool's schema."""

    def answer(request):
        for index, each in enumerate(request.tools):
            if "pattern" in json.dumps(each.parameters):
                return ModelError(f"It rejected the request ({message.format(name=each.name, index=index)}).")
        return "Hello."

    return Hosted(answer, max_retries=0)


@pytest.mark.parametrize(
    "message",
    [
        "HTTP 400: Invalid schema for function '{name}': not a regex",
        "HTTP 400: tools.{index}.custom.input_schema: JSON schema is invalid",
        "HTTP 400: GenerateContentRequest.tools[0].function_declarations[{index}].parameters: bad",
    ],
)
def test_a_refused_schema_is_loosened_once_and_spares_the_other_tools(message, caplog):
    odd = with_value({**TEXT, "pattern": "^(?!x)"})
    tools = [of_schema(with_value(NUMBER), "sound"), of_schema(odd, "odd"), of_schema(odd, "odder")]
    model = refusing(message)
    agent = ChatAgent(model, tools=tools)

    assert [agent.chat("Hi").text, agent.chat("Hi").text] == ["Hello.", "Hello."]

    assert len(model.requests) == 4
    sound, loosened, _ = model.requests[-1].tools
    assert sound is tools[0]
    assert loosened.parameters == with_value(TEXT)
    assert "^(?!x)" in loosened.description
    assert "odd and of odder" in caplog.text


@pytest.mark.parametrize("message", ["Invalid function schema.", "Invalid arguments passed to the model."])
def test_a_refusal_that_names_no_tool_loosens_them_all_for_that_call(message):
    tools = [of_schema(with_value({**TEXT, "pattern": "a"}))]
    model = refusing(message)

    assert [model.invoke("Hi", tools=tools).text for _ in range(2)] == ["Hello.", "Hello."]
    assert [request.tools[0] is tools[0] for request in model.requests] == [True, False, True, False]


def test_a_copy_does_not_keep_its_tool_alive():
    class Map:
        def __init__(self):
            self.tool = tool(self.locate)

        def locate(self, point: tuple[int, int]) -> str:
            return "here"

    owner = Map()
    Hosted().invoke("Hi", tools=[owner.tool])
    reference = weakref.ref(owner)
    del owner
    gc.collect()

    assert reference() is None


def test_a_loosened_choice_keeps_its_parameters_and_what_all_its_forms_require():
    model = Hosted([ModelError("Invalid function schema."), "Hello."])

    model.invoke("Hi", tools=[of_schema(PAYMENT)])

    assert model.requests[-1].tools[0].parameters == {
        "type": "object",
        "properties": {"kind": {}, "number": TEXT, "cvc": TEXT, "iban": TEXT},
        "required": ["kind"],
    }


def test_a_refusal_that_loosening_does_not_help_is_raised_and_not_remembered():
    tools = [of_schema(with_value({**TEXT, "minLength": 2}))]
    model = Hosted([ModelError("Invalid function schema.")] * 2 + ["Hello."])

    with pytest.raises(ModelError, match="Invalid function schema"):
        model.invoke("Hi", tools=tools)
    model.invoke("Hi", tools=tools)

    assert model.requests[-1].tools[0] is tools[0]
