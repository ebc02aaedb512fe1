"""Structured output: the schema that the model is shown, and the reading of what it writes."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from agentcore._contract.chunks import Chunk
from agentcore._contract.errors import AgentCoreError, SettingError
from agentcore._contract.messages import Message

T = TypeVar("T")

_WRAPPER = "value"
"""The one key of the object that wraps an output of any other type."""


class OutputError(AgentCoreError):
    """The model's answer does not fit the agent's `output`, even after its repairs."""

    def __init__(self, message: str, text: str = "") -> None:
        super().__init__(message)
        self.text = text
        """What the model wrote last."""


@dataclass(frozen=True)
class OutputSchema(Generic[T]):
    """An output that is given as plain JSON Schema, and the function that checks the decoded JSON.

    `parse` returns the reply's value, or raises ValueError with what the model should change.
    """

    json_schema: Mapping[str, Any]
    parse: Callable[[Any], T]


@dataclass(frozen=True, slots=True)
class PartialOutput:
    """A stream's event with the answer's JSON so far, unchecked. Each replaces the one before."""

    value: Any


class StructuredOutput:
    """An agent's `output`, ready for requests and replies."""

    def __init__(self, given: Any) -> None:
        source = given if isinstance(given, OutputSchema) else _schema_of(given)
        self._parse = source.parse
        schema = dict(source.json_schema)
        # Providers take only an object.
        self._is_wrapped = schema.get("type") != "object"
        if self._is_wrapped:
            shared: dict[str, Any] = {
                key: schema.pop(key) for key in ("$defs", "definitions") if key in schema
            }
            wrapper = {
                "properties": {_WRAPPER: schema},
                "required": [_WRAPPER],
                "additionalProperties": False,
            }
            schema = {"type": "object", **wrapper, **shared}
        self.schema = schema
        self.instruction = Message(
            "system",
            "Give your final answer as JSON alone, which fits this JSON Schema: "
            + json.dumps(schema, ensure_ascii=False, separators=(",", ":")),
        )

    def read(self, text: str) -> Any:
        """The value of an answer. Raises ValueError with a text that the model can act on."""
        value = self._unwrap(_decode(text))
        try:
            return self._parse(value)
        except (LookupError, TypeError) as error:  # How a plain parser meets data of the wrong shape.
            raise ValueError(f"{type(error).__name__}: {error}") from error
        except ValueError as error:
            raise ValueError(_problems(error)) from error

    def partial_reader(self, emit: Callable[[PartialOutput], None]) -> Callable[[Chunk], None]:
        """A function that takes one reply's chunks, and emits the value so far whenever it changes."""
        pieces: list[str] = []
        size = 0
        next_size = 0
        last: PartialOutput | None = None

        def follow(chunk: Chunk) -> None:
            nonlocal size, next_size, last
            if not isinstance(chunk, str):
                return
            pieces.append(chunk)
            size += len(chunk)
            if size >= next_size:
                next_size = size + size // 32  # Each reading is from the start, and this keeps them linear.
                partial = self._read_partial("".join(pieces))
                if partial and partial != last:
                    last = partial
                    emit(partial)

        return follow

    def _read_partial(self, text: str) -> PartialOutput | None:
        from pydantic_core import from_json

        try:
            value = from_json(text[text.index("{") :].rstrip("`\n"), allow_partial="trailing-strings")
        except ValueError:
            return None
        return PartialOutput(self._unwrap(value)) if value else None

    def _unwrap(self, value: Any) -> Any:
        is_wrapper = self._is_wrapped and isinstance(value, dict) and value.keys() == {_WRAPPER}
        return value[_WRAPPER] if is_wrapper else value


def _decode(text: str) -> Any:
    """The JSON in a text, which may be in a code fence or after a sentence. Broken JSON is never mended."""
    _, _, after_fence = text.partition("```")
    fenced, _, _ = after_fence.partition("```")
    in_braces = text[text.find("{") : text.rfind("}") + 1]
    problem = None
    for candidate in (text, fenced.removeprefix("json"), in_braces):
        try:
            return json.loads(candidate)
        except (ValueError, RecursionError) as error:
            problem = problem or error
    raise ValueError(f"It is not JSON ({problem}).")


def _problems(error: ValueError) -> str:
    from pydantic import ValidationError

    from agentcore._contract.signatures import describe_problems

    return describe_problems(error) if isinstance(error, ValidationError) else str(error)


def _schema_of(annotation: Any) -> OutputSchema[Any]:
    """The schema and the parser for a Python type. Raises SettingError if JSON cannot express it."""
    import pydantic

    from agentcore._agent.model_step.unions import with_distinct_members

    if isinstance(annotation, Mapping):
        raise SettingError("A JSON Schema needs a parser: pass output=OutputSchema(schema, parse).")
    try:
        schema, read_json = with_distinct_members(pydantic.TypeAdapter(annotation))
    except pydantic.PydanticUserError as error:
        raise SettingError(
            f"A model cannot write {annotation!r} as JSON. Use plain types, a dataclass or a pydantic model. "
            f"({error.message.splitlines()[0]})"
        ) from error
    # As JSON, so that a strict model takes a date or an enum in the only way that JSON can spell it.
    return OutputSchema(schema, lambda value: read_json(json.dumps(value)))
