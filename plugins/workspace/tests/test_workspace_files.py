"""Reading, searching and writing, and the paths that are barred."""

import codecs
import os
import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore import SettingError, ToolError, default_registry
from agentcore_workspace import SECRETS, Workspace
from agentcore_workspace._disk import Disk
from agentcore_workspace._text_file import TextFile


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_long_file_is_read_in_parts(project, files):
    make(project, {"long.txt": "".join(f"{n}\n" for n in range(1, 2501)), "wide.txt": "x" * 40_000 + "\ny"})
    assert files("read_file", path="src/app.py") == "one\ntwo\n"
    assert files("read_file", path="long.txt").endswith(
        "2000\n[Lines 1 to 2000 of 2500. Go on with offset=2001.]"
    )
    assert files("read_file", path="long.txt", offset=2499) == "2499\n2500\n"
    assert files("read_file", path="long.txt", offset=2501) == "Error: The file ends at line 2500."
    assert files("read_file", path="wide.txt") == (
        "x" * 30_000 + "\n[Line 1 is cut at 30,000 characters.]\n[Lines 1 to 1 of 2. Go on with offset=2.]"
    )


def test_what_is_not_a_small_text_file_is_refused_with_the_cause(project, files):
    (project / "russian.txt").write_bytes("Пароль меняют каждый месяц.".encode("cp1251"))
    (project / "zeros.bin").write_bytes(bytes(100))
    with open(project / "huge.txt", "wb") as huge:
        huge.truncate(11 * 2**20)
    os.mkfifo(project / "pipe")
    causes = {
        "russian.txt": "not clearly in UTF-8, UTF-16 or Windows-1252",
        "zeros.bin": "binary",
        "huge.txt": "larger than 10 MiB",
        "pipe": "no ordinary file",
        "src": "a folder",
        "nothing": "There is no nothing",
        "a\0b": "cannot be a path",
        "x" * 300: "too long",
    }
    for path, cause in causes.items():
        assert cause in files("read_file", path=path)


def test_lists_and_searches_leave_out_what_is_hidden_or_ignored(project, files):
    others = [
        ".env",
        ".git/config",
        "build/out.py",
        "src/made.py",
        "node_modules/a/b.py",
        "src/deep/.ssh/k.py",
    ]
    make(project, dict.fromkeys([*others, "src/deep/lib.py"], "two\n"))
    make(project, {".gitignore": "build/\n", "src/.gitignore": "/made.py\n"})
    assert files("list_files") == ".gitignore\nbuild/\nnode_modules/\nsrc/"
    assert files("glob_files", pattern="*.py") == "src/app.py\nsrc/deep/lib.py"
    assert files("glob_files", pattern="src/*.py") == "src/app.py"
    assert files("glob_files", pattern="*.py", path="build") == "build/out.py"
    assert files("grep_files", pattern="(?i)^TW") == "src/app.py:2:two\nsrc/deep/lib.py:1:two"
    assert files("grep_files", pattern="two", glob="lib.*") == "src/deep/lib.py:1:two"
    assert files("grep_files", pattern="one", path="src/app.py") == "src/app.py:1:one"


def test_a_search_is_bounded_and_says_what_it_has_missed(project, files):
    make(project, {"many.txt": "b\n" * 600, "trap.txt": "a" * 5000 + "!"})
    (project / os.fsdecode(b"caf\xe9.txt")).write_bytes(b"caf\x81")
    assert files("grep_files", pattern="^(a+)+$").splitlines() == [
        "No line matches.",
        "[Not searched, as too large or not text: caf\ufffd.txt]",
    ]
    assert "many.txt:500:b\n[There are more." in files("grep_files", pattern="b")
    assert "is not a regular expression" in files("grep_files", pattern="(")


@pytest.mark.parametrize(
    "path", ["../diary.txt", "{home}/diary.txt", "link", "up/diary.txt", "up/new", "dangling"]
)
def test_no_path_or_link_leads_out(project, files, path):
    home = project.parent
    (project / "link").symlink_to(home / "diary.txt")
    (project / "up").symlink_to("..")
    (project / "dangling").symlink_to(home / "new")
    path = path.format(home=home)
    assert "leads out" in files("read_file", path=path)
    assert "leads out" in files("write_file", path=path, content="x")
    assert "leads out" in files("list_files", path=path)
    assert "leads out" in files("grep_files", pattern="hunter", path=path)
    assert files("grep_files", pattern="hunter") == "No line matches."
    assert (home / "diary.txt").read_text() == "hunter2"
    assert not (home / "new").exists()


def test_a_link_that_appears_after_the_check_is_not_followed(project):
    (project / "up").symlink_to("..")
    disk = Disk(project)
    assert disk.read("up/diary.txt") is None
    with pytest.raises(NotADirectoryError):
        disk.replace("up/new", None, disk.read("src/app.py"))


def test_a_link_inside_the_folder_stays_a_link(project, files):
    (project / "alias").symlink_to("src/app.py")
    files("read_file", path=str(project / "src/app.py"))
    files("write_file", path="alias", content="new\n")
    assert (project / "alias").is_symlink()
    assert (project / "src/app.py").read_text() == "new\n"


def test_secrets_are_hidden_under_any_name_that_leads_to_them(project, files):
    secrets = [".env", "src/.ENV.local", "tls/site.pem", ".ssh/.env.example", ".git/config"]
    make(project, {**dict.fromkeys(secrets, "hunter2"), ".env.example": "KEY="})
    (project / "plain").symlink_to(".env")
    for path in [*secrets, "plain", "src/../.env"]:
        assert "is hidden" in files("read_file", path=path)
        assert "is hidden" in files("write_file", path=path, content="x")
    assert files("read_file", path=".env.example") == "KEY="


def test_copies_of_secrets_are_hidden_too(project, files):
    copies = [".env~", "#.env#", ".env copy", ".env-prod", "src/.site.pem.swp", "id_rsa.BAK", "a.key.old~"]
    make(project, dict.fromkeys([*copies, "notes.txt~"], "hunter2"))
    assert files("grep_files", pattern="hunter2") == "notes.txt~:1:hunter2"


def test_files_that_other_programs_run_cannot_be_written(project, files):
    make(project, {".vscode/tasks.json": "{}"})
    assert files("read_file", path=".vscode/tasks.json") == "{}"
    for path in (".vscode/tasks.json", ".husky/pre-commit", ".git/hooks/pre-commit", "src/.GIT"):
        assert files("write_file", path=path, content="x").startswith("Error")
    assert sorted(os.listdir(project)) == [".vscode", "src"]


def test_the_hidden_files_can_be_chosen(project, puppet):
    make(project, {"customers/ann.txt": "Ann", "public.pem": "public"})
    files = puppet(Workspace(project, hidden=[*SECRETS, "customers/", "!public.pem"]).files())
    assert "is hidden" in files("read_file", path="customers/ann.txt")
    assert files("read_file", path="public.pem") == "public"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "codec"),
    [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be"), (b"", "cp1252")],
)
def test_a_write_keeps_the_mode_the_encoding_and_the_line_ends(project, files, mark, codec, line_end):
    def saved(text):
        return mark + text.replace("\n", line_end).encode(codec)

    file = project / "notes.txt"
    file.write_bytes(saved("café\ntea\n"))
    file.chmod(0o751)
    assert files("read_file", path="notes.txt") == "café\ntea\n"
    files("edit_file", path="notes.txt", old_text="é\ntea", new_text="é\nthé\nmilk")
    assert file.read_bytes() == saved("café\nthé\nmilk\n")
    files("write_file", path="notes.txt", content="a\nb\n")
    assert file.read_bytes() == saved("a\nb\n")
    assert stat.S_IMODE(file.stat().st_mode) == 0o751


def test_a_character_that_the_encoding_lacks_leaves_the_file_as_it_was(project, files):
    file = project / "menu.txt"
    file.write_bytes(b"caf\xe9 au lait")
    assert files("read_file", path="menu.txt") == "café au lait"
    assert "cp1252, which cannot hold '茶'" in files(
        "edit_file", path="menu.txt", old_text="lait", new_text="茶"
    )
    assert file.read_bytes() == b"caf\xe9 au lait"


def test_an_edit_leaves_other_lines_their_own_ends():
    assert TextFile("a\r\nb\nc\r\nd\n e\r\n").edited("b\nc", "x\ny") == b"a\r\nx\r\ny\r\nd\n e\r\n"


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text("ab\n"), st.text("ab\n", min_size=1, max_size=3), st.text("ab\n\\", max_size=3))
def test_an_edit_of_a_windows_file_is_that_of_a_plain_one(text, old, new):
    text += "\n"
    expected = text.replace(old, new).replace("\n", "\r\n")
    assert TextFile(text.replace("\n", "\r\n")).edited(old, new).decode() == expected


def test_an_edit_must_find_its_text_once(project, files):
    files("write_file", path="new/folder/a.txt", content="x x")
    assert "does not have" in files("edit_file", path="new/folder/a.txt", old_text="y", new_text="z")
    assert "2 times" in files("edit_file", path="new/folder/a.txt", old_text="x", new_text="z")
    files("edit_file", path="new/folder/a.txt", old_text="x", new_text="z", replace_all=True)
    assert (project / "new/folder/a.txt").read_text() == "z z"


def test_a_write_that_fails_leaves_the_file_whole_and_nothing_to_undo(project, workspace, files, monkeypatch):
    def full(*arguments, **keywords):
        raise OSError(28, "No space left on device")

    files("read_file", path="src/app.py")
    monkeypatch.setattr(os, "fchmod", full)
    assert "No space left" in files("write_file", path="src/app.py", content="new")
    assert (project / "src/app.py").read_text() == "one\ntwo\n"
    assert os.listdir(project / "src") == ["app.py"]
    assert not workspace.undo("t")


def test_the_tools_work_without_an_agent(project):
    tools = default_registry.tools.build(f"files:{project}")
    with pytest.raises(ToolError, match="have not read"):
        tools.get("write_file").run({"path": "src/app.py", "content": "new"})
    tools.get("read_file").run({"path": "src/app.py"})
    tools.get("write_file").run({"path": "src/app.py", "content": "new"})
    assert (project / "src/app.py").read_text() == "new"


def test_wrong_settings_are_named(project):
    for make_wrong, cause in [
        (lambda: default_registry.tools.build(f"files:{project}/nowhere"), "no folder"),
        (lambda: Workspace(""), "Name the workspace's folder"),
        (lambda: Workspace(project, hidden=".env"), "takes a list"),
        (lambda: Workspace(project.parent).shell(), "home folder"),
        (lambda: Workspace(project).shell(read_only=[project.parent]), "home folder"),
        (lambda: Workspace(project).shell(timeout=0), "above 0"),
    ]:
        with pytest.raises(SettingError, match=cause):
            make_wrong()
