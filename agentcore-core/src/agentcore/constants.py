"""The names that have a fixed meaning in every graph."""

from typing import TYPE_CHECKING, Final

__all__ = ["END", "START", "TAG_NOSTREAM"]

START: Final = "__start__"
"""Where a run's input enters."""
END: Final = "__end__"
"""The target that starts nothing."""
TAG_NOSTREAM: Final = "nostream"
"""Tag a langchain-core model with this to keep its tokens out of the `messages` stream."""


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from agentcore._types.old_spellings import refuse_name

        refuse_name(__name__, name)
