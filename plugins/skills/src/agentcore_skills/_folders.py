"""Finds the skills in a folder, and reads their files. No path or link leads out."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agentcore import SettingError
from agentcore.text import decode
from agentcore_skills._skill_file import SkillError, SkillFile, parse_skill_file

_MAX_BYTES = 10 * 2**20
_MAX_DEPTH = 4
_GENERATED = ("__pycache__", "node_modules")


@dataclass(frozen=True, slots=True)
class SkillFolder:
    """The folder of one skill."""

    path: Path
    """Absolute, and without links."""
    shown_path: str
    """The path as the application wrote it."""
    main_file: str
    """SKILL.md, in the letter case that it has here."""

    def read_skill(self) -> SkillFile:
        return parse_skill_file(as_text(self.read(self.main_file)), self.path.name)

    def files(self) -> Iterator[str]:
        """Yield the relative paths of its other files, those of a folder before those below it."""
        for folder, folders, names in os.walk(self.path):
            folders[:] = sorted(filter(_is_listed, folders))
            for name in sorted(filter(_is_listed, names)):
                path = Path(folder, name).relative_to(self.path).as_posix()
                if path != self.main_file and self._locate(path):
                    yield path

    def read(self, path: str) -> bytes:
        """Read one of its files. Raises SkillError for any other path, whether or not something is there."""
        file = self._locate(path.replace("\\", "/"))
        if file is None:
            raise SkillError(f"There is no file {path[:200]!r} in the skill's folder.")
        try:
            with file.open("rb") as stream:
                data = stream.read(_MAX_BYTES + 1)
        except OSError as error:
            raise SkillError(f"The file cannot be read: {error.strerror}.") from None
        if len(data) > _MAX_BYTES:
            raise SkillError(f"The file is larger than {_MAX_BYTES // 2**20} MiB.")
        return data

    def _locate(self, path: str) -> Path | None:
        """Follow a path's links, and return where it ends if that is a plain file here and not hidden."""
        try:
            file = (self.path / path).resolve(strict=True)
            is_hidden = any(part.startswith(".") for part in file.relative_to(self.path).parts)
        except (OSError, RuntimeError, ValueError):  # It is missing, a loop of links, or outside.
            return None
        return file if file.is_file() and not is_hidden else None


def as_text(data: bytes) -> str:
    """Decode a text file, and end its lines in LF."""
    try:
        text = decode(data)
    except UnicodeError:
        raise SkillError("The file is not text in UTF-8 or UTF-16, nor clearly in Windows-1252.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def find_skills(given: str | os.PathLike[str]) -> Iterator[SkillFolder]:
    """Yield each folder at or below this one that has a SKILL.md, in the order of their names."""
    root = Path(os.path.expanduser(given)).resolve()
    if not os.fspath(given) or not root.is_dir():
        raise SettingError(
            f"There is no folder {os.fspath(given)!r}. Give a folder of skills, or of one skill."
        )

    def warn_unreadable(error: OSError) -> None:
        warn_skipped(error.filename, f"{error.strerror}.")

    for folder, folders, names in os.walk(root, onerror=warn_unreadable):
        path = Path(folder)
        relative = path.relative_to(root)
        main_file = min((name for name in names if name.lower() == "skill.md"), default=None)
        if main_file:
            yield SkillFolder(path, Path(given, relative).as_posix(), main_file)
        if main_file or len(relative.parts) == _MAX_DEPTH:
            folders.clear()
        folders[:] = sorted(filter(_is_listed, folders))
        for name in folders:
            if not (path / name).resolve().is_relative_to(root):
                warn_skipped(
                    Path(given, relative, name),
                    "It is a link that leads out. Give the folder that it leads to.",
                )


def warn_skipped(path: object, reason: object) -> None:
    logging.getLogger("agentcore").warning("The skill at %s is left out. %s", path, reason)


def _is_listed(name: str) -> bool:
    return not name.startswith(".") and name not in _GENERATED
