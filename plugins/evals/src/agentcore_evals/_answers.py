"""Compares a turn's answer, and what it spent, with what its case expects."""

from __future__ import annotations

import inspect
import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import Any

from pydantic_core import to_jsonable_python

from agentcore import OutputError, Reply
from agentcore.commands import load
from agentcore_evals._calls import is_same, show
from agentcore_evals._cases import Expectation


def text_differences(expect: Expectation, reply: Reply[Any]) -> Iterator[str]:
    text = _composed(reply.text)
    if expect.text is not None and text.strip() != _composed(expect.text).strip():
        yield f"It said {show(text)} where {show(expect.text)} was expected."
    for part in expect.contains:
        if _composed(part).casefold() not in text.casefold():
            yield f"The answer lacks {show(part)}: {show(text)}"
    for part in expect.lacks:
        if _composed(part).casefold() in text.casefold():
            yield f"The answer has {show(part)}: {show(text)}"
    if expect.matches is not None and not re.search(_composed(expect.matches), text):
        yield f"The answer does not match {expect.matches}: {show(text)}"
    if expect.agent is not None and reply.agent != expect.agent:
        yield f"The conversation is with {reply.agent}, and not with {expect.agent}."


def output_differences(expect: Expectation, reply: Reply[Any], free_text: Collection[str]) -> Iterator[str]:
    """How structured output departs from `output`, which may leave fields out, and from `like`."""
    if not (expect.has("output") or expect.like):
        return
    if not _has_answer(reply) or not reply.text.strip():
        yield "It gave no answer."
        return
    if expect.has("output"):
        found = to_jsonable_python(reply.value, fallback=str)
        yield from _field_differences("output", expect.output, found, free_text, is_whole=False)
    if expect.like and _is_structured(expect.like, reply):
        yield from _field_differences(
            "output", _json(expect.like), _json(reply.text), free_text, is_whole=True
        )


def is_reworded(expect: Expectation, reply: Reply[Any]) -> bool:
    """Whether the answer is free text, in other words than `like`."""
    if not expect.like or _is_structured(expect.like, reply):
        return False
    return expect.like.split() != reply.text.split()


def limit_differences(expect: Expectation, reply: Reply[Any], steps: int) -> Iterator[str]:
    if expect.max_steps is not None and steps > expect.max_steps:
        yield f"It took {steps} model calls, and the limit is {expect.max_steps}."
    tokens = reply.usage.total_tokens
    if expect.max_tokens is not None and tokens > expect.max_tokens:
        yield f"It took {tokens:,} tokens, and the limit is {expect.max_tokens:,}."
    if expect.max_cost is None:
        return
    if reply.cost is None:
        yield "Its cost is unknown, since a model has no known price. Give the agent's Budget its prices."
    elif reply.cost > expect.max_cost:
        yield f"It cost {reply.cost:.6g}, and the limit is {expect.max_cost:g}."


async def check_difference(check: Any, reply: Reply[Any]) -> str | None:
    """What the case's own function finds wrong with the reply, if anything."""
    function = load(check) if isinstance(check, str) else check
    name = getattr(function, "__name__", "check")
    try:
        outcome = function(reply)
        if inspect.isawaitable(outcome):
            outcome = await outcome
    except AssertionError as error:
        return f"{name} failed. {error}".strip()
    if outcome is None or outcome is True:
        return None
    if outcome is False or isinstance(outcome, str):
        return f"{name} failed. {outcome or ''}".strip()
    raise TypeError(f"{name} must return True, False, None or what is wrong, not {type(outcome).__name__}.")


def _composed(text: str) -> str:
    """The text with each accented letter as one character, however it was typed."""
    return unicodedata.normalize("NFC", text)


def _has_answer(reply: Reply[Any]) -> bool:
    try:
        reply.value  # noqa: B018 (it raises while the turn waits)
    except OutputError:
        return False
    return True


def _is_structured(earlier: str, reply: Reply[Any]) -> bool:
    """Whether either answer is data. A program reads that, so no change in it is a matter of wording."""
    return reply.value != reply.text or isinstance(_json(earlier), dict)


def _json(text: str) -> Any:
    """The JSON in an answer, perhaps in a code fence, or else the answer itself."""
    try:
        return json.loads(text.strip().removeprefix("```json").strip("`"))
    except (ValueError, RecursionError):
        return text


def _field_differences(
    path: str, expected: Any, found: Any, free_text: Collection[str], *, is_whole: bool
) -> Iterator[str]:
    """Each field that differs. Unless `expected` is whole, the fields that it leaves out may be anything."""
    if path in free_text:
        return
    if isinstance(expected, dict) and isinstance(found, dict):
        for key in {**expected, **found} if is_whole else expected:
            field = f"{path}.{key}"
            if key in expected and key in found:
                yield from _field_differences(field, expected[key], found[key], free_text, is_whole=is_whole)
            elif field not in free_text:
                yield f"{field} is missing." if key in expected else f"{field} is new."
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for pair in zip(expected, found, strict=True):
            yield from _field_differences(path, *pair, free_text, is_whole=is_whole)
    elif not is_same(expected, found):
        yield f"{path} is {show(found)} where {show(expected)} was expected."
