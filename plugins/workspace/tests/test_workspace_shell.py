"""What a command can reach, and how it ends."""

import fcntl
import os
import socket
import subprocess
import sys

import pytest

from agentcore.runs import Runner
from agentcore_workspace import Workspace

pytestmark = pytest.mark.processes

# A process in a session of its own, which holds a lock for as long as it lives.
LINGER = "setsid flock held sh -c 'touch started; sleep 600' & until [ -e started ]; do sleep 0.01; done"


def is_held(path):
    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_a_command_gives_its_output_and_status(project, shell):
    assert shell.run("cat src/app.py; echo oops >&2; cat; exit 3") == "one\ntwo\noops\n[Exit status 3.]"
    assert shell.run("pwd") == f"{project}\n[Exit status 0.]"
    assert "null character" in shell.run("a\0")


def test_only_the_folder_is_writable_and_the_home_folder_is_gone(project, shell):
    shell.run("echo a > made; echo b > ../beside; echo c > ../diary.txt")
    assert (project / "made").read_text() == "a\n"
    assert (project.parent / "diary.txt").read_text() == "hunter2"
    assert not (project.parent / "beside").exists()
    (project / "link").symlink_to("../diary.txt")
    assert "hunter2" not in shell.run("cat ../diary.txt link ~/diary.txt")
    assert shell.run("find / /usr /etc /dev /tmp -maxdepth 0 -writable") == "/tmp\n[Exit status 0.]"
    assert "0000000000000000" in shell.run("grep CapEff /proc/self/status")


def test_a_command_has_none_of_the_environment(workspace, puppet, bubblewrap_program, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    seen = puppet(workspace.shell(env={"MODE": "test"})).run("env")
    assert "MODE=test" in seen
    assert "hunter2" not in seen


def test_a_command_reaches_no_server(project, shell, monkeypatch):
    monkeypatch.chdir(project)
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as local:
        local.bind("server.sock")
        server.setblocking(False)
        connect = f"echo hi > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert "[Exit status 1.]" in shell.run(connect)
        with pytest.raises(BlockingIOError):
            server.accept()
        subprocess.run(["bash", "-c", connect], check=True)  # The same command works outside.
        assert shell.run("test -S server.sock") == "[Exit status 1.]"


def test_secrets_cannot_be_read_changed_or_moved_into_view(project, shell):
    secrets = [".env", "src/.env.local", ".ssh/id", "deploy/.docker/config.json"]
    for name in secrets:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("hunter2")
    shell.run("echo x > .env; mv .env a; ln .env b; rm -rf .ssh; mv deploy/.docker deploy/plain")
    assert "hunter2" not in shell.run("grep -r hunter .; cat .env")
    assert [(project / name).read_text() for name in secrets] == ["hunter2"] * 4


def test_the_record_and_the_agents_database_are_hidden_inside_the_folder(project, puppet, bubblewrap_program):
    workspace = Workspace(project, records=project / "state/records")
    tools = (workspace.files(approve=False), workspace.shell())
    agent = puppet(*tools, checkpointer=f"sqlite:{project}/chats.db")
    assert "is hidden" in agent("read_file", path="chats.db")
    assert "is hidden" in agent("list_files", path="state/records")
    assert agent.run("ls -A state/records; test -f chats.db") == "[Exit status 1.]"
    agent.run("mv state moved; rm -rf ./*")
    assert workspace.undo("t").restored == ("src/app.py",)
    assert agent.agent.graph.checkpointer.verify("t").records


def test_a_repository_can_be_read_and_nothing_in_it_changed(project, shell):
    for arguments in (["init", "-q"], ["add", "."], ["config", "shop.token", "hunter2"]):
        subprocess.run(["git", *arguments], cwd=project, check=True)
    repository = {path: path.read_bytes() for path in (project / ".git").rglob("*") if path.is_file()}
    seen = shell.run("echo three >> src/app.py; git diff; cat .git/config")
    assert "+three" in seen
    assert "hunter2" not in seen
    shell.run("echo x > .git/hooks/pre-commit; git config core.pager x; git add .; mv .git old; rm -rf .git")
    assert {path: path.read_bytes() for path in (project / ".git").rglob("*") if path.is_file()} == repository


def as_the_user(project, script):
    git = 'git() { command git -c user.name=Ada -c user.email=ada@example.com "$@"; }'
    subprocess.run(["bash", "-ec", f"{git}; {script}"], cwd=project, check=True, capture_output=True)


@pytest.mark.parametrize(
    "slip",
    [
        "git add .env",
        "git add .env; git commit -m Oops; git reset HEAD~; git reflog expire --expire=now --all",
        "git add .env; git commit -m Oops; git rm --cached .env; git commit -m Better",
        "git add .env; git commit -m Oops; git reset HEAD~",
        "git init lib; cd lib; cp ../.env .; git add .; git commit -m Oops; cd ..; "
        "git submodule add ./lib; git submodule absorbgitdirs",
    ],
    ids=["staged", "abandoned", "removed", "reset", "submodule"],
)
def test_a_repository_that_holds_a_secret_is_hidden(project, shell, slip):
    (project / ".env").write_text("hunter2")
    dump = "for each in . lib; do git -C $each cat-file --batch --batch-all-objects; done"
    as_the_user(project, "git init; git add src; git commit -m First")
    assert "First" in shell.run(dump)
    as_the_user(project, slip)
    seen = shell.run(dump)
    assert "hunter2" not in seen
    assert seen.endswith("[.git is hidden, since it holds the hidden file .env.]")


def test_a_secret_that_was_only_staged_is_unreadable_after_it_is_gone(project, shell):
    (project / ".env").write_text("hunter2")
    as_the_user(project, "git init; git add src; git commit -m First; git add .env; git reset; rm .env")
    dump = "git log --oneline; git cat-file --batch --batch-all-objects"
    seen = shell.run(dump)
    assert "First" in seen
    assert "hunter2" not in seen

    ids = "git cat-file --batch-all-objects --batch-check='%(objectname)'"
    as_the_user(project, f"{ids} | git pack-objects .git/objects/pack/pack")
    seen = shell.run(dump)
    assert "hunter2" not in seen
    assert seen.endswith("`git gc --prune=now` removes those.]")
    as_the_user(project, "git gc --prune=now")
    assert "First" in shell.run(dump)


def test_a_protected_file_that_a_command_makes_is_renamed(project, shell):
    (project / "lib/.git").mkdir(parents=True)
    seen = shell.run("mkdir -p src/.git/.vscode; ln -s src .husky; mv lib vendor")
    assert "[Only the user may make src/.git, so it is now src/.git.blocked.]" in seen
    assert sorted(os.listdir(project)) == [".husky.blocked", "src", "vendor"]
    assert (project / "vendor/.git").is_dir()  # It is the user's, and has only moved.


def test_a_python_environment_can_be_shown_read_only(project, puppet, bubblewrap_program, monkeypatch):
    environment = project.parent / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (next(environment.glob("lib/*/site-packages")) / "library.py").write_text("ANSWER = 42")
    monkeypatch.setenv("AGENTCORE_SHELL_READ_ONLY", str(environment))
    shell = puppet(f"shell:{project}")
    assert shell.run("python -c 'import library; print(library.ANSWER)'") == "42\n[Exit status 0.]"
    assert "Read-only file system" in shell.run(f"touch {environment}/new")


def test_the_agents_own_environment_is_read_only(project, workspace, puppet, bubblewrap_program, monkeypatch):
    (project / ".venv").mkdir()
    monkeypatch.setattr(sys, "prefix", str(project / ".venv"))
    assert "Read-only file system" in puppet(workspace.shell()).run("touch .venv/start.pth")


def test_a_part_of_the_folder_can_be_read_only(project, workspace, puppet, bubblewrap_program):
    (project / "src/venv").mkdir()
    seen = puppet(workspace.shell(read_only=[project / "src/venv"])).run("touch src/venv/a src/b; mv src lib")
    assert "Read-only file system" in seen
    assert sorted(path.name for path in (project / "src").rglob("*")) == ["app.py", "b", "venv"]


def test_output_is_limited(workspace, puppet, bubblewrap_program):
    shell = puppet(workspace.shell(max_output=8))
    assert shell.run("seq 1000") == "1\n2\n\n[3,885 bytes are left out.]\n000\n[Exit status 0.]"
    assert shell.run("yes").endswith("[It was killed for printing more than 64 MiB.]")


def test_no_process_outlives_its_command(project, shell, until):
    assert shell.run(LINGER) == "[Exit status 0.]"
    until(lambda: not is_held(project / "held"))


def test_a_timeout_ends_the_whole_tree(project, workspace, puppet, bubblewrap_program, until):
    (project / "held").touch()
    shell = puppet(workspace.shell(timeout=0.3))
    assert shell.run(f"trap '' TERM; {LINGER}; sleep 600") == "[It was killed at the limit of 0.3 s.]"
    until(lambda: not is_held(project / "held"))


def test_a_stop_ends_the_whole_tree_and_what_it_did_can_be_undone(project, workspace, shell, until):
    shell.calls = [("run_command", {"command": f"{LINGER}; sleep 600"})]
    with Runner(shell.agent) as runner:
        run = runner.start("Go", thread="t")
        until((project / "started").exists)
        assert is_held(project / "held")
        runner.stop(run)
        until(lambda: not is_held(project / "held"))
    assert workspace.undo("t").restored == ("held", "started")


@pytest.mark.parametrize("bwrap", [None, "#!/bin/sh\nexit 1\n"], ids=["missing", "broken"])
def test_without_a_sandbox_each_command_needs_approval(
    project, workspace, puppet, tmp_path, monkeypatch, bwrap
):
    if bwrap:
        (tmp_path / "bwrap").write_text(bwrap)
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    shell = puppet(workspace.shell(approve=False))
    [approval] = shell.turn(("run_command", {"command": "echo key=$SHOP_KEY | tee made"})).pending
    assert "without a sandbox" in approval.preview
    assert not (project / "made").exists()
    assert shell.agent.approve(approval).text == "key=\n[Exit status 0.]"
    assert workspace.undo("t").restored == ("made",)
