"""Any value is checked against any schema, with no more work than that needs."""

import sys
from importlib.metadata import version

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from agentcore.schemas import find_problems, mend_keywords, resolve_reference

INTEGER = {"type": "integer"}


def calls_to_check(schema, value):
    """How many Python functions are called to find that a value fits."""
    assert find_problems({}, None) == []  # It imports what is needed.
    count = 0

    def on_event(frame, event, argument):
        nonlocal count
        count += event == "call"
        if count > 1_000_000:
            pytest.fail("The check does too much work.")

    before = sys.getprofile()
    sys.setprofile(on_event)
    try:
        assert find_problems(schema, value) == []
    finally:
        sys.setprofile(before)
    return count


def doubling(size, keyword, value, reference="$ref"):
    links = {f"S{n}": {"allOf": [{reference: f"#/$defs/S{n + 1}"}] * 2} for n in range(size)}
    last = {"properties": {"a": INTEGER}, "prefixItems": [INTEGER]}
    return {"$ref": "#/$defs/S0", keyword: False, "$defs": {**links, f"S{size}": last}}, value


def nested(size, keyword):
    schema = {"properties": {"a": INTEGER}}
    for _ in range(size):
        schema = {keyword: [schema], "unevaluatedProperties": False}
    return schema, {"a": 1}


CASES = {
    "unevaluatedProperties": lambda size: doubling(size, "unevaluatedProperties", {"a": 1}),
    "unevaluatedItems": lambda size: doubling(size, "unevaluatedItems", [1]),
    "$dynamicRef": lambda size: doubling(size, "unevaluatedItems", 1, "$dynamicRef"),
    "nested allOf": lambda size: nested(size, "allOf"),
    "nested anyOf": lambda size: nested(size, "anyOf"),
    "uniqueItems": lambda size: ({"uniqueItems": True}, [{"n": n} for n in range(size * 20)]),
    "enum": lambda size: ({"items": {"enum": list(range(size * 20))}}, list(range(size * 20))),
}


@pytest.mark.parametrize("name", CASES)
def test_work_grows_gently_with_the_size(name):
    small, large = (calls_to_check(*CASES[name](size)) for size in (10, 20))

    assert large < small * (8 if name == "nested anyOf" else 2.5)


@pytest.mark.parametrize("keyword", ["additionalProperties", "unevaluatedProperties"])
def test_a_careless_pattern_for_names_does_not_backtrack(keyword):
    schema = {"patternProperties": {"^(a+)+$": INTEGER}, keyword: False}
    name = "a" * 100 + "!"

    assert find_problems(schema, {"aa": "x", name: 1}) == [
        "aa: should be integer",
        f"{name}: no such parameter",
    ]


@pytest.mark.parametrize(
    ("items", "is_unique"),
    [
        ([1, True, [0], [False], {}, []], True),
        ([1, 1.0], False),
        ([{"a": 1, "b": 2}, {"b": 2, "a": 1}], False),
    ],
)
def test_items_are_equal_as_in_json(items, is_unique):
    assert (find_problems({"uniqueItems": True}, items) == []) == is_unique


def keywords(inner):
    several = st.lists(inner, min_size=1, max_size=2)
    single = [
        "additionalProperties",
        "unevaluatedProperties",
        "unevaluatedItems",
        "contains",
        "if",
        "then",
        "else",
    ]
    options = {
        **dict.fromkeys(single, inner),
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], several),
        **dict.fromkeys(["properties", "dependentSchemas"], st.dictionaries(st.sampled_from("ab"), inner)),
        "patternProperties": st.fixed_dictionaries({"^b": inner}),
    }
    pairs = st.one_of([st.tuples(st.just(name), each) for name, each in options.items()])
    return st.lists(pairs, min_size=1, max_size=3).map(dict)


LEAVES = st.sampled_from([True, False, INTEGER, {"enum": [1, [1]]}, {"$ref": "#/$defs/A"}])
VALUES = [1, True, [], [1], [1, "x"], {}, {"a": 1}, {"b": "x"}, {"a": "x", "b": 1}, {"a": {"a": 1}}]


@pytest.mark.skipif(
    int(version("jsonschema").split(".")[1]) < 24, reason="It misjudges unevaluatedProperties before 4.24."
)
@settings(derandomize=True, max_examples=150, deadline=None)
@given(keywords(LEAVES | keywords(LEAVES)), st.booleans())
def test_the_verdict_is_that_of_jsonschema(root, is_closed):
    closed = {"unevaluatedProperties": False, "unevaluatedItems": False} if is_closed else {}
    schema = {**root, **closed, "$defs": {"A": {"properties": {"a": INTEGER}}}}
    oracle = Draft202012Validator(schema)

    assert [not find_problems(schema, each) for each in VALUES] == [oracle.is_valid(each) for each in VALUES]


def test_a_nullable_reference_takes_null():
    schema = {"nullable": True, "allOf": [{"$ref": "#/$defs/A"}], "$defs": {"A": INTEGER}}

    assert [bool(find_problems(schema, each)) for each in (None, 1, "x")] == [False, False, True]


def test_only_a_schemas_own_keywords_are_mended():
    schema = {"type": "Array", "required": None, "items": {"type": "String"}}

    assert mend_keywords(schema) == {"type": "array", "items": {"type": "String"}}


@pytest.mark.parametrize(
    ("reference", "found"),
    [("#/a~1b%20c/1", 2), ("#/a~1b%20c/2", None), ("other.json#/a~1b%20c", None), (7, None)],
)
def test_a_reference_is_followed_only_within_its_document(reference, found):
    assert resolve_reference({"a/b c": [1, 2]}, reference) == found
