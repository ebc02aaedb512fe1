"""A shop's support agent: it reads orders from SQLite, and refunds one when a person approves.

    python support_agent.py openai:MODEL say "Refund order 17"
    python support_agent.py openai:MODEL approve        # later, in another process

It keeps shop.db and chats.db in the current folder.
"""

import argparse
import getpass
import sqlite3
from contextlib import closing

from agentcore import ChatAgent, ChatPromptTemplate, ToolError, tool

SHOP = """
CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, item TEXT, price REAL, refunded REAL);
INSERT OR IGNORE INTO orders VALUES (17, 'teapot', 24.5, 0), (18, 'kettle', 39.0, 0);
"""


@tool(approve=True)
def refund(order_id: int, amount: float) -> str:
    """Pay an order back, in part or in full."""
    with closing(sqlite3.connect("shop.db")) as shop, shop:
        update = (
            "UPDATE orders SET refunded = refunded + :amount "
            "WHERE id = :id AND :amount > 0 AND refunded + :amount <= price"
        )
        if not shop.execute(update, {"id": order_id, "amount": amount}).rowcount:
            raise ToolError("There is no such order, or that amount cannot be refunded on it.")
    return f"Refunded {amount:.2f}."


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("action", choices=["say", "approve", "reject"])
    parser.add_argument("text", nargs="?", default="", help="the message, or the reason for a rejection")
    options = parser.parse_args()
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.executescript(SHOP)

    with ChatAgent(
        options.model,
        prompt=ChatPromptTemplate.from_messages([("system", "You help the customers of {shop}.")]),
        tools=[refund, "sqlite:shop.db"],
        checkpointer="sqlite:chats.db",
    ) as agent:
        if options.action == "say":
            reply = agent.chat(options.text, thread="t1", variables={"shop": "Acme"})
        elif not (waiting := agent.pending("t1")):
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
