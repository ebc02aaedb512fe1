"""Empty environments, into which a test installs packages as a user would."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent


class Environment:
    """A new virtual environment. Its commands run in `folder`, and find `uv` too."""

    def __init__(self, folder, uv):
        self.folder, scripts = folder, folder / ".venv/bin"
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYTEST", "AGENTCORE"))
        }
        self.variables = inherited | {
            "PATH": os.pathsep.join([str(folder / ".bin"), str(scripts), os.environ["PATH"]]),
            "VIRTUAL_ENV": str(scripts.parent),
            "XDG_DATA_HOME": str(folder / "data"),
        }
        (folder / ".bin").mkdir(parents=True)
        (folder / ".bin/uv").symlink_to(uv)
        self.run("uv", "venv", "--python", sys.executable)

    def start(self, *command):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(
            command, cwd=self.folder, env=self.variables, stdin=subprocess.DEVNULL, **output
        )

    def run(self, *command, status=0):
        with self.start(*command) as process:
            output = process.stdout.read()
        assert process.returncode == status, output
        return output


@pytest.fixture(scope="session")
def uv():
    if found := shutil.which("uv", path=f"{CHECKOUT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}"):
        return found
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return stop("uv is neither in .tools/bin nor on PATH. Run: make tools")


@pytest.fixture(scope="session")
def core_wheel(uv, tmp_path_factory):
    """Built by the core's own backend, but with the installed extension in place of a compilation."""
    from agentcore import _kernel

    source = tmp_path_factory.mktemp("core") / "agentcore-core"
    shutil.copytree(
        CHECKOUT / "agentcore-core", source, ignore=shutil.ignore_patterns("__pycache__", "tests")
    )
    shutil.copy(_kernel.__file__, source / "src/agentcore")
    settings = ["-C", "wheel.cmake=false", "-C", "wheel.platlib=true"]
    subprocess.run(
        [uv, "build", "--quiet", "--wheel", "--python", sys.executable, *settings], cwd=source, check=True
    )
    [wheel] = source.glob("dist/*.whl")
    return wheel


@pytest.fixture
def empty_environment(uv, tmp_path):
    yield Environment(tmp_path / "home", uv)
    shutil.rmtree(tmp_path / "home/.venv")


@pytest.fixture
def environment(empty_environment, tmp_path):
    """A quick one: `pip` is uv's, and libraries come in the versions whose wheels uv has already."""
    pins = {
        f"{each.name}=={each.version}" for each in distributions() if not each.name.startswith("agentcore")
    }
    (tmp_path / "constraints.txt").write_text("\n".join(sorted(pins)))
    empty_environment.variables |= {
        "UV_CONSTRAINT": str(tmp_path / "constraints.txt"),
        "UV_NO_SOURCES": "1",  # Or uv would find the workspace, and compile the core.
    }
    pip = empty_environment.folder / ".bin/pip"  # Apart, as a package may bring the real one.
    pip.write_text('#!/bin/sh\nexec uv pip "$@"\n')
    pip.chmod(0o755)
    return empty_environment
