"""Follows the page on installing, with real installers. Most compile the core: `make test-installs`."""

import re
import shutil
from pathlib import Path

import pytest

from agentcore_cli import main

pytestmark = [pytest.mark.installs, pytest.mark.processes, pytest.mark.timeout(1200)]

CHECKOUT = Path(__file__).parent.parent
PAGE = (CHECKOUT / "docs/start/installing.md").read_text(encoding="utf-8")
WAYS = dict(re.findall(r"^### ([^\n]*).*?^```sh\n(.*?)^```", PAGE, re.M | re.S))
[FIRST_COMMAND] = re.findall(r'^pip install "\.\[openai\]"$', PAGE, re.M)
WAYS["From a checkout"] = FIRST_COMMAND.replace("openai", "local")  # The chat has no key.
WAYS["From sdists"] = WAYS["From wheels"].replace(".whl", ".tar.gz")
[CHAT] = re.findall(r"^\$ (agentcore chat .*)", PAGE, re.M)
[COLLECT_AND_INSTALL] = re.findall(r"^```sh\n(pip wheel.*?)^```", PAGE, re.M | re.S)


@pytest.fixture
def user(empty_environment):
    """Has Python's own pip, and a clone with what `make dist` built."""
    clone = empty_environment.folder / "clone"
    empty_environment.run("python", "-m", "ensurepip", "--default-pip")
    empty_environment.run("git", "clone", CHECKOUT, clone)
    shutil.copytree(CHECKOUT / "dist", clone / "dist")
    empty_environment.variables |= {
        "REPOSITORY": clone.as_uri(),
        "AGENTCORE_CACHE": str(empty_environment.folder / "cache"),
    }
    return empty_environment


@pytest.mark.parametrize("installer", ["pip install", "uv pip install --no-sources"])
@pytest.mark.parametrize("way", WAYS)
def test_a_way_to_install_ends_in_a_chat(way, installer, user):
    start = "" if "$REPOSITORY" in WAYS[way] else "cd clone\n"
    user.run("bash", "-ec", start + WAYS[way].replace("pip install", installer, 1))
    shutil.rmtree(user.folder / "clone")
    assert (user.folder / ".venv/bin/agentcore").exists()
    assert "Paris" in user.run("bash", "-c", f"{CHAT} --option temperature=0 --option max_tokens=16")


def test_a_new_plugin_installs_from_a_folder_of_wheels(user, monkeypatch):
    monkeypatch.chdir(user.folder / "clone")
    assert main(["new-plugin", "acme"]) == 0
    user.run("bash", "-ec", f"cd clone\n{COLLECT_AND_INSTALL}")
    program = "import agentcore; print(agentcore.default_registry.models.require('acme').__name__)"
    assert user.run("python", "-c", program) == "AcmeModel\n"
