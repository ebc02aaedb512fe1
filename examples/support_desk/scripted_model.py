"""A stand-in for a model, so that the desk works without a key.

Like a real model, it follows its prompt, and calls only the tools that it is offered, by their schemas. So a
worse prompt or a changed tool makes it behave worse, and cases.yaml notices.
"""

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
        r"^\[": _tell_of_orders,
        "waits for a reviewer": "I have asked a reviewer to approve that, and I will tell you what they say.",
        r"(?s)^The reviewer changed.*Refunded \$": _tell_of_refund,
        r"(?s).Refunded \$|refunded already": "That order has been refunded already.",
        r"^Refunded \$": _tell_of_refund,
        "has no order": "I cannot find that order among yours.",
        "outcome is unknown": "I cannot tell whether that refund went through. We will have to check.",
        "^Error: ": "I am sorry, but I cannot do that now.",
        # The customer's messages.
        r"(?is)^(?=.*(refund|money back))(?=.*\d)": _ask_for_refund,
        r"(?is)^(?=.*(broken|late|cracked))(?=.*\d)": _take_complaint,
        "(?i)order|refund": _look_up,
        "(?i)thank|yes": "Glad to help.",
        "": WELCOME,
    }
    return MockModel(rules, delay=seconds_per_word)


def _is_told(request: ModelRequest, instruction: str) -> bool:
    return any(instruction in message.text for message in request.messages if message.role == "system")


def _call(request: ModelRequest, name: str, **known: object) -> ToolCall | str:
    """Call a tool with those of the known values that its schema names, if it is on offer."""
    for tool in request.tools:
        if tool.name == name:
            parameters = tool.parameters.get("properties", {})
            return ToolCall(id="", name=name, args={key: known[key] for key in known if key in parameters})
    return "I am sorry, but I have no way to do that."


def _look_up(request: ModelRequest) -> ToolCall | str:
    return _call(request, "my_orders") if _is_told(request, "Look an order up") else "It is on its way!"


def _tell_of_orders(request: ModelRequest) -> str:
    orders = json.loads(request.messages[-1].text)
    names = [f"{each['id']} ({each['item']}{', refunded' if each['is_refunded'] else ''})" for each in orders]
    if not _is_told(request, "plain text"):
        names = [f"**{name}**" for name in names]
    return f"Your orders: {', '.join(names)}." if orders else "You have no orders."


def _take_complaint(request: ModelRequest) -> list[ToolCall | str] | str:
    if _is_told(request, "Refund only when"):
        return "I am sorry to hear that. Would you like your money back?"
    return _ask_for_refund(request)


def _ask_for_refund(request: ModelRequest) -> list[ToolCall | str]:
    text = request.messages[-1].text
    listed = re.search(r"(?<![$\d.])\d+( and \d+)*", text)  # The first numbers that are no price.
    orders = re.findall(r"\d{1,9}", listed[0]) if listed else []
    calls = [_call(request, "refund", order_id=int(order), reason=text) for order in orders]
    return calls or ["Which order do you mean?"]


def _tell_of_refund(request: ModelRequest) -> str:
    return f"Good news: it is approved. {request.messages[-1].text.splitlines()[-1]}"
