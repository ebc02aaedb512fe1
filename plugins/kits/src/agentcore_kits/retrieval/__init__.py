"""Search over a catalog, by keywords and by meaning, and the tools that give it to an agent."""

from ._index import Index
from ._tools import knowledge_tools

__all__ = ["Index", "knowledge_tools"]
