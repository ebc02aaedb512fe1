"""What a page's or a form's handler is given, and what it answers with."""

from __future__ import annotations

import json
import logging
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from agentcore import AgentCoreError
from agentcore_console._web.sessions import SignIn


@dataclass(frozen=True)
class Visit:
    """A request from someone who has signed in."""

    query: dict[str, str]
    form: dict[str, str]
    session: SignIn

    def number(self, name: str) -> int | None:
        """Return a whole number from the address, or None if it has none of that name."""
        text = self.query.get(name)
        if text and not (text.isdecimal() and len(text) < 19):
            raise AgentCoreError(f"In the address, {name} must be a whole number.")
        return int(text) if text else None

    def chose(self, yes: str, no: str) -> bool:
        """Whether the form's action is `yes`. Raises if it is neither of the two."""
        if self.form.get("action") not in (yes, no):
            raise AgentCoreError(f"The action must be {yes} or {no}.")
        return self.form["action"] == yes

    def json(self, field: str, label: str) -> Any:
        """Read a field of the form as JSON. An error calls it by its `label`."""
        try:
            return json.loads(self.form.get(field, ""))
        except (ValueError, RecursionError) as error:
            raise AgentCoreError(f"{label} cannot be read as JSON: {error}. Nothing was sent.") from None

    def json_object(self, field: str, label: str) -> dict[str, Any] | None:
        """Read a field of the form as a JSON object, or return None if it is empty."""
        value = self.json(field, label) if self.form.get(field, "").strip() else None
        if not isinstance(value, dict | None):
            example = '{"name": "value"}'
            raise AgentCoreError(f"{label} must be a JSON object, such as {example}. Nothing was sent.")
        return value


@dataclass(frozen=True)
class Page:
    """A template to render, and its values."""

    template: str
    values: Mapping[str, Any]
    status: int = 200


@dataclass(frozen=True)
class Redirect:
    """Another address to go to."""

    to: str


def problem_page(problem: str, status: int, title: str = "That did not work") -> Page:
    return Page("problem.html", {"title": title, "problem": problem}, status)


def address(path: str, /, **query: object) -> str:
    """Build a page's address. Names go in the query, as a browser would rewrite a path like "/thread/.."."""
    given = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def is_ours(error: object) -> bool:
    """Whether an error is one of AgentCore's, which are written to be shown."""
    # The prompts' package stands alone, so its errors have a base of their own.
    return (
        isinstance(error, AgentCoreError) or type(error).__module__.partition(".")[0] == "agentcore_prompts"
    )


def explain(error: BaseException) -> str:
    """Describe an error for a page. The text of another's may hold a key, so only its type is shown."""
    if is_ours(error):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    logging.getLogger("agentcore").error("%s at %s:%s", type(error).__name__, place.filename, place.lineno)
    return f"It failed with {type(error).__name__}. The console's log has the place."
