"""Ask the user for a confirmation, a choice or a typed form, durably, and validate the answer.

Each function is an `interrupt`, so it works in a node, an entrypoint, a persistent task or a tool.
In a chat it needs a `thread`, and its question is in `reply.interrupts`. `tools=[choose]` lets a model ask.

The code that asked starts again from its top with each answer. If the text or the options have changed by
then, the question is asked anew under a new id, so compute anything that differs on every run in an effect.
An answer that an effect has already acted on stays, and its changed question is asked only before a new
effect.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from agentcore.errors import ResumeError
from agentcore.runtime import get_runtime
from agentcore.types import interrupt
from agentcore_kits.rules import Issue, Report, Rules

__all__ = ["InvalidAnswerError", "Question", "choose", "confirm", "fill"]

T = TypeVar("T")


@dataclass(frozen=True)
class Question:
    """The value of the `Interrupt`, whose `response_schema` describes the answer."""

    kind: Literal["confirmation", "choice", "form"]
    text: str
    options: tuple[str, ...] = ()
    format: int = field(default=1, repr=False, kw_only=True)
    """The version of these fields, as the journal keeps them."""


# A ResumeError is the thread's and not the tool's, so an agent passes it to its caller and not to its model.
class InvalidAnswerError(ResumeError):
    """An answer has the issues in `report`. Its question is still open, under the same id.

    Let it leave the node: an `except` or an `error_handler` that takes it settles the question.
    """

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return f"The answer does not fit, so the question is still open.\n{self.report}"


def confirm(text: str) -> bool:
    """Ask the user a question of yes or no, and return the answer.

    Example:
        if confirm("Delete the draft?"):
            ...

    Raises:
        InvalidAnswerError: The answer cannot be read as a boolean.
    """
    return _ask(Question("confirmation", text), bool)


def choose(text: str, options: Sequence[str]) -> str:
    """Ask the user to pick one of the options, and return it.

    Raises:
        InvalidAnswerError: The answer is none of the options.
        ValueError: The options are not a list of at least one string.
    """
    if isinstance(options, str) or not options or not all(isinstance(each, str) for each in options):
        raise ValueError(f"The options of {text!r} must be a list of texts, with at least one.")
    question = Question("choice", text, tuple(options))
    answer = interrupt(
        question, response_schema={"type": "string", "enum": list(options)}, ask_if_changed=True
    )
    if not isinstance(answer, str) or answer not in options:
        raise InvalidAnswerError(Report([Issue("", f"Choose one of {', '.join(map(repr, options))}.")]))
    return answer


def fill(text: str, form: type[T], rules: Rules | None = None) -> T:
    """Ask the user to fill in a form, and return the validated value.

    Args:
        text: The question.
        form: The answer's type, which is any that pydantic reads.
        rules: Further checks of the value. They get the run's context.

    Raises:
        InvalidAnswerError: The answer does not fit the form, or breaks a rule.
    """
    value = _ask(Question("form", text), form)
    if rules:
        report = rules.check(value, get_runtime().context)
        if not report.is_ok:
            raise InvalidAnswerError(report)
    return value


def _ask(question: Question, form: type[T]) -> T:
    adapter = TypeAdapter(form)
    schema = adapter.json_schema()
    answer = interrupt(question, response_schema=schema, ask_if_changed=True)
    issues = list(_stray_fields(answer, schema))
    try:
        value = adapter.validate_python(answer)
    except ValidationError as error:
        issues += (Issue(_path(each["loc"]), each["msg"]) for each in error.errors())
    if issues:
        raise InvalidAnswerError(Report(issues))
    return value


def _stray_fields(answer: object, schema: Mapping[str, Any]) -> Iterator[Issue]:
    """Yield an issue for each field of the answer that the form does not have.

    pydantic would drop a misspelt field in silence, and use the default of the one that was meant.
    """
    if isinstance(answer, Mapping) and "properties" in schema and "additionalProperties" not in schema:
        for name in answer:
            if name not in schema["properties"]:
                yield Issue(str(name), f"No such field. The fields are {', '.join(schema['properties'])}")


def _path(steps: Sequence[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")
