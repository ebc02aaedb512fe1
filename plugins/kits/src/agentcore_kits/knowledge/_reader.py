"""Reads a file with the loader for its suffix, within the catalog's limits."""

from __future__ import annotations

import io
import os
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from agentcore import Registry

from ._converter import Converter, parts_from
from ._folders import File
from ._formats import TEXT_FORMATS, Content, parse_parts, text_of
from ._records import KnowledgeError, Part

# Raise this when our loaders would give another text, so that unchanged files are read again.
_LOADERS_REVISION = 2
_ZIP = b"PK\x03\x04"
_PDF = b"%PDF"
_MAX_PLACES_NAMED = 10


@dataclass(frozen=True, slots=True)
class Limits:
    """How large a file may be, and how long its reading may take."""

    max_bytes: int
    max_unpacked_bytes: int
    max_seconds: float


@dataclass(frozen=True, slots=True)
class Reading:
    """What was read of a file."""

    content: Content
    omissions: str = ""
    """Which of its pages, sheets or slides are not in the content, and why."""


class Reader:
    """Reads the files of one refresh. Close it afterwards."""

    def __init__(self, registry: Registry, limits: Limits) -> None:
        self._loaders = registry.loaders
        self._limits = limits
        self._converter = Converter(max_seconds=limits.max_seconds, max_length=limits.max_bytes)
        self._formats = dict.fromkeys(TEXT_FORMATS, True)

    def can_read(self, file: File) -> bool:
        if file.format not in self._formats:
            self._formats[file.format] = file.format in self._loaders
        return self._formats[file.format]

    def stamp(self, file: File) -> str:
        """Return a text that differs after any change of the file or our loaders. It may be empty."""
        if not file.stamp or file.format in TEXT_FORMATS:
            return file.stamp
        return f"{file.stamp} {_LOADERS_REVISION}"

    def read(self, file: File) -> Reading:
        """Read a file. Raises OSError, or KnowledgeError with a reason that is fit to show."""
        data = self._bytes(file)
        if parse := TEXT_FORMATS.get(file.format):
            reading = Reading(parse(text_of(data)))
        else:
            loader = self._loaders.require(file.format)
            if isinstance(loader, str):
                parts = self._converter.convert(loader, data)
            else:
                parts = parts_from(loader, data, self._limits.max_bytes)
            reading = Reading(parse_parts(parts), _omissions(parts))
        if not reading.content.text:
            raise KnowledgeError(reading.omissions or "It has no text.")
        return reading

    def close(self) -> None:
        self._converter.close()

    def _bytes(self, file: File) -> bytes:
        limit = self._limits.max_bytes
        with open(file.path, "rb") as opened:
            # Most of such a file may be pictures, so `max_bytes` is for its text.
            if file.format not in TEXT_FORMATS and opened.peek().startswith((_ZIP, _PDF)):
                limit = self._limits.max_unpacked_bytes
            size = os.fstat(opened.fileno()).st_size
            if not size:
                raise KnowledgeError("It is empty.")
            if size > limit:
                raise KnowledgeError(f"It is larger than {limit:,} bytes. Split it.")
            data = opened.read(size)
        if _unpacked_size(data) > self._limits.max_unpacked_bytes:
            raise KnowledgeError(f"It unpacks to over {self._limits.max_unpacked_bytes:,} bytes. Split it.")
        return data


def _unpacked_size(data: bytes) -> int:
    """Return what a ZIP archive says that it holds, which is all that `zipfile` would take out of it."""
    with (
        suppress(zipfile.BadZipFile, NotImplementedError, ValueError),
        zipfile.ZipFile(io.BytesIO(data)) as archive,
    ):
        return sum(member.file_size for member in archive.infolist())
    return len(data)


def _omissions(parts: Sequence[Part]) -> str:
    """Describe each problem once, after the places that have it."""
    places_with = defaultdict(list)
    for part in parts:
        if part.problem:
            places_with[part.problem].append(part.place)
    sentences = []
    for problem, places in places_with.items():
        named = ", ".join(filter(None, places[:_MAX_PLACES_NAMED]))
        if len(places) > _MAX_PLACES_NAMED:
            named += f" and {len(places) - _MAX_PLACES_NAMED} more"
        sentences.append(f"{named}: {problem}" if named else problem)
    return "".join(filter(str.isprintable, " ".join(sentences)))  # A sheet's name could act on a terminal.
