import json
from pathlib import Path
from urllib.parse import unquote

import httpx
import pytest
from fastapi import FastAPI

from agentcore import FromContext, MissingSettingError, Registry, SettingError, ToolArgumentsError
from agentcore_http import openapi_tools

PETS = Path(__file__).parent / "fixtures" / "pets.yaml"
COLOURS, RGB = ["blue", "black"], {"R": 1, "G": 2}


def document(path="/", method="get", top=(), **operation):
    return {"openapi": "3.1.0", "paths": {path: {method: {"operationId": "it", **operation}}}, **dict(top)}


def posting(schema, kind="application/json", **schemas):
    body = {"required": True, "content": {kind: {"schema": schema}}}
    return document(method="post", requestBody=body, top={"components": {"schemas": schemas}})


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


@pytest.mark.parametrize("prefix", ["", "http:", "https:"])
def test_fastapis_document_becomes_tools(shop, call, prefix):
    tools = Registry().tools.build(f"{prefix}{shop}/openapi.json", auth="t0ken", timeout="60")
    assert [(tool.name, tool.needs_approval, tool.safe_to_repeat) for tool in tools] == [
        ("list_orders", False, True),
        ("get_order", False, True),
        ("refund_order", True, False),
        ("put_category_categories_put", True, False),
        ("send_feedback", True, False),
    ]
    assert "List a customer's orders." in tools.get("list_orders").description
    assert call(tools.get("list_orders"), customer_id=1, status=["a", "b"])["status"] == ["a", "b"]
    assert call(tools.get("refund_order"), order_id=7, customer_id=1, amount=2)["token_length"] == 5
    tree = {"name": "a", "parent": {"name": "b", "parent": None}}
    assert call(tools.get("put_category_categories_put"), **tree) == tree
    assert call(tools.get("send_feedback"), text="a&b=é") == "a&b=é"


def test_a_plain_https_spec_and_the_callers_transport(call):
    app = FastAPI()
    app.get("/ping", operation_id="ping")(lambda: "pong")
    tools = Registry().tools.build("https://app.invalid/openapi.json", transport=httpx.ASGITransport(app))
    assert call(tools.get("ping")) == "pong"


def test_fixed_values_and_headers_are_never_the_models(shop, call):
    tools = openapi_tools(
        f"{shop}/openapi.json", auth="t", fixed={"customerId": FromContext("id"), "X-Shop": "a"}
    )
    assert list(tools.get("refund_order").parameters["properties"]) == ["order_id", "amount", "reason"]
    assert call(tools.get("refund_order"), {"id": 5}, order_id=7, amount=2)["customer_id"] == 5
    assert call(tools.get("list_orders"), {"id": 5}, status=None) == {"customer": 5, "status": None}
    assert call(tools.get("get_order"), order_id="1")["shop"] == "a"
    with pytest.raises(ToolArgumentsError, match="customer_id"):
        call(tools.get("list_orders"), {"id": 5}, customer_id=6)
    with pytest.raises(MissingSettingError, match="'id'"):
        call(tools.get("list_orders"))
    assert list(openapi_tools(f"{shop}/openapi.json").get("get_order").parameters["properties"]) == [
        "order_id"
    ]


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({"include": ["tag:orders"], "exclude": ["list_*"]}, ["get_order"]),
        ({"include": "POST /orders/*, get_order"}, ["get_order", "refund_order"]),
        ({"exclude": '["POST *", "PUT *"]'}, ["list_orders", "get_order"]),
    ],
)
def test_operations_are_chosen_by_name_tag_or_route(shop, settings, names):
    assert [tool.name for tool in Registry().tools.build(f"{shop}/openapi.json", **settings)] == names


@pytest.mark.parametrize(
    ("path", "settings", "cause"),
    [
        ("/openapi.json", {"exclude": ["refnud_order"]}, "matches no operation. There are: list_orders"),
        ("/openapi.json", {"fixed": {"custmer_id": 1}}, "no chosen operation takes"),
        ("/openapi.json", {"auth": {"Bearer": "t"}}, "the document has: 'HTTPBearer'"),
        ("/docs", {}, "is a web page"),
        ("/nothing?key=s3cret", {}, "/nothing can't be fetched: HTTP 404"),
    ],
)
def test_a_mistake_is_refused_at_once(shop, path, settings, cause):
    with pytest.raises(SettingError, match=cause):
        openapi_tools(shop + path, **settings)


def test_openapi_3_0_in_yaml(server, call):
    server.replies.append((200, PETS.read_bytes()))
    [tool] = openapi_tools(f"{server.url}/docs/pets.yaml")
    properties = tool.parameters["properties"]
    assert list(properties) == ["id", "name", "country", "born", "mother", "body_id"]
    assert (tool.name, tool.parameters["required"]) == ("pets_update", ["id", "name"])
    assert properties["born"]["default"] == "2024-01-02"
    pet = {"name": "Bo", "country": "NO", "mother": {"name": "Al", "country": None}}
    call(tool, id=1, body_id="x", **pet)
    assert (server.seen[1].target, json.loads(server.seen[1].body)) == ("/v1/pets/1", {"id": "x", **pet})
    with pytest.raises(ToolArgumentsError, match=r"id: .* exclusiveMinimum: 0; mother.name: missing"):
        call(tool, id=0, name="Bo", mother={})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_file_reads_the_same_as_windows_saves_it(server, tmp_path, monkeypatch, encoding):
    monkeypatch.chdir(tmp_path)
    Path("API.YML").write_text(PETS.read_text("utf-8"), encoding, newline="\r\n")
    [tool] = Registry().tools.build("http:./API.YML", base_url=server.url)
    assert tool.description == "Update a café's pet"


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no OpenAPI 3.0 or 3.1"),
        (b"swagger: '2.0'", "Swagger 2"),
        (b"openapi: 3.0.0\npaths: [1]", "where an object should"),
        (b"openapi: 3.0.0", "gives no tools"),
        (b'{"openapi": "3.1.0",}', "line 1"),
        (b"a: b\n c: d", "line 2"),
        (b"a: caf\x81", "Save it as UTF-8"),
        (b"a: !!python/name:os.getcwd", "can't be read as JSON or YAML"),
        (b"a: &a [*a]", "Circular"),
        (ALIASES.encode(), "aliases"),
        (b"- " * 100_000, "too deeply|nesting depth"),
        (b'{"a":' * 100_000, "too deeply"),
        (b" " * 20_000_001, "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_document_is_refused_with_its_cause(tmp_path, data, cause):
    (tmp_path / "api").write_bytes(data)
    with pytest.raises(SettingError, match=cause):
        openapi_tools(tmp_path / "api")


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "target"),
    [
        ("path", "simple", False, COLOURS, "/blue,black"),
        ("path", "simple", False, RGB, "/R,1,G,2"),
        ("path", "simple", True, RGB, "/R=1,G=2"),
        ("path", "label", False, COLOURS, "/.blue,black"),
        ("path", "label", True, RGB, "/.R=1.G=2"),
        ("path", "matrix", False, COLOURS, "/;c=blue,black"),
        ("path", "matrix", True, COLOURS, "/;c=blue;c=black"),
        ("path", "matrix", True, RGB, "/;R=1;G=2"),
        ("query", "form", True, COLOURS, "/?c=blue&c=black"),
        ("query", "form", True, RGB, "/?R=1&G=2"),
        ("query", "form", False, ["a,b", True], "/?c=a%2Cb,true"),
        ("query", "form", False, RGB, "/?c=R,1,G,2"),
        ("query", "spaceDelimited", False, COLOURS, "/?c=blue%20black"),
        ("query", "pipeDelimited", False, COLOURS, "/?c=blue%7Cblack"),
        ("query", "deepObject", True, RGB, "/?c%5BR%5D=1&c%5BG%5D=2"),
    ],
)
def test_parameter_styles(server, call, place, style, explode, value, target):
    parameters = [{"name": "c", "in": place, "style": style, "explode": explode}]
    [tool] = openapi_tools(
        document("/{c}" if place == "path" else "/", parameters=parameters), base_url=server.url
    )
    call(tool, c=value)
    assert server.seen[0].target == target


def test_names_suit_every_provider(server, call):
    ids = ["créer: un/ordre", "9lives", "x" * 99, "x" * 99, None, "注文"]
    paths = {f"/p{number}": {"get": {"operationId": name}} for number, name in enumerate(ids)}
    paths["/p0"]["get"]["parameters"] = [
        {"name": "$where[a]", "in": "query", "content": {"application/json": {}}}
    ]
    tools = openapi_tools({"openapi": "3.1.0", "paths": paths}, base_url=server.url)
    names = ["creer_un_ordre", "get_9lives", "x" * 64, "x" * 30 + "_get_p3", "get_p4", "get_p5"]
    assert [tool.name for tool in tools] == names
    call(tools.get("creer_un_ordre"), where_a=RGB)
    assert unquote(server.seen[0].target) == '/p0?$where[a]={"R":1,"G":2}'


def test_each_operation_gets_the_credentials_that_it_asks_for(server, call):
    schemes = {
        place: {"type": "apiKey", "in": place, "name": "key"} for place in ("header", "query", "cookie")
    }
    schemes |= {"basic": {"type": "http", "scheme": "Basic"}, "oauth": {"type": "oauth2"}, "unmet": {}}
    needs = {
        "keys": [{"unmet": []}, {"header": [], "query": [], "cookie": []}],
        "basic": [{"basic": []}],
        "open": [],
    }
    paths = {f"/{name}": {"get": {"security": security}} for name, security in needs.items()} | {
        "/": {"get": {}}
    }
    source = {"openapi": "3.0.0", "paths": paths, "components": {"securitySchemes": schemes}}
    auth = {"header": "h", "query": "q", "cookie": "c", "basic": ("me", FromContext("pw")), "oauth": "o"}
    for tool in openapi_tools({**source, "security": [{"oauth": []}]}, base_url=server.url, auth=auth):
        call(tool, {"pw": "pw"})
    assert [
        (r.target, r.headers["key"], r.headers["cookie"], r.headers["authorization"]) for r in server.seen
    ] == [
        ("/keys?key=q", "h", "key=c", None),
        ("/basic", None, None, "Basic bWU6cHc="),
        ("/open", None, None, None),
        ("/", None, None, "Bearer o"),
    ]
    with pytest.raises(SettingError, match="Say which"):
        openapi_tools(source, base_url=server.url, auth="t")


@pytest.mark.parametrize(
    "private", [{"auth": "t"}, {"headers": {"K": "t"}}, {"query": {"k": FromContext("k")}}]
)
@pytest.mark.parametrize("level", ["document", "operation"])
def test_a_documents_servers_cannot_draw_credentials(server, other, call, level, private):
    servers = {"servers": [{"url": other.url.removeprefix("http:") if level == "operation" else other.url}]}
    source = document(top=servers) if level == "document" else document(**servers)
    server.replies += [(200, json.dumps(source))] * 2
    for given in (f"{server.url}/api.json", source):
        with pytest.raises(SettingError, match="base_url"):
            openapi_tools(given, **private)
    call(openapi_tools(f"{server.url}/api.json", base_url=server.url, **private).get("it"), {"k": "t"})
    assert (len(server.seen), other.seen) == (3, [])


def test_without_credentials_the_documents_server_is_used(other, call):
    call(openapi_tools(document(top={"servers": [{"url": f"{other.url}/v2"}]})).get("it"))
    assert other.seen[0].target == "/v2/"


def test_a_document_hosted_elsewhere_gets_no_credentials(server, other):
    other.replies.append((200, json.dumps(document())))
    openapi_tools(f"{other.url}/api.json", base_url=server.url, headers={"K": "t"}, query={"k": "t"})
    assert (other.seen[0].target, other.seen[0].headers["k"]) == ("/api.json", None)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (posting({"$ref": "other.yaml#/Pet"}), "outside the document"),
        (posting(ref("Missing")), "points to nothing"),
        (posting(ref("A"), A=ref("B"), B=ref("A")), "circle"),
        (posting({"properties": {f"p{n}": {} for n in range(3001)}}), "over 3,000 parts"),
        (posting({}, "multipart/form-data"), "not JSON or a form"),
        (posting({"type": "array", "items": {"properties": {"owner": {}}}}), "could set the fixed 'owner'"),
        (document(parameters=[{"name": "X-Id", "in": "header", "required": True}]), "give that in fixed"),
        (document("/../admin"), "no part of a path"),
        (document(".elsewhere.invalid/"), "must start with '/'"),
    ],
)
def test_an_operation_that_cannot_be_a_tool_is_left_out_aloud(server, caplog, source, cause):
    source["paths"]["/fine"] = {"get": {"parameters": [{"name": "owner", "in": "query"}]}}
    settings = {"base_url": server.url, "fixed": {"owner": 1}}
    assert [tool.name for tool in openapi_tools(source, **settings)] == ["get_fine"]
    assert cause in caplog.text
    with pytest.raises(SettingError, match=cause):
        openapi_tools(source, include=["it", "get_fine"], **settings)


def test_references_that_multiply_or_circle_stay_small_and_callable(server, call):
    doubling = {f"S{n}": {"allOf": [ref(f"S{n + 1}")] * 2} for n in range(30)}
    pets = {"Pet": {"oneOf": [ref("Cat")]}, "Cat": {"allOf": [ref("Pet")]}}
    source = posting({"properties": {"a": ref("S0"), "pet": ref("Pet")}}, S30={}, **doubling, **pets)
    [tool] = openapi_tools(source, base_url=server.url)
    assert len(json.dumps(tool.parameters)) < 3000
    call(tool, a=1)
    call(tool, pet={})
    assert [json.loads(request.body) for request in server.seen] == [{"a": 1}, {"pet": {}}]
    with pytest.raises(ToolArgumentsError, match="other: no such parameter"):
        call(tool, pet={}, other=1)


def test_a_body_that_is_no_plain_object_is_one_argument(server, call):
    [tool] = openapi_tools(posting({"type": "array"}, "application/json-patch+json"), base_url=server.url)
    call(tool, body=[1])
    assert (server.seen[0].body, server.seen[0].headers["content-type"]) == (
        b"[1]",
        "application/json-patch+json",
    )


def test_types_and_bounds_are_read_as_people_write_them(server):
    fields = {"a": {"type": "Integer ", "minimum": "1"}, "b": {"type": ["string", None]}}
    [tool] = openapi_tools(posting({"type": "Object", "properties": fields}), base_url=server.url)
    assert tool.parameters["properties"] == {
        "a": {"type": "integer", "minimum": 1},
        "b": {"type": ["null", "string"]},
    }
