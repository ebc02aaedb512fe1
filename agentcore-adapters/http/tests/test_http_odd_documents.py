"""OpenAPI documents as services really publish them."""

import copy
import json
from typing import Annotated

import pytest
from pydantic import Field

from agentcore import ToolArgumentsError
from agentcore_http import Api, openapi_tools

STRING = {"type": "string"}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def document(paths, **schemas):
    return {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}


def posting(schema):
    return {"post": {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}}


def label(id):
    return {"type": "object", "properties": {"id": id, "name": STRING}}


BOTH = {"required": ["id", "name"]}
SCHEMAS = {
    "Id": {**STRING, "readOnly": True},
    "Base": label(ref("Id")),
    "Both": BOTH,
    "Writable": {**label(STRING), **BOTH},
    "Derived": {"allOf": [ref("Base")]},
}
LABELS = {
    "beside a reference": {**ref("Base"), **BOTH},
    "in a sibling": {"allOf": [ref("Base"), BOTH]},
    "in the parent": {"allOf": [ref("Derived")], **BOTH},
    "behind a reference": {"allOf": [ref("Both"), ref("Derived")]},
    "marked later": {"allOf": [ref("Writable"), {"properties": {"id": {"readOnly": True}}}]},
    "marked through allOf": {**label({"allOf": [ref("Id")], "description": "Ours"}), **BOTH},
    "marked and optional": {**label({"anyOf": [ref("Id"), {"type": "null"}]}), **BOTH},
    "in a case": {**ref("Base"), "oneOf": [ref("Both"), {"required": ["code", "name"]}]},
    "marked in the cases": {"oneOf": [ref("Base"), ref("Derived")], **BOTH},
}


@pytest.mark.parametrize("schema", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_read_only_field_is_not_required(server, call, schema, is_nested):
    body = {"properties": {"labels": {"type": "array", "items": ref("Label")}}} if is_nested else ref("Label")
    [tool] = openapi_tools(document({"/": posting(body)}, Label=schema, **SCHEMAS), base_url=server.url)

    def send(value):
        sent = {"labels": [value]} if is_nested else value
        call(tool, **({"body": sent} if "body" in tool.parameters["properties"] else sent))
        return sent

    assert '"id"' not in json.dumps(tool.parameters)
    assert send({"name": "a"}) == json.loads(server.seen[0].body)
    with pytest.raises(ToolArgumentsError, match="name: missing"):
        send({})


def test_a_field_is_read_only_just_where_it_is_marked(server, call):
    marked = {"properties": {"owner": ref("Base")}}
    required = {"properties": {"owner": ref("Both")}}
    body = {"properties": {"new": {"allOf": [marked, ref("Owned")]}, "old": ref("Owned")}}
    source = document({"/": posting(body)}, Owned=required, **SCHEMAS)
    [tool] = openapi_tools(source, base_url=server.url)
    with pytest.raises(ToolArgumentsError, match=r": old.owner.id: missing$"):
        call(tool, new={"owner": {"name": "a"}}, old={"owner": {"name": "a"}})


def query(name, **schema):
    return {"name": name, "in": "query", "schema": schema}


@pytest.mark.parametrize(
    ("path", "arguments", "target"),
    [
        ("/jobs?beta=true", {}, "/jobs?beta=true"),
        ("/jobs/{id}?beta=true", {"id": "a", "page": 2.0}, "/jobs/a?beta=true&page=2"),
        ("/jobs?uploads&beta=a b%26#second", {"page": 2}, "/jobs?uploads&beta=a%20b%26&page=2"),
        ("/jobs?beta=1&q={text}", {"q": "a&b"}, "/jobs?beta=1&q=a%26b"),
        ("/jobs?beta=1&p={page}", {"p": 2}, "/jobs?beta=1&p=2"),
        ("/jobs?beta=1{&page}", {"page": 2}, "/jobs?beta=1&page=2"),
    ],
)
def test_a_query_in_the_path_is_kept_and_not_the_models_to_change(server, call, path, arguments, target):
    parameters = [query("page", type="integer"), query("beta"), query("filter", type="object")]
    [tool] = openapi_tools(document({path: {"get": {"parameters": parameters}}}), base_url=server.url)
    call(tool, **arguments)
    for change in ({"beta": "no"}, {"filter": {"beta": "no"}}):
        with pytest.raises(ToolArgumentsError, match="beta"):
            call(tool, **arguments, **change)
    assert [request.target for request in server.seen] == [target]


def test_slips_are_repaired_before_the_request_is_made(server, call):
    parameters = [{"name": "n", "in": "path", "schema": {"type": "integer"}}]
    body = posting({"properties": {"ids": {"type": "array", "items": {"type": "integer"}}}})
    [tool] = openapi_tools(document({"/{n}": {"parameters": parameters, **body}}), base_url=server.url)
    call(tool, n=7.0, ids="[1.0]")
    assert (server.seen[0].target, server.seen[0].body) == ("/7", b'{"ids": [1]}')


def test_an_endpoints_parameter_is_sent_under_its_alias(server, call):
    @Api(server.url).get("/{number}")
    def trips(number: Annotated[int, Field(alias="n")], origin: str = Field(alias="from")): ...

    call(trips, **{"n": 1, "from": "Oslo"})
    assert server.seen[0].target == "/1?from=Oslo"


ODD = {
    "operationId": "odd",
    "tags": ["a"],
    "servers": [{"url": "/{v}", "variables": {"v": {"default": "v1"}}}],
    "security": [{"key": []}],
    "parameters": [
        {"name": "q", "in": "query", "style": "form", "schema": {"type": "number", "maximum": 1}},
        {"name": "shop", "in": "header", "content": {"text/plain": {"schema": STRING}}},
    ],
    "requestBody": {
        "content": {
            "application/x-www-form-urlencoded": {
                "schema": {
                    "allOf": [ref("Base")],
                    "required": ["a"],
                    "properties": {"a": {"oneOf": [STRING]}},
                },
                "encoding": {"a": {"style": "form"}},
            }
        }
    },
}
NONSENSE = [None, True, float("inf"), "http://[", "s h o p", [[]], {"$ref": []}, {"a": 1}]


def spoilt(node):
    """Yield copies of a node, each with nonsense in one place."""
    yield from NONSENSE
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            for inner in spoilt(node[key]):
                changed = copy.copy(node)
                changed[key] = inner
                yield changed


def test_no_odd_operation_costs_another(server):
    sound = {"operationId": "sound", "parameters": [query("shop")]}
    operations = list(spoilt(ODD))
    paths = {f"/{number}": {"post": odd, "get": sound} for number, odd in enumerate(operations)}
    server.replies.append((200, json.dumps(document(paths, **SCHEMAS))))
    tools = openapi_tools(f"{server.url}/api.json", fixed={"shop": "a"})
    assert sum(tool.name.startswith("sound") for tool in tools) == len(operations)
    assert json.dumps([tool.parameters for tool in tools], allow_nan=False)
