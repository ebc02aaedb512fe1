"""Puts the errors of `jsonschema` in a few words that a model can act on."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from jsonschema import ValidationError

MAX_PROBLEMS = 10
EXPLAINED = "explained"
"""Stands for the keyword in an error whose message is ours already."""
_MAX_PROBLEM_LENGTH = 300


@dataclass(frozen=True, slots=True)
class Problem:
    """What is wrong at one place. It never quotes a value, which may be long or secret."""

    path: tuple[str | int, ...]
    text: str

    def __str__(self) -> str:
        place = ".".join(map(str, self.path))
        line = f"{place}: {self.text}" if place else self.text
        return line if len(line) <= _MAX_PROBLEM_LENGTH else f"{line[: _MAX_PROBLEM_LENGTH - 3]}..."


def as_lines(problems: Iterable[Problem]) -> list[str]:
    """Return the first few problems as text, each once."""
    return list(dict.fromkeys(map(str, problems)))[:MAX_PROBLEMS]


def explain(error: ValidationError) -> list[Problem]:
    """Put one of `jsonschema`'s errors in a few words."""
    path = tuple(error.relative_path)
    wanted: Any = error.validator_value
    given: Any = error.instance
    match error.validator:
        case "required":
            return [Problem((*path, name), "missing") for name in wanted if name not in given]
        case "anyOf" | "oneOf" if error.context:
            return _explain_union(path, error.context)
        case "oneOf":
            text = "should fit only one of the cases of oneOf, and fits several"
        case "type":
            text = f"should be {wanted if isinstance(wanted, str) else ' or '.join(wanted)}"
        case "enum":
            text = f"should be one of {_as_json(wanted)}"
        case "const":
            text = f"should be {_as_json(wanted)}"
        case None:  # The schema is `false`.
            text = "not allowed"
        case keyword if keyword == EXPLAINED:
            text = error.message
        case keyword:
            text = f"should satisfy {keyword}: {_as_json(wanted)}"
    return [Problem(path, text)]


def _explain_union(path: tuple[str | int, ...], errors: list[ValidationError]) -> list[Problem]:
    """Say why a value fits no case of a union. Cases of its own type are the ones worth telling."""
    cases: dict[str | int, list[Problem]] = {}
    of_other_type = set()
    for error in errors:
        # A case that is just `false` has no path, and nothing to tell.
        for number in islice(error.relative_schema_path, 1):
            cases.setdefault(number, []).extend(explain(error))
            if error.validator == "type" and not error.relative_path:
                of_other_type.add(number)
    near = [problems for number, problems in cases.items() if number not in of_other_type]
    if len(near) == 1:
        return [Problem((*path, *problem.path), problem.text) for problem in near[0]]
    texts = [", ".join(dict.fromkeys(map(str, problems))) for problems in near or cases.values()]
    return [Problem(path, ", or else ".join(dict.fromkeys(texts)) or "not allowed")]


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
