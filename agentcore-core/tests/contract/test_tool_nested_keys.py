"""A misspelt key of a nested object is refused, so that a tool never runs on a default in its place."""

from dataclasses import dataclass

import pytest
from pydantic import BaseModel, Field
from typing_extensions import NotRequired, TypedDict

from agentcore import ToolArgumentsError, tool


class Line(BaseModel):
    amount_cents: int = Field(10_000, alias="amountCents")


@dataclass
class Row:
    cents: int = 10_000


class Entry(TypedDict):
    cents: NotRequired[int]


def taking(kind):
    def pay(lines):
        return lines

    pay.__annotations__ = {"lines": list[kind]}
    return tool(pay)


@pytest.mark.parametrize("kind", [Line, Row, Entry])
def test_an_unknown_key_is_refused_as_the_schema_says(kind):
    pay = taking(kind)

    assert pay.parameters["$defs"][kind.__name__]["additionalProperties"] is False
    with pytest.raises(ToolArgumentsError, match=r"lines\.0\.amount_cents"):
        pay.parse({"lines": [{"amount_cents": 300}]})


@pytest.mark.parametrize(("extra", "kept"), [("allow", {"note": "Hi"}), ("ignore", None)])
def test_a_type_that_says_what_to_do_with_other_keys_is_heeded(extra, kept):
    class Open(BaseModel, extra=extra):
        cents: int = 0

    [line] = taking(Open).parse({"lines": [{"note": "Hi"}]})["lines"]

    assert line.model_extra == kept
