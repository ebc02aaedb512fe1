"""A shop's support agent: it reads one customer's orders from SQLite, and refunds when a person approves.

    python support_agent.py openai:MODEL say "Refund order 17"
    python support_agent.py openai:MODEL approve        # later, in another process

Its prompt is in support.md. It keeps shop.db and chats.db in the current folder.
"""

import argparse
import getpass
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Annotated

from agentcore import ChatAgent, FromContext, ToolError, load_prompt, tool
from agentcore_sqlite import query, sqlite_tools

SHOP = """
CREATE TABLE IF NOT EXISTS orders (
    id INTEGER PRIMARY KEY, customer INTEGER, item TEXT, price REAL, refunded REAL
);
INSERT OR IGNORE INTO orders VALUES (17, 1, 'teapot', 24.5, 0), (18, 2, 'kettle', 39.0, 0);
"""

Customer = Annotated[int, FromContext("customer")]
"""Whoever is signed in. The model neither sees nor sets this parameter."""


@query("SELECT id, item, price, refunded FROM orders WHERE customer = :customer")
def my_orders(customer: Customer) -> None:
    """List the customer's orders."""


@tool(approve=True)
def refund(order_id: int, amount: float, customer: Customer) -> str:
    """Pay an order back, in part or in full."""
    with closing(sqlite3.connect("shop.db")) as shop, shop:
        update = (
            "UPDATE orders SET refunded = refunded + :amount "
            "WHERE id = :id AND customer = :customer AND :amount > 0 AND refunded + :amount <= price"
        )
        updated = shop.execute(update, {"id": order_id, "amount": amount, "customer": customer})
        if updated.rowcount == 0:
            raise ToolError("There is no such order, or that amount cannot be refunded on it.")
    return f"Refunded {amount:.2f}."


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("action", choices=["say", "approve", "reject"])
    parser.add_argument("text", nargs="?", default="", help="the message, or the reason for a rejection")
    parser.add_argument("--customer", type=int, default=1)
    options = parser.parse_args()
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.executescript(SHOP)

    thread = f"customer-{options.customer}"
    with ChatAgent(
        options.model,
        prompt=load_prompt(Path(__file__).with_name("support.md")),
        tools=[refund, sqlite_tools("shop.db", queries=[my_orders])],
        checkpointer="sqlite:chats.db",
        # The thread records its user, so whoever approves a refund later does so for that customer.
        context_for=lambda user: {"customer": int(user)},
    ) as agent:
        if options.action == "say":
            reply = agent.chat(options.text, thread=thread, user=str(options.customer))
        elif not (waiting := agent.pending(thread)):
            raise SystemExit("Nothing waits for approval.")
        elif options.action == "approve":
            reply = agent.approve(waiting[0], by=getpass.getuser())
        else:
            reply = agent.reject(waiting[0], options.text, by=getpass.getuser())

    if reply.text:
        print(reply.text)
    for approval in reply.pending:
        print(f"Waiting for approval: {approval.name} {approval.args}")


if __name__ == "__main__":
    main()
