"""State keys that the runtime fills in. Nodes read them, and no output shows them."""

import enum
from typing import Annotated, TypeAlias

__all__ = ["IsLastStep", "RemainingSteps"]


class _Managed(enum.Enum):
    IS_LAST_STEP = enum.auto()
    REMAINING_STEPS = enum.auto()


IsLastStep: TypeAlias = Annotated[bool, _Managed.IS_LAST_STEP]
"""Whether another step after this one would meet the recursion limit."""
RemainingSteps: TypeAlias = Annotated[int, _Managed.REMAINING_STEPS]
"""How many steps the recursion limit leaves, counting this one."""
