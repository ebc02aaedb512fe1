"""What the model is shown of the functions, and how the toolset is made."""

import json
from dataclasses import dataclass
from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel

from agentcore import (
    ChatAgent,
    SettingError,
    SpecError,
    Tool,
    ToolCall,
    ToolContext,
    ToolDefinitionError,
    Toolset,
    default_registry,
)
from agentcore.testing import MockModel
from agentcore_cli import main
from agentcore_code import code_mode


@dataclass
class Order:
    id: int
    shipped: date | None
    lines: list[tuple[str, float]]


class Part(BaseModel):
    name: str
    parts: list["Part"] = []


def find_orders(status: Literal["open", "paid"], call: ToolContext, limit: int = 10) -> list[Order]:
    """List a customer's
    orders.

    Args:
        limit: The most to list.
    """
    return []


def assemble(part: Part) -> dict[str, int]:
    return {}


def unknown(value) -> "Missing":  # noqa: F821
    return None


def signatures(*tools):
    return code_mode(tools).get("run_code").description.split("\n\n")[-1]


def test_a_signature_has_the_types_the_description_and_the_result():
    assert signatures(find_orders, assemble, Tool(unknown, name="unknown")).splitlines() == [
        "find_orders(status: 'open' | 'paid', limit: int = 10) -> "
        'list[{"id": int, "shipped": str (date) | None, "lines": list[[str, float]]}]'
        "  # List a customer's orders.",
        "  # limit: The most to list.",
        'assemble(part: {"name": str, "parts"?: list}) -> dict[str, int]',
        "unknown()",
    ]


def test_a_servers_odd_schema_still_gives_a_short_signature():
    levels = {
        f"L{level}": {"properties": {name: {"$ref": f"#/$defs/L{level + 1}"} for name in "abcdefghij"}}
        for level in range(9)
    }
    properties = {"any": True, "lost": {"$ref": "other.json"}, "id": {"type": ["String", "null"]}}
    odd = Tool(print, name="odd", parameters={"properties": properties, "required": ["id"]})
    vast = Tool(print, name="vast", parameters={"properties": {"a": {"$ref": "#/$defs/L0"}}, "$defs": levels})
    assert signatures(odd) == "odd(id: str | None, any: Any = ..., lost: Any = ...)"
    assert signatures(vast).startswith("vast(a: {")


def test_hundreds_of_functions_are_found_on_demand(pay, payments):
    reports = [Tool(print, name=f"report_{number}", description="Get a report.") for number in range(500)]
    model = MockModel(
        [
            ToolCall(id="1", name="find_functions", args={"queries": ["zebra"]}),
            ToolCall(id="2", name="find_functions", args={"queries": ["listing of customers", "pay"]}),
            ToolCall(id="3", name="run_code", args={"code": "pay(len(find_orders('open')))"}),
            "Done.",
        ]
    )
    reply = ChatAgent(model, tools=[code_mode([*reports, find_orders, pay])]).chat("Go")
    assert sum(len(each.description) for each in model.requests[0].tools) < 1000
    assert "None of the 502 functions matches" in reply.messages[1].text
    assert reply.messages[3].text == signatures(find_orders, pay)
    assert payments == [0]


def test_it_opens_its_toolsets_and_passes_their_instructions_on(pay):
    events = []
    bank = Toolset([pay], instructions="Pay in euros.", on_close=lambda: events.append("closed"))
    model = MockModel("Hello.")
    with ChatAgent(model, tools=[code_mode(bank)]) as agent:
        agent.chat("Hi")
        assert not events
    assert (events, model.requests[0].messages[0].text) == (["closed"], "Pay in euros.")


def test_its_spec_wraps_another(tmp_path):
    tools = default_registry.tools.build(f"code:sqlite-kv:{tmp_path / 'notes.db'}")
    wrapped = default_registry.tools.build(f"sqlite-kv:{tmp_path / 'notes.db'}")
    assert [each.name for each in tools.get("run_code").callees] == [each.name for each in wrapped]
    with pytest.raises(SpecError, match="wraps the spec of other tools"):
        default_registry.tools.build("code:")


@pytest.mark.parametrize("limit", [{"timeout": 0}, {"timeout": None}, {"max_calls": 1.5}, {"max_memory": -1}])
def test_a_bad_limit_is_named(pay, limit):
    with pytest.raises(SettingError, match=next(iter(limit))):
        code_mode([pay], **limit)


def test_tools_that_scripts_cannot_use_are_refused(pay):
    for tools, cause in [
        ([], "at least one tool"),
        ([code_mode([pay])], "call no others"),
        (Toolset([pay]).override(deferred=True), "search of its own"),
    ]:
        with pytest.raises(ToolDefinitionError, match=cause):
            code_mode(tools)


def test_the_chat_command_gives_one_script_the_tools_of_several_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "prices.py").write_text("def price(count: int) -> int:\n    return 7 * count")
    (tmp_path / "bank.py").write_text(
        "from agentcore import tool\n@tool(approve=True)\ndef wire(amount: int):\n    return f'Sent {amount}'"
    )
    rules = {"^Sent 21$": "It is paid.", "": {"tool": "run_code", "args": {"code": "wire(price(3))"}}}
    (tmp_path / "rules.json").write_text(json.dumps({"rules": rules}))
    chat = ["chat", "-m", "mock:rules.json", "-t", "code:prices.py", "-t", "code:bank.py"]
    chat += ["--db", "chats.db", "--thread", "t"]

    main([*chat, "Pay"])
    waiting = capsys.readouterr().err
    assert 'wire {"amount": 21} needs approval' in waiting
    assert main([*chat, "--approve", waiting.split("--approve ")[1].split()[0]]) == 0
    assert capsys.readouterr().out == "It is paid.\n"
