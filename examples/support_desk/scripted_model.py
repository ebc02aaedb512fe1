"""A stand-in for a model, so that the desk works without a key."""

import json
import re

from agentcore import ModelRequest, ToolCall
from agentcore.testing import MockModel

WELCOME = (
    "Welcome to the tea shop. I am a scripted model, and I write slowly, so you have time to reload this "
    "page, to send another message, or to kill the server and start it again. You can ask me about your "
    "orders, or for a refund with the order's number."
)


def scripted_model(seconds_per_word: float = 0.1) -> MockModel:
    """Make the model. The first pattern that is found in the last message picks its reply."""
    rules = {
        # Notices.
        "Ask whether the refund": "Hello again. Has your refund arrived?",
        "was rejected": "I am sorry, but our reviewer has declined that refund.",
        # The tools' results.
        r"^\[": _list_orders,
        "waits for a reviewer": "I have asked a reviewer to approve that, and I will tell you what they say.",
        r"(?s).Refunded \$|refunded already": "That order has been refunded already.",
        r"^Refunded \$": lambda request: f"Good news: it is approved. {request.messages[-1].text}",
        "has no order": "I cannot find that order among yours.",
        "outcome is unknown": "I cannot tell whether that refund went through. We will have to check.",
        # The customer's messages.
        r"(?is)^(?=.*refund)(?=.*\d)": _ask_for_refund,
        "(?i)order|refund": ToolCall(id="", name="my_orders"),
        "(?i)thank|yes": "Glad to help.",
        "": WELCOME,
    }
    return MockModel(rules, delay=seconds_per_word)


def _list_orders(request: ModelRequest) -> str:
    orders = [f"{order['id']} ({order['item']})" for order in json.loads(request.messages[-1].text)]
    return f"Your orders: {', '.join(orders)}."


def _ask_for_refund(request: ModelRequest) -> ToolCall:
    text = request.messages[-1].text
    order_id = int(re.findall(r"\d{1,9}", text)[0])
    return ToolCall(id="", name="refund", args={"order_id": order_id, "reason": text})
