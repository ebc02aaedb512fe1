"""Moves a thread between checkpointers, in a file of JSON Lines: a header, and then each record.

This is format 1. The file is written in ASCII, and also read as UTF-8 or UTF-16, with a BOM, blank lines or
any line ending. The first line has `format` ("agentcore-thread"), `version`, `journal` (the records' format,
1 or 2), `thread`, `status`, `metadata`, `microseconds`, `records` (their number), `head` and `seal`. The seal
is the SHA-256 of the line's other fields, as `json.dumps(fields, sort_keys=True)` writes them. Every other
line has a record's fields, with `body` in Base64 and the digests in hex.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from hashlib import sha256
from typing import Any, TextIO

from agentcore._journal.log import entries, usage_logs
from agentcore._journal.log.records import DISPATCHED, FORMAT_VERSION, Record, ThreadInfo
from agentcore._journal.log.storage import Storage
from agentcore._journal.log.writer import Log
from agentcore._journal.verifying import Verification, has_digest, read_verified, verify_chain
from agentcore.errors import JournalError, ThreadBusyError

FORMAT = "agentcore-thread"
VERSION = 1

_MAX_HEADER_LENGTH = 16 << 20
_NOT_AN_EXPORT = "it is not an exported thread. Make one with export_thread or `agentcore threads export`."
_EXPORT_AGAIN = "Export the thread again."


def export_thread(storage: Storage, thread: str, path: str, *, overwrite: bool) -> Verification:
    """Verify a thread, and write it to a private file that appears whole or not at all."""
    info, records, verification = read_verified(storage, thread)
    # A run may have begun since, and no worker will run the copy.
    keeps_status = storage.get_thread(thread) == info and info.status != DISPATCHED
    header = {
        "format": FORMAT,
        "version": VERSION,
        "journal": FORMAT_VERSION,
        "thread": thread,
        "status": info.status if keeps_status else "running",
        "metadata": info.metadata,
        "microseconds": info.microseconds,
        "records": verification.records,
        "head": verification.head,
    }
    if os.path.lexists(path) and not (overwrite and os.path.isfile(path)):
        raise JournalError(
            f"Cannot write {path}: it exists. Choose another name, or overwrite it on purpose."
        )
    try:
        if os.path.lexists(path) and _is_sqlite(path):  # It may be the very one that holds the thread.
            raise JournalError(f"Cannot write {path}: it is a database. Choose another name.")
        # The draft is private from the start, and only a whole file ever has the name.
        descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path) or ".", prefix=".agentcore-")
        try:
            with open(descriptor, "w", encoding="ascii", newline="\n") as file:
                print(json.dumps({**header, "seal": _seal(header)}), file=file)
                file.writelines(f"{json.dumps(_as_line(record))}\n" for record in records)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, path)
        except BaseException:
            os.unlink(draft)
            raise
        _flush_folder_of(path)
    except OSError as error:
        raise JournalError(f"Cannot write {path}: {error.strerror}.") from error
    return verification


def import_thread(storage: Storage, path: str) -> Verification:
    """Verify an exported thread, and add the records that the storage lacks."""
    try:
        with open(path, "rb") as probe:
            encoding = json.detect_encoding(probe.read(4))  # An export may be too large to read whole.
        with open(path, encoding=encoding) as file:
            info, records, verification = _read(file)
    except OSError as error:
        raise JournalError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError:
        raise JournalError(f"Cannot import {path}: {_NOT_AN_EXPORT}") from None
    except JournalError as error:
        raise JournalError(f"Cannot import {path}: {error}") from None
    with closing(Log(storage, info.id, reads_head=False)):
        _add(storage, info, _missing(storage, info.id, records))
        if any(record.kind == entries.MODEL_CALL for record in records):
            usage_logs.take_back(storage, info)
    return verification


def _flush_folder_of(path: str) -> None:
    """Put the file's name on the disk too, since its thread may be erased next."""
    if sys.platform == "win32":  # It cannot open a folder.
        return
    descriptor = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _is_sqlite(path: str) -> bool:
    # Not by reading one in use: closing the file would drop this process's locks on it.
    if os.path.exists(f"{os.path.realpath(path)}-wal") or path.endswith(("-wal", "-shm")):
        return True
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _as_line(record: Record) -> dict[str, Any]:
    body = b64encode(record.body).decode()
    return {
        **record._asdict(),
        "body": body,
        "previous": record.previous.hex(),
        "digest": record.digest.hex(),
    }


def _from_line(line: dict[str, Any]) -> Record:
    previous = bytes.fromhex(line["previous"])
    digest = bytes.fromhex(line["digest"])
    return Record(**{**line, "body": b64decode(line["body"]), "previous": previous, "digest": digest})


def _seal(header: dict[str, Any]) -> str:
    """A digest of the header. The chain leaves out the thread's id, from which idempotency keys derive."""
    return sha256(json.dumps(header, sort_keys=True).encode()).hexdigest()


def _read(file: TextIO) -> tuple[ThreadInfo, list[Record], Verification]:
    """The thread in an exported file. Raises JournalError with the end of a sentence about the file."""
    # In bounded pieces, so that a huge file of another kind is refused quickly.
    pieces = enumerate(iter(lambda: file.readline(_MAX_HEADER_LENGTH), ""), 1)
    number, line = next(((number, line) for number, line in pieces if line.strip()), (0, ""))
    header = _read_header(line)
    records = list(_read_records(file, number + 1))
    if len(records) < header["records"] or not records:
        raise JournalError(f"it has {len(records)} of its {header['records']} records. {_EXPORT_AGAIN}")
    verification = verify_chain(header["thread"], records)
    if verification.head != header["head"]:
        raise JournalError(f"its records do not end at the head that it names. {_EXPORT_AGAIN}")
    info = ThreadInfo(
        header["thread"], header["status"], header["metadata"], header["microseconds"], records[-1].sequence
    )
    return info, records, verification


def _read_header(line: str) -> dict[str, Any]:
    """The first line of an export, checked against its seal."""
    header = None
    with suppress(ValueError, RecursionError):
        header = json.loads(line)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise JournalError(_NOT_AN_EXPORT)
    for field, known in (("version", VERSION), ("journal", FORMAT_VERSION)):
        if isinstance(header.get(field), int) and not 1 <= header[field] <= known:
            raise JournalError(
                f"its {field} is {header[field]}, and this release reads {known}. Upgrade agentcore-core."
            )
    types = {"thread": str, "status": str, "metadata": dict, "microseconds": int, "records": int, "head": str}
    if header.pop("seal", None) != _seal(header) or any(type(header.get(k)) is not types[k] for k in types):
        raise JournalError(f"its first line was edited, so the thread could lose its id. {_EXPORT_AGAIN}")
    return header


def _read_records(file: TextIO, first_number: int) -> Iterator[Record]:
    for number, line in enumerate(file, first_number):
        try:
            if line.strip():
                yield _from_line(json.loads(line))
        except (ValueError, TypeError, KeyError, RecursionError):
            raise JournalError(f"line {number} is cut off, or is not a record. {_EXPORT_AGAIN}") from None


def _missing(storage: Storage, thread: str, records: Sequence[Record]) -> Sequence[Record]:
    """The records that the storage lacks. Raises unless one log is the start of the other."""
    if storage.last_record(thread) is None:
        return records
    try:
        _, present, _ = read_verified(storage, thread)
    except JournalError as error:
        raise JournalError(f"{error} To do that, erase it first.") from error
    if has_digest(present, records[-1].digest):
        return ()
    for index, record in enumerate(records):
        if record.digest == present[-1].digest:
            return records[index + 1 :]
    raise JournalError(
        f"There is a thread {thread!r} already. It has a different history, or pruning has dropped what "
        "linked the two. Import somewhere else: erasing it would forget its effects, which could then repeat."
    )


def _add(storage: Storage, info: ThreadInfo, records: Sequence[Record]) -> None:
    """Write in a run's order, so that a crash on the way leaves what a run's would."""
    if not records:
        return
    last = storage.last_record(info.id)
    before = last and storage.get_thread(info.id)
    storage.put_thread(info._replace(status="running", sequence=last.sequence if last else 0))
    try:
        is_added = storage.append_records(info.id, records, durable=True)
    except BaseException:
        with suppress(JournalError):
            if before:
                storage.put_thread(before)
            else:
                storage.replace_records(info.id, ())
        raise
    if not is_added:
        raise ThreadBusyError(f"Another run has written thread {info.id!r}, so nothing was imported.")
    storage.put_thread(info)
