"""The shop on a real Temporal server, with a worker process and a task queue of its own."""

import asyncio
import os
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

from temporalio.client import Client

from agentcore_temporal import TemporalRuntime

from .shop import Shop

ROOT = Path(__file__).parents[2]


class Deployment(ExitStack):
    def __init__(self, address, folder):
        super().__init__()
        self.runtime = TemporalRuntime(address, task_queue=uuid.uuid4().hex, heartbeat_timeout=60)
        self.shop = Shop(folder, self.runtime)
        self.enter_context(self.shop.agent)

    def spawn(self, *command):
        environment = {
            **os.environ,
            "SHOP": str(self.shop.root),
            "TEMPORAL_ADDRESS": self.runtime.address,
            "AGENTCORE_TASK_QUEUE": self.runtime.task_queue,
        }
        process = self.enter_context(subprocess.Popen(command, cwd=ROOT, env=environment))
        self.callback(process.kill)
        return process

    def start_worker(self):
        return self.spawn(Path(sys.executable).with_name("agentcore"), "worker", "tests.workers.shop:served")

    def start_server(self, text, name):
        return self.spawn(sys.executable, "-m", "tests.workers.shop", text, name)

    def ask(self, question):
        """Await `question(client)`, with a client of Temporal's own SDK."""

        async def connect_and_ask():
            return await question(await Client.connect(self.runtime.address))

        return asyncio.run(connect_and_ask())
