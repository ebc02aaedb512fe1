"""What a command is given besides its folder: variables, and other folders to read."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from agentcore import SettingError

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


def read_only_folders(
    given: Iterable[str | os.PathLike[str]] | None, root: Path, records: Path
) -> list[Path]:
    """The folders to show, with the interpreter of each virtual environment among them."""
    if given is None:
        given = filter(None, os.environ.get("AGENTCORE_SHELL_READ_ONLY", "").split(os.pathsep))
    elif isinstance(given, (str, os.PathLike)):
        raise SettingError(f"read_only= takes a list of folders, such as [{os.fspath(given)!r}].")
    folders = []
    for each in given:
        folder = Path(os.path.abspath(os.path.expanduser(each)))
        if not folder.is_dir():
            raise SettingError(f"There is no folder {each} to show read-only. Check the path.")
        if records.is_relative_to(folder.resolve()) or holds_home(folder):
            raise SettingError(f"{each} holds the home folder or the record of changes. Show a smaller one.")
        if folder.is_relative_to(root) and folder != folder.resolve():
            raise SettingError(f"{each} goes through a link that a command could change. Give its target.")
        folders += [folder, *_interpreter_folders(folder)]
    own = Path(sys.prefix).resolve()
    if root in own.parents:  # The agent's process would import what a command writes there.
        folders += [own, *_interpreter_folders(own)]
    return list(dict.fromkeys(folders))


def holds_home(folder: Path) -> bool:
    return Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(folder.resolve())


def _interpreter_folders(folder: Path) -> list[Path]:
    """Where a virtual environment's Python is installed, under each name that its links use."""
    python = folder / "bin" / "python"
    if not ((folder / "pyvenv.cfg").is_file() and python.exists()):
        return []
    prefixes = []
    while python.is_symlink():
        python = Path(os.path.abspath(python.parent / os.readlink(python)))
        prefix = python.parent.parent
        if any(prefix.glob("lib*/python3*/os.py")) and not holds_home(prefix):
            prefixes += [prefix, prefix.resolve()]
        elif prefix != folder and (prefix / "pyvenv.cfg").is_file():
            prefixes.append(python.parent)  # Before Python 3.11, it links to the environment that made it.
    return [prefix for prefix in prefixes if prefix != Path("/usr")]


def variables(read_only: Sequence[Path], given: Mapping[str, str]) -> dict[str, str]:
    """A command's whole environment. Nothing of this process's is in it."""
    programs = [str(folder / "bin") for folder in read_only if (folder / "bin").is_dir()]
    return {
        "PATH": os.pathsep.join([*programs, *_SYSTEM_PATH]),
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        # Python would take a cached module for current after an edit in the same second that keeps its size.
        "PYTHONDONTWRITEBYTECODE": "1",
        **given,
    }
