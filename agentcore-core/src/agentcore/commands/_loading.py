"""Finds the object that a command line names."""

from __future__ import annotations

import importlib
import os
import sys
from contextlib import redirect_stdout
from types import ModuleType
from typing import Any

from agentcore._contract.errors import SettingError
from agentcore._journal.values.class_names import loaded_scripts


def load(target: str) -> Any:
    """Import and return the object that a command line names. The caller checks its type.

    Modules are found in the working directory too, and a file can import its neighbours. What the import
    prints goes to stderr.

    Args:
        target: "MODULE:ATTRIBUTE" or "FILE.py:ATTRIBUTE". Either part may have dots.

    Raises:
        SettingError: The target is malformed or missing, or importing it failed.
    """
    place, _, path = target.rpartition(":")
    if not (place and all(name.isidentifier() for name in path.split("."))):
        raise SettingError(f"Write MODULE:ATTRIBUTE or FILE.py:ATTRIBUTE, as in app:agent, not {target!r}.")
    found: Any = _import_file(place) if place.endswith(".py") else _import(place, os.getcwd())
    for name in path.split("."):
        if not hasattr(found, name):
            from difflib import get_close_matches

            near = "".join(f" Did you mean {match}?" for match in get_close_matches(name, dir(found), 1))
            raise SettingError(f"{place} has no attribute {path!r}.{near}")
        found = getattr(found, name)
    return found


def _import_file(path: str) -> ModuleType:
    """Import a file under its own name, since a checkpoint finds its classes by their module's name."""
    file = os.path.abspath(os.path.expanduser(path))
    if not os.path.isfile(file):
        raise SettingError(f"There is no file {path}. Check the path.")
    folder, name = os.path.split(file.removesuffix(".py"))
    module = _import(name, folder)
    if os.path.realpath(getattr(module, "__file__", None) or "") != os.path.realpath(file):
        raise SettingError(f"Another module is already called {name}. Rename {path}.")
    return module


def _import(name: str, folder: str) -> ModuleType:
    """Import a module with `folder` on the path. Any failure becomes a SettingError that names its line."""
    if folder not in sys.path:
        sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        with redirect_stdout(sys.stderr):
            module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        import traceback

        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise SettingError(f"There is no module {name} in {folder}, nor is one installed.") from None
        file = os.path.join(folder, *name.split(".")) + ".py"
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == file]
        place = f"{name}, line {lines[-1]}" if lines else name
        raise SettingError(f"Cannot import {place}: {type(error).__name__}: {error}") from error
    if name not in loaded_scripts:
        loaded_scripts.append(name)
    return module
