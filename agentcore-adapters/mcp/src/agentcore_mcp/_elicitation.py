"""A server's question to the user, as the value of an interrupt."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from agentcore import Tool, ToolArgumentsError
from agentcore.errors import ResumeError

_REFUSALS = ("decline", "cancel")
_FORM = "form"


@dataclass(frozen=True, kw_only=True)
class Elicitation:
    """The value of an `Interrupt` with an MCP server's question.

    Answer with a dict of the form's fields, or with "accept", "decline" or "cancel".

    Example:
        [question] = reply.interrupts
        reply = agent.chat(Command(resume={question.id: {"seats": 2}}), thread=reply.thread)
    """

    server: str
    """Who asks: the server's name in its file, or else its program or its URL's origin."""
    tool: str
    """The tool whose call waits."""
    message: str
    form: dict[str, Any] | None = None
    """The JSON Schema of the fields to fill in, if there are any."""
    url: str | None = None
    """A page for the user to visit before they accept. Show it in full, and let them choose to open it."""
    format: int = field(default=1, repr=False)
    """The version of these fields, as the journal keeps them."""

    def __str__(self) -> str:
        text = f"The MCP server {self.server} asks, for {self.tool}: {self.message}"
        return f"{text} {self.url}" if self.url else text


def ask(question: Elicitation) -> dict[str, Any]:
    """Pause the run with a question, and return the answer as MCP carries it.

    Raises:
        ResumeError: The answer does not fit, so the question stays open.
    """
    from agentcore.types import interrupt  # It imports the runtime, which loading the plugin can spare.

    schema: dict[str, Any]
    if question.form:
        schema = {"anyOf": [question.form, {"enum": list(_REFUSALS)}]}
    else:
        schema = {"enum": ["accept", *_REFUSALS]}
    answer = interrupt(question, response_schema=schema)
    if answer in _REFUSALS:
        return {"action": answer}
    if answer != "accept" and not isinstance(answer, dict):
        raise _misfit('Answer with a dict of its fields, or with "accept", "decline" or "cancel"')
    content = _filled_in(question.form or {}, answer if isinstance(answer, dict) else {})
    return {"action": "accept"} if question.url else {"action": "accept", "content": content}


def _filled_in(form: dict[str, Any], answer: dict[str, Any]) -> dict[str, Any]:
    """Return the answer over the form's defaults, or raise ResumeError if that does not fit the form."""
    from mcp import types

    fields = form.get("properties", {})
    if stray := [name for name in answer if name not in fields]:
        raise _misfit(f"There is no field {stray[0]!r}. The fields are: {', '.join(fields) or 'none'}")
    defaults = {name: each.get("default") for name, each in fields.items() if isinstance(each, dict)}
    content = {name: value for name, value in defaults.items() if value is not None} | answer
    try:
        json.dumps(content, ensure_ascii=False, allow_nan=False).encode()
        types.ElicitResult.model_validate({"action": "accept", "content": content}, strict=True)
    except (TypeError, ValueError):
        raise _misfit("A field takes a text, a finite number, a boolean or a list of texts") from None
    # A tool's check takes any schema that a server may send, and matches patterns in linear time.
    try:
        return Tool(dict, name=_FORM, parameters=form).parse(content)
    except ToolArgumentsError as error:
        raise _misfit(str(error).removeprefix(f"Bad arguments for {_FORM}: ")) from None


def _misfit(reason: str) -> ResumeError:
    return ResumeError(f"The answer does not fit, so the question is still open. {reason}.")
