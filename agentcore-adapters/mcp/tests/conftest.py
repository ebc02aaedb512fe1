import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

SERVERS = Path(__file__).parent / "servers"

if sys.version_info < (3, 11):
    collect_ignore = ["test_mcp_calls.py", "test_mcp_connections.py", "test_mcp_serving.py"]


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
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "*")
        yield


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    return wait
