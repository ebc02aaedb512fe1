"""A record that matches its digest and makes no sense gives a JournalError, at once and in little memory.

These are the kinds of input that fuzz.py has found, and their relatives.
"""

import resource

import msgpack
import pytest

from agentcore._journal.log import entries
from agentcore._journal.log.entries import CheckpointEntry
from agentcore._journal.log.history import CheckpointReader
from agentcore._journal.values.codec import decode, encode
from agentcore.errors import JournalError

from .decoding import RECORDS, THREAD, journal_with
from .forking import MARKS, in_child

pytestmark = MARKS

ENDLESS = range(2**28)
"""A few bytes in a record, and gigabytes to whatever takes it for a list."""


def refuses(read):
    def child():
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        with pytest.raises(JournalError):
            read()
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2 * peak

    return in_child(child) is True


@pytest.mark.parametrize(
    ("name", "data"),
    [
        *((name, ENDLESS) for name in ("tuple", "set", "complex", "collections:Counter", "FrozenList")),
        ("bytearray", 2**30),
        ("collections:deque", [ENDLESS, None]),
        ("datetime:datetime", ENDLESS),
        ("fractions:Fraction", ["1e999999999"]),
        ("builtins:ValueError", [ENDLESS, {}]),
        ("re:RegexFlag", ENDLESS),
        ("Excerpt", ENDLESS),
    ],
)
def test_an_object_with_data_of_another_type_is_refused(name, data):
    assert refuses(lambda: decode(msgpack.packb(msgpack.ExtType(1, encode([name, data])))))


def last_of(kind, namespace=""):
    return max(
        at for at, record in enumerate(RECORDS) if (record.kind, record.namespace) == (kind, namespace)
    )


def read_all(saver):
    list(saver.list(THREAD))
    for saved in CheckpointReader(saver, "t", ""):
        _ = saved.agenda, saved.effects()


@pytest.mark.parametrize("body", [None, [], [1], ENDLESS], ids=repr)
@pytest.mark.parametrize("kind", ["CHECKPOINT", "TASK", "ANSWER", "EFFECT"])
def test_a_body_of_another_shape_is_refused(kind, body):
    assert refuses(lambda: read_all(journal_with(last_of(getattr(entries, kind)), encode(body))))


@pytest.mark.parametrize(
    "change",
    [
        {"parent": RECORDS[last_of(entries.CHECKPOINT)].checkpoint, "is_snapshot": False},
        {"parent": "1"},
        {"microseconds": 2**63},
        {"delta": None},
        {"delta": {"chat": 1}},
        {"delta": {"chat": [0, 0]}},
        {"delta": {"chat": {"parts": 1}}},
        {"delta": {"chat": {"parts": [[b"", 1 << 40, 1]]}}},
        {"delta": {"chat": [0, 0, {"parts": [[b"no such record", 1, 1]]}]}},
        {"delta": {"unknown": [0, 0, b""]}, "metadata": {"parents": {"": "00000000-0003"}}},
        {"agenda": ENDLESS},
        {"last_task": ["greet", None, "done", [ENDLESS]]},
        {"metadata": {"parents": 1}},
        {"caller": [1]},
    ],
    ids=repr,
)
def test_a_checkpoint_with_a_senseless_field_is_refused(change):
    index = last_of(entries.CHECKPOINT)
    entry = CheckpointEntry(*decode(RECORDS[index].body))
    read_all(journal_with(index, encode([*entry])))
    assert refuses(lambda: read_all(journal_with(index, encode([*entry._replace(**change)]))))
