"""`tools=function` takes a function that chooses tools, and never calls one that may be a tool itself."""

from collections.abc import Callable, Sequence
from functools import partial

import pytest

from agentcore import ChatAgent, Tool, ToolContext, Toolset, load_prompt, tool


@tool
def balance() -> str:
    return "12.50"


def for_customer(user: str) -> list[Tool]:
    return [balance]


def as_a_set(user) -> "Toolset":
    return Toolset([balance])


def as_functions(user) -> Sequence[str | Callable[..., str]]:
    return [balance.function]


class Catalogue:
    def __call__(self, user) -> list[Tool]:
        return [balance]


def delete_tools(shed: str) -> str:
    pytest.fail("A tool has run.")


def list_tools(shed) -> list[str]:
    pytest.fail("A tool has run.")


def sell_tools(shed):
    pytest.fail("A tool has run.")


def publish(context: str) -> None:
    pytest.fail("A tool has run.")


def escalate(context):
    pytest.fail("A tool has run.")


def log_out(ctx):
    pytest.fail("A tool has run.")


def close_account(ctx: ToolContext):
    pytest.fail("A tool has run.")


def unreadable(order) -> "Receipt":  # noqa: F821
    pytest.fail("A tool has run.")


@pytest.mark.parametrize(
    "choose",
    [for_customer, as_a_set, as_functions, Catalogue(), partial(for_customer), lambda _: [balance]],
)
def test_a_function_that_gives_tools_is_taken_under_any_name(model, choose):
    ChatAgent(model.calls(("balance", {})).says("Done"), tools=choose).chat("My balance?", context="ada")
    assert model.heard[-1] == ("tool", "12.50")


@pytest.mark.parametrize(
    "function",
    [
        delete_tools,
        list_tools,
        sell_tools,
        publish,
        escalate,
        log_out,
        close_account,
        unreadable,
        partial(delete_tools),
    ],
)
def test_a_function_that_may_be_a_tool_is_refused_under_any_name(model, function):
    with pytest.raises(TypeError, match="is a tool, pass tools="):
        ChatAgent(model, tools=function)


def test_a_tool_without_its_list_is_refused_beside_a_prompt_files_tools(model, tmp_path):
    path = tmp_path / "support.md"
    path.write_text('---\ntools: ["sqlite:shop.db"]\n---\nBe helpful.')
    with pytest.raises(TypeError, match=r"tools=\[delete_tools\]"):
        ChatAgent(model, prompt=load_prompt(path), tools=delete_tools)
