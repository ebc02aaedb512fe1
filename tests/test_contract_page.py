"""docs/contract.md leaves out nothing that the contract has."""

import dataclasses
import re
from pathlib import Path
from typing import get_args

import pytest

import agentcore

PAGE = (Path(__file__).parent.parent / "docs/contract.md").read_text(encoding="utf-8")
PROSE = re.sub(r"```.*?```", "", PAGE, flags=re.S)
CONTRACT = {
    name: value
    for name in agentcore.__all__
    if getattr(value := getattr(agentcore, name), "__module__", "").startswith("agentcore._contract")
}


def fields(*classes):
    names = {field.name for each in classes for field in dataclasses.fields(each)}
    return {name for name in names if not name.startswith("_")}


def members(*classes):
    names = {name for each in classes for name in (*vars(each), *vars(each).get("__annotations__", ()))}
    return {name for name in names if not name.startswith("_")}


def section(heading):
    return re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", PROSE, re.M | re.S)[1]


def names_in(text):
    return {word for code in re.findall(r"`([^`]+)`", text) for word in re.findall(r"\w+", code)}


ROWS = {
    "Requests": fields(agentcore.ModelRequest),
    "Chunks": {each.__name__ for each in get_args(agentcore.Chunk)}
    | fields(agentcore.Usage, agentcore.Source),
    "Capabilities": fields(agentcore.Capabilities),
    "Settings": set(agentcore.ModelSettings.__annotations__),
    "Errors": {name for name in CONTRACT if name.endswith("Error")} - {"AgentCoreError"},
    "Messages": fields(agentcore.Message),
    "Attachments": members(agentcore.Attachment) - {"to_dict"},
    "Tools": fields(agentcore.Tool) - {"is_async"},
    "The tool's context": members(agentcore.ToolContext),
    "Toolsets": members(agentcore.Toolset),
    "Embedders": members(agentcore.Embedder),
    "Observers": fields(agentcore.Invocation),
    "The registry": {name for name in vars(agentcore.Registry()) if name[0] != "_"} | members(agentcore.Kind),
}


@pytest.mark.parametrize("heading", ROWS)
def test_each_has_a_row_in_its_table(heading):
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", section(heading), re.M))
    assert ROWS[heading] and ROWS[heading] - names_in(first_cells) == set()


def test_every_other_public_name_is_mentioned():
    others = members(agentcore.Model, agentcore.ModelError, agentcore.Tool, agentcore.Registry)
    others |= fields(agentcore.ToolCall, agentcore.ToolProgress, agentcore.PluginReport)
    assert {*CONTRACT, *others} - names_in(PROSE) == set()


def test_it_gives_the_version():
    assert f"`CONTRACT_VERSION` is {agentcore.CONTRACT_VERSION}." in section("The version")
