"""What a case says: the turns to send, how tools and reviewers answer, and what is expected.

These classes are the schema of a file of cases, which docs/reference/testing.md describes key by key.
"""

from __future__ import annotations

import os
import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from agentcore import Message
from agentcore.commands import load


def _as_list(value: object) -> object:
    return value if isinstance(value, (list, tuple)) else [value]


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"This is no regular expression: {error}.") from None
    return text


def _argument_path(text: str) -> str:
    if not re.fullmatch(r"[^.]+\..+", text):
        raise ValueError("Write TOOL.ARGUMENT or output.FIELD, as in refund.reason.")
    return text


def _target(text: str, info: ValidationInfo) -> str:
    """Check that MODULE:ATTRIBUTE can be loaded. A FILE.py is looked for beside the file of cases."""
    if info.context and text.rpartition(":")[0].endswith(".py"):
        text = os.path.join(info.context["folder"], text)
    load(text)
    return text


def _function(given: object, info: ValidationInfo) -> object:
    if isinstance(given, str):
        given = _target(given, info)
    if not callable(load(given) if isinstance(given, str) else given):
        raise ValueError("Name a function, as in checks.py:is_polite.")
    return given


def _content(given: object) -> object:
    if not isinstance(given, (str, list)):
        raise ValueError("This takes text. Put it in quotes.")
    if not given:
        raise ValueError("The message is empty.")
    return given


def _tool_message(fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
    try:
        Message.from_dict({**fields, "role": "tool"})
    except TypeError as error:
        raise ValueError(str(error)) from None
    return fields


Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]
Arguments = dict[str, JsonValue]


def _unquoted(value: object) -> object:
    """A number that was written in quotes, as a number. "1.000" stays text, since it may mean a thousand."""
    if not (isinstance(value, str) and re.fullmatch(r"[0-9]{1,18}|0\.[0-9]+|[0-9]+\.[0-9]{1,2}", value)):
        return value
    return float(value) if "." in value else int(value)


MAY_BE_QUOTED = BeforeValidator(_unquoted)


class Part(BaseModel):
    """A part of a case. A key that it does not know is a mistake, since it would check nothing."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    @field_validator("*", mode="before")
    @classmethod
    def _check_not_blank(cls, value: object, info: ValidationInfo) -> object:
        """Refuse a key with nothing after it, unless null is a value that it can mean."""
        if value is None and info.field_name not in ("result", "output", "context", "user"):
            raise ValueError("This is empty.")
        return value

    def has(self, key: str) -> bool:
        """Whether the key was given, even if its value is null."""
        return key in self.model_fields_set

    def _given(self, *keys: str) -> list[str]:
        return [key for key in keys if getattr(self, key) not in (None, False)]


class CallPattern(Part):
    """A call of a tool, and perhaps what the tool answers."""

    tool: Text
    args: Arguments | None = None
    """All of its arguments."""
    has_args: Arguments = {}
    """Some of them."""
    result: JsonValue = None
    error: str | None = None
    message: Annotated[Arguments, AfterValidator(_tool_message)] | None = None
    """A result that is more than text, as `Message.to_dict` writes it."""
    cut_off: bool = False
    """The call's outcome is unknown."""

    @property
    def has_answer(self) -> bool:
        return self.has("result") or bool(self._given("error", "message", "cut_off"))

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: object) -> object:
        return {"tool": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_one_answer(self) -> CallPattern:
        if self.has("result") + len(self._given("error", "message", "cut_off")) > 1:
            raise ValueError("Give only one of result, error, message and cut_off.")
        return self


def _with_answer(pattern: CallPattern) -> CallPattern:
    if not pattern.has_answer:
        raise ValueError(f"Say what {pattern.tool} answers, with result: or error:.")
    return pattern


class Review(Part):
    """An approval that the agent must ask for, and what the reviewer does with it."""

    approve: Text | None = None
    reject: Text | None = None
    wait: Text | None = None
    args: Arguments | None = None
    has_args: Arguments = {}
    edit: Arguments | None = None
    reason: str = ""

    @property
    def call(self) -> CallPattern:
        tool = self.approve or self.reject or self.wait
        return CallPattern.model_construct(tool=str(tool), args=self.args, has_args=self.has_args)

    @model_validator(mode="after")
    def _check_one_decision(self) -> Review:
        if len(self._given("approve", "reject", "wait")) != 1:
            raise ValueError("Name the tool after one of approve:, reject: and wait:.")
        if (self.edit is not None and not self.approve) or (self.reason and not self.reject):
            raise ValueError("edit: goes with approve:, and reason: with reject:.")
        return self


class Expectation(Part):
    """What must hold of a turn."""

    calls: list[CallPattern] | None = None
    order: Literal["listed", "any"] = "listed"
    other_calls: bool = False
    never_calls: Texts = []
    text: str | None = None
    contains: Texts = []
    lacks: Texts = []
    matches: Annotated[str, AfterValidator(_pattern)] | None = None
    like: str | None = None
    """An earlier answer, which may be put in other words."""
    output: JsonValue = None
    agent: Text | None = None
    max_cost: Annotated[float, Field(ge=0), MAY_BE_QUOTED] | None = None
    max_tokens: Annotated[int, Field(ge=0), MAY_BE_QUOTED] | None = None
    max_steps: Annotated[int, Field(ge=0), MAY_BE_QUOTED] | None = None
    rubric: Text | None = None
    check: Annotated[Any, AfterValidator(_function)] = None


class CaseTurn(Part):
    """One turn of a case. Without `say` or `notice`, it begins with the decision on a call set aside."""

    say: Annotated[Any, AfterValidator(_content)] = None
    notice: Text | None = None
    may_approve: bool | None = None
    approvals: list[Review] = []
    approve_all: bool = False
    expect: Expectation = Expectation()

    @model_validator(mode="after")
    def _check_opening(self) -> CaseTurn:
        openings = self._given("say", "notice")
        begins_with_decision = bool(self.approvals) and not self.approvals[0].wait
        if len(openings) > 1 or not (openings or begins_with_decision):
            raise ValueError(
                "A turn has either say: or notice:, or else begins with a decision in approvals:."
            )
        return self


class CaseSettings(Part):
    """What a case has besides its name and its turns. A file's `defaults` are these."""

    user: Text | None = None
    context: Any = None
    context_from: Annotated[str, AfterValidator(_target)] | None = None
    variables: dict[str, Any] = {}
    results: list[Annotated[CallPattern, AfterValidator(_with_answer)]] = []
    real_tools: Texts = []
    free_text: Annotated[list[Annotated[str, AfterValidator(_argument_path)]], BeforeValidator(_as_list)] = []
    judge: Text | None = None


class Case(CaseSettings):
    """A conversation to have with an agent, and what is expected of it. It takes a YAML case's keys.

    Under `calls`, the calls of one reply have no order, those with bad arguments do not count, and each
    answer serves once. A tool in `never_calls` must be the agent's, or be named elsewhere in the file, so
    that a typo cannot pass. An unknown cost fails `max_cost`. A `check` may be async, and fails by returning
    False or a text, or by `assert`.

    Example:
        Case(name="greets", turns=[{"say": "Hello", "expect": {"contains": "Welcome"}}])
    """

    name: Text
    turns: Annotated[list[CaseTurn], Field(min_length=1)]


class UnreadableThread(Case):
    """A stored thread of which no case could be made. It fails, so that damage is never a pass."""

    turns: list[CaseTurn] = Field(default_factory=list)
    problem: str
