"""New, empty databases for the benchmarks of many chats."""

import asyncio
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def sqlite_file() -> Iterator[str]:
    """The path for a SQLite file."""
    with tempfile.TemporaryDirectory() as folder:
        yield f"{folder}/chats.db"


def postgres_programs() -> Path | None:
    """The folder of PostgreSQL's server, if that is installed."""
    found = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")
    return Path(found).resolve().parent if found else None


@contextmanager
def local_postgres() -> Iterator[str]:
    """The URL of a private server with default settings."""
    with _postgres_folder() as folder:
        yield f"postgresql://bench@/postgres?host={folder}"


@contextmanager
def distant_postgres(round_trip_ms: float) -> Iterator[str]:
    """The same, behind a proxy that adds a network's delay."""
    with (
        _postgres_folder() as folder,
        _delaying_proxy(f"{folder}/.s.PGSQL.5432", round_trip_ms / 2000) as port,
    ):
        yield f"postgresql://bench@127.0.0.1:{port}/postgres"


@contextmanager
def _postgres_folder() -> Iterator[str]:
    """The folder in which a new server has its socket."""
    programs = postgres_programs()
    assert programs is not None
    as_user = ["runuser", "-u", "nobody", "--"] if os.geteuid() == 0 else []  # The server refuses root.
    with tempfile.TemporaryDirectory() as folder:

        def run(program: str, *arguments: str) -> None:
            command = [*as_user, str(programs / program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if as_user:
            shutil.chown(folder, "nobody")
        run("initdb", "--no-sync", "--no-locale", "-EUTF8", "-Ubench", "-Atrust")
        run("pg_ctl", "--wait", "--log=log", f"--options=-h '' -k {folder} -p 5432", "start")
        try:
            yield folder
        finally:
            run("pg_ctl", "--wait", "--mode=immediate", "stop")


@contextmanager
def _delaying_proxy(socket_path: str, one_way_seconds: float) -> Iterator[int]:
    """A loopback port whose bytes reach the socket, and come back, each way after the delay."""
    loop = asyncio.new_event_loop()

    async def forward(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await source.read(1 << 20):
                loop.call_later(one_way_seconds, target.write, data)
        loop.call_later(2 * one_way_seconds, target.close)

    async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_unix_connection(socket_path)
        await asyncio.gather(forward(from_client, to_server), forward(from_server, to_client))

    server = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0))
    _, port = server.sockets[0].getsockname()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield port
    finally:
        loop.call_soon_threadsafe(server.close)
