"""A shop's agents and graphs, which run on release 0.1.0 and on every later one.

That release ran `python first_release.py JOURNAL GOVERNANCE` to write fixtures/unfinished-v1.db with
governance-v1.db, and the PostgreSQL database of which unfinished-v1.sql is the dump.
"""

import multiprocessing
import os
import sys
from contextlib import ExitStack
from typing import Annotated, TypedDict

from agentcore import ChatAgent, FromContext, ToolCall, tool
from agentcore.graph import START, StateGraph
from agentcore.testing import MockModel
from agentcore.types import interrupt
from agentcore_governance import ControlPlane, Operation, govern

ANN = {"customer": "ann"}


class Order(TypedDict, total=False):
    amount: int
    receipt: str
    address: str


def on(thread):
    return {"configurable": {"thread_id": thread}}


def clerk(request):
    """Refunds the amounts in the user's message one after another, and then lists the results."""
    start = max(place for place, message in enumerate(request.messages) if message.role == "user")
    amounts = request.messages[start].text.split()
    results = [message.text for message in request.messages[start:] if message.role == "tool"]
    if len(results) == len(amounts):
        return " ".join(results)
    call_id = f"call-{len(request.messages)}"
    return ToolCall(id=call_id, name="refund", args={"amount": int(amounts[len(results)])})


def receptionist(request):
    """Passes the user's message to the inner agent, and its answer back."""
    last = request.messages[-1]
    if last.role == "tool":
        return last.text
    return ToolCall(id=f"ask-{len(request.messages)}", name="billing", args={"request": last.text})


class Shop(ExitStack):
    """Refunds of 100 or more need approval. The process dies when the bank has paid `fatal_amount`."""

    def __init__(self, journal, governance, fatal_amount=None):
        super().__init__()
        self.journal, self.governance = journal, governance
        self.fatal_amount = fatal_amount
        self.paid = []

    def pay(self, amount):
        self.paid.append(amount)
        if amount == self.fatal_amount:
            os._exit(0)
        return f"Paid {amount}."

    def refund_tool(self, **options):
        @tool(**options)
        def refund(amount: int, customer: Annotated[str, FromContext("customer")]) -> str:
            """Pay an amount back."""
            assert customer == "ann"
            return self.pay(amount)

        return refund

    def billing(self, **options):
        refund = self.refund_tool(approve=lambda args: args["amount"] >= 100)
        return ChatAgent(MockModel(clerk), tools=[refund], name="billing", description="Refunds.", **options)

    def agent(self):
        return self.enter_context(self.billing(checkpointer=self.journal))

    def outer_agent(self):
        tools = [self.billing().as_tool()]
        return self.enter_context(ChatAgent(MockModel(receptionist), tools=tools, checkpointer=self.journal))

    def client(self, identity):
        plane = self.enter_context(ControlPlane(self.governance))
        admin = plane.client("acme", plane.admin_token("acme"))
        return admin if identity == "admin" else plane.client("acme", admin.issue_token(identity).secret)

    def governed_agent(self):
        requester, worker = self.client("agent"), self.client("worker")
        tools = govern(self.refund_tool(), requester, "payments", worker=worker, forward=["customer"])
        return self.enter_context(ChatAgent(MockModel(clerk), tools=tools, checkpointer=self.journal))

    def graph(self):
        """Its subgraph pays, and then asks for an address in the same node."""

        def checkout(state, runtime):
            receipt = runtime.effect("pay", lambda: self.pay(state["amount"]))
            return {"receipt": receipt, "address": interrupt("Where to?")}

        subgraph = StateGraph(Order).add_node(checkout).add_edge(START, "checkout").compile()
        graph = StateGraph(Order).add_node("order", subgraph).add_edge(START, "order").compile(self.journal)
        self.callback(graph.checkpointer.close)
        return graph


def set_up_governance(shop):
    admin = shop.client("admin")
    for identity, role in [("agent", "requester"), ("ada", "reviewer"), ("worker", "worker")]:
        admin.set_identity(identity, [role])
    admin.register_capability("payments", {"refund": Operation.of(shop.refund_tool())})
    admin.approve_capability("payments")
    admin.set_policy("refunds", "allow", "payments/refund")
    admin.set_policy("large", "escalate", "payments/*", when={"properties": {"amount": {"minimum": 100}}})
    admin.set_budget("launch", 50, "payments/*")


STEPS = [
    set_up_governance,
    lambda shop: shop.agent().chat("5 500", thread="approval", context=ANN),
    lambda shop: shop.outer_agent().chat("5 500", thread="inner approval", context=ANN),
    lambda shop: shop.governed_agent().chat("5 500", thread="escalated", context=ANN),
    lambda shop: shop.graph().invoke({"amount": 5}, on("paused subgraph")),
    lambda shop: shop.agent().chat("5 13", thread="cut off", context=ANN),
    lambda shop: shop.outer_agent().chat("5 13", thread="inner cut off", context=ANN),
    lambda shop: shop.governed_agent().chat("13", thread="governed cut off", context=ANN),
    lambda shop: shop.graph().invoke({"amount": 13}, on("subgraph cut off")),
]


def take_step(number, journal, governance):
    with Shop(journal, governance, fatal_amount=13) as shop:
        STEPS[number](shop)


if __name__ == "__main__":
    for number in range(len(STEPS)):
        process = multiprocessing.Process(target=take_step, args=(number, *sys.argv[1:]))
        process.start()
        process.join()
        assert process.exitcode == 0
