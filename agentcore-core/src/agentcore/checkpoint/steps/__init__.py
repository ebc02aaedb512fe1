"""What a checkpointer's `read_steps` gives: a thread's steps, as its journal has them.

A value whose class is not imported is a `StoredObject`.
"""

from agentcore.checkpoint.steps._changes import StateChange, stored_message
from agentcore.checkpoint.steps._pages import StepPage
from agentcore.checkpoint.steps._step_records import RecordedQuestion
from agentcore.checkpoint.steps._steps import RecordedStep
from agentcore.checkpoint.steps._work import RecordedSubgraph, StepTask

__all__ = [
    "RecordedQuestion",
    "RecordedStep",
    "RecordedSubgraph",
    "StateChange",
    "StepPage",
    "StepTask",
    "stored_message",
]
