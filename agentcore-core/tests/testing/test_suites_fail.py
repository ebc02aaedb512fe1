import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from agentcore.testing import ModelSuite, ToolsetSuite

FILE = Path(__file__).with_name("rule_breakers.py")
BROKEN_RULES = {f"test_{name}" for name in runpy.run_path(str(FILE))["BREAKERS"]}


def test_every_test_of_the_suites_has_something_that_breaks_it():
    tests = {name for name in {**vars(ModelSuite), **vars(ToolsetSuite)} if name.startswith("test_")}
    assert {name.partition("[")[0] for name in BROKEN_RULES} == tests


@pytest.mark.processes
def test_with_pytest_alone_exactly_the_broken_rules_fail(tmp_path):
    (tmp_path / "test_it.py").write_bytes(FILE.read_bytes())
    output = subprocess.run(
        [sys.executable, "-m", "pytest", "-rA", "--tb=no"],
        cwd=tmp_path,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    ).stdout
    assert set(re.findall(r"^FAILED \S+::TestBroken::(\S+)", output, re.M)) == BROKEN_RULES
    assert re.search(rf"= {len(BROKEN_RULES)} failed, \d+ passed in", output), output
