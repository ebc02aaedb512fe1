"""What differs between Gemini's generations and its two services, and the data that each gets back."""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_DATA_VERSION = 1


@dataclass(frozen=True, slots=True)
class Traits:
    """Reads and writes the adapter's entry in `provider_data`, which users store.

    A call's entry may have Gemini's own "id" and a "signature". A message has an entry only if its text
    and calls do not tell all. That holds a "checksum" of the text, and the "layout" of the reply, in order:
    `{"length", "signature"}` for a run of the text, `{"attachment", "signature"}` for its next image,
    `{"call"}` with a call's id, and `{"part"}` for any other.
    """

    model: str
    is_vertex: bool

    @property
    def is_before_gemini_3(self) -> bool:
        """Whether the model is Gemini 1 or 2. A name without a number is taken for a current model."""
        return bool(re.search(r"gemini-[12]\b", self.model))

    @property
    def wants_all_parts_signed(self) -> bool:
        """Whether the model refuses a reply's text or image without a signature, as image models do."""
        return bool(re.search(r"image|nano-banana", self.model)) and not self.is_before_gemini_3

    @property
    def can_think(self) -> bool:
        """Whether the model takes any setting of its thinking."""
        return not re.search(r"gemini-(1|2\.0|2\.5-flash-image)\b|gemma-[123]", self.model)

    @property
    def has_level_above_high(self) -> bool:
        """Whether the model may take the thinking level XHIGH."""
        return not re.search(r"gemini-3\b", self.model)

    @property
    def can_skip_thinking(self) -> bool:
        """Whether the model takes the thinking level MINIMAL, or a budget of 0."""
        return bool(re.search(r"gemini-(2\.5|3|3\.[1-6])-flash", self.model))

    @property
    def _data_key(self) -> str:
        # To one service the other's data is foreign: a signature may not hold there.
        return "gemini_vertex" if self.is_vertex else "gemini"

    def write(self, **data: Any) -> dict[str, Any]:
        data = {name: value for name, value in data.items() if value is not None}
        return {self._data_key: {"version": _DATA_VERSION, **data}} if data else {}

    def read(self, provider_data: Mapping[str, Any]) -> Mapping[str, Any]:
        data = provider_data.get(self._data_key)
        return data if isinstance(data, Mapping) and data.get("version") == _DATA_VERSION else {}


def checksum(text: str) -> int:
    """A checksum of a reply's text. It shows an edit, after which the reply's layout no longer fits."""
    return zlib.crc32(text.encode(errors="replace"))
