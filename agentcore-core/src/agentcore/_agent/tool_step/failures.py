"""Logs what a tool has raised unexpectedly, without the exception's text."""

from __future__ import annotations

from agentcore import errors
from agentcore._contract.observing import current_span
from agentcore._contract.tools import Tool


def log_failure(tool: Tool, error: Exception) -> str:
    """Log a tool's unexpected error, and return its type and place.

    Only observers get the exception itself, since its text may hold a key.
    """
    import logging
    import os
    import sysconfig
    import traceback

    if span := current_span.get():
        span.note_caught(error)
    folders = (*map(sysconfig.get_path, ("stdlib", "purelib")), os.path.dirname(errors.__file__))
    libraries = ("<", *(folder + os.sep for folder in folders))
    frames = traceback.extract_tb(error.__traceback__)
    own_frames = [frame for frame in frames if not frame.filename.startswith(libraries)]
    place = (own_frames or frames)[-1]
    logging.getLogger("agentcore").warning(
        "The tool %s raised %s at %s:%s. The model was told only that it failed.",
        tool.name,
        type(error).__name__,
        place.filename,
        place.lineno,
    )
    return f"{type(error).__name__} at {os.path.basename(place.filename)}:{place.lineno}"
