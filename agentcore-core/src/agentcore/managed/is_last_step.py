"""State keys that the runtime fills in. Nodes read them, and no output shows them."""

import enum
from typing import Annotated, TypeAlias

__all__ = ["IsLastStep", "RemainingSteps"]


class ManagedKey(enum.Enum):
    """Marks a key, in its annotation, as one that the runtime fills in."""

    IS_LAST_STEP = enum.auto()
    REMAINING_STEPS = enum.auto()


IsLastStep: TypeAlias = Annotated[bool, ManagedKey.IS_LAST_STEP]
"""Whether another step after this one would meet the recursion limit."""
RemainingSteps: TypeAlias = Annotated[int, ManagedKey.REMAINING_STEPS]
"""How many steps the recursion limit leaves, counting this one."""
