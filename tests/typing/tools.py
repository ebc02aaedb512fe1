"""`@tool` keeps its function's signature, and a bare `Tool` stands for any tool."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from typing_extensions import assert_type

from agentcore import ChatAgent, Tool, Toolset, tool


@tool
def add(a: int, b: int = 1) -> int:
    return a + b


@tool(approve=True, sequential=True)
async def refund(order: str, *, cents: int) -> str:
    return f"{order}: {cents}"


@tool()
def lines(text: str) -> Iterator[str]:
    yield from text.splitlines()


async def calls_keep_their_types() -> None:
    assert_type(add(1, b=2), int)
    assert_type(await refund("a", cents=1), str)
    assert_type(lines("a"), Iterator[str])
    assert_type(add.function(1), int)
    assert_type(add.name, str)
    as_function: Callable[[int], int] = add
    as_function(1)
    assert_type(replace(add, name="plus")(1), int)


async def wrong_calls_are_caught() -> None:
    add("one")  # type: ignore[arg-type]
    add()  # type: ignore[call-arg]
    await refund("a", cents="1")  # type: ignore[arg-type]
    tool(timeout="long")  # type: ignore[call-overload]


def rewrap(any_tool: Tool) -> Tool:
    return replace(any_tool, function=print)


def name_of(any_tool: Tool) -> str:
    assert_type(any_tool("any", arguments=1), Any)
    as_function: Callable[[int], str] = any_tool
    as_function(1)
    return any_tool.name


def tools_of_any_signature_go_together() -> None:
    annotated: list[Tool] = [add, refund, Tool(print, name="show")]
    inferred = [add, refund, lines]
    ChatAgent("mock:", tools=annotated)
    ChatAgent("mock:", tools=inferred)
    ChatAgent("mock:", tools=[add, refund, Toolset(inferred)])
    assert_type([name_of(each) for each in inferred], list[str])
