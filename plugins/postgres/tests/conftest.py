"""A real server, on a Unix socket in a folder of its own, and an empty database for each test."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest


class Server:
    password = "hunter2-secret"

    def __init__(self, programs, folder):
        self.programs, self.folder = programs, folder
        self.names = (f"test{n}" for n in itertools.count())

    def url(self, database):
        return f"postgresql://ann:{self.password}@/{database}?host={self.folder}&port=5432"

    def create(self):
        (self.folder / "password").write_text(self.password)
        if os.geteuid() == 0:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, "nobody")
        self.run("initdb", "--no-sync", "--no-locale", "-EUTF8", "-Uann", "-Apassword", "--pwfile=password")
        with open(self.folder / "data" / "postgresql.conf", "a") as settings:
            settings.write(f"listen_addresses = ''\nunix_socket_directories = '{self.folder}'\nport = 5432\n")
            settings.write("max_connections = 30\nfsync = off\n")

    def control(self, action):
        self.run("pg_ctl", "--wait", "--mode=fast", "--log=log", action)

    def run(self, program, *arguments):
        user = ["runuser", "-u", "nobody", "--"] if os.geteuid() == 0 else []  # The server refuses root.
        command = [*user, self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, cwd=self.folder, check=True, stdin=subprocess.DEVNULL)


@pytest.fixture(scope="session")
def server():
    found = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")
    if not found:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("PostgreSQL's server is not installed. On Debian: apt-get install postgresql")
    # Not under tmp_path, which only its owner may enter, and which can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="agentcore-pg-") as folder:
        server = Server(Path(found).resolve().parent, Path(folder))
        server.create()
        server.control("start")
        yield server
        server.control("stop")


@pytest.fixture
def url(server):
    name = next(server.names)
    with psycopg.connect(server.url("postgres"), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    yield server.url(name)
    with psycopg.connect(server.url("postgres"), autocommit=True) as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def sql(url):
    """Runs a statement as the administrator would, and returns the first column."""

    def run(statement):
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return [row[0] for row in cursor] if cursor.description else None

    return run


@pytest.fixture
def cut_connections(sql):
    return lambda: sql(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = 'agentcore'"
    )
