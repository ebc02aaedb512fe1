"""Answers that fit a schema."""

import json
from pathlib import Path

import pytest

from agentcore import Capabilities, ToolCall
from agentcore.testing import MockModel

DOG = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer", "description": "in years"}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
REX = '{"name": "Rex", "age": 3}'


@pytest.fixture
def says(registry, monkeypatch):
    """Makes the user's model one that gives these replies."""

    def says(*replies):
        model = MockModel(list(replies), capabilities=Capabilities(structured_output=True))
        registry.models.add("script", lambda name: model)
        monkeypatch.setenv("AGENTCORE_MODEL", "script:")
        return model

    return says


@pytest.mark.parametrize(
    "schema", ["name, age int: in years", "\n name str\r age INT : in years\n", json.dumps(DOG), "dog.json"]
)
def test_a_schema_is_fields_json_or_a_file(chat, says, schema):
    Path("dog.json").write_text(json.dumps(DOG, indent=2), "utf-16", newline="\r\n")
    model = says(REX)
    assert chat("A dog", "--schema", schema).stdout == f"{REX}\n"
    assert model.requests[0].output_schema == DOG


def test_only_the_checked_answer_is_printed(chat, says):
    model = says('{"name": "Rex", "age": "three"}', f"Sorry:\n```json\n{REX}\n```")
    assert chat("--schema", "name, age int", input=b"Rex\nis three.").stdout == f"{REX}\n"
    assert "age: should be integer" in model.requests[1].messages[-1].text
    assert "Rex\nis three." in [message.text for message in model.requests[0].messages]


def test_a_prompt_files_schema_is_printed_likewise_and_a_flag_wins_over_it(chat, says):
    Path("dog.md").write_text(f"---\noutput: {json.dumps(DOG)}\n---\nInvent a dog.")
    says("No.", REX, '{"breed": "pug"}')
    assert chat("Go", "--prompt", "dog.md").stdout == f"{REX}\n"
    assert chat("-c", "Its breed?", "--schema", "breed").stdout == '{"breed": "pug"}\n'


def test_an_answer_that_never_fits_prints_nothing(chat, says):
    says(*["No."] * 9)
    result = chat("A dog", "--schema", "name")
    assert (result.returncode, result.stdout) == (1, "")


def test_many_items_stay_json_that_cannot_steer_the_terminal(chat, says):
    dogs = {"items": [{"name": "Ré\x1b\x9b\u202e"}, {"name": "Bo"}]}
    says(json.dumps(dogs))
    printed = chat("Two dogs", "--schema-multi", "name").stdout
    assert json.loads(printed) == dogs and printed.strip().isprintable()


def test_a_turn_that_waits_has_no_answer_yet(chat, says):
    says(ToolCall(id="1", name="pay", args={"to": "ada"}), REX)
    options = ("--schema", "name, age int", "--tool", "bank:", "--json")
    waiting = chat("Pay", *options)
    [approval] = json.loads(waiting.stdout.splitlines()[-1])["pending"]
    done = chat("-c", "--approve", approval["id"], *options)
    assert (waiting.returncode, json.loads(done.stdout.splitlines()[-1])["value"]) == (3, json.loads(REX))


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ("absent.json", "Cannot read the schema absent.json"),
        ("age years", "'age years' is not a field"),
        ("bio: short, and very sweet", "give each field a line"),
        ("a, a int", "twice"),
        (",", "empty"),
        ('{"type": "object"', "not JSON"),
        ('{"name": "string"}', "no schema"),
        ('{"properties": {"a": {"type": "text"}}}', "mistake at $.properties.a.type"),
    ],
)
def test_a_bad_schema_is_refused_before_the_model_is_asked(chat, says, schema, said):
    model = says(REX)
    result = chat("A dog", "--schema", schema)
    assert (result.returncode, result.stderr.count("\n"), model.requests) == (1, 1, [])
    assert said in result.stderr
