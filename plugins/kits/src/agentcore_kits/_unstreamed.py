"""Middleware for the agents that kits run inside a user's graph."""

from agentcore import Middleware


class Unstreamed(Middleware):
    """Keeps a model's unchecked JSON out of the `messages` stream of the graph around it."""

    holds_text = True
