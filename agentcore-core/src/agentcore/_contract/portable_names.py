"""Spells a name of any script in the few characters that providers take."""

from __future__ import annotations

import re

from agentcore._contract.tools import LONGEST_NAME


def portable_name(name: str, kind: str, *, prefix: str = "", distinct: bool = False) -> str:
    """Return an agent's or a person's name, of any script, in a form that all providers take.

    Spaces become "_". A name that loses more than that, or must be `distinct`, ends in a digest of the
    original, so that it stays apart from others. If no word of it is left, `kind` stands in.
    """
    spelled = prefix + name.replace(" ", "_")
    if re.fullmatch(rf"[A-Za-z0-9_-]{{1,{LONGEST_NAME}}}", spelled) and not distinct:
        return spelled
    import unicodedata
    from hashlib import sha256

    letters = (each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    words = re.findall("[A-Za-z0-9]+", "".join(letters))
    if not (words and words[0][0].isalpha()):  # Gemini refuses a tool whose name starts with a digit.
        words.insert(0, kind)
    digest = sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{(prefix + '_'.join(words))[: LONGEST_NAME - 9]}_{digest}"
