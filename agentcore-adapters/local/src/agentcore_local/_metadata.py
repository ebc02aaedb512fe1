"""Reads the settings at the head of a GGUF file, for which the gguf package takes seconds."""

import mmap
import struct
from pathlib import Path
from typing import Any

from agentcore import ModelError

# What our conversions store that GGUF has no key for.
STOP_STRINGS = "agentcore.stop_strings"
MAX_LENGTH = "agentcore.max_length"
NORMALIZE = "agentcore.normalize"
STRIP_ACCENTS = "agentcore.strip_accents"
SECOND_SEGMENT = "agentcore.second_segment"
SCORING_HEAD = "agentcore.scoring_head"
QUERY_PREFIX = "agentcore.query_prefix"
DOCUMENT_PREFIX = "agentcore.document_prefix"

# GGUF numbers its types of value. In `_NUMBERS`, each number's place holds its code for `struct`.
_UINT32 = 4
_STRING = 8
_ARRAY = 9
_UINT64 = 10
_NUMBERS = {kind: struct.Struct(f"<{code}") for kind, code in enumerate("BbHhIif?  Qqd") if code != " "}


def read_metadata(path: Path) -> dict[str, Any]:
    """The file's settings, by key. Those of its architecture lose their prefix, as in "context_length"."""
    try:
        with path.open("rb") as file:
            _check_start(path, file.read(64))
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                data.seek(16)  # Past the signature, the version and the count of tensors.
                count = _read(data, _UINT64)
                found = {_read(data, _STRING): _read(data, _read(data, _UINT32)) for _ in range(count)}
    except OSError as error:
        raise ModelError(f"{path} can't be read: {error.strerror}.") from error
    except (KeyError, OverflowError, RecursionError, ValueError, struct.error) as error:
        raise ModelError(f"{path} is damaged or cut short. Delete it and fetch it again.") from error
    prefix = f"{found.get('general.architecture')}."
    return {key.removeprefix(prefix): value for key, value in found.items()}


def _check_start(path: Path, start: bytes) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path} is a Git LFS pointer, not the model. Run `git lfs pull` to fetch it.")
    if not start.startswith(b"GGUF"):
        raise ModelError(f"{path} is not a GGUF file. Fetch the model's GGUF build, and name that.")


def _read(data: mmap.mmap, kind: int) -> Any:
    if kind == _ARRAY:
        item_kind = _read(data, _UINT32)
        return [_read(data, item_kind) for _ in range(_read(data, _UINT64))]
    if kind == _STRING:
        size = _read(data, _UINT64)
        start = data.tell()
        data.seek(start + size)  # Unlike a read, this refuses a damaged size.
        return data[start : start + size].decode(errors="replace")
    (number,) = _NUMBERS[kind].unpack(data.read(_NUMBERS[kind].size))
    return number
