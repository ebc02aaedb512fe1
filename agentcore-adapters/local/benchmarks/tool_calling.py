"""Scores a model on 24 tasks with tools, each a new chat with a ChatAgent.

python agentcore-adapters/local/benchmarks/tool_calling.py [SOURCE] [--reasoning-effort high]

A task is passed if the model makes exactly the expected calls, and then gives an answer that holds the
expected fact. The tasks and what they expect are model-written.
"""

import argparse
import re
import resource
import time
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from agentcore import AgentCoreError, Budget, ChatAgent, Reply, Tool, ToolCall, tool
from agentcore_local import LocalModel

PROMPT = "You are a shop's assistant. Use a tool when you need one. Answer in one short sentence."
ORDERS = {
    17: {"item": "kettle", "total": 34.5, "status": "shipped", "city": "Porto"},
    52: {"item": "lamp", "total": 80, "status": "delayed", "city": "Oslo"},
    308: {"item": "chair", "total": 129, "status": "delivered", "city": "Lima"},
}


@tool
def get_weather(city: str) -> str:
    """Get today's weather in a city."""
    return {"Porto": "fog, 14 C", "Oslo": "snow, -6 C", "Lima": "windy, 23 C"}.get(city, "hail, 9 C")


@tool
def get_order(order_id: int) -> object:
    """Get an order's item, total, status and destination city."""
    return ORDERS.get(order_id, "There is no such order.")


@tool
def find_customer(email: str) -> object:
    """Get a customer's name and the id of their last order."""
    return {"name": "Mia Holt", "last_order_id": 52} if email == "mia@example.com" else "Nobody was found."


@tool
def refund(order_id: int, amount: float) -> str:
    """Pay back an amount on an order."""
    return "Refunded. The receipt is R-7741."


@tool
def convert(amount: float, source: Literal["USD", "EUR", "GBP"], target: Literal["USD", "EUR", "GBP"]) -> str:
    """Convert money from one currency to another."""
    dollars = {"USD": 1, "EUR": 1.16, "GBP": 1.32}
    return f"{amount * dollars[source] / dollars[target]:.2f} {target}"


def call(called: Tool, **args: object) -> ToolCall:
    return ToolCall(id="", name=called.name, args=args)


@dataclass(frozen=True)
class Task:
    question: str
    calls: list[ToolCall]
    answer: str
    """A pattern that the answer must hold."""

    def has_right_calls(self, reply: Reply[str]) -> bool:
        made = [(each.name, each.args) for message in reply.messages for each in message.tool_calls]
        return len(made) == len(self.calls) and all((each.name, each.args) in made for each in self.calls)

    def has_right_answer(self, reply: Reply[str]) -> bool:
        is_call_as_text = '"arguments"' in reply.text
        return not is_call_as_text and bool(re.search(self.answer, reply.text, re.IGNORECASE))


TASKS = {
    "the right tool": [
        Task("What is the weather in Porto?", [call(get_weather, city="Porto")], "fog|14"),
        Task("Where is my order 52?", [call(get_order, order_id=52)], "delayed|Oslo"),
        Task("Who has the address mia@example.com?", [call(find_customer, email="mia@example.com")], "Holt"),
        Task("Do I need a warm coat in Oslo today?", [call(get_weather, city="Oslo")], "snow|-6|yes"),
        Task("¿Qué tiempo hace hoy en Lima?", [call(get_weather, city="Lima")], "23|vient|vento|wind"),
    ],
    "the right arguments": [
        Task("Refund 12.50 on order 17.", [call(refund, order_id=17, amount=12.5)], "refunded|R-7741"),
        Task("On order 308, pay back forty.", [call(refund, order_id=308, amount=40)], "refunded|R-7741"),
        Task("What is 50 euros in dollars?", [call(convert, amount=50, source="EUR", target="USD")], "58"),
        Task(
            "How many pounds do I get for $66?", [call(convert, amount=66, source="USD", target="GBP")], "50"
        ),
        Task("Look up order 71. Sorry, I mean 17.", [call(get_order, order_id=17)], "kettle|shipped"),
    ],
    "no call": [
        Task("Hello!", [], "hello|hi|help|assist"),
        Task("What is the capital of France?", [], "Paris"),
        Task("Translate 'thank you' into Spanish.", [], "gracias"),
        Task("What does the word 'refund' mean?", [], "money|pay|return"),
        Task("I want a refund.", [], "order|amount"),
    ],
    "two calls": [
        Task(
            "What is the weather in Porto and in Oslo?",
            [call(get_weather, city="Porto"), call(get_weather, city="Oslo")],
            "(fog|14).*(snow|-6)",
        ),
        Task(
            "What is the status of the last order of mia@example.com?",
            [call(find_customer, email="mia@example.com"), call(get_order, order_id=52)],
            "delayed",
        ),
        Task(
            "Look up order 308, and then refund its whole total.",
            [call(get_order, order_id=308), call(refund, order_id=308, amount=129)],
            "refunded|R-7741",
        ),
        Task(
            "What is the weather in the city that order 17 goes to?",
            [call(get_order, order_id=17), call(get_weather, city="Porto")],
            "fog|14",
        ),
    ],
    "using the result": [
        Task("What did I buy in order 308?", [call(get_order, order_id=308)], "chair"),
        Task("How much did order 17 cost?", [call(get_order, order_id=17)], r"34\.5"),
        Task("Has order 52 been delivered?", [call(get_order, order_id=52)], r"\bno\b|\bnot\b|delayed"),
        Task("What is the status of order 999?", [call(get_order, order_id=999)], r"\bno\b|\bnot\b|n't"),
        Task(
            "Refund 5 on order 52, and give me the receipt.", [call(refund, order_id=52, amount=5)], "R-7741"
        ),
    ],
}


def attempt(agent: ChatAgent[str], task: Task) -> Counter[str]:
    """Run one task, print what the model did, and return what counts towards the totals."""
    try:
        reply = agent.chat(task.question)
    except AgentCoreError as error:
        print(f"FAIL {task.question}\n     {error}", flush=True)
        return Counter()
    has_right_calls = task.has_right_calls(reply)
    has_passed = has_right_calls and task.has_right_answer(reply)
    print("pass" if has_passed else "FAIL", task.question)
    for message in reply.messages:
        for each in message.tool_calls:
            print(f"     {each.name}({dict(each.args)})")
    print(f"     {reply.text!r}", flush=True)
    return Counter(passed=int(has_passed), right_calls=int(has_right_calls))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="")
    parser.add_argument("--reasoning-effort")
    options = parser.parse_args()

    model = LocalModel(options.source, threads=1, temperature=0, reasoning_effort=options.reasoning_effort)
    model.load()
    tools = [get_weather, get_order, find_customer, refund, convert]
    agent = ChatAgent(model, prompt=PROMPT, tools=tools, budget=Budget(steps=4))
    started = time.process_time()
    totals: Counter[str] = Counter()
    for kind, tasks in TASKS.items():
        counts = sum((attempt(agent, task) for task in tasks), Counter[str]())
        print(f"== {kind}: {counts['passed']} of {len(tasks)}", flush=True)
        totals += counts

    count = sum(map(len, TASKS.values()))
    print(
        f"== {model.name} passed {totals['passed']} of {count}, with right calls in {totals['right_calls']}"
    )
    print(f"== {(time.process_time() - started) / count:.0f} s of CPU a task")
    print(f"== Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
