"""Lays out a call for the person who must approve it: all of it, with code and diffs as blocks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from agentcore import Approval
from agentcore_cli._output import visible, visible_json

_SHORT = 60
"""The most characters of arguments, or of one text, that are shown as JSON."""
_LANGUAGES = {"code": "python", "command": "bash", "sql": "sql"}
"""The arguments that are code however short they are."""
_DIFF_STARTS = ("--- ", "diff ", "@@ ")


class Passage(NamedTuple):
    """A part of what is shown for an approval. Its text has no invisible character but line breaks."""

    text: str
    margin: str = ""
    """What each of its lines starts with, so that none can pass for a line of another passage."""
    language: str = ""


def lay_out_approval(approval: Approval) -> list[Passage]:
    """Lay out an approval's note, its call, and last, where the question follows, its preview."""
    passages = [Passage(_one_line(approval.note))] if approval.note else []
    passages += lay_out_call("Approval needed", approval.name, approval.args)
    if approval.outer_call:
        passages.append(Passage(_one_line(f"(called by {approval.outer_call.name})")))
    if approval.preview:
        language = "diff" if approval.preview.startswith(_DIFF_STARTS) else ""
        passages.append(Passage("Preview:"))
        passages.append(Passage(visible(approval.preview.removesuffix("\n")), "  ", language))
    return passages


def lay_out_call(title: str, name: str, args: Mapping[str, Any]) -> list[Passage]:
    """Lay out a call: on one line if it is short and has no code, and else argument by argument."""
    heading = _one_line(f"{title}: {name}")
    values = [leaf for key, value in args.items() for leaf in _leaves(_name(key), value)]
    as_json = visible_json(args)
    if len(as_json) <= _SHORT and not any(_is_block(path, value) for path, value in values):
        return [Passage(f"{heading} {as_json}")]
    passages = [Passage(heading)]
    for path, value in values:
        if _is_block(path, value):
            count = len(value.removesuffix("\n").split("\n"))
            passages.append(Passage(f"{path}:" if count == 1 else f"{path} ({count:,} lines):", "  "))
            passages.append(Passage(visible(value), "  | ", _LANGUAGES.get(path, "")))
        else:
            passages.append(Passage(f"{path}: {visible_json(value)}", "  "))
    return passages


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield a value with its path, or the parts of one that is long, as `edits[0].text`."""
    as_json = visible_json(value)
    if len(as_json) <= _SHORT and "\\n" not in as_json:
        yield path, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(f"{path}.{_name(key)}", item)
    elif isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            yield from _leaves(f"{path}[{index}]", item)
    else:
        yield path, value


def _is_block(path: str, value: Any) -> bool:
    return isinstance(value, str) and (path in _LANGUAGES or "\n" in value or len(value) > _SHORT)


def _name(key: str) -> str:
    return visible(key) if key.isidentifier() else visible_json(key)


def _one_line(text: str) -> str:
    return visible(text).replace("\n", " ")
