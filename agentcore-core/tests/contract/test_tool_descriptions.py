"""Whatever an author writes about a tool reaches the model."""

import dataclasses
import enum
import functools
import json
from typing import Annotated, NamedTuple

import pytest
from pydantic import BaseModel, Field, model_validator
from typing_extensions import Doc, TypeAliasType, TypedDict

from agentcore import FromContext, tool


def notes(schema):
    return {name: details.get("description") for name, details in schema["properties"].items()}


def documented(docstring):
    def add(a: int, b: int, **options): ...

    add.__doc__ = docstring
    return tool(add)


Cents = TypeAliasType("Cents", Annotated[int, "In cents."])


def test_text_in_an_annotation_describes_its_parameter():
    def pay(
        plain: Annotated[int, "In cents."],
        doc: Annotated[int, Doc("In cents.")],
        inside: list[Annotated[int, "In cents."]] | None,
        named: Cents,
        everywhere: Annotated[int, "In cents.", Field(description="The fee.")],
    ):
        """Pay.

        Args:
            plain: In cents.
            everywhere: At most 500.
        """

    assert notes(tool(pay).parameters) == {
        **dict.fromkeys(["plain", "doc", "inside", "named"], "In cents."),
        "everywhere": "The fee. In cents. At most 500.",
    }


@pytest.mark.parametrize(
    ("docstring", "rest"),
    [
        ("Args:\n    a: First.\n    b: Second.\n\nReturns:\n    The sum.", "Returns:\n    The sum."),
        ("Args:\n    a: First.\n    b: Second.\nNever call it twice.", "Never call it twice."),
        ("Args:\n    a: First.\n\n    b:\n        Second.\n\nNote:\n    Slow.", "Note:\n    Slow."),
        ("ARGS:\n    a: First.\nKeyword args:\n    b (int, optional): Second.", ""),
        ("Args: a: First.\n      b: Second.", ""),
        ("Args: a: First.\nArguments: b: Second.", ""),
        ("Args:\n    a: First.\n    b: Second.\n    mode: Third.", "Args:\n    mode: Third."),
        ("Args:\n    a: First.\n    **options: Any.\n    b: Second.", "Args:\n    **options: Any."),
        ("Args:\n    a: First.\n    b: Second.\n\nRaises:\n    No colon", "Raises:\n    No colon"),
        (
            "Parameters\n---\na : int\n    First.\n\nb\n    Second.\n\nReturns\n-------\nint\n    The sum.",
            "Returns\n-------\nint\n    The sum.",
        ),
        (":param a: First.\n:param int b: Second.\n\nNever call it twice.", "Never call it twice."),
        (":param a: First.\n:keyword b: Second.\n:returns: The sum.", ":returns: The sum."),
        (":func:`sum` is faster.\n\n:param a: First.\n:param b: Second.", ":func:`sum` is faster."),
        ("@param a: First.\n@type a: int\n@param b: Second.\n@return: The sum.", "@return: The sum."),
        ("Args:\n    a: First.\n\n:param b: Second.", ""),
    ],
)
def test_notes_move_to_their_parameters_and_the_rest_stays(docstring, rest):
    made = documented(f"Add.\n\n{docstring}")
    assert notes(made.parameters) == {"a": "First.", "b": "Second."}
    assert made.description == f"Add.\n\n{rest}".strip()


@pytest.mark.parametrize(
    "docstring",
    [
        "Add. Args: a: First. b: Second.",
        "Args:\n    a: First.\n    b: Second.",
        "Add.\n\nArgs:\n    a - First.\n    b - Second.",
        "Add.\n\nArgs:\n    - a: First.\n    - b: Second.",
        "Add.\n\nArgs:\n    Both count.\n    a: First.\n    b: Second.",
        "Add.\n\nParameters\n----------\na : First.\nb : Second.",
        "Add.\n\n:param list of int a: First.\n:param b: Second.\n:",
        "Add.\n\n@someone wrote First.\n@param b Second.",
        "Add.\n\nArgs:\n\n:param: First.\n::\n@: Second.",
    ],
)
def test_notes_in_no_known_style_still_reach_the_model(docstring):
    made = documented(docstring)
    shown = made.description + json.dumps(made.parameters)
    assert (shown.count("First."), shown.count("Second.")) == (1, 1)


def test_a_type_in_a_note_is_kept_where_it_tells_more_than_the_signature():
    def plot(x: int, y: int, style: str, width):
        """Plot.

        Parameters
        ----------
        x, y : int
            The place.
        style : {'dot', 'cross'}
            The mark.
        width : float
            In points.
        """

    assert notes(tool(plot).parameters) == {
        "x": "The place.",
        "y": "The place.",
        "style": "The mark. ({'dot', 'cross'})",
        "width": "In points. (float)",
    }


def test_notes_on_hidden_parameters_stay_hidden():
    def orders(shop: str, user: Annotated[str, FromContext("user")], first: int = Field(alias="from")):
        """List orders.

        Args:
            shop: Bound.
            user: Injected.
            first: The oldest.
        """

    made = tool(functools.partial(orders, shop="a"))
    assert (made.description, notes(made.parameters)) == ("List orders.", {"from": "The oldest."})


def test_a_callable_object_is_described_by_its_class_and_its_method():
    class Search:
        """Search the shop."""

        def __call__(self, text: str):
            """Best first.

            Args:
                text: Any words.
            """

    made = tool(Search())
    assert (made.description, notes(made.parameters)) == (
        "Search the shop.\n\nBest first.",
        {"text": "Any words."},
    )


class Base(BaseModel):
    below: int = Field(alias="Below")
    """Below."""


class Model(Base):
    """A thing.

    Attributes:
        listed: Listed.
    """

    listed: int
    annotated: Annotated[int, "Annotated."]

    @model_validator(mode="before")
    @classmethod
    def unchanged(cls, data):
        return data


@dataclasses.dataclass
class Data:
    """A thing.

    Attributes
    ----------
    listed : int
        Listed.
    """

    below: int
    """Below."""
    listed: int
    annotated: Annotated[int, "Annotated."]


class Dict(TypedDict):
    """A thing.

    :param listed: Listed.
    """

    below: int
    """Below."""
    listed: int
    annotated: Annotated[int, "Annotated."]


def definition_of(cls):
    def take(values): ...

    take.__annotations__["values"] = list[cls]
    return tool(take).parameters["$defs"][cls.__name__]


@pytest.mark.parametrize("cls", [Model, Data, Dict])
def test_the_fields_of_a_nested_type_are_described(cls):
    schema = definition_of(cls)
    assert schema["description"] == "A thing."
    assert list(notes(schema).values()) == ["Below.", "Listed.", "Annotated."]


class Speed(enum.Enum):
    """How to send it."""

    SLOW = "slow"
    """By sea."""
    FAST = "fast"


class Point(NamedTuple):
    x: Annotated[int, "From the left."]
    y: int
    """From the top."""


def test_the_members_of_an_enum_or_a_named_tuple_are_described():
    assert definition_of(Speed)["description"] == "How to send it.\nslow: By sea."
    assert definition_of(Point)["description"] == "x: From the left.\ny: From the top."


class Tree(NamedTuple):
    children: "list[Tree]"
    """Left to right."""


def test_a_type_that_holds_itself_is_described_too():
    assert definition_of(Tree)["description"] == "children: Left to right."
