"""The files of servers that other programs keep."""

import json
import os
import shlex
import socket
import sys
from pathlib import Path

import pytest

from agentcore import ChatAgent, SettingError, ToolError, default_registry
from agentcore.testing import MockModel
from agentcore_mcp import mcp_servers

pytestmark = pytest.mark.processes


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plain(servers):
    return {"command": sys.executable, "args": ["-S", str(servers / "plain_server.py")]}


@pytest.fixture
def down():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield {"type": "http", "url": f"http://127.0.0.1:{unheard.getsockname()[1]}/mcp?key=SECRET-1"}


def write(document, path=".mcp.json"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(document if isinstance(document, str) else json.dumps(document))
    return path


def ask(tools, name):
    return tools.get(name).run({})["value"]


def test_two_servers_keep_their_namesakes_apart_and_end_together(plain):
    write({"mcpServers": {"files": plain, "my notes.v2": plain, "off": {**plain, "disabled": True}}})
    with mcp_servers() as tools:
        assert list(tools.servers) == ["files", "my notes.v2"]
        pids = [ask(tools, "files__pid"), ask(tools, "my_notes_v2__pid")]
        assert pids[0] == ask(tools.servers["files"], "pid") != pids[1]
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_a_server_that_is_down_or_misconfigured_costs_only_itself(plain, down, caplog):
    faulty = {
        "down": (down, "no connection"),
        "missing": ({"command": "no-such-program"}, "No such file"),
        "keyless": ({**plain, "env": {"KEY": "${UNSET_KEY}"}}, "UNSET_KEY"),
        "asking": ({**plain, "env": {"KEY": "${input:api-key-2}"}}, "API_KEY_2"),
        "socket": ({"type": "ws", "url": "ws://127.0.0.1/SECRET-2"}, '"type"'),
        "line": ({"command": "run", "args": "--key SECRET-3"}, "must be a list"),
        "empty": (None, '"command" or a "url"'),
    }
    write({"mcpServers": {**{name: entry for name, (entry, _) in faulty.items()}, "up": plain}})
    with mcp_servers() as tools:
        assert ask(tools, "up__pid")
    assert tools.failures.keys() == faulty.keys()
    assert all(reason in tools.failures[name] for name, (_, reason) in faulty.items())
    assert len(caplog.messages) == len(faulty)
    assert "SECRET" not in caplog.text


def test_it_is_an_error_if_a_named_server_or_every_server_fails(plain, down, tmp_path):
    write({"mcpServers": {"up": {**plain, "env": {"PID_FILE": "pid"}}, "down": down}})
    with pytest.raises(ToolError, match="down: Cannot connect"):
        mcp_servers(only=["up", "down"])
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)
    with pytest.raises(SettingError, match="It has: up, down"):
        mcp_servers(only=["upp"])
    with pytest.raises(ToolError, match="down: Cannot connect"):
        mcp_servers(write({"mcpServers": {"down": down}}))


def test_a_server_that_goes_down_later_stops_no_agent(plain, listening):
    with listening(*plain["args"], "--http") as (url, child):
        with mcp_servers(write({"mcpServers": {"up": plain, "remote": {"url": url}}})) as tools:
            child.kill()
            child.wait()
        with ChatAgent(MockModel([]), tools=[tools]):
            assert ask(tools, "up__pid")
            with pytest.raises(ToolError, match="Cannot connect to the MCP server remote"):
                ask(tools, "remote__pid")


def test_vs_codes_file_is_read_with_its_comments_and_variables(plain, monkeypatch, tmp_path):
    monkeypatch.setenv("API_KEY", "${HOME}")
    write("FROM_FILE='a b'\nPORT=1\n", "project/.env")
    text = """{
        // The "servers" of this project.
        "inputs": [{"id": "region", "default": "eu"}, {"id": "api-key", "password": true},],
        "servers": {"files": {
            "type": "stdio", /* , } */
            "command": PROGRAM,
            "args": ["-S", SCRIPT, "${workspaceFolder}${/}a", "http://x/*,]*/", "${input:region}", 8,
                "${1%x}"],
            "envFile": ".env",
            "env": {"KEY": "${input:api-key}", "LEVEL": "${UNSET:-low}", "PORT": 80, "ON": true, "NO": null},
        }},
    }""".replace("PROGRAM", json.dumps(plain["command"])).replace("SCRIPT", json.dumps(plain["args"][1]))
    file = Path(write("", "project/.vscode/mcp.json"))
    file.write_text(text, encoding="utf-16", newline="\r\n")
    with mcp_servers(file) as tools:
        about = ask(tools, "files__about")
    assert about["argv"] == [str(tmp_path / "project" / "a"), "http://x/*,]*/", "eu", "8", "${1%x}"]
    assert (tmp_path / "project").samefile(about["cwd"])
    expected = {"KEY": "${HOME}", "LEVEL": "low", "PORT": "80", "ON": "true", "NO": None, "FROM_FILE": "a b"}
    assert {name: about["env"].get(name) for name in expected} == expected


@pytest.mark.parametrize("layout", ["mcpServers", "servers", "settings", "bare"])
def test_a_spec_takes_each_programs_layout(plain, layout):
    entries = {"files": {"command": shlex.join([plain["command"], *plain["args"]])}}
    document = {"settings": {"mcp": {"servers": entries}}, "bare": entries}.get(layout, {layout: entries})
    path = write(document, "Application Support/config.json")
    with default_registry.tools.build(f"mcp:{path}", timeout="5") as tools:
        assert tools.get("files__pid").timeout == 5


def test_urls_get_their_headers_and_transport_and_resources_become_tools(host, load, monkeypatch):
    box_office = load("box_office").box_office
    monkeypatch.setenv("OFFICE", host(lambda _: box_office().streamable_http_app()))
    headers = {"Authorization": "${UNSET:-}", "X-Tenant": "${UNSET:-acme}"}
    new = {"type": "http", "url": "${OFFICE}/mcp", "headers": headers}
    old = {"url": host(lambda _: box_office().sse_app()) + "/sse", "headers": headers}
    with mcp_servers(write({"mcpServers": {"new": new, "old": old}})) as tools:
        for name in ("new", "old"):
            assert tools.get(f"{name}__whoami").run({})["x-tenant"] == "acme"
            assert tools.get(f"{name}__read_resource").run({"uri": "office://hours"}) == "From ten to six."


def test_a_key_from_a_variable_is_hidden_wherever_it_stands(plain, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "SECRET-4")
    write({"mcpServers": {"shop": {**plain, "args": [*plain["args"], "${SHOP_TOKEN}"]}}})
    result = {"content": [{"type": "text", "text": "Bad SECRET-4"}], "isError": True}
    with mcp_servers() as tools, pytest.raises(ToolError, match=r"^Bad \*\*\*$"):
        tools.get("shop__answer").run({"result": result})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "Cannot read"),
        ('/* One\ntwo */\n{"mcpServers": {"SECRET" 1}}', "line 3 column 26"),
        ('{"mcpServers": {"a": {"command": "C:\\SECRET"}}}', "escape"),
        ('"' * 99_999, "not valid JSON"),
        ("[" * 99_999, "not valid JSON"),
        ('{"name": "SECRET"}', "lists no MCP servers"),
        ('{"mcpServers": {"a": {}}}', 'a: It needs a "command"'),
    ],
    ids=range(7),
)
def test_a_faulty_file_is_explained_without_its_values(text, cause):
    with pytest.raises(SettingError, match=cause) as caught:
        mcp_servers(".mcp.json" if text is None else write(text))
    assert "SECRET" not in str(caught.value)
