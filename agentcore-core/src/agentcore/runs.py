"""Runs that outlive their caller: start one and leave, then follow, stop or schedule it from any process."""

from agentcore._runs.backlog import Backlog, OpenWork
from agentcore._runs.events.stored import RUN_LABEL
from agentcore._runs.events.types import Chunk, Restart, RunEnd, RunEvent, Step
from agentcore._runs.inbox_worker import InboxWorker, NextWake
from agentcore._runs.records import (
    IfBusy,
    Run,
    RunLimitError,
    RunnerClosedError,
    RunNotFoundError,
    RunStatus,
    Schedule,
)
from agentcore._runs.runner import Runner

__all__ = [
    "RUN_LABEL",
    "Backlog",
    "Chunk",
    "IfBusy",
    "InboxWorker",
    "NextWake",
    "OpenWork",
    "Restart",
    "Run",
    "RunEnd",
    "RunEvent",
    "RunLimitError",
    "RunNotFoundError",
    "RunStatus",
    "Runner",
    "RunnerClosedError",
    "Schedule",
    "Step",
]
