"""Names as a model reads and writes them: the nearest to a mistyped one, and those of other scripts."""

from __future__ import annotations

import re
from collections.abc import Iterable

from agentcore._contract.tools import LONGEST_NAME

_MAX_TOOLS_LISTED = 10
_NEAREST_TOOLS = 5
_MAX_COMPARED = 200
"""The characters of a mistyped name that count. A model may write pages in place of one."""


def nearest_names(name: str, known: Iterable[str], count: int, *, cutoff: float = 0) -> list[str]:
    """Return up to `count` known names, the most like `name` first, whatever their letter case.

    `cutoff` is the least likeness, from 0 to 1.
    """
    from difflib import get_close_matches

    by_lowercase = {str(each).lower(): each for each in known}
    matches = get_close_matches(name[:_MAX_COMPARED].lower(), by_lowercase, count, cutoff)
    return [by_lowercase[match] for match in matches]


def offer_tools(mistyped: str, tool_names: Iterable[str]) -> str:
    """Return a sentence that lists the tools, or only the nearest ones if there are many."""
    names = list(tool_names)
    if not names:
        return "There are none."
    if len(names) <= _MAX_TOOLS_LISTED:
        return f"The tools are: {', '.join(names)}."
    nearest = nearest_names(mistyped, names, _NEAREST_TOOLS)
    return f"Of the {len(names)} tools, the nearest are: {', '.join(nearest)}."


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
