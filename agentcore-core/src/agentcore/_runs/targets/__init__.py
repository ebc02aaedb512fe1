"""The two things that a Runner can run: an agent and a graph."""
