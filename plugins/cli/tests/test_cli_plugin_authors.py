import signal
import subprocess
import sys

import pytest

from agentcore import CONTRACT_VERSION, Registry, default_registry
from agentcore_cli import main


def test_mock_serves_a_file_until_ctrl_c(start, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    (tmp_path / "rules.json").write_text('{"rules": {"ping": "pong", "": "What?"}}')
    process = start("mock", "rules.json", "--key", "test-key")
    url = process.stdout.readline().decode().strip()
    assert url.startswith("http://127.0.0.1:")
    model = default_registry.models.build("openai:m", base_url=url, api_key="test-key")
    assert [model.invoke(text).text for text in ("ping", "pang")] == ["pong", "What?"]
    process.send_signal(signal.SIGINT)
    assert (process.wait(), process.stderr.read()) == (130, b"Serving a mock model. Ctrl-C stops it.\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mock", "nowhere.json"], "'nowhere.json': No such file"),
        (["mock", "--port", "70000"], "port 70000"),
        (["new-plugin", "../up"], "cannot name a plugin"),
        (["new-plugin", "core"], "a part of AgentCore"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(command, tmp_path, arguments, cause):
    result = command(*arguments)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["site"]


def test_new_plugin_refuses_the_name_of_an_installed_plugin(run, tmp_path):
    result = run("new-plugin", "Echo")
    assert (result.returncode, "'echo' is taken by echo" in result.stderr) == (1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["site"]


def test_new_plugin_tidies_the_name_and_overwrites_nothing(command, tmp_path):
    assert command("new-plugin", "AgentCore_My_Cloud").stdout == "agentcore-my-cloud\n"
    folder = tmp_path / "agentcore-my-cloud"
    assert '"agentcore-core>=0.1,<1"' in (folder / "pyproject.toml").read_text()
    assert "`MY_CLOUD_API_KEY`" in (folder / "README.md").read_text()
    subprocess.run([sys.executable, "-c", "import agentcore_my_cloud"], cwd=folder / "src", check=True)

    (folder / "README.md").write_text("Mine")
    assert "exists already" in command("new-plugin", "my-cloud", "--kind", "tool").stderr
    assert (folder / "README.md").read_text() == "Mine"


def test_plugins_shows_the_contracts_version_and_what_to_upgrade(run, install):
    install(
        "newer", f"import agentcore; agentcore.require_contract({CONTRACT_VERSION + 1}); agentcore.Novelty"
    )
    install("older", "import agentcore; agentcore.require_contract(0)")
    listing = run("plugins").stdout
    assert listing.startswith(f"Plugin contract: version {CONTRACT_VERSION}\n")
    assert "  models: mock\n  observers: log\n" in listing
    assert (
        f"newer 1.0\n  broken: It needs version {CONTRACT_VERSION + 1} of the plugin contract, "
        f"and this core has {CONTRACT_VERSION}. Upgrade agentcore-core.\n"
    ) in listing
    assert (
        "older 1.0\n  broken: It was written for version 0 of the plugin contract. Upgrade the plugin."
        in listing
    )


def test_plugins_says_that_a_built_in_command_hides_a_plugins(run, install):
    hook = "@agentcore.hookimpl\ndef register(registry): registry.commands.add('chat', print)"
    install("mine", f"import agentcore\n{hook}")
    assert "  commands: chat\n  broken: Its command 'chat' is ignored" in run("plugins").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["new-plugin", "openai"], "taken by agentcore-openai"),
        (["new-plugin", "groq", "--kind", "tool"], "taken by agentcore-openai"),
        (["evaluate"], "pip install ./agentcore-core ./plugins/governance"),
    ],
)
def test_our_own_names_are_known_without_their_packages(monkeypatch, capsys, arguments, cause):
    for module in ("_main", "_new_plugin"):
        monkeypatch.setattr(f"agentcore_cli.{module}.default_registry", Registry(plugins=False))
    assert main(arguments) == 1
    assert cause in capsys.readouterr().err
