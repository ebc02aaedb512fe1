"""Our tools, served by other processes."""

import asyncio
import json
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx2
import pytest

from agentcore import Attachment, OutcomeUnknownError, SettingError, ToolContext, ToolError, default_registry
from agentcore_mcp import mcp_tools, serve

pytestmark = pytest.mark.processes

KEY = {"Authorization": "Bearer right-key"}


@pytest.fixture(scope="module")
def command(servers, tmp_path_factory):
    database = tmp_path_factory.mktemp("served") / "shop.db"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("create table orders (id)")
    sources = [f"{servers / 'our_tools.py'}:tools", f"sqlite:{database}"]
    return ["-m", "agentcore_cli", "mcp", *sources, "--context", "shop=Acme"]


@pytest.fixture(scope="module")
def url(command, listening):
    with listening(*command, "--port", "0", AGENTCORE_MCP_TOKEN="right-key") as (url, _):
        yield url


@pytest.fixture(scope="module", params=["stdio", "http"])
def tools(request, command, url):
    is_child = request.param == "stdio"
    with mcp_tools([sys.executable, *command]) if is_child else mcp_tools(url, headers=KEY) as tools:
        yield tools


def test_tools_of_files_and_specs_are_listed_without_hidden_parameters(tools, command):
    assert {tool.name for tool in tools} > {tool.name for tool in default_registry.tools.build(command[4])}
    assert tools.get("pay").description == "Pay."
    assert tools.get("pay").parameters["required"] == ["cents"]
    assert not tools.get("report").parameters["properties"]


def test_a_tool_that_may_rely_on_its_idempotency_key_is_not_called_idempotent(tools):
    assert [tools.get(name).safe_to_repeat for name in ("echo", "pay", "work")] == [True, False, False]


@pytest.mark.parametrize(
    ("value", "expected"), [("héllo", "héllo"), ({"a": [1]}, {"a": [1]}), ([1, 2], "[1, 2]"), (None, "null")]
)
def test_results_arrive(tools, value, expected):
    assert tools.get("echo").run({"value": value}) == expected


def test_the_context_goes_in_and_attachments_come_out(tools):
    assert tools.get("report").run({"shop": "Other"}) == [
        "Acme?",
        Attachment.from_bytes(b"\x89PNG.."),
        Attachment.from_bytes(b"%PDF-", name="a b.pdf"),
    ]


def test_what_needs_approval_never_runs_without(tools):
    for name in ("pay", "tip"):
        with pytest.raises(ToolError, match="needs approval"):
            tools.get(name).run({"cents": 500})
    assert tools.get("tip").run({"cents": 5}) == "Paid."
    assert tools.get("payments").run({}) == {"paid": [5]}


def test_expected_failures_keep_their_text_and_kind(tools):
    with pytest.raises(ToolError, match="Out of stock"):
        tools.get("fail").run({"how": "expected"})
    with pytest.raises(ToolError, match="Bad arguments for tip: cents"):
        tools.get("tip").run({"cents": "many"})
    with pytest.raises(OutcomeUnknownError, match="The bank did not answer"):
        tools.get("fail").run({"how": "unknown"})
    with pytest.raises(OutcomeUnknownError, match="may have taken effect"):
        tools.get("fail").run({"how": "timeout"})


def test_a_generator_that_fails_tells_the_client_what_it_has_done(tools):
    with pytest.raises(ToolError, match=r"(?s)Card declined.*paid invoice 1"):
        tools.get("settle").run({})


@pytest.mark.parametrize("how", ["bug", "exit"])
def test_an_unexpected_exceptions_text_stays_from_the_client(tools, how):
    with pytest.raises(ToolError, match=r"^fail failed unexpectedly\. The server's log says where\.$"):
        tools.get("fail").run({"how": how})


async def test_progress_and_cancellation_cross_over(tools, tmp_path, eventually):
    heard, stopped = [], tmp_path / "stopped"
    context = ToolContext(on_progress=lambda *report: heard.append(report))
    call = asyncio.create_task(tools.get("work").arun({"until_cancelled": str(stopped)}, context))
    await asyncio.to_thread(eventually, lambda: len(heard) == 2)
    assert heard == [("starting", None), ("half", 0.5)]
    call.cancel()
    await asyncio.to_thread(eventually, stopped.exists)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"Authorization": "Bearer wrong-key"}, 401),
        ({**KEY, "Origin": "https://page.example"}, 403),
        ({**KEY, "Host": "page.example"}, 400),
    ],
)
def test_strangers_and_web_pages_are_turned_away(url, headers, status):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    assert httpx2.post(url, json=request, headers=headers).status_code == status


def test_a_server_that_is_given_no_token_makes_one(command, listening):
    with listening(*command, "--port", "0", AGENTCORE_MCP_TOKEN="") as (url, _):
        assert httpx2.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).status_code == 401


def test_only_a_plain_yes_approves_the_log_holds_no_key_and_ctrl_c_ends_it(servers):
    """One process for all three, as each takes seconds to start. The client is bare JSON-RPC."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, servers / "our_tools.py"], text=True, **pipes) as server:

        def send(method, params, **id):
            server.stdin.write(
                json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id}) + "\n"
            )
            server.stdin.flush()
            return json.loads(server.stdout.readline())["result"] if id else None

        def call(name, **arguments):
            return send("tools/call", {"name": name, "arguments": arguments}, id=1)["content"][0]["text"]

        client = {"name": "test", "version": "1"}
        send("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}, id=0)
        send("notifications/initialized", {})
        rejected = "The call was rejected, and did not run."
        assert [call("pay", cents=cents) for cents in (1, 2, 3)] == ["Paid.", rejected, rejected]
        assert call("payments") == '{"paid": [1]}'
        assert call("absent") == "There is no tool named 'absent'."
        call("fail", how="bug")
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == -signal.SIGINT
        log = server.stderr.read()
    assert "'fail' raised KeyError" in log
    assert "hunter2" not in log


def test_the_command_can_narrow_the_tools_and_waive_an_approval(servers, monkeypatch):
    served = []
    monkeypatch.setattr("agentcore_mcp._command.serve", lambda tools, **settings: served.extend(tools))
    monkeypatch.chdir(servers)
    monkeypatch.setattr(sys, "path", [*sys.path])
    default_registry.commands.require("mcp")(["our_tools:tools", "--only=pay", "--only=tip", "--allow=tip"])
    assert [(tool.name, tool.needs_approval) for tool in served] == [("pay", True), ("tip", False)]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("our_tools.py", "our_tools.py:tools"),
        ("our_tools.py:toolz", "has no attribute 'toolz'"),
        ("absent.py:tools", "no file absent.py"),
        ("absent.module:tools", "no module absent.module"),
    ],
)
def test_the_command_says_what_it_cannot_find(servers, monkeypatch, source, cause):
    monkeypatch.chdir(servers)
    monkeypatch.setattr(sys, "path", [*sys.path])
    with pytest.raises(SettingError, match=cause):
        default_registry.commands.require("mcp")([source])


def test_a_busy_port_and_an_empty_token_are_explained():
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(SettingError, match="Choose another"):
        serve([], port=busy.getsockname()[1])
    with pytest.raises(SettingError, match="cannot be empty"):
        serve([], port=0, token="")
