"""Finds the class that a stored name means, among those that this process has.

Only a module of a fixed list is ever imported for that.
"""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agentcore._journal.values.class_names import (
    OUR_PACKAGES,
    class_name,
    is_stand_in,
    names_of_module,
    seen_classes,
)
from agentcore._journal.values.standard_types import STANDARD_TYPES

# These libraries import their data's classes on first use, so a program may resume a thread before they have.
_LANGCHAIN_MODULES = {
    f"langchain_core.{module}"
    for module in (
        *("agents", "documents.base", "prompt_values"),
        *("messages.ai", "messages.base", "messages.chat", "messages.function", "messages.human"),
        *("messages.modifier", "messages.system", "messages.tool"),
        *("outputs.chat_generation", "outputs.chat_result", "outputs.generation", "outputs.llm_result"),
        "outputs.run_info",
    )
}
_SDK_MODULE = re.compile(r"(anthropic|openai)\.types(\.[a-z]\w*)+")

missing_classes: set[str] = set()
"""What `find_among_all` has not found. Emptied for each value, so that a long list is searched for once."""


def find_by_name(name: str) -> type | None:
    """The class that has been met under a name, or that its module has under it."""
    if cls := seen_classes.get(name):
        return cls
    module, _, path = name.partition(":") if ":" in name else ("", "", name)
    if module in OUR_PACKAGES:
        return _find_ours(name)
    if name in STANDARD_TYPES:
        with suppress(ImportError):
            standard: type | None = getattr(importlib.import_module(module or "builtins"), path, None)
            return standard
    sdk = _SDK_MODULE.fullmatch(module)
    if module in _LANGCHAIN_MODULES or (sdk and sdk[1] in sys.modules):
        with suppress(ImportError):
            importlib.import_module(module)
    for each in names_of_module(module):
        found: Any = sys.modules.get(each)
        for attribute in path.split("."):
            # Not getattr: a module's __getattr__ may import, and a class's descriptor may run code.
            found = getattr(found, "__dict__", {}).get(attribute)
        if isinstance(found, type):
            return found
    return None


def find_among_all(name: str) -> type | None:
    """A class that no module has under its name, as one that a function has made. It takes milliseconds."""
    module, _, path = name.partition(":")
    modules = names_of_module(module)
    if name in missing_classes or not any(each in sys.modules for each in modules):
        return None
    found = None
    seen = set()
    waiting: list[type] = [object]
    for base in waiting:
        subclasses: list[type] = type.__subclasses__(base)
        for cls in subclasses:
            if id(cls) not in seen:
                seen.add(id(cls))
                waiting.append(cls)
                if cls.__qualname__ == path and cls.__module__ in modules and not is_stand_in(cls):
                    found = cls  # Siblings come in the order of their making, so this leaves the latest.
    if found:
        seen_classes[name] = found
    else:
        missing_classes.add(name)
    return found


def _find_ours(name: str) -> type | None:
    """One of our own classes, in whichever of its package's modules it lives today."""
    package, _, attribute = name.partition(":")
    if package not in sys.modules:
        return None
    if package == "agentcore":
        with suppress(ImportError):
            getattr(sys.modules[package], attribute, None)  # It imports what it exports on first use.
    for module_name, module in sys.modules.copy().items():
        if module_name.partition(".")[0] == package:
            for cls in _classes_in(module, module_name):
                if class_name(cls) == name:
                    seen_classes[name] = cls
                    return cls
    return None


def _classes_in(holder: object, module_name: str, prefix: str = "") -> Iterator[type]:
    """Those that a module or a class defines, and those inside them."""
    for attribute, value in dict(getattr(holder, "__dict__", {})).items():
        if not isinstance(value, type) or value.__module__ != module_name:
            continue
        if value.__qualname__ == prefix + attribute:
            yield value
            yield from _classes_in(value, module_name, f"{value.__qualname__}.")
