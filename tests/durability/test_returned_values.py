"""What real nodes return is stored, without keys, and comes back in a new process."""

import json
import pathlib
import subprocess
import sys

import openai
import pydantic
import pytest

from agentcore._journal.values.codec import decode, encode
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.errors import UnstorableValueError
from agentcore.graph import START, StateGraph

from . import returned_values
from .returned_values import KEY, City, Row, client_of, describe, local_classes


@pytest.fixture(scope="module")
def values():
    return returned_values.from_sdks() | returned_values.from_langchain() | returned_values.of_a_program()


def test_they_come_back_equal_and_of_their_classes(values):
    for name, value in values.items():
        copy = decode(encode(value))
        assert describe(copy) == describe(value), name
        assert copy == value, name


def test_subclasses_keep_their_behaviour(values):
    order, cents, row, page, _, tally, window = decode(encode(values["subclasses"]))
    row["paid"] = True
    assert (order.number(), cents, row.paid, page.cursor) == (17, 200, True, "next")
    assert (tally["new"], window.maxlen) == (0, 3)


@pytest.mark.processes
def test_they_come_back_in_a_new_process(values, tmp_path):
    with SqliteSaver(tmp_path / "db") as saver:
        graph = StateGraph(dict).add_node("make", lambda state: values).add_edge(START, "make")
        graph.compile(saver).invoke({}, {"configurable": {"thread_id": "t"}})
    module = returned_values.__name__
    output = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {module} as it; it.report(sys.argv[1])", tmp_path / "db"],
        cwd=pathlib.Path(returned_values.__file__).parents[module.count(".")],
    )
    assert json.loads(output) == {name: describe(value) for name, value in values.items()}
    assert KEY.encode() not in (tmp_path / "db").read_bytes()


def test_an_object_whose_function_has_not_run_has_its_fields_and_saves_back():
    grade = local_classes()[0](name="good")
    stored = encode(grade).replace(b"Grade", b"Score")
    with pytest.warns(UserWarning, match="Score .* not its methods"):
        stand_in = decode(stored)
    assert stand_in.name == stand_in["name"] == "good" and encode(stand_in) == stored
    stand_in.name = "poor"
    assert decode(encode(stand_in).replace(b"Score", b"Grade")).name == "poor"


def test_a_functions_class_is_found_though_no_schema_names_it():
    stored = encode(pydantic.create_model("Former", id=int)(id=1))
    cls = pydantic.create_model("Latter", id=int)
    assert decode(stored.replace(b"Former", b"Latter")) == cls(id=1)


def test_a_subclass_that_is_not_imported_is_still_its_value():
    stored = encode(returned_values.OrderId("A17")).replace(b"OrderId", b"Missing")
    assert decode(stored) == decode(stored, lenient=True) == "A17" and encode(decode(stored)) == stored


def test_a_generic_model_that_was_never_made_here_equals_the_real_one(values):
    parsed = values["a parsed completion"]
    copy = decode(encode(parsed).replace(b"[City]", b"[Town]"))
    assert copy == parsed and copy.choices[0].message.parsed == City(name="Paris")


def test_a_clients_error_keeps_its_class_and_text_but_not_its_request():
    client = client_of(openai, 429, {"error": {"message": "See https://a.example/?key=" + KEY}})
    with pytest.raises(openai.RateLimitError) as caught:
        client.models.list()
    stored = encode(caught.value)
    copy = decode(stored)
    assert (type(copy), copy.status_code, copy.request) == (openai.RateLimitError, 429, None)
    assert "See https://a.example/" in str(copy) and KEY.encode() not in stored and encode(copy) == stored


def test_an_error_that_is_written_in_another_language_keeps_its_text():
    with pytest.raises(pydantic.ValidationError) as caught:
        City()
    copy = decode(encode(caught.value))
    assert type(copy) is ValueError and str(copy) == str(caught.value)


def test_a_key_is_refused():
    charge = returned_values.Page([17])
    charge.api_key = KEY
    for value in (charge, Row(key=pydantic.SecretStr(KEY)), pydantic.AnyUrl(f"db://me:{KEY}@host")):
        with pytest.raises(UnstorableValueError, match=r"key|secret") as caught:
            encode(value)
        assert KEY not in str(caught.value)


def test_a_requests_headers_are_refused():
    class Reply(str):
        pass

    reply = Reply("Paid.")
    reply.headers = {"Authorization": f"Bearer {KEY}"}
    with pytest.raises(UnstorableValueError, match="'headers'"):
        encode(reply)
