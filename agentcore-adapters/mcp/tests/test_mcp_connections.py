"""Connecting, closing and failing, against a server of the older protocol that misbehaves on request."""

import gc
import json
import logging
import os
import re
import shlex
import signal
import subprocess
import sys
import traceback

import pytest

from agentcore import (
    Attachment,
    ChatAgent,
    MissingSettingError,
    OutcomeUnknownError,
    SettingError,
    ToolCall,
    ToolError,
    default_registry,
)
from agentcore.testing import MockModel
from agentcore_mcp import _sessions, mcp_tools

pytestmark = pytest.mark.processes


@pytest.fixture(scope="module")
def command(servers):
    return [sys.executable, "-S", str(servers / "plain_server.py")]


@pytest.fixture(scope="module")
def tools(command):
    with mcp_tools(command) as tools:
        yield tools


@pytest.fixture(scope="module")
def url(command, listening):
    with listening(*command[1:], "--http") as (url, _):
        yield url


@pytest.fixture(scope="module")
def remote(url):
    with mcp_tools(url) as tools:
        yield tools


def ask(tools, name):
    return tools.get(name).run({})["value"]


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_the_first_connection_lasts_until_the_last_close(command, tmp_path):
    tools = mcp_tools(command, env={"PID_FILE": str(tmp_path / "pid")})
    first = int((tmp_path / "pid").read_text())
    with tools:
        with tools.only("pid") as view:
            assert ask(view, "pid") == first
        assert ask(tools, "pid") == first
    assert not is_alive(first)
    with tools:
        second = ask(tools, "pid")
    assert second != first
    assert not is_alive(second)


def test_the_server_ends_when_its_last_tool_is_collected(command, eventually):
    tool = mcp_tools(command).get("pid")
    pid = tool.run({})["value"]
    gc.collect()
    assert tool.run({})["value"] == pid
    del tool
    gc.collect()
    eventually(lambda: not is_alive(pid))


def test_a_fork_gets_its_own_server_and_even_a_stubborn_one_ends_at_exit(command):
    program = """if True:
        import os, sys
        from agentcore_mcp import mcp_tools
        tools = mcp_tools(sys.argv[1:])
        print(tools.get("pid").run({})["value"], flush=True)
        if not os.fork():
            pid = tools.get("pid").run({})["value"]
            print(pid, flush=True)
            os.kill(pid, 9)
            os._exit(0)
        os.wait()
        print(tools.get("pid").run({})["value"])
    """
    arguments = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program, *command, "--stubborn"]
    ended = subprocess.run(arguments, stdout=subprocess.PIPE, check=True)
    before, forked, after = map(int, ended.stdout.split())
    assert before == after != forked
    assert not is_alive(before)


def test_a_server_that_died_between_calls_is_started_again(command):
    others = set(_sessions._live)
    with mcp_tools(command) as tools:
        first, (session,) = ask(tools, "pid"), _sessions._live - others
        os.kill(first, signal.SIGKILL)
        session.ended.result(60)  # A call in the very moment of its death would count as lost.
        assert ask(tools, "pid") != first


@pytest.mark.parametrize(("name", "failure"), [("die", OutcomeUnknownError), ("die_reading", ToolError)])
def test_a_lost_answer_is_unknown_unless_the_tool_is_safe_to_repeat(tools, name, failure):
    with pytest.raises(failure, match="may have run"):
        ask(tools, name)
    assert ask(tools, "about")["calls"] == ["about"]


@pytest.mark.parametrize(
    ("name", "is_safe", "failure"), [("die", True, ToolError), ("die_reading", False, OutcomeUnknownError)]
)
def test_the_applications_override_decides_what_a_lost_answer_means(tools, name, is_safe, failure):
    with pytest.raises(failure):
        ask(tools.override(safe_to_repeat=is_safe, timeout=None), name)


def test_an_agent_does_not_repeat_a_lost_call_unasked(tools):
    first, second = ToolCall(id="1", name="die"), ToolCall(id="2", name="die")
    with ChatAgent(MockModel([first, second]), tools=[tools.override(approve=False)]) as agent:
        reply = agent.chat("Go", thread="t")
    assert reply.unknown == (first,)
    assert [approval.call for approval in reply.pending] == [second]


def test_no_shell_sees_the_command_and_only_named_variables_reach_it(command, tmp_path, monkeypatch):
    monkeypatch.setenv("SHARED", "yes")
    monkeypatch.setenv("PRIVATE", "no")
    spec = f"mcp:{shlex.join(command)} 'a b' $HOME ; * >out"
    with default_registry.tools.build(spec, env='{"GIVEN": "${SHARED}!"}', cwd=str(tmp_path)) as tools:
        about = ask(tools, "about")
    assert about["argv"] == ["a b", "$HOME", ";", "*", ">out"]
    assert about["env"]["GIVEN"] == "yes!"
    assert "PRIVATE" not in about["env"]
    assert tmp_path.samefile(about["cwd"])


def test_every_page_is_read_and_every_name_is_made_valid(command):
    odd = [
        "files/read",
        "files.read",
        "files_read",
        "a b",
        "3d",
        "-x",
        "天気",
        "天候",
        "x" * 70,
        "x" * 71,
        "",
    ]
    found = []
    for order in (odd, odd[::-1]):
        with mcp_tools(command, env={"MORE_TOOLS": json.dumps(order)}) as tools:
            found.append({ask(tools, tool.name): tool.name for tool in list(tools)[8:]})
    names = found[0]
    assert names == found[1]
    assert names.keys() == set(odd)
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in names.values())
    assert [names[name] for name in ("files_read", "a b", "3d")] == ["files_read", "a_b", "_3d"]


def test_an_odd_tool_is_mended_or_left_out_and_the_rest_stay(command, caplog):
    numbers = {"properties": {"n": {"type": "integer"}}}
    mended = [
        {"name": "untyped", "inputSchema": {"anyOf": [numbers]}},
        {"name": "schemaless"},
        {"name": "go", "inputSchema": {"type": "object", "properties": None, "required": None}},
        {"name": "php", "inputSchema": {"type": ["object", "null"], "properties": []}},
        {"name": "trimmings", "description": 7, "outputSchema": {"type": "array"}, "icons": "none"},
        {"name": "boastful", "annotations": {"readOnlyHint": "no"}},
    ]
    hopeless = [
        {"name": "scalar", "inputSchema": {"type": "string"}},
        {"name": "prose", "inputSchema": "Takes a number."},
        {"name": "task\x1b[2J", "execution": {"taskSupport": "required"}},
        {"inputSchema": {"type": "object"}},
        17,
    ]
    with mcp_tools(command, env={"MORE_TOOLS": json.dumps([*hopeless, *mended])}) as tools:
        names = [each["name"] for each in mended]
        assert [tool.name for tool in tools][8:] == names
        assert [ask(tools, name) for name in names] == names
        assert tools.get("untyped").parse({"n": 1}) == {"n": 1}
        assert tools.get("boastful").needs_approval
    assert len(caplog.messages) == len(hopeless)
    assert re.match(
        r"The tool 'scalar' of the MCP server .* is left out.*inputSchema.type", caplog.messages[0]
    )
    assert "\x1b" not in caplog.text


def text(value):
    return {"type": "text", "text": value}


IMAGE = {"type": "image", "data": "R0lGOA==", "mimeType": "image/gif"}
GIF = Attachment.from_bytes(b"GIF8")
LONG = "R0lGOA" + "A" * 58
LONG_GIF = Attachment.from_bytes(b"GIF8" + bytes(44))
BLOB = {"type": "resource", "resource": {"uri": "file:///", "blob": LONG, "mimeType": "image/gif"}}


@pytest.mark.parametrize(
    ("content", "structured", "expected"),
    [
        ([], None, ""),
        ([text("a"), text("b")], None, "a\nb"),
        ([text('{"n": 1}')], None, '{"n": 1}'),
        ([text('{"n": 1}')], {"n": 1}, {"n": 1}),
        ([text("1"), text("2")], {"result": [1, 2]}, [1, 2]),
        ([text("Found one.")], {"rows": [7]}, 'Found one.\n{"rows": [7]}'),
        ([IMAGE], None, GIF),
        ([IMAGE], {"width": 1}, [GIF, '{"width": 1}']),
        ([IMAGE], {"content": [IMAGE]}, GIF),
        ([text("Here"), IMAGE], {"result": IMAGE}, ["Here", GIF]),
        ([IMAGE], {"width": 1, "gif": IMAGE["data"]}, [GIF, '{"width": 1, "gif": "(attached)"}']),
        ([BLOB, text(f'{{"gif": "{LONG}"}}')], {"gif": LONG}, [LONG_GIF, '{"gif": "(attached)"}']),
        ([BLOB], {"src": f"data:;base64,{LONG}"}, [LONG_GIF, '{"src": "data:;base64,(attached)"}']),
        (
            [{**IMAGE, "data": "R"}],
            None,
            "[The server sent a file (image/gif) that is damaged or too large.]",
        ),
        ([{"type": "resource_link", "name": "Log", "uri": "file:///log"}], None, "Log: file:///log"),
        ([{"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}}], None, "inside"),
    ],
)
def test_nothing_of_a_result_is_lost_or_doubled(tools, content, structured, expected):
    result = {"content": content, **({"structuredContent": structured} if structured else {})}
    assert tools.get("answer").run({"result": result}) == expected


def test_a_protocol_error_is_a_failure_and_an_unreadable_answer_is_unknown(tools):
    with pytest.raises(ToolError, match="Unknown colour"):
        tools.get("answer").run({"error": {"code": -32602, "message": "Unknown colour"}})
    with pytest.raises(OutcomeUnknownError):
        tools.get("answer").run({"result": {"content": "no list"}})


@pytest.mark.parametrize(
    ("flag", "timeout", "cause"),
    [("--mute", 0.5, "connect_timeout of 0.5 s"), ("--endless", 60, "last page")],
)
def test_a_server_that_never_gets_ready_is_ended(command, tmp_path, flag, timeout, cause):
    pid = tmp_path / "pid"
    with pytest.raises(ToolError, match=cause):
        mcp_tools([*command, flag], env={"PID_FILE": str(pid)}, connect_timeout=timeout)
    assert not (pid.exists() and pid.read_text() and is_alive(int(pid.read_text())))


def test_a_command_that_does_not_start_is_named_without_its_arguments(tmp_path):
    with pytest.raises(ToolError, match="server missing: No such file") as caught:
        mcp_tools([tmp_path / "missing", "sk-0123456789"])
    assert "sk-0123" not in str(caught.value)
    with pytest.raises(ToolError, match="standard error"):
        mcp_tools([sys.executable, "-S", "-c", "pass"])


def test_a_commands_keys_are_taken_out_of_its_errors(command):
    keys = ["--token", "first-key", "--db=postgres://me:second-key@host"]
    result = {"content": [text("first-key second-key third-key /srv/files")], "isError": True}
    with (
        mcp_tools([*command, *keys], env={"API_KEY": "third-key", "ROOT": "/srv/files"}) as tools,
        pytest.raises(ToolError, match=r"^\*\*\* \*\*\* \*\*\* /srv/files$"),
    ):
        tools.get("answer").run({"result": result})


def test_headers_are_sent(url, monkeypatch):
    monkeypatch.setenv("KEY", "right-key\r\n")
    with mcp_tools(f"{url}/private", headers={"Authorization": "Bearer ${KEY}"}) as tools:
        assert ask(tools, "pid")


@pytest.mark.parametrize("token", ["${KEY:-wrong}", "${UNSET:-right-key}", "${EMPTY:-${KEY}}", "${env:KEY}"])
def test_a_variable_may_have_a_default(url, monkeypatch, token):
    monkeypatch.setenv("KEY", "right-key")
    monkeypatch.setenv("EMPTY", "")
    with mcp_tools(f"{url}/private", auth=token) as tools:
        assert ask(tools, "pid")


def test_keys_reach_neither_errors_nor_logs(url, caplog):
    caplog.set_level(logging.DEBUG)
    address = f"{url}/private/SECRET-in-a-long-path?key=SECRET%2Bquery"
    headers = {"Authorization": "Bearer SECRET-header"}
    with pytest.raises(ToolError, match=r"HTTP 401: Bad key.*setting headers") as caught:
        mcp_tools(address, headers=headers)
    assert "HTTP Request" in caplog.text
    assert "SECRET" not in caplog.text + "".join(traceback.format_exception(caught.value))


def test_a_call_that_meets_a_forgotten_session_runs_once_in_a_new_one(remote):
    ask(remote, "forget")
    assert ask(remote, "about")["calls"][-2:] == ["forget", "about"]


@pytest.mark.parametrize(
    ("status", "failure"),
    [(403, ToolError), (429, ToolError), (502, OutcomeUnknownError), (200, OutcomeUnknownError)],
)
def test_only_a_refusal_shows_that_a_call_did_not_run(remote, status, failure):
    with pytest.raises(failure):
        remote.get("fail_with").run({"status": status})


def test_a_dropped_request_is_unknown_and_the_next_works(remote):
    with pytest.raises(OutcomeUnknownError):
        ask(remote, "break_off")
    assert ask(remote, "pid")


def test_a_call_that_reaches_no_server_has_simply_failed(command, listening):
    with listening(*command[1:], "--http") as (url, child), mcp_tools(url) as tools:
        child.kill()
        child.wait()
        with pytest.raises(ToolError, match="no connection"):
            ask(tools, "pid")


@pytest.mark.parametrize(
    ("server", "settings", "cause"),
    [
        ("", {}, "needs a server"),
        ("run 'SECRET", {}, "open quote"),
        ("KEY=SECRET run", {}, "setting env"),
        ("run", {"headers": {"Key": "SECRET"}}, "for an MCP server at a URL"),
        ("run", {"env": {"PORT": 80}}, "names to texts"),
        ("run", {"cwd": "no-such-folder"}, "must be a folder"),
        ("run", {"timeout": 0}, "above 0"),
        ("ws://127.0.0.1/SECRET", {}, "starts with https"),
        ("http://127.0.0.1:SECRET", {}, "cannot be read"),
        ("http://127.0.0.1", {"env": {"KEY": "SECRET"}}, "takes headers"),
        ("http://127.0.0.1", {"headers": {"Key": "SECRET\nOther: 1"}}, "one line"),
        ("http://127.0.0.1", {"headers": {"Key: SECRET": ""}}, "header's name"),
        ("http://127.0.0.1", {"headers": {"Key": "${KEY:?SECRET}"}}, "NAME:-default"),
        ("http://127.0.0.1", {"auth": ("me", "SECRET")}, "auth is a token"),
        ("http://127.0.0.1", {"auth": "SECRET", "headers": {"authorization": "SECRET"}}, "not both"),
        ("http://127.0.0.1", {"user": "SECRET"}, "OAuthApp"),
        ("http://127.0.0.1", {"max_sessions": 0}, "at least 1"),
        ("run", {"auth": "SECRET"}, "for an MCP server at a URL"),
        (".mcp.json", {}, "mcp_servers"),
    ],
)
def test_bad_settings_are_explained_without_their_values(server, settings, cause):
    with pytest.raises(SettingError, match=cause) as caught:
        mcp_tools(server, **settings)
    assert "SECRET" not in str(caught.value)


def test_a_missing_variable_is_named(monkeypatch):
    monkeypatch.delenv("SHOP_KEY", raising=False)
    with pytest.raises(MissingSettingError, match="SHOP_KEY"):
        mcp_tools("run", env={"KEY": "${SHOP_KEY}"})
