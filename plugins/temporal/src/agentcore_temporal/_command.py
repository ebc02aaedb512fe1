"""`agentcore worker`: runs the graphs that the command line names, until it is told to stop."""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Sequence
from typing import Any

from agentcore.commands import load


def worker_command(arguments: Sequence[str]) -> int:
    """Be a Temporal worker for graphs, agents or swarms."""
    flags = _parser().parse_args(arguments)

    import asyncio

    targets: list[Any] = []
    for found in map(load, flags.targets):
        targets += found if isinstance(found, (list, tuple)) else [found]
    asyncio.run(_work(targets, flags))
    return 0


async def _work(targets: list[Any], flags: argparse.Namespace) -> None:
    """Serve the graphs until SIGINT or SIGTERM."""
    import asyncio

    from ._runtime import TemporalRuntime
    from ._worker import own_runtime, serve

    own = own_runtime(targets) or TemporalRuntime()
    runtime = own._with_location(flags.address, flags.namespace, flags.task_queue)
    loop = asyncio.get_running_loop()
    stopping = asyncio.Event()

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second signal ends the process at once.
        loop.call_soon_threadsafe(stopping.set)

    async with serve(*targets, runtime=runtime, concurrency=flags.concurrency, grace=flags.grace):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        print(
            f"Working on the task queue {runtime.task_queue} at {runtime.address}",
            file=sys.stderr,
            flush=True,
        )
        await stopping.wait()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="agentcore worker", description=worker_command.__doc__)
    add = parser.add_argument
    add(
        "targets",
        nargs="+",
        metavar="MODULE:ATTRIBUTE",
        help="one or a list, as in app:graph or app.py:agents",
    )
    add("--address", metavar="HOST:PORT", help="by default the graph's own, or TEMPORAL_ADDRESS")
    add("--namespace", metavar="NAME", help="by default the graph's own, or TEMPORAL_NAMESPACE")
    add("--task-queue", metavar="NAME", help="by default the graph's own, or AGENTCORE_TASK_QUEUE")
    add("--concurrency", type=int, default=16, metavar="N", help="how many tasks run at once (16)")
    add(
        "--grace", type=float, default=30, metavar="SECONDS", help="for running tasks, when told to stop (30)"
    )
    return parser
