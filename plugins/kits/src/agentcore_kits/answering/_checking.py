"""Checks a drafted statement against the evidence. No model takes part."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence

from ..knowledge import Snapshot
from ._answers import Citation, Statement
from ._drafts import Claim, Evidence, with_header

_PLACEHOLDER = re.compile(r"\{\{\s*(?P<name>\w+)\s*\}\}")
_JOINED = re.compile(r"(?:\d|\}\})[.,]?\{\{|\}\}[.,]?\d")
_CITATION_MARK = re.compile(r"\[\d+\]")
_QUOTATION = re.compile(r'(?<!\d)"([^"]+)"|[“„]([^“”„]+)[”“]|«([^«»]+)»|「([^「」]+)」')
_NUMBER = re.compile(r"(?:(?<![^\s(])-)?\d+(?:[.,:]\d+)*")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_URL = r"[^\s<>\"`()\[\]]+"
_LINK = re.compile(
    rf"(?:\]\(\s*<?|\]:\s+<?|\b(?:href|src)\s*=\s*[\"']?)(?P<target>{_URL})"  # Any address in markup.
    rf"|(?P<bare>\b(?:[a-z]{{2,12}}://|www\.|mailto:){_URL}|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+)",
    re.I,
)
# A quote may differ from its passage in spacing, Markdown's emphasis, and the style of quotes and dashes.
_IGNORED = "*_`\u00ad"
_MARKDOWN_LINK = re.compile(r"\[(?P<label>[^\[\]]+)\]\([^()]*\)")
_PLAIN = str.maketrans("\u2018\u2019“”„«»\u2013\u2014\u2212", '\'\'"""""---')
_ADVICE = "Cite one that has, or use a value's placeholder."
_UNSPACED_FROM = "\u0e00"  # Many scripts from here on have no spaces between words.


def resolve(claim: Claim, evidence: Evidence) -> Statement | list[str]:
    """Check a claim. Return its statement, with the values filled in, or else what the model must change."""
    citations, problems = _find_citations(claim, evidence.passages)
    text = claim.text.strip()
    own_words = _PLACEHOLDER.sub(lambda found: " " if found["name"] in evidence.values else found[0], text)
    filled = _PLACEHOLDER.sub(lambda found: evidence.values.get(found["name"], found[0]), text)
    uses_values = own_words != text
    if not text:
        problems.append("It has no text.")
    elif text.casefold() == evidence.question.strip().casefold():
        problems.append("Its text repeats the question. Write the answer there.")
    elif not claim.citations and not uses_values:
        problems.append("It cites no passage.")
    elif not problems:
        cited = [with_header(each.passage) for each in citations]
        if uses_values and _JOINED.search(text):
            problems.append("A placeholder may not be joined to a digit, or to another placeholder.")
        problems += _unsupported(own_words, cited, evidence.question)
        # Links are checked once filled in, so that no value is added to an address, or bent into another.
        problems += _unsupported_links(filled, cited, evidence.values.values())
    if problems:
        return list(dict.fromkeys(problems))
    return Statement(filled, tuple(citations))


def _find_citations(claim: Claim, passages: Sequence[Snapshot]) -> tuple[list[Citation], list[str]]:
    """Look up a claim's quotes. Return the citations that were found, and a problem for each other one."""
    citations = []
    problems = []
    for reference in claim.citations:
        if not 1 <= reference.passage <= len(passages):
            problems.append(f"There is no passage {reference.passage}.")
            continue
        passage = passages[reference.passage - 1]
        if quote := _find(reference.quote, with_header(passage)):
            citations.append(Citation(passage, quote))
        else:
            problems.append(f"Passage {reference.passage} does not have the words {reference.quote!r}.")
    return citations, problems


def _unsupported(text: str, passages: Sequence[str], question: str) -> Iterator[str]:
    """Yield a problem for each placeholder, citation mark, quotation or number that the passages lack."""
    cited = "\n".join(passages)
    for placeholder in _PLACEHOLDER.finditer(text):
        if placeholder[0] not in cited:
            yield f"There is no value {placeholder[0]}."
    for mark in _CITATION_MARK.findall(text):
        if mark not in cited:
            yield f"Leave out the mark {mark}."
    for found in _QUOTATION.finditer(text):
        # A sentence's comma or full stop is often set inside the quotation marks.
        quotation = found[found.lastindex or 0].strip(" ,.")
        if quotation and not any(_find(quotation, source) for source in passages):
            yield f"No cited passage has the quotation {quotation!r}."
    known = {*_numbers(cited), *_numbers(question)}
    for number in _numbers(text):
        if number not in known:
            yield f"No cited passage has the number {number}. {_ADVICE}"


def _unsupported_links(text: str, passages: Sequence[str], values: Collection[str]) -> Iterator[str]:
    """Yield a problem for each link that is in none of the passages and values."""
    allowed = {link for source in (*passages, *values) for link in _links(source)}
    allowed.update(values)
    for link in _links(text):
        if link not in allowed:
            yield f"No cited passage has the link {link}. {_ADVICE}"


def _links(text: str) -> Iterator[str]:
    return ((found["target"] or found["bare"]).rstrip(".,;:!?'*") for found in _LINK.finditer(text))


def _numbers(text: str) -> Iterator[str]:
    """Yield the numbers outside links, without their thousands separators."""
    for number in _NUMBER.findall(_LINK.sub(" ", text).replace("\u2212", "-")):
        yield number.replace(",", "") if _THOUSANDS.fullmatch(number.lstrip("-")) else number


def _find(quote: str, passage: str) -> str | None:
    """Return a quote as the passage spells it, or None. It may not start or end within a word or a number."""
    folded, _ = _folded(unicodedata.normalize("NFC", quote))
    wanted = folded.strip()
    if not any(map(str.isalnum, wanted)):
        return None
    pattern = _whole_words_pattern(wanted)
    # A link may be quoted as its label alone. Its markup becomes asterisks, which are ignored and keep
    # every other character in its place.
    labelled = _MARKDOWN_LINK.sub(lambda link: f"*{link['label']}".ljust(len(link[0]), "*"), passage)
    for text, places in map(_folded, dict.fromkeys([passage, labelled])):
        if found := re.search(pattern, text):
            return passage[places[found.start()] : places[found.end() - 1] + 1]
    return None


def _whole_words_pattern(text: str) -> str:
    """Make a pattern that matches the text, except as a part of a longer word or number."""
    pattern = re.escape(text)
    if _is_spaced_letter(text[0]):
        pattern = r"(?<!\w)" + pattern
    if text[0].isdigit():
        pattern = r"(?<!\d[.,])" + pattern
    if text[-1].isdigit():
        pattern += r"(?![.,]\d)"
    if _is_spaced_letter(text[-1]):
        pattern += r"(?!\w)"
    return pattern


def _is_spaced_letter(character: str) -> bool:
    return character.isalnum() and character < _UNSPACED_FROM


def _folded(text: str) -> tuple[str, list[int]]:
    """Return the text as it is compared, and for each of its characters the position in the original."""
    letters: list[str] = []
    places = []
    for place, character in enumerate(text.translate(_PLAIN)):
        folded = " " if character.isspace() else character.casefold()
        if character not in _IGNORED and not (folded == " " and letters[-1:] == [" "]):
            letters += folded
            places += [place] * len(folded)
    return "".join(letters), places
