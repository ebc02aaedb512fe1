"""What an adapter needs to read a JSON Schema that someone else has written."""

from agentcore._contract.schema_check import find_problems
from agentcore._contract.schema_drafts import mend_keywords
from agentcore._contract.schema_references import resolve_reference

__all__ = ["find_problems", "mend_keywords", "resolve_reference"]
