"""Answers whose citations, quotations, numbers and links the program has checked."""

from ._answers import Answer, Citation, Statement
from ._flow import Answerer, Searcher

__all__ = ["Answer", "Answerer", "Citation", "Searcher", "Statement"]
