"""Follows docs/recipes/write-a-plugin.md in an empty folder, with a new environment."""

import re
import shlex
from pathlib import Path

import pytest

from agentcore_cli import main

CHECKOUT = Path(__file__).parent.parent
PAGE = (CHECKOUT / "docs/recipes/write-a-plugin.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r'^```\w+ title="(\S+)"\n(.*?)^```', PAGE, re.M | re.S))
EXCERPTS = re.findall(r"^```python\n(.*?)^```", PAGE, re.M | re.S)
COMMANDS = re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", PAGE, re.M)
"""Each with the output that the page shows."""


def unindented(code):
    return re.sub(r"^ +", "", code, flags=re.M)


def test_each_excerpt_is_from_a_file_that_new_plugin_writes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command, _ in COMMANDS:
        if command.startswith("agentcore new-plugin"):
            assert main(shlex.split(command)[1:]) == 0
    written = "".join(unindented(path.read_text(encoding="utf-8")) for path in Path().rglob("*.py"))
    assert EXCERPTS and [each for each in EXCERPTS if unindented(each) not in written] == []


@pytest.mark.processes
def test_the_tutorial_ends_in_installed_plugins_that_answer_and_pass_their_tests(environment, core_wheel):
    environment.run("pip", "install", core_wheel, CHECKOUT / "agentcore-prompts", CHECKOUT / "plugins/cli")
    for path, text in FILES.items():
        (environment.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (environment.folder / path).write_text(text, encoding="utf-8")

    transcript = ""
    for command, shown in COMMANDS:
        output = environment.run("sh", "-c", command, status=int(shown.startswith("error:")))
        assert shown in output
        transcript += output
    assert len(re.findall(r"= \d\d+ passed", transcript)) == 2
    assert "HELLO" in transcript and "You wanted oat milk." in transcript
