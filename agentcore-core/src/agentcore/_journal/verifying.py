"""Checks a thread's whole log, and names the first record that is wrong."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse, islice, zip_longest

from agentcore._journal.log import entries
from agentcore._journal.log.entries import CheckpointEntry
from agentcore._journal.log.records import GENESIS, Record, ThreadInfo, check, check_length
from agentcore._journal.log.storage import Storage
from agentcore._journal.values.codec import skim
from agentcore.errors import JournalError


@dataclass(frozen=True)
class Verification:
    """What a sound log amounts to. The digests are in hex."""

    thread_id: str
    records: int
    head: str
    """The last record's digest. Kept elsewhere, it later shows a rewrite or a cut tail."""
    proof: str
    """The digest of the committed writes, which equal runs share."""


def no_such_thread(thread: str) -> JournalError:
    return JournalError(f"There is no thread {thread!r}. Check its id against the list of threads.")


def read_verified(storage: Storage, thread: str) -> tuple[ThreadInfo, list[Record], Verification]:
    """Read a whole thread and check it. It takes no lock: what a writer adds meanwhile is left out."""
    info = storage.get_thread(thread)
    records = list(storage.read_records(thread))
    if not records and not (info and info.sequence):
        raise no_such_thread(thread)
    if not records:
        check_length(info, 0)
    verification = verify_chain(thread, records)
    check_length(info, records[-1].sequence)
    _check_indexes(storage, thread, records)
    # A thread's first run may have begun between the two reads.
    if (info := info or storage.get_thread(thread)) is None:
        raise JournalError(f"Thread {thread!r} is missing from the index. Restore the journal from a backup.")
    return info, records, verification


def verify_chain(thread: str, records: Sequence[Record]) -> Verification:
    """Check that the records are a whole log, from its start or from an anchor."""
    first = records[0]
    is_pruned = first.kind == entries.ANCHOR and check(first, thread)
    sequence, head = (first.sequence - 1, first.previous) if is_pruned else (0, GENESIS)
    checkpoints: set[tuple[str, int]] = set()
    proof = b""
    for record in records:
        sequence += 1
        if not _is_intact(record):
            raise _fault(thread, sequence, _why_changed(record, records))
        if record.sequence != sequence:
            is_elsewhere = record.sequence < sequence or any(each.sequence == sequence for each in records)
            raise _fault(thread, sequence, "is out of order" if is_elsewhere else "is missing")
        if record.previous != head:
            raise _fault(thread, sequence, _why_unchained(sequence))
        head = record.digest
        if record.kind == entries.CHECKPOINT:
            header = _header_of(record, thread)
            if not header.is_snapshot and (record.namespace, header.parent) not in checkpoints:
                raise _fault(thread, sequence, f"builds on checkpoint {header.parent}, which is missing")
            checkpoints.add((record.namespace, record.checkpoint))
            proof = proof if record.namespace else header.proof or b""
    return Verification(thread, len(records), head.hex(), proof.hex())


def check_head(thread: str, records: Sequence[Record], head: str) -> None:
    """Raise JournalError unless an earlier verification's head is still in the chain."""
    wanted = head.strip().lower()
    if len(wanted) != 64 or wanted.strip("0123456789abcdef"):
        raise JournalError("A head digest is 64 hexadecimal digits. Pass one that verify gave.")
    if not has_digest(records, bytes.fromhex(wanted)):
        pruned = ", or that head is from before its pruning" if records[0].kind == entries.ANCHOR else ""
        raise JournalError(
            f"Thread {thread!r} ends at record {records[-1].sequence}, and none has the digest {wanted}: "
            f"its tail was cut off, or it was rewritten{pruned}."
        )


def has_digest(records: Sequence[Record], digest: bytes) -> bool:
    """Whether a record has the digest, or an anchor vouches for it as the last that pruning dropped."""
    is_anchored = records[0].kind == entries.ANCHOR and records[0].previous == digest
    return is_anchored or any(record.digest == digest for record in records)


def _is_intact(record: Record) -> bool:
    try:
        return bool(check(record, ""))
    except JournalError:
        return False


def _why_changed(record: Record, records: Sequence[Record]) -> str:
    """What is wrong with a record that fails its digest. A renumbered one passes under its old number."""
    for each in islice(filterfalse(_is_intact, records), 16):  # Its old place is wrong too.
        if _is_intact(record._replace(sequence=each.sequence)):
            return f"is out of order: record {each.sequence} stands in its place"
    return "is damaged: it does not match its digest"


def _why_unchained(sequence: int) -> str:
    if sequence == 1:
        return "is not the start of a log"
    return f"is not chained to record {sequence - 1}: one of them was rewritten, or is from another log"


def _header_of(record: Record, thread: str) -> CheckpointEntry:
    try:
        return CheckpointEntry(*skim(record.body))
    except (JournalError, TypeError):
        raise _fault(thread, record.sequence, "is not a checkpoint that this release can read") from None


def _check_indexes(storage: Storage, thread: str, records: Sequence[Record]) -> None:
    """Check that the indexes give the same records as the log, since runs read through them."""
    end = records[-1]
    last = storage.last_record(thread)
    if last is None or (last.sequence <= end.sequence and last != end):
        raise _fault(thread, end.sequence, "is the last, and the index says otherwise")
    namespaces: dict[str, list[Record]] = {}
    for record in records:
        namespaces.setdefault(record.namespace, []).append(record)
    for namespace, logged in namespaces.items():
        logged.sort(key=lambda record: (record.checkpoint, record.sequence), reverse=True)
        indexed = (each for each in storage.scan_records(thread, namespace) if each.sequence <= end.sequence)
        for expected, found in zip_longest(logged, indexed):
            if expected != found:
                raise _fault(thread, (expected or found).sequence, "reads differently through the index")


def _fault(thread: str, sequence: int, what: str) -> JournalError:
    return JournalError(f"Record {sequence} of thread {thread!r} {what}. Restore the thread from a backup.")
