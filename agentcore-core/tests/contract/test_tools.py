import asyncio
import dataclasses
import functools
import json
from typing import Annotated, Literal

import pydantic
import pytest

from agentcore import Injected, Tool, ToolArgumentsError, ToolCall, ToolDefinitionError, Toolset, tool


@dataclasses.dataclass
class Address:
    city: str


@tool(approve=True)
def ship(order: int, to: "Address", speed: Literal["slow", "fast"] = "slow", weight: float = 1.0) -> "Unread":  # noqa: F821
    """Send an order."""
    return order, to, speed


def test_a_function_describes_itself_and_stays_callable():
    assert (ship.name, ship.description) == ("ship", "Send an order.")
    assert (ship.needs_approval, ship.safe_to_repeat) == (True, False)
    schema = json.loads(json.dumps(ship.parameters))
    assert (schema["required"], schema["properties"]["order"]) == (["order", "to"], {"type": "integer"})
    assert ship(1, "here") == (1, "here", "slow")
    assert not dataclasses.replace(ship, needs_approval=False).needs_approval


def test_arguments_arrive_as_their_types():
    call = ToolCall(id="1", name="ship", args={"to": {"city": "Oslo"}, "order": "17"})
    assert ship.run(ship.parse(call)) == (17, Address("Oslo"), "slow")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"order": 1}, "to: Field required"),
        ({"order": "one", "to": {}}, "order: .*integer.*; to.city"),
        ({"order": 1, "to": {"city": "Oslo"}, "sped": "fast"}, "sped"),
        ({"order": 1, "to": {"city": "Oslo"}, "parameter_2": "fast"}, "parameter_2"),
        ({"order": 1, "to": {"city": "Oslo"}, "weight": "nan"}, "finite"),
        (ToolCall.from_json('{"order": 12', id="1", name="ship"), "not a JSON object"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ToolArgumentsError, match=message):
        ship.parse(call)


def test_a_tool_may_change_its_own_arguments():
    call = ToolCall(id="1", name="f", args={"data": {"items": [1]}})
    untyped = tool(lambda data: data["items"].append(2) or data, name="f")
    assert untyped.run(untyped.parse(call)) == {"items": [1, 2]}
    assert call.args == {"data": {"items": [1]}}


def test_any_parameter_name_and_pydantic_field_works():
    @tool
    def odd(schema: str, _x: int, model_config: int = pydantic.Field(3, gt=0, description="Why"), **rest): ...

    assert odd.parse({"schema": "s", "_x": 1, "y": 2}) == {"schema": "s", "_x": 1, "model_config": 3, "y": 2}
    assert odd.parameters["properties"]["model_config"]["description"] == "Why"


@pytest.mark.parametrize(
    "notes",
    [
        "Args:\n    a (int): The first,\n        of two.\n    b: The second: last.",
        "Parameters\n----------\na : int\n    The first,\n    of two.\nb\n    The second: last.",
        ":param int a: The first,\n    of two.\n:param b: The second: last.\n:type b: int",
    ],
)
def test_the_docstring_describes_parameters(notes):
    def add(a: int, b: int): ...

    add.__doc__ = f"Add them.\n\n{notes}\n"
    made = tool(add)
    assert made.description == "Add them."
    descriptions = [details["description"] for details in made.parameters["properties"].values()]
    assert descriptions == ["The first, of two.", "The second: last."]


class Runtime(Injected): ...


def test_the_model_neither_sees_nor_sets_injected_parameters():
    marker = Runtime()

    @tool
    def f(
        a: int, state: Annotated[dict, marker], store: Annotated[int, Injected], run: Runtime | None = None
    ): ...

    assert list(f.parameters["properties"]) == ["a"]
    assert f.injected == {"state": marker, "store": Injected, "run": Runtime}
    assert f.parse({"a": 1, "state": {"admin": True}}) == {"a": 1}


def test_the_model_cannot_override_what_a_partial_binds():
    def orders(customer: str, limit: int): ...

    mine = tool(functools.partial(orders, customer="ann"))
    assert mine.name == "orders"
    with pytest.raises(ToolArgumentsError, match="customer"):
        mine.parse({"customer": "bob", "limit": 1})


def test_sync_and_async_tools_run_from_either_side():
    async def double(function: int):
        await asyncio.sleep(0)
        return function * 2

    for made in (tool(double), tool(lambda function: function * 2, name="double")):
        assert made.run({"function": 2}) == asyncio.run(made.arun({"function": 2})) == 4


def test_a_tool_from_json_schema_checks_names_and_types():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    made = Tool(lambda n: n + 1, name="next", parameters=schema)
    assert made.run(made.parse({"n": 1})) == 2
    with pytest.raises(ToolArgumentsError, match="n: should be integer"):
        made.parse({"n": True})
    with pytest.raises(ToolArgumentsError, match="n: missing; m: no such parameter"):
        made.parse({"m": 1})


def takes_a_lock(lock: asyncio.Lock): ...
def takes_a_ghost(ghost: "Ghost"): ...  # noqa: F821
def takes_by_position(a: int, /): ...
def method(self): ...


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: 1, "name="),
        ("refund", "this str"),
        (takes_a_lock, "cannot write as JSON.*Lock"),
        (takes_a_ghost, "parameter ghost"),
        (takes_by_position, "by position"),
        (method, r"tool\(obj.method\)"),
    ],
)
def test_what_cannot_be_a_tool_says_why(function, message):
    with pytest.raises(ToolDefinitionError, match=message):
        tool(function)


def test_two_tools_cannot_share_a_name():
    with pytest.raises(ToolDefinitionError, match="Two tools are named 'ship'"):
        Toolset([Toolset([ship]), ship.function])


def logged(log, name, tools=()):
    return Toolset(tools, on_open=lambda: log.append(f"+{name}"), on_close=lambda: log.append(f"-{name}"))


def test_a_shared_toolset_stays_open_for_its_last_user():
    log = []
    shared = logged(log, "shared", [ship])
    with logged(log, "a", [shared]) as first, logged(log, "b", [shared]):
        assert list(first) == [ship]
    assert log == ["+shared", "+a", "+b", "-b", "-a", "-shared"]


def test_a_failed_open_closes_what_it_opened():
    log = []
    with pytest.raises(ZeroDivisionError):
        Toolset([logged(log, "a"), Toolset(on_open=lambda: 1 / 0)]).open()
    assert log == ["+a", "-a"]


@pytest.mark.parametrize(
    ("name", "mended"),
    [("shop.refund", "shop_refund"), ("größe", "gr__e"), ("a\n", "a_"), ("x" * 65, "x" * 55)],
)
def test_a_name_that_a_provider_would_refuse_is_refused_and_can_be_mended(name, mended):
    with pytest.raises(ToolDefinitionError, match="name= of up to 64 ASCII"):
        Tool(print, name=name)
    valid = Tool(print, name=Tool.mend_name(name)).name
    assert valid.startswith(mended) and Tool.mend_name(valid, distinct=True) == valid
    assert Tool.mend_name(name, distinct=True) != Tool.mend_name(name + "?", distinct=True)


def test_a_function_with_a_foreign_name_needs_another():
    def größe() -> int: ...

    with pytest.raises(ToolDefinitionError, match="name="):
        tool(größe)
    assert tool(größe, name="size").name == "size"


def test_a_prefix_keeps_long_names_valid_and_apart():
    tools = Toolset(Tool(print, name="x" * 63 + end) for end in "ab").prefixed("crm_")
    assert [(each.name[:5], len(each.name)) for each in tools] == [("crm_x", 64)] * 2
