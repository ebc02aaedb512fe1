"""Turns what a run does into the chunks that `stream` yields."""
