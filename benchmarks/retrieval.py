"""Measures the retrieval kit: its recall on this project's docs, or its cost on many passages.

The questions in retrieval_questions.tsv are model-labelled. Each names a page, and a phrase of it or, after
"## ", a heading. A passage answers the question if it overlaps that phrase, or that heading's section.
"""

import argparse
import csv
import os
import random
import re
import statistics
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from agentcore import Embedder
from agentcore_kits.knowledge import Catalog, Snapshot, Span
from agentcore_kits.retrieval import Index

DOCS = Path(__file__).parent.parent / "docs"
QUESTIONS = Path(__file__).with_name("retrieval_questions.tsv")
DEPTHS = (1, 3, 5, 10)
PASSAGES_PER_FILE = 50
DIMENSIONS = 384


@dataclass(frozen=True)
class Question:
    """A question, and where in the docs its answer is."""

    text: str
    page: str
    label: str

    def answers(self, catalog: Catalog) -> list[Span]:
        """The stretches of its page that answer it. There are none if its label is stale."""
        if not catalog.get(self.page):
            return []
        if self.label.startswith("## "):
            return [
                each.span for each in catalog.sections(self.page) if each.headings[-1:] == (self.label[3:],)
            ]
        phrase = r"\s+".join(map(re.escape, self.label.split()))
        return [Span(*found.span()) for found in re.finditer(phrase, catalog.read(self.page).text)]

    def rank(self, catalog: Catalog, found: Sequence[Snapshot]) -> float:
        """The place of the first passage that answers it, from 1, or infinity if none does."""
        answers = self.answers(catalog)
        for rank, passage in enumerate(found, 1):
            span = passage.selection
            overlaps = any(answer.start < span.end and span.start < answer.end for answer in answers)
            if passage.document_id == self.page and overlaps:
                return rank
        return float("inf")


def read_questions() -> list[Question]:
    with QUESTIONS.open(encoding="utf-8", newline="") as file:
        _header, *rows = csv.reader(file, delimiter="\t")
    return [Question(*row) for row in rows]


def recall(path: Path, embedder: str, reranker: str | None) -> None:
    """Print how often a search of the docs finds the answer, by keywords and fused, and each reranked."""
    catalog = Catalog(DOCS, path=path)
    questions = read_questions()
    if stale := [each for each in questions if not each.answers(catalog)]:
        sys.exit("\n".join(f"Stale label: {each.page} has no {each.label!r}" for each in stale))
    print(f"{len(questions)} questions, {len(list(catalog))} pages\n")
    print("| Search |", " | ".join(f"Top {depth}" for depth in DEPTHS), "| MRR |")
    print("|---" * (len(DEPTHS) + 2) + "|")
    indexes = {}
    for name, spec in (("Keywords", None), ("Fused", embedder)):
        indexes[name] = Index(catalog, embedder=spec, max_age=None)
        if reranker:
            indexes[f"{name}, reranked"] = Index(catalog, embedder=spec, reranker=reranker, max_age=None)
    for name, index in indexes.items():
        ranks = [each.rank(catalog, index.search(each.text, limit=max(DEPTHS))) for each in questions]
        shares = (f"{statistics.mean(rank <= depth for rank in ranks):.0%}" for depth in DEPTHS)
        print(f"| {name} |", " | ".join(shares), f"| {statistics.mean(1 / rank for rank in ranks):.2f} |")


class RandomVectors(Embedder):
    """An embedder that leaves a model's own time out. A search costs the same whatever the vectors mean."""

    name = "random"

    def compute(self, texts: Sequence[str], *, is_query: bool) -> list[list[float]]:
        return [np.random.default_rng(zlib.crc32(t.encode())).normal(size=DIMENSIONS).tolist() for t in texts]


def write_corpus(folder: Path, passages: int) -> None:
    """Write passages of words drawn from the docs, so each question matches as large a share as there."""
    words = [
        word for page in sorted(DOCS.rglob("*.md")) for word in re.findall(r"\w+", page.read_text("utf-8"))
    ]
    draw = random.Random(0).choices
    for number in range(passages // PASSAGES_PER_FILE):
        sections = (
            f"# {' '.join(draw(words, k=2))}\n\n{' '.join(draw(words, k=100))[:700]}\n\n"
            for _ in range(PASSAGES_PER_FILE)
        )
        file = folder / f"{number}.md"
        file.write_text("".join(sections), "utf-8")
        os.utime(file, (0, 0))  # A file that was written a moment ago is always read again.


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def scale(scratch: Path, passages: int) -> None:
    """Print what indexing and searching that many passages costs."""
    folder = scratch / "corpus"
    folder.mkdir()
    write_corpus(folder, passages)
    catalog = Catalog(folder, path=scratch / "catalog.db")
    keywords = Index(catalog, max_age=None)
    fused = Index(catalog, embedder=RandomVectors(), max_age=None)

    def show(what: str, cost: float) -> None:
        print(f"| {what} | {cost * 1000:,.0f} ms |", flush=True)

    print(f"| {passages:,} passages | CPU time |\n|---|---|")
    show("First refresh", seconds(keywords.refresh))
    show("Storing the vectors", seconds(fused.refresh))
    show("Refresh, nothing changed", seconds(keywords.refresh))
    (folder / "0.md").write_text((folder / "0.md").read_text("utf-8") + "More.", "utf-8")
    show("Refresh, one file changed", seconds(fused.refresh))
    show("First fused search after a change", seconds(partial(fused.search, "thread")))
    for name, index in (("Keyword", keywords), ("Fused", fused)):
        costs = [seconds(partial(index.search, each.text)) for each in read_questions()]
        show(f"{name} search, median", statistics.median(costs))
        show(f"{name} search, slowest", max(costs))
    print(f"\nThe two files take {sum(p.stat().st_size for p in (catalog.path, fused.path)) / 1e6:.0f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedder", default="local:", metavar="SPEC")
    parser.add_argument("--reranker", metavar="SPEC", help="also measure each search with this reranker")
    parser.add_argument(
        "--catalog", type=Path, metavar="PATH", help="keep the docs' vectors for the next run"
    )
    parser.add_argument("--scale", type=int, metavar="PASSAGES", help="measure cost in place of recall")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.scale:
            scale(Path(scratch), options.scale)
        else:
            recall(options.catalog or Path(scratch, "catalog.db"), options.embedder, options.reranker)


if __name__ == "__main__":
    main()
