"""Reads text files in the encodings that people save them in."""

from agentcore._contract.text import decode, detect_encoding

__all__ = ["decode", "detect_encoding"]
