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
    """A test of a list with one test for each item, of which the last `optional` may be missing."""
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
_writes = _list_of(_fields(_anything, _anything))
_outcome = _fields(_writes, _list, _list, _flag, _anything, optional=5)
_details = {"done": _outcome, "paused": _list, "failed": _text}
_task_fields = _fields(
    _text, _or_none(_ordinal), _text, _anything, _or_none(_text), _flag, _or_none(_names), optional=3
)
_agenda = _fields(
    _names,  # last_ran
    _names,  # triggered
    _list,  # inputs
    _list_of(_fields(_anything, _anything, _is(int))),  # sends
    _names,  # released
    _names,  # held
    _list_of(_fields(_names, _text, _names)),  # joins
    optional=7,
)


def _task(value: Any) -> bool:
    if not _task_fields(value):
        return False
    task = entries.TaskEntry(*value)
    return task.status in _details and _details[task.status](task.detail)


def _metadata(value: Any) -> bool:
    return type(value) is dict and _parents(value.get("parents", {}))


def _model_call(value: Any) -> bool:
    """A report reads a great many of these, so their fields' types are compared at once."""
    if type(value) is not list or tuple(map(type, value)) not in _MODEL_CALL_TYPES:
        return False
    call = entries.ModelCallEntry(*value)
    has_counts = tuple(map(type, call.tokens)) == (int,) * 5
    has_names = {str}.issuperset(map(type, call.tasks + call.digests))
    return has_counts and has_names and _time(call.microseconds) and _labels(call.labels)


_MODEL_CALL_TYPES = {
    (int, int, str, str, str, str, list, cost, bool, str, list, list, int, labels)
    for cost in (float, type(None))
    for labels in (dict, type(None))
}
_labels = _or_none(_dict_of(_is(str, int, float, bool)))
_parents = _dict_of(_text)
_effect = _fields(
    _text,  # identity
    _text,  # key
    _text,  # status
    _anything,  # result
    *[_text] * 7,  # From node to parent.
    _or_none(_is(KnowledgeBase)),  # knowledge
    _time,  # microseconds
    _or_none(_time),  # duration
    _text,  # action
    _writes,
    _flag,  # is_withheld
    _flag,  # is_delegated
    _text,  # reconciled_by
    optional=16,
)
_checkpoint = _fields(
    _text,  # source
    _ordinal,  # parent
    _within(-1, 1 << 48),  # step
    _time,  # microseconds
    _is(bytes),  # lineage
    _flag,  # is_snapshot
    _is(dict),  # delta
    _agenda,
    _or_none(_task),  # last_task
    _or_none(_metadata),
    _or_none(_fields(_text, _ordinal, _ordinal)),  # caller
    _or_none(_fields(_ordinal, _ordinal)),  # gap
    _or_none(_is(bytes)),  # proof
    _or_none(_list),  # unsaved_opening
    _is(bytes),  # salt
    _flag,  # is_pruned
    _flag,  # has_id_suffix
    _or_none(_list_of(_task)),  # other_tasks
    optional=6,
)
_SHAPES = {
    entries.CHECKPOINT: _checkpoint,
    entries.TASK: _task,
    entries.COMMAND: _outcome,
    entries.ANSWER: _fields(_text, _anything, _text, optional=1),
    entries.REJECTION: _names,
    entries.REFUSAL: _names,
    entries.EFFECT: _effect,
    entries.ACTION: _effect,
    entries.WHOLE_RESULT: _fields(_text),
    entries.MODEL_CALL: _model_call,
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
