"""What a compiled graph's `get_graph()` returns."""

from agentcore.graph._drawing.drawing import Drawing
from agentcore.graph._drawing.outline import Edge, Node

__all__ = ["Drawing", "Edge", "Node"]
