"""Which of a folder's paths are hidden from an agent, and which it may not change."""

from __future__ import annotations

import os
import posixpath
import re
import stat
from collections.abc import Iterable
from contextlib import suppress

from pathspec import GitIgnoreSpec

from agentcore import SettingError

SECRETS = (
    ".env",
    ".env[-._ ]*",
    "*.env",
    "!.env[-._]example",
    "!.env[-._]sample",
    "!.env[-._]template",
    ".envrc",
    ".dev.vars",
    ".aws",
    ".azure",
    "**/.docker/config.json",
    ".gnupg",
    ".kube",
    ".ssh",
    ".git-credentials",
    ".htpasswd",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    "client_secret*.json",
    "credentials.json",
    "kubeconfig",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
    "service[-_]account*.json",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "*.jks",
    "*.key",
    "*.p12",
    "*.pem",
    "*.pfx",
    "*.ppk",
    "*.tfstate",
    "*.tfstate.backup",
    "*.tfvars",
    "*.tfvars.json",
)
"""The files that are hidden by default, as the lines of a .gitignore."""

PROTECTED = (".githooks", ".hg", ".husky", ".idea", ".mcp.json", ".pre-commit-config.yaml", ".vscode")
"""The files that are read-only by default, since other programs run what they say without being asked."""

GIT = ".git"
"""Always protected, and hidden from the file tools."""

_COPY_NAME = re.compile(r"#(.+)#|\.(.+)\.sw[a-p]|(.+)(?:~|\.bak|\.backup|\.old|\.orig|\.save)", re.IGNORECASE)


class Patterns:
    """Lines of a .gitignore. They match in any letter case, as some file systems do."""

    def __init__(self, setting: str, lines: Iterable[str]) -> None:
        if isinstance(lines, str):
            raise SettingError(f"{setting}= takes a list of patterns, such as [{lines!r}].")
        try:
            self._spec = GitIgnoreSpec.from_lines([line.casefold() for line in lines], backend="simple")
        except ValueError as error:
            raise SettingError(f"{setting}= takes the patterns of a .gitignore. {error}") from None

    def match(self, path: str, *, is_folder: bool) -> bool:
        return self._spec.match_file(path.casefold() + ("/" if is_folder else ""))

    def cover(self, path: str, *, is_folder: bool = False) -> bool:
        """Whether they match the path, or a folder above it."""
        is_above = any(self.match(each, is_folder=True) for each in folders_above(path))
        return is_above or self.match(path, is_folder=is_folder)


class SecretPatterns(Patterns):
    """Patterns that also match the copies which editors and people make of a file, such as `.env~`."""

    def match(self, path: str, *, is_folder: bool) -> bool:
        if super().match(path, is_folder=is_folder):
            return True
        folder, name = posixpath.split(path)
        copy = _COPY_NAME.fullmatch(name)
        if copy is None:
            return False
        original = next(filter(None, copy.groups()))
        return self.match(posixpath.join(folder, original), is_folder=is_folder)


def folders_above(path: str) -> list[str]:
    """The folders on the way to a relative path, outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts))]


def open_for_writing() -> set[str]:
    """The files that this process is writing, such as the database of its threads.

    An agent must not change those. Even to open and close one here would drop SQLite's locks on it.
    """
    paths = set()
    with suppress(OSError):  # Only Linux has this folder.
        for descriptor in os.listdir("/proc/self/fd"):
            link = f"/proc/self/fd/{descriptor}"
            with suppress(OSError):  # It has been closed meanwhile.
                if os.lstat(link).st_mode & stat.S_IWUSR:
                    paths.add(os.readlink(link))
    return paths
