import fcntl
import io
import json
import os
import select
import subprocess
import sys
import termios
import time
from array import array
from functools import partial
from pathlib import Path
from types import ModuleType

import pytest

import agentcore
import agentcore_cli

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
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("AGENTCORE_MODEL", "echo:")
    for name in ("AGENTCORE_DEBUG", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def registry(monkeypatch):
    """What `command` sees: the installed plugins, the echo plugin, and what a test adds."""
    plugin, registry = ModuleType("echo_plugin"), agentcore.Registry(agentcore.default_registry)
    exec(PLUGIN, vars(plugin))
    registry.add_plugin(plugin)
    for module in ("_assembly", "_models", "_tool_files"):
        monkeypatch.setattr(f"agentcore_cli.{module}.default_registry", registry)
    return registry


@pytest.fixture
def command(registry, capsys, monkeypatch, tmp_path):
    """`agentcore` in this process, which is much quicker than `run`. It keeps no module of the user's."""

    def command(*arguments, input=b""):
        with monkeypatch.context() as process:
            process.setattr(sys, "path", [*sys.path])
            process.setattr(sys, "dont_write_bytecode", True)
            process.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(input))))
            imported = set(sys.modules)
            try:
                status = agentcore_cli.main(list(map(os.fsdecode, arguments)))
            except SystemExit as exit:
                status = exit.code
        for name in sys.modules.keys() - imported:
            if str(vars(sys.modules[name]).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return command


@pytest.fixture
def chat(command):
    return partial(command, "chat")


@pytest.fixture
def mock(tmp_path, monkeypatch):
    """Makes the user's model a mock with these rules."""

    def mock(rules):
        (tmp_path / "rules.json").write_text(json.dumps({"rules": rules}))
        monkeypatch.setenv("AGENTCORE_MODEL", "mock:rules.json")

    return mock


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


class Emulator:
    """A terminal of 60 by 12 that draws what it is sent, and keeps what scrolls off."""

    def __init__(self, keyboard):
        import pyte

        self._keyboard, self.received = keyboard, b""
        self._screen = pyte.HistoryScreen(60, 12, history=10_000)
        self._screen.write_process_input = self.type  # It answers where the cursor is.
        self._stream = pyte.ByteStream(self._screen)

    @property
    def lines(self):
        gone = ("".join(line[at].data for at in range(60)) for line in self._screen.history.top)
        return "\n".join(line.rstrip() for line in (*gone, *self._screen.display)).rstrip().split("\n")

    @property
    def text(self):
        return "\n".join(self.lines)

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def wait(self, text, then=""):
        """Until the text shows, and the last line starts with `then`."""
        deadline = time.monotonic() + 60
        while not (text in (shown := self.text) and shown.rpartition("\n")[2].startswith(then)):
            assert select.select([self._keyboard], [], [], max(deadline - time.monotonic(), 0))[0], shown
            self.received += (data := os.read(self._keyboard, 65536))
            self._stream.feed(data)

    def enter(self, line, shows):
        """Send a line, and wait for what it shows and for the next prompt."""
        self.type(f"{line}\r")
        self.wait(shows, then=">")


@pytest.fixture
def emulator(start, monkeypatch):
    """Starts `agentcore chat` with a capable pseudo-terminal as its own, so that Ctrl-C is a key."""
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("LINES", "50")  # As after a resize.
    keyboard, screen = os.openpty()
    fcntl.ioctl(screen, termios.TIOCSWINSZ, array("H", [12, 60, 0, 0]))

    def emulator(*arguments):
        shown = Emulator(keyboard)
        shown.process = start(
            "chat",
            *arguments,
            **dict.fromkeys(("stdin", "stdout", "stderr"), screen),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        return shown

    yield emulator
    os.close(keyboard)
    os.close(screen)
