"""Stored values as data that JSON can hold."""

import enum
import json
from collections import deque
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

import pydantic
import pytest

from agentcore import Message, as_plain_data
from agentcore.checkpoint import StoredObject


class Color(str, enum.Enum):
    RED = "r"


class Point(NamedTuple):
    x: int


@dataclass
class Order:
    color: Color


class Customer(pydantic.BaseModel):
    home: Point


@pytest.mark.parametrize(
    ("value", "plain", "with_names"),
    [
        (Color.RED, "RED", "Color.RED"),
        (Order(Color.RED), {"color": "RED"}, {"Order": {"color": "Color.RED"}}),
        (Customer(home=Point(1)), {"home": {"x": 1}}, {"Customer": {"home": {"Point": {"x": 1}}}}),
        (StoredObject("shop:Cart", (1,)), {"class": "shop:Cart", "data": [1]}, {"shop:Cart": [1]}),
    ],
)
def test_an_object_becomes_its_fields_with_or_without_its_classs_name(value, plain, with_names):
    assert as_plain_data([value]) == [plain]
    assert as_plain_data([value], class_names=True) == [with_names]


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        ((None, True, 1.5, "a"), [None, True, 1.5, "a"]),
        ({(1, 2): deque([{"b", "a"}])}, {"(1, 2)": [["a", "b"]]}),
        (float("nan"), "nan"),
        pytest.param(16**5000, "0x1" + "0" * 5000, id="a huge integer"),
        (datetime(2030, 1, 2, 3, 4), "2030-01-02T03:04:00"),
        (Decimal("9.50"), "9.50"),
        (KeyError("order"), "KeyError('order')"),
        (Message("user", "Hi"), Message("user", "Hi").to_dict()),
    ],
)
def test_any_other_value_becomes_strict_json(value, plain):
    assert json.loads(json.dumps(as_plain_data(value), allow_nan=False)) == plain
