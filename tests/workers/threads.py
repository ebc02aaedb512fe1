"""A runtime without an engine: each job is a thread of this process."""

import asyncio
import threading
from dataclasses import replace

from agentcore import workers


class ThreadRuntime(workers.GraphRuntime):
    """With `stutters`, it does everything twice, as an engine does when it misses a worker's answer."""

    def __init__(self, *, stutters=False):
        self.graph = None
        self._threads, self._tries = {}, 1 + stutters

    def serve(self, graph):
        self.graph = graph.with_runtime(self)
        return self.graph

    def submit(self, job):
        self._threads[job.thread] = threading.Thread(target=asyncio.run, args=(self._drive(job),))
        self._threads[job.thread].start()

    def is_running(self, graph_name, thread):
        return thread in self._threads and self._threads[thread].is_alive()

    def cancel(self, graph_name, thread):
        """Its tasks run on, like those of a worker that is out of reach."""

    def join(self):
        for thread in self._threads.values():
            thread.join()

    async def _drive(self, job):
        while True:
            for _ in range(self._tries):
                step = await workers.plan(self.graph, job)
            if not step.tasks:
                return
            job = replace(job, checkpoint=step.checkpoint)
            await asyncio.gather(*(self._perform(job, task) for task in step.tasks))

    async def _perform(self, job, task):
        for _ in range(self._tries):
            await workers.perform(self.graph, job, task)
