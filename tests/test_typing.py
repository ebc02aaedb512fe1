"""Users' programs in typing/ pass both type checkers. A `type: ignore` that hides no mistake fails them."""

import ast
import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest

from agentcore import ChatAgent

CHECKOUT = Path(__file__).parent.parent
PROGRAMS = sorted(CHECKOUT.glob("tests/typing/*.py"))


def run(*arguments):
    command = [sys.executable, "-m", *arguments, *PROGRAMS]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)


@pytest.mark.processes
def test_strict_mypy_accepts_the_programs():
    # With the project's settings, it finds the core in the cache that `make lint` has left.
    result = run("mypy", "--strict")
    assert f"no issues found in {len(PROGRAMS)} source file" in result.stdout, result.stdout + result.stderr


@pytest.mark.processes
def test_strict_pyright_accepts_the_programs():
    # With --outputjson, its launcher does not look for a newer version.
    result = run("pyright", "--outputjson", "--project", "tests/typing", "--pythonpath", sys.executable)
    report = json.loads(result.stdout)
    problems = [
        f"{Path(each['file']).name}:{each['range']['start']['line'] + 1}: {each['message']}"
        for each in report["generalDiagnostics"]
    ]
    assert not problems, "\n".join(problems)
    assert report["summary"]["filesAnalyzed"] == len(PROGRAMS)


def test_the_agents_overloads_have_all_its_keywords():
    module = ast.parse(inspect.getsource(inspect.getmodule(ChatAgent)))
    [options] = [node for node in ast.walk(module) if getattr(node, "name", "") == "_AgentOptions"]
    keywords = {node.target.id for node in options.body if isinstance(node, ast.AnnAssign)}
    assert {"model", "output", *keywords} == inspect.signature(ChatAgent).parameters.keys()
