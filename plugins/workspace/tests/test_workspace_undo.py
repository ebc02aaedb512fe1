"""Undoing a turn, and the record that makes it possible."""

import os
import sqlite3
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from agentcore import ToolError
from agentcore.runtime import get_runtime
from agentcore_workspace import Undone, Workspace

READ = ("read_file", {"path": "src/app.py"})


def write(path, content):
    return ("write_file", {"path": path, "content": content})


def picture(folder):
    """All that undoing must restore."""

    def content(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {path: (path.lstat().st_mode, content(path)) for path in folder.rglob("*")}


def test_turns_are_undone_latest_first_and_only_on_their_thread(project, workspace, files):
    start = picture(project)
    files.turn(READ, write("src/app.py", "a"), write("src/app.py", "b"), write("docs/new/x.md", "x"))
    middle = picture(project)
    files.turn(write("src/app.py", "c"))
    files.turn(READ)
    assert not workspace.undo("other")

    assert "-b\n\\ No newline at end of file\n+c" in workspace.diff("t")
    assert workspace.undo("t") == Undone(restored=("src/app.py",))
    assert picture(project) == middle
    assert str(Workspace(project).undo("t")) == "Restored docs/new/x.md\nRestored src/app.py"
    assert picture(project) == start
    assert not workspace.undo("t")
    assert "has changed" in files.turn(write("src/app.py", "d")).text


def test_an_undo_can_be_taken_back(project, workspace, files):
    files.turn(READ, write("src/app.py", "a"), write("src/app.py", "b"), write("docs/x.md", "x"))
    middle = picture(project)
    files.turn(write("src/app.py", "c"))
    assert not workspace.redo("t")
    workspace.undo("t")
    workspace.undo("t")
    assert workspace.redo("t") == Undone(restored=("docs/x.md", "src/app.py"))
    assert picture(project) == middle
    (project / "src/app.py").write_text("mine")
    assert workspace.redo("t") == Undone(kept=("src/app.py",))


def test_what_someone_else_has_changed_is_kept(project, workspace, files):
    files.turn(READ, *(write(path, "agent") for path in ("src/app.py", "a", "b", "new/c")))
    (project / "src/app.py").write_text("mine")
    (project / "a").chmod(0o700)
    (project / "new/mine").write_text("mine")
    assert workspace.undo("t") == Undone(restored=("b", "new/c"), kept=("a", "src/app.py"))
    assert (project / "src/app.py").read_text() == (project / "new/mine").read_text() == "mine"


def test_so_is_a_change_between_two_of_the_turns_own(project, workspace, puppet):
    def pause() -> None:
        (project / "src/app.py").write_text("mine")

    files = puppet(workspace.files(approve=False), pause)
    files.turn(READ, write("src/app.py", "a"), ("pause", {}), READ, write("src/app.py", "b"))
    assert workspace.undo("t").kept == ("src/app.py",)
    assert (project / "src/app.py").read_text() == "mine"


@pytest.mark.parametrize(
    "command",
    [
        "rm -r src link; mkdir -p a/b; printf '\\0\\377' > a/b/c",
        "sed -i s/one/ONE/ src/app.py; chmod +x src/app.py; ln -sfn elsewhere link",
        "mv src lib; echo file > src; rm link; mkdir link; touch link/a $'\\xff'",
        "mv src lib; ln -s lib src",
    ],
)
def test_what_a_command_has_changed_is_undone(project, workspace, shell, command):
    (project / "link").symlink_to("src")
    start = picture(project)
    assert shell.run(command) == "[Exit status 0.]"
    assert picture(project) != start
    assert workspace.diff("t").startswith("diff --git")
    undone = workspace.undo("t")
    assert undone == Undone(restored=undone.restored)
    assert picture(project) == start


def test_a_file_of_which_there_is_no_copy_is_never_deleted(project, workspace, shell):
    (project / ".gitignore").write_text("*.dat\n")
    (project / "a.dat").write_text("a")
    (project / "b.dat").write_text("b")
    with open(project / "large", "wb") as large:
        large.truncate(11 * 2**20)
    shell.run("rm .gitignore; mv b.dat moved; echo more >> large")
    assert workspace.undo("t") == Undone(restored=(".gitignore",), failed=("large", "moved"))
    assert (project / "a.dat").read_text() + (project / "moved").read_text() == "ab"


def objects_in(project):
    return list(project.parent.glob(".local/state/agentcore/workspaces/*/objects/??/*"))


def test_diff_and_undo_both_pass_over_a_turn_that_left_only_a_cache(workspace, shell):
    shell.run("echo work > notes")
    shell.run("mkdir .pytest_cache; echo '*' > .pytest_cache/.gitignore")
    assert "+work" in workspace.diff("t")
    assert workspace.undo("t") == Undone(restored=("notes",))


def test_a_thread_can_be_forgotten_and_an_old_one_is(project, workspace, files, monkeypatch):
    files.turn(write("a", "a"), thread="first")
    files.turn(write("b", "b"), thread="second")
    workspace.forget("first")
    assert len(objects_in(project)) == 1
    assert not workspace.undo("first")
    assert "+b" in workspace.diff("second")

    later = time.time() + 32 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert not workspace.undo("second")
    assert not objects_in(project)


def test_a_record_of_format_1_opens_and_a_later_one_is_refused(project, tmp_path, monkeypatch):
    workspace = Workspace(project, records=tmp_path / "records")
    workspace.diff("t")
    [record] = (tmp_path / "records").iterdir()
    with tarfile.open(Path(__file__).parent / "fixtures/workspace-1.tar.gz") as archive:
        for member in archive:
            (record / member.name).parent.mkdir(exist_ok=True)
            (record / member.name).write_bytes(archive.extractfile(member).read())
    monkeypatch.setattr(time, "time", lambda: 0)  # So that it never grows too old.
    (project / "src/app.py").write_text("one\n2\n")
    (project / "src/app.py").chmod(0o644)
    (project / "link").symlink_to("src")

    assert workspace.undo("t").restored == ("gone.txt", "link", "src/app.py")
    assert (project / "src/app.py").read_text() + (project / "gone.txt").read_text() == "one\ntwo\ngone\n"

    with closing(sqlite3.connect(record / "index.db")) as index:
        index.execute("PRAGMA user_version = 2")
    with pytest.raises(ToolError, match="Upgrade"):
        workspace.undo("t")


def test_a_hash_of_format_1_in_a_thread_still_counts(project, workspace, puppet):
    def recall() -> None:
        digest = "c3f9c8c283a2b1f2f1896f27a01cbe3cddc0c9d93f752e4639035a0f5b36f6e8"
        label = f"file://{project}/src/app.py"
        get_runtime().knowledge.upsert_entity(label, payload={"version": 1, "sha256": digest})

    files = puppet(workspace.files(approve=False), recall)
    assert files.turn(("recall", {}), write("src/app.py", "new")).text == "Wrote src/app.py."


def test_what_the_user_saves_while_a_command_runs_outlasts_the_undo(project, workspace, shell, until):
    def save():
        until((project / "started").exists)
        (project / "src/app.py").write_text("mine\n")
        (project / "notes.md").write_text("my notes\n")
        (project / "started").unlink()

    with ThreadPoolExecutor() as user:
        user.submit(save)
        wait = "touch started; while [ -e started ]; do sleep 0.01; done"
        shell.turn(("run_command", {"command": wait}), ("run_command", {"command": "echo x > src/app.py"}))
    undone = workspace.undo("t")

    assert (project / "src/app.py").read_text() == "one\ntwo\n"
    assert (undone.backup / "command-1/src/app.py").read_text() == "mine\n"
    assert (undone.backup / "command-1/notes.md").read_text() == "my notes\n"
    assert str(undone.backup) in str(undone)
    workspace.forget("t")
    assert not undone.backup.exists()


def test_a_commands_change_stays_if_it_cannot_be_backed_up(project, workspace, shell):
    shell.run("echo new > src/app.py")
    [index] = project.parent.rglob("index.db")
    index.with_name("backups").touch()
    assert workspace.undo("t") == Undone(failed=("src/app.py",))
    assert (project / "src/app.py").read_text() == "new\n"
