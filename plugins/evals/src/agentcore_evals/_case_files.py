"""Reads and writes files of cases."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import yaml
from pydantic import AfterValidator, Field, ValidationError

from agentcore import ChatAgent, SettingError
from agentcore.text import decode
from agentcore_evals._cases import (
    MAY_BE_QUOTED,
    CallPattern,
    Case,
    CaseSettings,
    CaseTurn,
    Expectation,
    Part,
    Review,
    UnreadableThread,
)
from agentcore_evals._tool_names import Place, unknown_tools
from agentcore_evals._yaml import Document, dump

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

FORMAT_VERSION = 1
MAX_BYTES = 32 << 20
_MOST_MISTAKES = 10
"""How many one error lists."""


class CaseFileError(SettingError):
    """A file of cases has mistakes. The message gives the line of each."""


def _known_version(version: int) -> int:
    if version != FORMAT_VERSION:
        raise ValueError(f"This release reads version {FORMAT_VERSION}. Upgrade agentcore-evals.")
    return version


class _CaseFile(Part):
    version: Annotated[int, MAY_BE_QUOTED, AfterValidator(_known_version)] = FORMAT_VERSION
    defaults: CaseSettings = CaseSettings()
    cases: Annotated[list[Case], Field(min_length=1)]


_PART_UNDER: dict[str, type[Part]] = {
    "defaults": CaseSettings,
    "cases": Case,
    "turns": CaseTurn,
    "expect": Expectation,
    "approvals": Review,
    "calls": CallPattern,
    "results": CallPattern,
}
_PASTING_MISTAKES = {
    r"^[ -]*\w+:\u00a0": "Type an ordinary space after the colon, not a no-break one.",
    r"^```": "Remove the Markdown code fence around the YAML.",
}
_ADVICE = {
    "missing": "This is missing.",
    "string_type": "This takes text. Put it in quotes.",
    "model_type": "This takes keys with values.",
    "dict_type": "This takes keys with values.",
    "list_type": "This takes a list, with a dash before each item.",
    "bool_type": "This takes true or false.",
    "too_short": "This is empty.",
    "string_too_short": "This is empty.",
}


def load_cases(path: str | os.PathLike[str], agent: ChatAgent[Any, Any] | None = None) -> list[Case]:
    """Read a YAML file of cases. The modules that it names are imported.

    With the agent that they are for, a name under `never_calls` that is no tool's is a mistake too.

    A file has up to 32 MiB, and may say `version: 1`. Its values are read as in JSON, so `no` and
    `2024-05-01` are text.

    Raises:
        CaseFileError: The file cannot be read, or has mistakes.
    """
    document = _read(Path(path))
    try:
        file = _CaseFile.model_validate(document.data, context={"folder": str(Path(path).absolute().parent)})
    except ValidationError as error:
        raise _error(path, document, [(each["loc"], _explain(each)) for each in error.errors()]) from None
    names: set[str] = set()
    for index, case in enumerate(file.cases):
        if case.name in names:
            line = document.line_of(("cases", index, "name"))
            raise CaseFileError(f"{path}, line {line}: An earlier case is named {case.name!r} too.")
        names.add(case.name)
    cases = [_with_defaults(case, file.defaults) for case in file.cases]
    if agent is not None and (mistakes := list(unknown_tools(cases, agent))):
        raise _error(path, document, mistakes)
    return cases


def _error(
    path: str | os.PathLike[str], document: Document, mistakes: list[tuple[Place, str]]
) -> CaseFileError:
    first = sorted((document.line_of(place), text) for place, text in mistakes)[:_MOST_MISTAKES]
    return CaseFileError("\n".join(f"{path}, line {line}: {text}" for line, text in first))


def save_cases(cases: Iterable[Case], path: str | os.PathLike[str]) -> None:
    """Write cases to a new YAML file. Only its owner can read it, since it may hold users' messages.

    Raises:
        CaseFileError: The file exists or cannot be made, or a case holds something other than plain data.
    """
    text = as_yaml(cases)
    try:
        with open(
            path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)
        ) as file:
            file.write(text)
    except FileExistsError:
        raise CaseFileError(f"{path} exists, and may hold your edits. Choose another name.") from None
    except OSError as error:
        raise CaseFileError(f"Cannot write {path}: {error.strerror}.") from None


def as_yaml(cases: Iterable[Case]) -> str:
    """The text of a file with these cases."""
    return dump({"version": FORMAT_VERSION, "cases": [_as_data(case) for case in cases]})


def _as_data(case: Case) -> dict[str, Any]:
    if isinstance(case, UnreadableThread):
        raise CaseFileError(f"Thread {case.name!r} cannot be saved as a case. {case.problem}")
    try:
        return {"name": case.name, **case.model_dump(mode="json", exclude_unset=True)}
    except ValueError as error:
        raise CaseFileError(f"The case {case.name!r} holds more than plain data. {error}") from None


def _read(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise CaseFileError(f"{path} is larger than {MAX_BYTES >> 20} MiB. Split it.")
        text = decode(data)
        return Document(text)
    except OSError as error:
        raise CaseFileError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CaseFileError(f"{path}, line {line}: This is not UTF-8. Save the file as UTF-8.") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise CaseFileError(f"{path}, line {line}: YAML takes no control character. Delete it.") from None
    except yaml.MarkedYAMLError as error:
        raise CaseFileError(f"{path}, {_syntax_problem(error, text)}") from None


def _syntax_problem(error: yaml.MarkedYAMLError, text: str) -> str:
    for pattern, advice in _PASTING_MISTAKES.items():
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, found.start()) + 1
            return f"line {line}: {advice}"
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    began = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    return f"line {line}: Cannot read the YAML: {error.problem}{began}."


def _explain(mistake: ErrorDetails) -> str:
    """One of pydantic's errors, in the words of a file of cases."""
    keys = [step for step in mistake["loc"] if isinstance(step, str)]
    if not keys:
        return "The file needs the key cases:, with a list under it."
    *outer, key = keys
    if mistake["type"] == "extra_forbidden":
        known = list((_PART_UNDER[outer[-1]] if outer else _CaseFile).model_fields)
        near = get_close_matches(key.lower(), known, 1)
        advice = f"Did you mean {near[0]}?" if near else f"The keys here are {', '.join(known)}."
        return f"There is no key {key!r} here. {advice}"
    problem = _ADVICE.get(mistake["type"], mistake["msg"].removeprefix("Value error, "))
    return f"{key}: {problem}"


def _with_defaults(case: Case, defaults: CaseSettings) -> Case:
    """The case with the defaults that it does not replace. Their results come after its own."""
    taken = {key: getattr(defaults, key) for key in defaults.model_fields_set if not case.has(key)}
    if defaults.results:
        taken["results"] = [*case.results, *defaults.results]
    return case.model_copy(update=taken)
