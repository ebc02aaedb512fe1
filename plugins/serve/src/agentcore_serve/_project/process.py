"""Gives this process a project's environment variables and import path."""

from __future__ import annotations

import io
import os
import sys
from pathlib import Path
from typing import Any

import dotenv

from agentcore import SettingError
from agentcore.commands import load, printable

from .file import Project, read_text


def prepare_process(project: Project) -> None:
    """Set the project's variables, where they are not set already, and make its own code importable."""
    try:
        _set_variables(project)
    except SettingError:
        raise
    except ValueError:
        raise SettingError(
            f"A variable of {project.file} has a character that this system's environment cannot hold. "
            "Remove it, or set PYTHONUTF8=1 if it is a letter."
        ) from None
    for dependency in (*project.settings.dependencies, "."):
        path = (project.folder / dependency).resolve()
        if path.is_dir():
            _add_dependency(path)
        elif dependency.startswith(".") and not path.exists():
            raise SettingError(f"{project.file} depends on {dependency}, and there is no {path}.")


def load_from(project: Project, reference: str) -> Any:
    """Import what the file names as FILE.py:ATTRIBUTE, from the project's folder, or as MODULE:ATTRIBUTE."""
    place, _, attribute = reference.rpartition(":")
    if place.endswith((".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")):
        raise SettingError(f"{reference} is JavaScript, and this server runs Python. Remove it.")
    if place.endswith(".py"):
        reference = f"{_importable((project.folder / place).resolve())}:{attribute}"
    return load(reference)


def _set_variables(project: Project) -> None:
    given = project.settings.env
    if isinstance(given, dict):
        for name, value in given.items():
            os.environ.setdefault(name, value)
    elif (file := project.folder / given).is_file():
        dotenv.load_dotenv(stream=io.StringIO(read_text(file), newline=None))
    else:
        print(printable(f"There is no {file}, so no variables come from it."), file=sys.stderr)


def _add_dependency(folder: Path) -> None:
    """Make importable what installing the folder would, whether it is a package or holds some."""
    if _is_package(folder):
        _put_first(folder.parent)
        sys.path.append(str(folder))  # Last, since its modules may have names like "types".
        return
    if (folder / "src").is_dir():
        _put_first(folder / "src")
    _put_first(folder)


def _importable(file: Path) -> str:
    """The file's module if it is in a package, so that its relative imports work. Otherwise its path."""
    root = file.parent
    while _is_package(root):
        root = root.parent
    if root == file.parent and _is_name_taken(file):
        root = root.parent  # Its folder serves as a package: projects often have several graph.py.
    if root == file.parent or not file.is_file():
        return str(file)
    _put_first(root)
    return ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file() and folder.name.isidentifier()


def _is_name_taken(file: Path) -> bool:
    module = sys.modules.get(file.stem)
    return module is not None and Path(getattr(module, "__file__", None) or "").resolve() != file


def _put_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
