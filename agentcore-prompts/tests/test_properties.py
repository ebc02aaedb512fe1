"""What holds for any value, and for any text that is handed to a parser."""

import copy
import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore_prompts import (
    ChatPromptTemplate,
    MissingVariablesError,
    PromptError,
    PromptFile,
    PromptTemplate,
    load_prompt,
)

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def texts_of(*tokens):
    return st.lists(st.sampled_from(tokens) | st.text(max_size=2), max_size=25).map("".join)


FIELDS = ("{", "}", "{{", "}}", "{x}", "{y}", "{x:", ">4", "%Y", ".2f", "x", ":", '"', "\n", " ")
JINJA = (
    "{{ x }}",
    "{{ x",
    " }}",
    "{% if x %}",
    "{% for y in x %}",
    "{% endif %}",
    "{% endfor %}",
    "|upper",
    ".a",
)
SECTIONS = (
    "\nsystem:\n",
    "\nuser:\n",
    "\n# user\n",
    "\nplaceholder:\n",
    "\n```\n",
    "\n![]({x})\n",
    "\\",
    "\r\n",
)
YAML = (
    "\nmodel: ",
    "\ndefaults:",
    "\nsettings: ",
    "\ntools:",
    "\n  x: ",
    "\n  - ",
    "&a ",
    "*a",
    "<<: ",
    "[",
    "]",
)
YAML += ("{", "}", "'", '"', "!!int ", "? ", "|", "1", ", ", "\ntemplate_format: jinja2")

values = texts_of(*FIELDS, *JINJA, *SECTIONS, "<&>", "\t", "\0")
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)

TEXT = PromptTemplate("{x}")
USER = ChatPromptTemplate.from_messages([("user", "{x}")])
WAYS_TO_SHOW_X = [
    USER,
    ChatPromptTemplate.from_messages([("user", "{{ x }}")], template_format="jinja2"),
    ChatPromptTemplate.from_messages([("user", TEXT + "")]),
    PromptFile.from_text("user:\n{x}\n"),
    PromptFile.from_text("---\ntemplate_format: jinja2\n---\n{% if true %}\n{{ x }}{% endif %}\n"),
]


@seeded
@given(values)
def test_rendering_never_alters_a_text(value):
    prompts = [prompt.partial(x=value) for prompt in WAYS_TO_SHOW_X]
    prompts += [
        USER.few_shot([{"x": value}]),
        USER.few_shot("examples").partial(examples=[{"x": value}]),
        ChatPromptTemplate.from_messages([("user", TEXT.few_shot([{"x": value}]))]),
        ChatPromptTemplate.from_messages([("user", TEXT.render(x=value))]),
        ChatPromptTemplate.from_messages([("placeholder", "{history}")]).partial(history=[("user", value)]),
    ]
    for prompt in prompts:
        assert [message["content"] for message in prompt.render(y="other")] == [value]


@seeded
@given(st.lists(data, max_size=3))
def test_data_reads_back_equal_and_is_not_changed(value):
    before = copy.deepcopy(value)
    for prompt in WAYS_TO_SHOW_X:
        assert json.loads(prompt.as_messages(x=value)[0]["content"]) == value == before


@seeded
@given(texts_of(*FIELDS))
def test_any_text_is_a_template_that_needs_just_its_variables(text):
    class Anything:
        def __format__(self, spec):
            return "v"

    template = PromptTemplate(text)
    assert isinstance(template.format(dict.fromkeys(template.variables, Anything())), str)
    try:
        template.format()
    except MissingVariablesError as error:
        assert error.names == template.variables
    else:
        assert template.variables == ()


@seeded
@given(texts_of(*JINJA))
def test_any_text_renders_as_jinja_or_gets_one_of_our_errors(text):
    try:
        assert isinstance(PromptTemplate(text, template_format="jinja2").format(x="ab"), str)
    except PromptError as error:
        assert error.line >= 1
    except MissingVariablesError as error:
        assert error.names
        assert "x" not in error.names


@settings(seeded, max_examples=400)
@given(st.just("") | texts_of(*YAML).map("---\n{}\n---\n".format), texts_of(*SECTIONS, *FIELDS, *JINJA))
def test_any_text_is_a_prompt_file_or_gets_an_error_with_a_line(front_matter, body):
    text = front_matter + body
    try:
        prompt = PromptFile.from_text(text)
    except PromptError as error:
        assert 1 <= error.line <= text.count("\n") + text.count("\r") + 1
    else:
        assert PromptFile.from_text("\ufeff\n" + text.lstrip("\ufeff")) == prompt
        with suppress(PromptError, MissingVariablesError):
            assert all(message["role"] for message in prompt.as_messages(x="data:,"))


@seeded
@given(st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"]), st.binary(max_size=20))
def test_any_bytes_load_or_get_an_error_that_names_the_file(tmp_path_factory, mark, rest):
    path = tmp_path_factory.getbasetemp() / "bytes.md"
    path.write_bytes(mark + rest)
    try:
        assert load_prompt(path).source == str(path)
    except PromptError as error:
        assert str(error).startswith((f"{path}, line ", f"{path}: This is not text"))
