"""For authors of runtimes, which have a graph's tasks done by workers in other processes.

A runtime gets a Job, and has its workers call `plan` and `perform` in turn until a Step has no tasks.
"""

from agentcore._workers.jobs import Job, Step
from agentcore._workers.performing import perform
from agentcore._workers.planning import plan, stop
from agentcore._workers.runtime import GraphRuntime

__all__ = ["GraphRuntime", "Job", "Step", "perform", "plan", "stop"]
