import datetime
import enum
import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markupsafe import Markup

from agentcore_prompts import PromptTemplate

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{x}{x}", "77"),
        ("{x:03d} {x:.1f} {x:*^5} {x:,}", "007 7.0 **7** 7"),
        ("{{x}}", "{x}"),
        ("{{{x}}}", "{7}"),
        ('{{"a": {{"b": {x}}}}}', '{"a": {"b": 7}}'),
        ('{"a": {"b": {x}}}', '{"a": {"b": 7}}'),
        ('{"greeting": "Hello {x}"}', '{"greeting": "Hello 7"}'),
        ('{{"a": {"b": 1}}}', '{"a": {"b": 1}}'),
        ('{"a": {"b": 1}} or {{x}}', '{"a": {"b": 1}} or {x}'),
        ("Start with {{", "Start with {"),
        ("End with }}", "End with }"),
    ],
)
def test_fields_and_doubled_braces(template, text):
    assert PromptTemplate(template).format(x=7) == text


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{}",
        "{",
        "} {",
        "{0}",
        "{ x }",
        '{"a": {"b": {}}}',
        '{"a": {"b": "}}"}}',
        '{"a": "{{"}',
        "{'a': 1}",
        "p {color: red} a {color:blue}",
        "{id:123456789}",
        "{x.__class__} {x[0]} {x!r}",
    ],
)
def test_anything_else_is_text(text):
    template = PromptTemplate(text)
    assert template.variables == ()
    assert template.format(x="secret") == text


def test_a_subclass_of_str_reads_as_its_characters_and_leaves_its_neighbours_alone():
    colour = enum.Enum("Colour", {"RED": "red"}, type=str).RED
    assert PromptTemplate("<{a}> <{b}>").format(a=Markup("<b>"), b=colour) == "<<b>> <red>"


def test_names_may_be_in_any_alphabet():
    assert PromptTemplate("{größe} {名前}").format({"größe": "L", "名前": "Ai"}) == "L Ai"


def test_a_date_takes_a_date_format():
    template = PromptTemplate("{now:%Y-%m-%d, %H:%M}")
    assert template.format(now=datetime.datetime(2031, 2, 3, 4, 5)) == "2031-02-03, 04:05"


def test_a_spec_that_does_not_suit_the_value_names_the_field():
    with pytest.raises(ValueError, match=r"\{price:\.2f\} can't format a value of type str"):
        PromptTemplate("{price:.2f}").format(price="3.5")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, ""),
        (True, "true"),
        (1.5, "1.5"),
        (Decimal("1.50"), "1.50"),
        ("é".encode(), "é"),
        (b"\xff", "ff"),
        (("é", None), '[\n  "é",\n  null\n]'),
        ({"b": datetime.date(2031, 2, 3), "a": 1}, '{\n  "a": 1,\n  "b": "2031-02-03"\n}'),
        ({(1, 2): 3}, "{(1, 2): 3}"),
    ],
)
def test_how_values_read(value, text):
    assert PromptTemplate("{x}").format(x=value) == text


@seeded
@given(st.text() | st.text("{}xy:"))
def test_a_value_is_never_read_as_a_template(value):
    assert PromptTemplate("<{x}|{y}>").partial(x=value).format(y=value) == f"<{value}|{value}>"


@seeded
@given(st.lists(st.sampled_from(["{{", "}}", "{x}", "{x:>4}", "x", '"', ":", " "])).map("".join))
def test_a_template_written_for_str_format_keeps_its_meaning(template):
    assert PromptTemplate(template).format(x="v") == template.format(x="v")


words = st.text('ab :"[', max_size=4)
json_values = st.recursive(
    st.none() | st.integers() | words,
    lambda values: st.lists(values, max_size=3) | st.dictionaries(words, values, max_size=3),
)


@seeded
@given(json_values, st.sampled_from([None, 2]))
def test_pasted_json_is_left_alone(value, indent):
    pasted = json.dumps(value, indent=indent)
    assert PromptTemplate("{x} " + pasted + " {x}").format(x="v") == f"v {pasted} v"


@seeded
@given(st.text('{}1:.!" ', max_size=30))
def test_text_without_a_name_loses_nothing_but_braces(source):
    braces = str.maketrans("", "", "{}")
    assert PromptTemplate(source).format().translate(braces) == source.translate(braces)
