import os
import select
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest

COMMAND = str(Path(sys.executable).with_name("agentcore"))

PLUGIN = '''
import json, pathlib, time
import agentcore

class Echo(agentcore.Model):
    """Replies with all that it was sent, but for some words that it acts on."""

    def __init__(self, name, *, marks: int = 0):
        self.marks = marks

    def generate(self, request):
        last = request.messages[-1]
        if last.text == "pay":
            yield agentcore.ToolCall(id="1", name="pay", args={"to": "\\x1b[2Jada"})
        elif last.text == "forever":
            while True:
                yield "and on\\n"
                time.sleep(0.01)
        elif last.text == "fail":
            raise agentcore.QuotaError("No credit\\x1b[2J\\nis left.")
        elif last.text == "escape":
            yield from ["a\\x1b", "]0;title\\x07\\r\\n", "\\x9b\\u202e\\ud800\\tb"]
        else:
            yield "|".join(message.text for message in request.messages) + "!" * self.marks

@agentcore.tool(approve=True)
def pay(to: str):
    with open("payments", "a") as payments:
        payments.write("paid\\n")
    return "Paid."

def greet(arguments):
    """Greet someone, 100% of the time."""
    print("Hello,", *arguments)
    return 7

@agentcore.hookimpl
def register(registry):
    registry.models.add("echo", Echo)
    registry.tools.add("bank", lambda: agentcore.Toolset([pay]))
    registry.commands.add("greet", greet)
'''


@pytest.fixture
def install(tmp_path):
    """Installs a one-module plugin for the command's processes."""

    def install(name, source):
        details = tmp_path / "site" / f"{name}-1.0.dist-info"
        details.mkdir(parents=True)
        (details / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (details / "entry_points.txt").write_text(f"[agentcore]\n{name} = {name}_plugin\n")
        (tmp_path / "site" / f"{name}_plugin.py").write_text(source)

    return install


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, install):
    """A user who has the echo plugin, and has chosen its model."""
    install("echo", PLUGIN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("PYTHONUTF8", "1")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("AGENTCORE_MODEL", "echo:")
    monkeypatch.delenv("AGENTCORE_DEBUG", raising=False)


@pytest.fixture
def start():
    processes = []

    def start(*arguments, **streams):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        processes.append(subprocess.Popen([COMMAND, *arguments], **pipes | streams))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def run(start):
    def run(*arguments, input=b""):
        process = start(*arguments)
        out, errors = process.communicate(input, timeout=120)
        return subprocess.CompletedProcess(arguments, process.returncode, out.decode(), errors.decode())

    return run


class Terminal:
    def __init__(self, process, keyboard):
        self.process, self._keyboard, self._unread = process, keyboard, b""

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def expect(self, text):
        """Returns what was shown before it."""
        while text.encode() not in self._unread:
            assert select.select([self._keyboard], [], [], 60)[0], self._unread
            self._unread += os.read(self._keyboard, 4096)
        before, _, self._unread = self._unread.partition(text.encode())
        return before.decode()


@pytest.fixture
def terminal(start, monkeypatch):
    """Starts the command on a pseudo-terminal."""
    monkeypatch.setenv("TERM", "dumb")
    keyboard, screen = os.openpty()
    yield lambda *arguments: Terminal(start(*arguments, stdin=screen, stdout=screen, stderr=screen), keyboard)
    os.close(keyboard)
    os.close(screen)


@pytest.fixture
def server(provider, monkeypatch):
    """The scripted provider, on a loopback port that other processes can reach."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            response = provider(httpx.Request("POST", self.path, content=body))
            self.send_response(response.status_code)
            self.send_header("content-type", response.headers["content-type"])
            self.end_headers()
            self.wfile.write(response.content)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{listener.server_port}/v1")
        monkeypatch.setenv("AGENTCORE_MODEL", "openai:test")
        yield provider
        listener.shutdown()
