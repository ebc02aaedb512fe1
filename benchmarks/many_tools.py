"""Counts the model calls and tokens of one task with 200 tools: as plain tools, searched, and in code mode.

The model is scripted, and never makes a mistake. It reads its requests, and calls only what they have shown
it. Those go through the OpenAI adapter to a server on this machine, and their bodies are what is counted.
Needs `pip install "tokenizers>=1"`.
"""

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any, Literal

import openai
from tokenizers import Tokenizer

from agentcore import ChatAgent, ModelRequest, Tool, ToolCall, Toolset, tool
from agentcore.testing import MockModel, MockServer
from agentcore_code import code_mode
from agentcore_openai import OpenAIModel
from agentcore_skills import tool_search

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASK = "Refund each of customer 7's orders that was delivered more than five days late."
ORDERS = 30
RECORDS = """account address booking campaign carrier category comment contract coupon customer department
device discount document employee event expense invoice lead location meeting note order parcel payment plan
product project quote report return review shipment subscription supplier task ticket user voucher
warehouse"""
QUERIES = {
    "list_orders": "list orders of customer",
    "track_delivery": "delivery late",
    "refund": "refund order",
}
"""What the scripted model searches for, by the tool that it needs."""
SCRIPT = """\
import asyncio
orders = list_orders(7)
deliveries = await asyncio.gather(*[track_delivery(order["id"]) for order in orders])
[refund(order["id"], order["total"]) for order, delivery in zip(orders, deliveries) \
if delivery["days_late"] > 5]
"""


@dataclass
class Order:
    id: int
    placed: str
    status: str
    total: float
    items: list[str]


@dataclass
class Delivery:
    order_id: int
    carrier: str
    days_late: int
    scans: list[str]


class Shop:
    """The three tools that the task needs, among 197 that it does not."""

    def __init__(self) -> None:
        draw = random.Random(0)
        ids = range(1000, 1000 + ORDERS)
        items = ["Desk lamp", "USB cable"]
        scans = ["Left the warehouse", "Arrived at the depot", "Delivered"]
        self._orders = [Order(id, "2026-11-02", "delivered", draw.randint(10, 200), items) for id in ids]
        self._deliveries = {id: Delivery(id, "Parcelways", draw.randint(0, 6), scans) for id in ids}
        self.late = [id for id in ids if self._deliveries[id].days_late > 5]
        self.refunded: list[int] = []

    def list_orders(self, customer_id: int) -> list[Order]:
        """List a customer's orders."""
        return self._orders

    def track_delivery(self, order_id: int) -> Delivery:
        """Get an order's delivery, with how many days late it was."""
        return self._deliveries[order_id]

    def refund(self, order_id: int, amount: float) -> str:
        """Refund an order."""
        self.refunded.append(order_id)
        return f"Refunded {amount} for order {order_id}."

    def tools(self) -> Toolset:
        kinds = product(RECORDS.split(), ["get", "create", "update", "archive", "export"])
        others = [other_tool(verb, record) for record, verb in islice(kinds, 197)]
        return Toolset([*others, self.list_orders, self.track_delivery, self.refund])


def other_tool(verb: str, record: str) -> Tool:
    def function(id: int, fields: list[str] | None = None, view: Literal["short", "full"] = "short") -> str:
        """Stands in for a tool of a business's API.

        Args:
            id: The id of the record.
            fields: The fields to include. By default, all.
        """
        raise AssertionError("The task does not need this tool.")

    return tool(function, name=f"{verb}_{record}", description=f"{verb.title()} a {record} of the company.")


def results_in(request: ModelRequest) -> list[list[str]]:
    """The results of each of the model's replies so far."""
    rounds: list[list[str]] = []
    for message in request.messages:
        if message.role == "assistant":
            rounds.append([])
        elif message.role == "tool":
            rounds[-1].append(message.text)
    return rounds


Calls = list[tuple[str, dict[str, Any]]]


def call_plainly(rounds: Sequence[list[str]]) -> Calls:
    """The next calls of a model that makes all that it can in parallel."""
    if not rounds:
        return [("list_orders", {"customer_id": 7})]
    orders = json.loads(rounds[0][0])
    if len(rounds) == 1:
        return [("track_delivery", {"order_id": order["id"]}) for order in orders]
    late = [order for order, text in zip(orders, rounds[1], strict=True) if json.loads(text)["days_late"] > 5]
    refunds: Calls = [("refund", {"order_id": order["id"], "amount": order["total"]}) for order in late]
    return refunds if len(rounds) == 2 else []


def search_first(rounds: Sequence[list[str]]) -> Calls:
    if not rounds:
        return [("search_tools", {"query": query}) for query in QUERIES.values()]
    assert all(f'"name":"{name}"' in "".join(rounds[0]) for name in QUERIES)
    return [("call_tool", {"name": name, "arguments": args}) for name, args in call_plainly(rounds[1:])]


def write_script(rounds: Sequence[list[str]]) -> Calls:
    if not rounds:
        return [("find_functions", {"queries": list(QUERIES.values())})]
    assert all(f"{name}(" in rounds[0][0] for name in QUERIES)
    return [("run_code", {"code": SCRIPT})] if len(rounds) == 1 else []


def run(offer: Callable[[Toolset], Toolset], decide: Callable[..., Calls]) -> tuple[list[str], list[str]]:
    """Do the task, and return the body of each request and the text of each reply."""
    shop = Shop()
    bodies: list[str] = []
    replies: list[str] = []

    def reply(request: ModelRequest) -> Any:
        rounds = results_in(request)
        calls = decide(rounds)
        answer = f"I have refunded {len(shop.late)} orders."
        replies.append("".join(name + json.dumps(args) for name, args in calls) or answer)
        numbered = enumerate(calls)
        return [ToolCall(id=f"call_{len(rounds)}_{at}", name=n, args=a) for at, (n, a) in numbered] or answer

    hooks = {"request": [lambda request: bodies.append(request.read().decode())]}
    with MockServer(MockModel(reply)) as server, openai.DefaultHttpxClient(event_hooks=hooks) as http:
        client = openai.OpenAI(base_url=server.url, api_key="none", http_client=http)
        ChatAgent(OpenAIModel("scripted", client=client), tools=[offer(shop.tools())]).chat(TASK)
    assert shop.late and sorted(shop.refunded) == shop.late
    return bodies, replies


def main() -> None:
    tokenizer = Tokenizer.from_pretrained(TOKENIZER).compile()
    print("| Tools | Model calls | Input tokens | Largest request | Output tokens |\n|---|--:|--:|--:|--:|")
    ways: list[tuple[str, Callable[[Toolset], Toolset], Callable[..., Calls]]] = [
        ("Plain", Toolset, call_plainly),
        ("Tool search", tool_search, search_first),
        ("Code mode", code_mode, write_script),
    ]
    for name, offer, decide in ways:
        bodies, replies = run(offer, decide)
        inputs = [len(tokenizer.encode(body).ids) for body in bodies]
        output = sum(len(tokenizer.encode(text).ids) for text in replies)
        print(f"| {name} | {len(bodies)} | {sum(inputs):,} | {max(inputs):,} | {output:,} |")


if __name__ == "__main__":
    main()
