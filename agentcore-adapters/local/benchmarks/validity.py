"""Counts the tool calls and structured replies that fit their schemas, out of a fixed set of requests.

python agentcore-adapters/local/benchmarks/validity.py [SOURCE]
"""

import datetime
import json
import sys
from typing import Annotated, Any, Literal

import jsonschema
from pydantic import BaseModel, Field

from agentcore import Message, ModelError, ToolCall, tool
from agentcore_local import LocalModel


class Item(BaseModel):
    name: str
    quantity: int = Field(ge=1, le=99)


@tool
def get_weather(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> None:
    """Get the weather in a city."""


@tool
def refund(order_id: Annotated[str, Field(pattern=r"^[A-Z]-\d{3}$")], amount: float) -> None:
    """Pay an order back."""


@tool
def buy(items: list[Item]) -> None:
    """Buy things."""


class Person(BaseModel):
    name: str
    age: int
    city: str | None


class Review(BaseModel):
    sentiment: Literal["positive", "negative", "neutral"]
    confidence: float = Field(ge=0, le=1)


class Event(BaseModel):
    title: str
    day: datetime.date
    guests: list[str]


class Basket(BaseModel):
    items: list[Item]


TOOLS = {each.name: each for each in (get_weather, refund, buy)}
CALLS = [
    ("What is the weather in Rome?", "get_weather"),
    ("Is it raining in Tokyo?", "get_weather"),
    ("How hot is Chicago, in fahrenheit?", "get_weather"),
    ("Tell me the weather for São Paulo.", "get_weather"),
    ("Refund 25 dollars on order A-123.", "refund"),
    ("Order B-907 arrived broken. Pay back 12.50.", "refund"),
    ("I want my 300 euros back for order K-555.", "refund"),
    ("Please refund order Z-001: 8 dollars.", "refund"),
    ("Buy 3 apples.", "buy"),
    ("Buy 2 pens and 5 notebooks.", "buy"),
    ("Get me a dozen eggs.", "buy"),
    ("I need to buy one lamp.", "buy"),
]
OUTPUTS: list[tuple[str, type[BaseModel]]] = [
    ("Ana is 31 and lives in Lima.", Person),
    ("Bob just turned 64.", Person),
    ("Invent a person.", Person),
    ("Review: I love this phone!", Review),
    ("Review: It broke after a day.", Review),
    ("Review: It is a chair.", Review),
    ("Lunch with Mia and Tom on 3 May 2027.", Event),
    ("The launch is on 2027-01-15. Invite Lee.", Event),
    ("Invent a party.", Event),
    ("3 apples and 2 pears", Basket),
    ("One kettle", Basket),
    ("List what I need to make pancakes.", Basket),
]


def example(question: str, name: str, **args: Any) -> list[Message]:
    return [
        Message("user", question),
        Message("assistant", tool_calls=[ToolCall(id=name, name=name, args=args)]),
        Message("tool", "Done.", tool_call_id=name),
        Message("assistant", "Done."),
    ]


# Without these, the smallest models never choose to call a tool.
EXAMPLES = [
    *example("What is the weather in Oslo?", "get_weather", city="Oslo"),
    *example("Refund 5 dollars on order C-246.", "refund", order_id="C-246", amount=5),
    *example("Buy 4 lemons.", "buy", items=[{"name": "lemon", "quantity": 4}]),
]


def bounded(schema: dict[str, Any]) -> Any:
    return json.loads(json.dumps(schema).replace('"type": "array"', '"type": "array", "maxItems": 8'))


def fits(value: object, schema: Any) -> bool:
    return jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker()).is_valid(value)


def outcome(model: LocalModel, prompt: Any, **settings: Any) -> str:
    try:
        reply = model.invoke(prompt, **settings)
    except ModelError as error:
        return type(error).__name__
    if reply.tool_calls:
        is_valid = all(
            c.invalid_args is None and fits(c.args, TOOLS[c.name].parameters) for c in reply.tool_calls
        )
        return "valid call" if is_valid else "invalid call"
    if "output_schema" not in settings:
        return "no call"
    if reply.status == "incomplete":
        return "incomplete"
    return "valid JSON" if fits(json.loads(reply.text), settings["output_schema"]) else "invalid JSON"


def main(source: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    model = LocalModel(source, seed=0, max_tokens=300, max_retries=0)
    tools = list(TOOLS.values())
    outputs = [(text, {"output_schema": kind.model_json_schema()}) for text, kind in OUTPUTS]
    groups: dict[str, list[tuple[Any, dict[str, Any]]]] = {
        "required": [(text, {"tools": tools, "tool_choice": "required"}) for text, _ in CALLS],
        "named tool": [(text, {"tools": tools, "tool_choice": name}) for text, name in CALLS],
        "auto, after examples": [([*EXAMPLES, text], {"tools": tools}) for text, _ in CALLS],
        "output schema": outputs,
        "output schema and tools": [(text, {**settings, "tools": tools}) for text, settings in outputs],
        "the same, lists of at most 8": [
            (text, {"output_schema": bounded(settings["output_schema"]), "tools": tools})
            for text, settings in outputs
        ],
    }
    for name, requests in groups.items():
        outcomes = [outcome(model, prompt, **settings) for prompt, settings in requests]
        print(f"{name}:", ", ".join(f"{outcomes.count(each)} {each}" for each in sorted(set(outcomes))))


if __name__ == "__main__":
    main(*sys.argv[1:])
