"""Prepares a checkout: checks for a compiler, puts uv in .tools, and makes .venv.

It needs only the standard library, and says what is wrong in one sentence.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import urllib.request
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
TOOLS = CHECKOUT / ".tools"
UV = TOOLS / "bin" / "uv"
CXX20_PROGRAM = "#include <algorithm>\n#include <span>\nauto n = std::ranges::count(std::span<int>(), 0);\n"


def check_compiler() -> None:
    compiler = os.environ.get("CXX") or "c++"
    command = [*shlex.split(compiler), "-std=c++20", "-fsyntax-only", "-x", "c++", "-"]
    try:
        subprocess.run(command, input=CXX20_PROGRAM.encode(), capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        problem = "was not found" if isinstance(error, OSError) else "cannot compile C++20"
        sys.exit(
            f"AgentCore needs a C++20 compiler, and {compiler!r} {problem}: install g++ or clang, or set CXX."
        )


def lock_entry(package: str) -> str:
    """The package's entry in uv.lock."""
    entries = (CHECKOUT / "uv.lock").read_text(encoding="utf-8").split("[[package]]")
    return next(entry for entry in entries if entry.lstrip().startswith(f'name = "{package}"\n'))


def find_pip(scratch: Path) -> list[str]:
    """The command that runs pip. Some systems ship Python without it; its wheel runs as it is."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    url, digest = re.findall(r'url = "([^"]+\.whl)", hash = "sha256:(\w+)"', lock_entry("pip"))[0]
    with urllib.request.urlopen(url, timeout=60) as response:
        content = response.read()
    if hashlib.sha256(content).hexdigest() != digest:
        sys.exit("The download of pip was damaged: run make again.")
    (scratch / "pip.whl").write_bytes(content)
    return [sys.executable, str(scratch / "pip.whl" / "pip")]


def install_uv() -> None:
    version = re.findall(r'version = "([^"]+)"', lock_entry("uv"))[0]
    print(f"Installing uv {version} in {TOOLS.name}", file=sys.stderr)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            options = ["--quiet", "--upgrade", "--only-binary=:all:", "--target", str(TOOLS)]
            command = [*find_pip(Path(scratch)), "install", *options, f"uv=={version}"]
            subprocess.run(command, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = (getattr(error, "stderr", None) or str(error)).strip().splitlines()[-1]
        sys.exit(f"Could not download uv, so check the network and run make again ({reason}).")


def make_environment() -> None:
    """The kernel compiles against Python's headers. Where those are not installed, uv fetches a Python."""
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    python = ["--python", sys.executable] if has_headers else ["--managed-python"]
    environment = {**os.environ, "UV_PYTHON_INSTALL_DIR": str(TOOLS / "python")}
    if subprocess.run([UV, "venv", "--quiet", *python], cwd=CHECKOUT, env=environment).returncode:
        sys.exit(
            "Could not make .venv: install Python's headers (python3-dev on Debian), and run make again."
        )


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("AgentCore needs Python 3.10 or later: install one, and run make PYTHON=python3.12, say.")
    check_compiler()
    if not UV.exists():
        install_uv()
    if not (CHECKOUT / ".venv" / "pyvenv.cfg").exists():
        make_environment()


if __name__ == "__main__":
    main()
