"""Follows docs/plugins.md in an empty folder, with a new environment."""

import re
import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest

from agentcore_cli import main

CHECKOUT = Path(__file__).parent.parent
PAGE = (CHECKOUT / "docs/plugins.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)^```", PAGE, re.M | re.S))
COMMANDS = re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", PAGE, re.M)
"""Each with the output that the page shows."""


def test_new_plugin_writes_the_tutorials_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["new-plugin", "acme"]) == main(["new-plugin", "notes", "--kind", "tool"]) == 0
    written = {path.as_posix(): path.read_text() for path in Path().rglob("*.*") if path.suffix != ".md"}
    assert written == {path: text for path, text in FILES.items() if "/" in path}


@pytest.mark.processes
def test_the_tutorial_ends_in_two_installed_plugins_that_pass_their_tests(environment, core_wheel):
    environment.run("pip", "install", core_wheel, CHECKOUT / "agentcore-prompts", CHECKOUT / "plugins/cli")
    for path, text in FILES.items():
        (environment.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (environment.folder / path).write_text(text, encoding="utf-8")

    urls, transcript = {}, ""
    with ExitStack() as second_terminal:
        for command, shown in COMMANDS:
            if command.endswith("_server.py"):
                server = second_terminal.enter_context(environment.start(*shlex.split(command)))
                second_terminal.callback(server.kill)
                urls[shown.strip()] = server.stdout.readline().strip()
                continue
            command = re.sub(r"http://\S+", lambda found: urls[found[0]], command)
            output = environment.run("sh", "-c", command, status=int(shown.startswith("error:")))
            assert shown in output
            transcript += output
    assert len(re.findall(r"= \d\d+ passed", transcript)) == 2
    assert "You wanted oat milk." in transcript
