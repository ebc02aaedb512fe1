"""For authors of runtimes, which have a graph's tasks done by workers in other processes.

A runtime gets a Job, and has its workers call `plan` and `perform` in turn until a Step has no tasks. Both
are safe to repeat, so an engine only has to deliver each call at least once. They need the core's extra
`workers`. A plugin offers its runtime with `registry.runtimes.add(prefix, factory)`.

This runtime's workers are OS threads. `graph.with_runtime(Background(graph))` puts it to use.

```python
import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from agentcore import workers


class Background(workers.GraphRuntime):
    def __init__(self, graph):
        self.graph, self.pool, self.jobs = graph, ThreadPoolExecutor(), {}

    def submit(self, job):
        self.jobs[job.thread] = job, self.pool.submit(asyncio.run, self.work(job))

    def is_running(self, graph_name, thread):
        return thread in self.jobs and not self.jobs[thread][1].done()

    def cancel(self, graph_name, thread):
        if thread in self.jobs:
            workers.stop(self.graph, self.jobs[thread][0], "stopped")

    async def work(self, job):
        while (step := await workers.plan(self.graph, job)).tasks:
            job = replace(job, checkpoint=step.checkpoint)
            await asyncio.gather(*(workers.perform(self.graph, job, task) for task in step.tasks))
```
"""

from agentcore._workers.jobs import Job, Step
from agentcore._workers.performing import perform
from agentcore._workers.planning import plan, stop
from agentcore._workers.runtime import GraphRuntime

__all__ = ["GraphRuntime", "Job", "Step", "perform", "plan", "stop"]
