"""What a compiled graph's `get_graph()` returns."""

from agentcore._drawing.drawing import Drawing
from agentcore._drawing.outline import Edge, Node

__all__ = ["Drawing", "Edge", "Node"]
