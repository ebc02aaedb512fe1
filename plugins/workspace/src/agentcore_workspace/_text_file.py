"""A text file, which a model sees with plain newlines, and which keeps its own form when it is changed."""

from __future__ import annotations

import codecs
import re
import stat
from collections import Counter
from dataclasses import dataclass

from agentcore import ToolError
from agentcore.text import decode, detect_encoding
from agentcore_workspace._disk import Content

_LINE_END = re.compile(r"\r\n|\r|\n")
# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


@dataclass(frozen=True, slots=True)
class TextFile:
    """A file's text with its own line ends, and how that is encoded. The default is a new file."""

    raw: str = ""
    mark: bytes = b""
    codec: str = "utf-8"

    @classmethod
    def of(cls, path: str, content: Content) -> TextFile:
        """Read a file. Raises ToolError if it is not text."""
        if not stat.S_ISREG(content.mode):
            raise ToolError(f"{path} is {'a folder' if content.is_folder else 'no ordinary file'}.")
        data = content.data
        try:
            raw = decode(data)
        except UnicodeError:
            raise ToolError(f"{path} is binary, or not clearly in UTF-8, UTF-16 or Windows-1252.") from None
        mark = next(filter(data.startswith, _MARKS), b"")
        return cls(raw, mark, _MARKS.get(mark) or detect_encoding(data))

    @property
    def text(self) -> str:
        return with_newlines(self.raw)

    def rewritten(self, text: str) -> bytes:
        """The file's bytes with all of its text replaced."""
        return self._encoded(self._with_own_line_ends(text))

    def edited(self, old: str, new: str) -> bytes:
        """The file's bytes with each `old` in its `text` replaced. All other line ends stay as they are."""
        line_ends = iter(_LINE_END.findall(self.raw))
        pieces = []
        for piece in self.text.split(old):
            pieces.append(re.sub("\n", lambda _: next(line_ends), piece))
            for _ in range(old.count("\n")):
                next(line_ends, None)
        return self._encoded(self._with_own_line_ends(new).join(pieces))

    def _with_own_line_ends(self, text: str) -> str:
        commonest = Counter(_LINE_END.findall(self.raw)).most_common(1)
        return _LINE_END.sub(commonest[0][0], text) if commonest else text

    def _encoded(self, raw: str) -> bytes:
        if "\0" in raw:
            raise ToolError("The text has a null character, which would make the file binary.")
        try:
            return self.mark + raw.encode(self.codec)
        except UnicodeEncodeError as error:
            character = raw[error.start]
            raise ToolError(f"The file is in {self.codec}, which cannot hold {character!r}.") from None


def with_newlines(text: str) -> str:
    return _LINE_END.sub("\n", text)
