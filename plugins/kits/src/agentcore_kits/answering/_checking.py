"""Holds a drafted statement against the evidence. No model takes part."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence

from ._answers import Citation, Statement
from ._drafts import Claim, Evidence

_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_JOINED = re.compile(r"(?:\d|\}\})[.,]?\{\{|\}\}[.,]?\d")
_MARK = re.compile(r"\[\d+\]")
_QUOTATION = re.compile(r'(?<!\d)"([^"]+)"|[“„]([^“”„]+)[”“]|«([^«»]+)»|「([^「」]+)」')
_NUMBER = re.compile(r"(?:(?<![^\s(])-)?\d+(?:[.,:]\d+)*")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_URL = r"[^\s<>\"`()\[\]]+"
_LINK = re.compile(
    rf"(?:\]\(\s*<?|\]:\s+<?|\b(?:href|src)\s*=\s*[\"']?)({_URL})"  # Where markup takes any address.
    rf"|(\b(?:[a-z]{{2,12}}://|www\.|mailto:){_URL}|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+)",
    re.I,
)
# A quote may differ from its passage in these: spacing, Markdown's emphasis, and the style of marks.
_IGNORED = "*_`\u00ad"
_MARKDOWN_LINK = re.compile(r"\[([^\[\]]+)\]\([^()]*\)")
_PLAIN = str.maketrans("\u2018\u2019“”„«»\u2013\u2014\u2212", '\'\'"""""---')
_ADVICE = "Cite one that has, or use a value's placeholder."
_UNSPACED_FROM = "\u0e00"  # Many scripts from here on have no spaces between words.


def resolve(claim: Claim, evidence: Evidence) -> Statement | list[str]:
    """The statement, or what the model must change."""
    citations, problems = [], []
    for reference in claim.citations:
        if not 1 <= reference.passage <= len(evidence.passages):
            problems.append(f"There is no passage {reference.passage}.")
        elif quote := _find(reference.quote, (passage := evidence.passages[reference.passage - 1]).text):
            citations.append(Citation(passage, quote))
        else:
            problems.append(f"Passage {reference.passage} does not have the words {reference.quote!r}.")
    text = claim.text.strip()
    unbound = _PLACEHOLDER.sub(lambda found: " " if found[1] in evidence.values else found[0], text)
    filled = _PLACEHOLDER.sub(lambda found: evidence.values.get(found[1], found[0]), text)
    if not text:
        problems.append("It has no text.")
    elif text.casefold() == evidence.question.strip().casefold():
        problems.append("Its text repeats the question. Write the answer there.")
    elif not claim.citations and unbound == text:
        problems.append("It cites no passage.")
    elif not problems:
        cited = [each.passage.text for each in citations]
        if unbound != text and _JOINED.search(text):
            problems.append("A placeholder may not be joined to a digit, or to another placeholder.")
        problems += _unsupported(unbound, cited, evidence.question)
        # Links are checked once filled in, so that no value is added to an address, or bent into another.
        allowed = {link for source in (*cited, *evidence.values.values()) for link in _links(source)}
        allowed.update(evidence.values.values())
        problems += (
            f"No cited passage has the link {x}. {_ADVICE}" for x in _links(filled) if x not in allowed
        )
    return [*dict.fromkeys(problems)] or Statement(filled, tuple(citations))


def _unsupported(text: str, passages: Sequence[str], question: str) -> Iterator[str]:
    cited = "\n".join(passages)
    for pattern, problem in ((_PLACEHOLDER, "There is no value {}."), (_MARK, "Leave out the mark {}.")):
        yield from (problem.format(found[0]) for found in pattern.finditer(text) if found[0] not in cited)
    for found in _QUOTATION.finditer(text):
        # A sentence's comma or full stop is often set inside the marks.
        quotation = found[found.lastindex or 0].strip(" ,.")
        if quotation and not any(_find(quotation, source) for source in passages):
            yield f"No cited passage has the quotation {quotation!r}."
    known = {*_numbers(cited), *_numbers(question)}
    yield from (f"No cited passage has the number {x}. {_ADVICE}" for x in _numbers(text) if x not in known)


def _links(text: str) -> Iterator[str]:
    return ((found[1] or found[2]).rstrip(".,;:!?'*") for found in _LINK.finditer(text))


def _numbers(text: str) -> Iterator[str]:
    for number in _NUMBER.findall(_LINK.sub(" ", text).replace("\u2212", "-")):
        yield number.replace(",", "") if _THOUSANDS.fullmatch(number.lstrip("-")) else number


def _find(quote: str, passage: str) -> str | None:
    """The quote as the passage has it. It may not start or end within a word or a number."""
    wanted, _ = _folded(unicodedata.normalize("NFC", quote))
    if not any(map(str.isalnum, wanted := wanted.strip())):
        return None
    before = r"(?<!\d[.,])" * wanted[0].isdigit() + r"(?<!\w)" * _is_spaced_letter(wanted[0])
    after = r"(?![.,]\d)" * wanted[-1].isdigit() + r"(?!\w)" * _is_spaced_letter(wanted[-1])
    # A link may be quoted as its label alone. What replaces its markup is ignored, and keeps the places.
    labelled = _MARKDOWN_LINK.sub(lambda link: f"*{link[1]}".ljust(len(link[0]), "*"), passage)
    for text, places in map(_folded, dict.fromkeys([passage, labelled])):
        if found := re.search(before + re.escape(wanted) + after, text):
            return passage[places[found.start()] : places[found.end() - 1] + 1]
    return None


def _is_spaced_letter(character: str) -> bool:
    return character.isalnum() and character < _UNSPACED_FROM


def _folded(text: str) -> tuple[str, list[int]]:
    """The text as it is compared, and where each of those characters comes from."""
    letters: list[str] = []
    places = []
    for place, character in enumerate(text.translate(_PLAIN)):
        folded = " " if character.isspace() else character.casefold()
        if character not in _IGNORED and not (folded == " " and letters[-1:] == [" "]):
            letters += folded
            places += [place] * len(folded)
    return "".join(letters), places
