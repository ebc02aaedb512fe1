"""Pictures of graphs: an outline is read from the graph, and a drawing renders it."""

from agentcore.graph._drawing.drawing import Drawing, draw

__all__ = ["Drawing", "draw"]
