"""Caches for the results of nodes and tasks: `memory`, and `base` to write one of your own."""
