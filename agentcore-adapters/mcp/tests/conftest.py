import os
import runpy
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

SERVERS = Path(__file__).parent / "servers"

if sys.version_info < (3, 11):
    collect_ignore = [file.name for file in SERVERS.parent.glob("test_*.py") if "plugin" not in file.name]


@pytest.fixture(scope="session")
def servers():
    return SERVERS


@pytest.fixture(scope="session")
def listening():
    """Starts Python with these arguments, and gives the URL that it prints and its process."""

    @contextmanager
    def start(*arguments, **env):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(
            [sys.executable, *arguments], env=os.environ | env, text=True, **pipes
        ) as child:
            try:
                yield next(line for line in child.stdout if "http://" in line).split()[-1], child
            finally:
                child.kill()

    return start


@pytest.fixture(scope="module", autouse=True)
def surroundings(tmp_path_factory):
    """No proxy, and none of the tokens of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "*")
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def load():
    """Runs a file of `servers` in this process, and gives its names."""
    return lambda name: SimpleNamespace(**runpy.run_path(SERVERS / f"{name}.py"))


@pytest.fixture(scope="module")
def host():
    """Serves the ASGI app that a function makes of its origin, on loopback, and gives that origin."""
    import uvicorn

    def start(make_app):
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        settings = {"log_config": None, "access_log": False, "ws": "none", "timeout_graceful_shutdown": 1}
        server = uvicorn.Server(uvicorn.Config(make_app(origin), **settings))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        running[server] = thread
        return origin

    running = {}
    yield start
    for server in running:
        server.should_exit = True
    for thread in running.values():
        thread.join()


@pytest.fixture(scope="session")
def older():
    """Makes an app of the SDK speak only the protocol of 2025, which has sessions."""
    from starlette.responses import Response

    def wrap(app):
        async def refusing(scope, receive, send):
            is_newer = (b"mcp-protocol-version", b"2026-07-28") in scope.get("headers", ())
            await (Response(status_code=400) if is_newer else app)(scope, receive, send)

        return refusing

    return wrap


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    return wait
