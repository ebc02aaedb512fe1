"""The contract's page and the API pages together leave out nothing that the contract has."""

import dataclasses
import re
from pathlib import Path
from typing import get_args

import griffe
import pytest

import agentcore

CHECKOUT = Path(__file__).parent.parent
PAGE = (CHECKOUT / "docs/reference/contract.md").read_text(encoding="utf-8")
PROSE = re.sub(r"```.*?```", "", PAGE, flags=re.S)
CONTRACT = {
    name: value
    for name in agentcore.__all__
    if getattr(value := getattr(agentcore, name), "__module__", "").startswith("agentcore._contract")
}
ROWS = {
    "Chunks": {each.__name__ for each in get_args(agentcore.Chunk)},
    "Errors": {
        name
        for name, value in CONTRACT.items()
        if isinstance(value, type) and issubclass(value, agentcore.ModelError)
    },
    "The registry": {name for name in vars(agentcore.Registry()) if not name.startswith("_")},
}


def section(heading):
    return re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", PROSE, re.M | re.S)[1]


def names_in(text):
    return {word for code in re.findall(r"`([^`]+)`", text) for word in re.findall(r"\w+", code)}


@pytest.mark.parametrize("heading", ROWS)
def test_each_has_a_row_in_its_table(heading):
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", section(heading), re.M))
    assert ROWS[heading] and ROWS[heading] - names_in(first_cells) == set()


def test_every_public_name_is_mentioned():
    assert set(CONTRACT) - names_in(PROSE) == set()


def test_each_field_has_a_docstring_unless_it_is_the_only_one():
    source = griffe.load("agentcore._contract", search_paths=[CHECKOUT / "agentcore-core/src"]).package
    fields = [
        source.modules_collection[f"{value.__module__}.{name}.{field.name}"]
        for name, value in CONTRACT.items()
        if dataclasses.is_dataclass(value) and len(dataclasses.fields(value)) > 1
        for field in dataclasses.fields(value)
        if not field.name.startswith("_")
    ]
    assert fields and [field.path for field in fields if not field.docstring] == []


def test_it_gives_the_version():
    assert f"`CONTRACT_VERSION` is {agentcore.CONTRACT_VERSION}." in section("The version")
