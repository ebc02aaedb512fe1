"""The shape of each kind of body. A digest shows that a record is as written, not that it makes sense."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from agentcore._journal.log import entries
from agentcore._journal.log.records import Record
from agentcore._kernel import KnowledgeBase
from agentcore.errors import JournalError

_Test = Callable[[Any], bool]


def _is(*types: type) -> _Test:
    return lambda value: type(value) in types


def _within(low: int, high: int) -> _Test:
    return lambda value: type(value) is int and low <= value < high


def _or_none(test: _Test) -> _Test:
    return lambda value: value is None or test(value)


def _list_of(test: _Test) -> _Test:
    return lambda value: type(value) in (list, tuple) and all(map(test, value))


def _dict_of(test: _Test) -> _Test:
    return lambda value: type(value) is dict and all(type(k) is str and test(v) for k, v in value.items())


def _fields(*tests: _Test, optional: int = 0) -> _Test:
    return lambda value: (
        type(value) in (list, tuple)
        and len(tests) - optional <= len(value) <= len(tests)
        and all(test(field) for test, field in zip(tests, value, strict=False))
    )


def _anything(value: object) -> bool:
    return True


_text = _is(str)
_flag = _is(bool)
_list = _is(list, tuple)
_ordinal = _within(0, 1 << 48)
_names = _list_of(_text)
_time = _within(0, 1 << 57)
_outcome = _fields(_list_of(_fields(_anything, _anything)), _list, _list, _flag, _anything, optional=5)
_details = {"done": _outcome, "paused": _list, "failed": _text}
_task_fields = _fields(_text, _or_none(_ordinal), _text, _anything, _or_none(_text), _flag, optional=2)
_agenda = _fields(
    *(_names, _names, _list, _list_of(_fields(_anything, _anything, _is(int))), _names, _names),
    _list_of(_fields(_names, _text, _names)),
    optional=7,
)


def _task(value: Any) -> bool:
    return _task_fields(value) and value[2] in _details and _details[value[2]](value[3])


def _metadata(value: Any) -> bool:
    return type(value) is dict and _parents(value.get("parents", {}))


_parents = _dict_of(_text)
_effect = _fields(
    *(_text, _text, _text, _anything, *[_text] * 7, _or_none(_is(KnowledgeBase)), _time, _or_none(_time)),
    _text,
    optional=12,
)
_SHAPES = {
    entries.CHECKPOINT: _fields(
        *(_text, _ordinal, _within(-1, 1 << 48), _time, _is(bytes), _flag),
        *(lambda delta: type(delta) is dict, _agenda, _or_none(_task), _or_none(_metadata)),
        *(_or_none(_fields(_text, _ordinal, _ordinal)), _or_none(_fields(_ordinal, _ordinal))),
        *(_or_none(_is(bytes)), _or_none(_list), _is(bytes), _flag, _flag),
        optional=5,
    ),
    entries.TASK: _task,
    entries.COMMAND: _outcome,
    entries.ANSWER: _fields(_text, _anything),
    entries.REJECTION: _names,
    entries.EFFECT: _effect,
    entries.ACTION: _effect,
}


def well_formed(body: Any, record: Record, thread: str) -> Any:
    """Return the decoded or skimmed body, unless it is not what a record of that kind holds."""
    if _SHAPES.get(record.kind, _list)(body):
        return body
    raise malformed(record, thread)


def malformed(record: Record, thread: str) -> JournalError:
    return JournalError(
        f"Record {record.sequence} of thread {thread!r} is malformed, though it matches its digest: "
        "another program wrote it. Restore the journal from a backup."
    )
