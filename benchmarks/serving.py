"""Measures `agentcore serve`: a thousand open streams, and the CPU of a turn beside the library's (Linux).

usage: serving.py [streams | cost [ROUNDS]]
"""

import asyncio
import os
import re
import resource
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median

from databases import local_postgres, postgres_programs, sqlite_file
from serving_client import PROTOCOLS, TOKEN, Client, Protocol
from serving_load import ANSWER, COST_LOAD, WARM_UP, WORDS, Chat, Load, hold_chats

SUBJECTS = str(Path(__file__).with_name("serving_subjects.py"))
STREAMS_LOAD = Load(chats=1000, turns=2, arrival_seconds=1)
STREAMS_TOKEN_SECONDS = 0.1
PACES = {"20 ms apart": 0.02, "All at once": 0.0}
ROUNDS = 3


class Server:
    """A server's process."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process
        assert process.stderr
        announcement = next(line for line in process.stderr if line.startswith("Serving"))
        self.port = int(re.findall(r":(\d+)", announcement)[-1])
        threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().split()
        return sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")  # In user and in system mode.

    def megabytes(self, field: str) -> float:
        """Its resident memory: "VmRSS" now, or "VmHWM" at its peak."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1000

    def stop(self) -> float:
        """Let it drain, and return the CPU seconds of its whole life."""
        self._process.send_signal(signal.SIGINT)
        assert self._process.stdout
        return float(self._process.stdout.read())


def environment(token_seconds: float) -> dict[str, str]:
    return {**os.environ, "AGENTCORE_SERVE_TOKEN": TOKEN, "TOKEN_SECONDS": str(token_seconds)}


@contextmanager
def started(arguments: list[str], token_seconds: float) -> Iterator[Server]:
    with subprocess.Popen(
        [sys.executable, *arguments],
        cwd=Path(SUBJECTS).parent,
        env=environment(token_seconds),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


def serve_command(database: str) -> list[str]:
    flags = ["--identify=serving_subjects:identify", f"--db={database}", "--port=0"]
    return ["-m", "agentcore_cli", "serve", "serving_subjects:agent", *flags]


async def open_streams(servers: list[Server], protocol: Protocol) -> str:
    """Hold the thousand chats, and return the figures of a row."""
    with closing(Client([server.port for server in servers], protocol)) as client:
        await hold_chats(WARM_UP, client.take_turn)
        before = sum(server.megabytes("VmRSS") for server in servers)
        start = time.perf_counter()
        await hold_chats(STREAMS_LOAD, client.take_turn)
        rate = STREAMS_LOAD.chats * STREAMS_LOAD.turns / (time.perf_counter() - start)
    peak = sum(server.megabytes("VmHWM") for server in servers)
    return f"{client.most_open_streams:,} | {rate:.0f} | {before:.0f} | {peak:.0f}"


def print_streams() -> None:
    setups = [("One on SQLite", sqlite_file, 1)]
    if postgres_programs():
        setups.append(("Two on PostgreSQL", local_postgres, 2))
    print("| Servers | Protocol | Streams open at once | Turns a second | MB before | MB at the peak |")
    print("|---|---|--:|--:|--:|--:|")
    for setup, new_database, count in setups:
        for name, protocol in PROTOCOLS.items():
            with ExitStack() as stack:
                command = serve_command(stack.enter_context(new_database()))
                servers = [stack.enter_context(started(command, STREAMS_TOKEN_SECONDS)) for _ in range(count)]
                print(f"| {setup} | {name} | {asyncio.run(open_streams(servers, protocol))} |", flush=True)


def per_turn(seconds: float) -> float:
    """The milliseconds of each turn."""
    return 1000 * seconds / (COST_LOAD.chats * COST_LOAD.turns)


def cost_without_server(way: str, token_seconds: float) -> float:
    with sqlite_file() as database:
        command = [sys.executable, SUBJECTS, way, database]
        start, end = map(float, subprocess.check_output(command, env=environment(token_seconds)).split())
    return per_turn(end - start)


async def cost_at(server: Server, client: Client, take_turn: Callable[[Chat], Awaitable[str]]) -> float:
    with closing(client):
        await hold_chats(WARM_UP, take_turn)
        client.writes = 0
        start = server.cpu_seconds()
        await hold_chats(COST_LOAD, take_turn)
    await asyncio.sleep(0)  # The connections close.
    return per_turn(server.stop() - start)


def served_cost(protocol: Protocol, token_seconds: float) -> tuple[float, int]:
    """The cost of a served turn, and the number of writes in which its frames came."""
    with sqlite_file() as database, started(serve_command(database), token_seconds) as server:
        client = Client([server.port], protocol)
        cost = asyncio.run(cost_at(server, client, client.take_turn))
    return cost, round(client.writes / (COST_LOAD.chats * COST_LOAD.turns))


def bare_cost(protocol: Protocol, token_seconds: float, writes: int) -> float:
    """The cost of the same request to bare Starlette, which sends one small frame for each of the writes."""

    async def take_turn(chat: Chat) -> str:
        _, body = protocol.request(chat)
        response = await client.post(chat, f"/?frames={writes}", body)
        assert response.count(b"data: ") == writes
        return ANSWER

    with started([SUBJECTS, "bare"], token_seconds) as server:
        client = Client([server.port], protocol)
        return asyncio.run(cost_at(server, client, take_turn))


def print_costs(rounds: int) -> None:
    print(f"| {len(WORDS)} tokens | Turn | CPU, ms | Bare Starlette, ms | Times the library |")
    print("|---|---|--:|--:|--:|")
    for pace, token_seconds in PACES.items():
        costs = defaultdict(list)
        bare_costs = defaultdict(list)
        for _ in range(rounds):
            costs["`agent.astream`"].append(cost_without_server("library", token_seconds))
            costs["`Runner`"].append(cost_without_server("runner", token_seconds))
            for name, protocol in PROTOCOLS.items():
                cost, writes = served_cost(protocol, token_seconds)
                costs[name].append(cost)
                bare_costs[name].append(bare_cost(protocol, token_seconds, writes))
        library = median(costs["`agent.astream`"])
        for name in costs:
            cost = median(costs[name])
            bare = median(bare_costs[name] or [0])
            shown = f"{bare:.2f}" if bare else ""
            print(f"| {pace} | {name} | {cost:.2f} | {shown} | {(cost - bare) / library:.2f} |", flush=True)


if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    part, *given_rounds = sys.argv[1:] or [""]
    if part != "cost":
        print_streams()
    if part != "streams":
        print_costs(int(given_rounds[0]) if given_rounds else ROUNDS)
