import json
import subprocess
import sys
from datetime import date
from typing import Annotated
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from agentcore import (
    FromContext,
    MissingSettingError,
    SettingError,
    ToolArgumentsError,
    ToolDefinitionError,
    ToolError,
)
from agentcore_http import Api


class Address(BaseModel):
    zip_code: str


def get_order(order_id: str, note: str | None = None):
    """Look up an order."""


def test_a_typed_function_describes_an_endpoint(shop, call):
    tool = Api(shop).get("/orders/{order_id}")(get_order)
    assert (tool.name, tool.description) == ("get_order", "Look up an order.")
    assert (tool.needs_approval, tool.safe_to_repeat) == (False, True)
    assert call(tool, order_id="é ?#&") == {"id": "é ?#&", "shop": None}
    with pytest.raises(ToolError, match=r"HTTP 404 Not Found.*No such order"):
        call(tool, order_id="0")


async def test_it_runs_under_asyncio_too(shop):
    tool = Api(shop).get("/orders/{order_id}")(get_order)
    assert json.loads(await tool.arun({"order_id": "7"}))["id"] == "7"


def test_values_go_to_the_path_the_query_and_the_body(server, call):
    api = Api(f"{server.url}/v1/")

    @api.post("/orders/{id}/ship", query=["dry"])
    def ship(id: int, to: Address, day: date, dry: bool = False, note: str | None = None): ...

    @api.put("/addresses")
    def replace_all(body: list[Address]): ...

    @api.delete("/orders")
    def drop(ids: list[int]): ...

    call(ship, id=7, to={"zip_code": "01"}, day="2026-01-02")
    call(replace_all, body=[{"zip_code": "02"}])
    call(drop, ids=[1, 2])
    assert [(r.method, r.target, r.body and json.loads(r.body)) for r in server.seen] == [
        ("POST", "/v1/orders/7/ship?dry=false", {"to": {"zip_code": "01"}, "day": "2026-01-02"}),
        ("PUT", "/v1/addresses", [{"zip_code": "02"}]),
        ("DELETE", "/v1/orders?ids=1&ids=2", b""),
    ]


@pytest.mark.parametrize("method", ["post", "put", "patch", "delete"])
def test_unsafe_methods_need_approval_unless_the_application_says_otherwise(server, method):
    tool = getattr(Api(server.url), method)("/")(get_order)
    assert (tool.needs_approval, tool.safe_to_repeat) == (True, False)
    assert not getattr(Api(server.url, approve=False), method)("/")(get_order).needs_approval


@pytest.mark.parametrize(
    "value", ["..", ".", "", "../admin", "7/cancel", "a\\b", "%2e%2e", "%252F", "..;", "a\r\n"]
)
def test_a_value_cannot_climb_or_extend_the_path(server, call, value):
    with pytest.raises(ToolArgumentsError, match="not sent"):
        call(Api(server.url).get("/orders/{order_id}")(get_order), order_id=value)
    assert server.seen == []


def test_any_text_arrives_as_the_value_it_was_or_is_refused(server, call):
    tool = Api(server.url).get("/{order_id}")(get_order)
    texts = st.text("./\\%2eF?#&=;@: +\r\né", max_size=6)

    @settings(derandomize=True, max_examples=40, deadline=None, database=None)
    @given(texts, texts)
    def check(order_id, note):
        try:
            call(tool, order_id=order_id, note=note)
        except ToolArgumentsError:
            assert set(order_id) & set("./\\%\r\n") or not order_id
            return
        target = urlsplit(server.seen.pop().target)
        assert [unquote(part) for part in target.path.split("/")] == ["", order_id]
        assert parse_qsl(target.query, keep_blank_values=True) == [("note", note)]

    check()


@pytest.mark.parametrize("key", ["customer", "CUSTOMER", "customer[]", "api.key", "_method"])
def test_an_objects_key_cannot_pass_for_another_parameter(server, call, key):
    @Api(server.url, query={"api_key": "k"}).get("/")
    def find(filters: dict[str, str], customer: Annotated[int, FromContext("id")]): ...

    with pytest.raises(ToolArgumentsError, match="can't have the key"):
        call(find, {"id": 1}, filters={key: "2"})
    call(find, {"id": 1}, filters={"colour": "red"})
    assert [request.target for request in server.seen] == ["/?colour=red&customer=1&api_key=k"]


def test_credentials_and_arguments_come_from_the_context_or_nothing_is_sent(server, call):
    api = Api(server.url, auth=FromContext("token"), headers={"X-Shop": FromContext("shop")})

    @api.get("/customers/{customer}")
    def me(customer: Annotated[int, FromContext("id")]): ...

    context = {"token": SecretStr("t0ken\n"), "shop": "acme", "id": 7}
    for key in context:
        with pytest.raises(MissingSettingError, match=key):
            call(me, {**context, key: None}, customer=8)
        with pytest.raises(MissingSettingError, match="empty"):
            call(me, {**context, key: ""})
    with pytest.raises(SettingError, match="X-Shop has a character"):
        call(me, {**context, "shop": "a\r\nX-Admin: 1"})
    call(me, context, customer=8)
    [request] = server.seen
    assert me.parameters["properties"] == {}
    assert (request.target, request.headers["authorization"]) == ("/customers/7", "Bearer t0ken")
    assert request.headers["x-shop"] == "acme"


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("shop.example", {}, "whole URL"),
        ("file:///shop", {}, "whole URL"),
        ("https://me:s3cret@shop.example", {}, "as auth"),
        ("https://shop.example?key=s3cret", {}, "as query"),
        ("https://shop.example", {"headers": {"X-Key": None}}, "X-Key is empty"),
        ("https://shop.example", {"headers": {"X Key": "s3cret"}}, "can't name a header"),
        ("https://shop.example", {"timeout": 0}, "timeout"),
    ],
)
def test_a_bad_setting_is_refused_without_its_secret(url, options, cause):
    with pytest.raises(SettingError, match=cause) as raised:
        Api(url, **options)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(("path", "cause"), [("/{id}", "Add that parameter"), (".x/", "needs a path")])
def test_a_bad_path_is_refused(server, path, cause):
    with pytest.raises(ToolDefinitionError, match=cause):
        Api(server.url).get(path)(get_order)


@pytest.mark.processes
def test_importing_the_plugin_loads_no_library():
    script = "import sys, agentcore_http; sys.exit(bool({'httpx', 'yaml', 'jsonschema'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
