"""Tools for us to serve. As a script, it serves them with someone to approve."""

import signal
import time
from pathlib import Path
from typing import Annotated

from agentcore import Attachment, FromContext, OutcomeUnknownError, ToolContext, ToolError, tool

if __name__ != "__main__":
    print("Noise from an import.")
paid = []


@tool(safe_to_repeat=True)
def echo(value: object) -> object:
    """Return the value."""
    print("Noise from a tool.")
    return value


@tool(approve=True)
def pay(cents: int) -> str:
    """Pay."""
    paid.append(cents)
    return "Paid."


@tool(approve=lambda arguments: arguments["cents"] > 100)
def tip(cents: int) -> str:
    """Tip."""
    return pay(cents)


def payments() -> dict:
    """List the payments."""
    return {"paid": paid}


async def fail(how: str) -> None:
    """Fail."""
    secret = "password hunter2"  # On a line that no traceback quotes.
    raise {
        "expected": ToolError("Out of stock."),
        "unknown": OutcomeUnknownError("The bank did not answer."),
        "timeout": TimeoutError(secret),
        "exit": SystemExit(secret),
    }.get(how, KeyError(secret))


def settle():
    """Pay the invoices."""
    yield "paid invoice 1"
    raise ToolError("Card declined.")


def report(shop: Annotated[str, FromContext("shop")]) -> list:
    """Make a report."""
    return [
        f"{shop}\ud800",
        Attachment.from_bytes(b"\x89PNG.."),
        Attachment.from_bytes(b"%PDF-", name="a b.pdf"),
    ]


@tool(safe_to_repeat=True)
def work(context: ToolContext, until_cancelled: str = "") -> str:
    """Work, and say how far it is."""
    context.progress("starting")
    context.progress("half", 0.5)
    if until_cancelled:
        while not context.is_cancelled:
            time.sleep(0.005)
        Path(until_cancelled).touch()
    return "done"


tools = [echo, pay, tip, payments, fail, settle, report, work]

if __name__ == "__main__":
    from agentcore_mcp import serve

    async def approve(call):
        return {1: True, 2: "yes"}.get(call.args["cents"], False)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    serve(tools, approve=approve)
