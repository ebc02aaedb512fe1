"""What an answerer gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from agentcore import Usage

from ..knowledge import Snapshot
from ..rules import Report


@dataclass(frozen=True, slots=True)
class Citation:
    """The words that a statement rests on."""

    passage: Snapshot
    quote: str
    """The words exactly as the passage has them."""


@dataclass(frozen=True, slots=True)
class Statement:
    """A sentence or two of an answer, with the program's values filled in."""

    text: str
    citations: tuple[Citation, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """The statements that passed their checks. With too little evidence there are none."""

    text: str
    """The statements with citation marks such as [1], or the answerer's `no_answer`."""
    statements: tuple[Statement, ...]
    sources: tuple[Snapshot, ...]
    """The cited passages, in the order of their numbers: [1] is the first."""
    dropped: Report
    """The issues of the statements that were left out, because no repair mended them."""
    usage: Usage

    @property
    def is_answered(self) -> bool:
        """Whether the evidence was enough for any statement."""
        return bool(self.statements)

    def __str__(self) -> str:
        notes = [
            f"[{number}] {source.document_id}, version {source.version}"
            + (f": {source.heading}" if source.heading else "")
            for number, source in enumerate(self.sources, 1)
        ]
        return "\n".join([self.text, "", *notes]) if notes else self.text


def build_answer(statements: Sequence[Statement], dropped: Report, usage: Usage, no_answer: str) -> Answer:
    """Number the statements' sources, and join their text. Without any source, the text is `no_answer`."""
    sources = tuple(dict.fromkeys(cited.passage for each in statements for cited in each.citations))

    def with_numbers(statement: Statement) -> str:
        numbers = sorted({sources.index(cited.passage) + 1 for cited in statement.citations})
        return " ".join([statement.text, *(f"[{number}]" for number in numbers)])

    return Answer(
        text=" ".join(map(with_numbers, statements)) if sources else no_answer,
        statements=tuple(statements) if sources else (),
        sources=sources,
        dropped=dropped,
        usage=usage,
    )
