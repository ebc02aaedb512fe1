"""Spells a name of any script in the few characters that providers take."""

from __future__ import annotations

import re

LONGEST_NAME = 64
_PORTABLE = re.compile(rf"[A-Za-z0-9_-]{{1,{LONGEST_NAME}}}")
_DIGEST_LENGTH = 8


def is_portable(name: str) -> bool:
    """Whether all providers take this name."""
    return _PORTABLE.fullmatch(name) is not None


def with_digest(spelled: str, original: str) -> str:
    """Return a spelling that is cut to fit, and kept apart from others by a digest of the original name."""
    from hashlib import sha256

    suffix = "_" + sha256(original.encode(errors="replace")).hexdigest()[:_DIGEST_LENGTH]
    return spelled[: LONGEST_NAME - len(suffix)] + suffix


def portable_name(name: str, kind: str, *, prefix: str = "", distinct: bool = False) -> str:
    """Return an agent's or a person's name, of any script, in a form that all providers take.

    Spaces become "_". A name that loses more than that, or must be `distinct`, ends in a digest of the
    original, so that it stays apart from others. If no word of it is left, `kind` stands in.

    `Tool.mend_name` has "_" for each odd letter instead, since threads hold the names that it gave.
    """
    spelled = prefix + name.replace(" ", "_")
    if is_portable(spelled) and not distinct:
        return spelled
    import unicodedata

    letters = (each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    words = re.findall("[A-Za-z0-9]+", "".join(letters))
    if not (words and words[0][0].isalpha()):  # Gemini refuses a tool whose name starts with a digit.
        words.insert(0, kind)
    return with_digest(prefix + "_".join(words), name)
