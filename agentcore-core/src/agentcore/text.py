"""Reads text files in the encodings that people save them in, and splits text for searching."""

from agentcore._contract.text import decode, detect_encoding
from agentcore._contract.words import search_words

__all__ = ["decode", "detect_encoding", "search_words"]
