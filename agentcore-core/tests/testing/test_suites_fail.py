import inspect
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from agentcore import Model
from agentcore.testing import ModelSuite, ToolsetSuite

FILE = Path(__file__).with_name("rule_breakers.py")
BROKEN_RULES = {f"test_{name}" for name in runpy.run_path(str(FILE))["BREAKERS"]}


def run_pytest(folder, *options):
    variables = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", *options]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True).stdout


def test_every_test_of_the_suites_has_something_that_breaks_it():
    tests = {name for name in {**vars(ModelSuite), **vars(ToolsetSuite)} if name.startswith("test_")}
    assert {name.partition("[")[0] for name in BROKEN_RULES} == tests


@pytest.mark.processes
def test_with_pytest_alone_exactly_the_broken_rules_fail(tmp_path):
    (tmp_path / "test_it.py").write_bytes(FILE.read_bytes())
    output = run_pytest(tmp_path, "-rA", "--tb=no")
    assert set(re.findall(r"^FAILED \S+::TestBroken::(\S+)", output, re.M)) == BROKEN_RULES
    assert re.search(rf"= {len(BROKEN_RULES)} failed, \d+ passed in", output), output


class Shout(Model):
    name = "loud"

    def generate(self, request):
        yield request.messages[-1].content.upper()


@pytest.mark.processes
def test_a_first_model_is_told_what_to_fix(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pytest\nfrom agentcore import Model\nfrom agentcore.testing import ModelSuite\n"
        f"{inspect.getsource(Shout)}\n"
        "class TestShout(ModelSuite):\n    @pytest.fixture\n    def model(self): return Shout()\n"
    )
    output = run_pytest(tmp_path, "--tb=line", "-rs")
    assert "3 failed" in output
    assert "It needs the fixture decode_last_request" in output
    for advice in ('provider = "acme"', "message.text", "(images=False)", "(tools=False)"):
        assert advice in output
