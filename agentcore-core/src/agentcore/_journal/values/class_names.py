"""The name that the journal gives a class, and the classes that this process has met under such names.

Having met it in a schema, or stored it, is how a class defined in a function or a script is found again.
"""

from __future__ import annotations

import os
import sys
import typing
import weakref
from contextlib import suppress
from typing import Any

seen_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
loaded_scripts: list[str] = []
"""The modules that a command line has named. Run as a script, each would be `__main__`."""

OUR_PACKAGES = frozenset(
    {
        "agentcore",
        "agentcore_anthropic",
        "agentcore_cli",
        "agentcore_code",
        "agentcore_console",
        "agentcore_evals",
        "agentcore_gemini",
        "agentcore_governance",
        "agentcore_http",
        "agentcore_kits",
        "agentcore_langgraph",
        "agentcore_local",
        "agentcore_mcp",
        "agentcore_memory",
        "agentcore_openai",
        "agentcore_otel",
        "agentcore_postgres",
        "agentcore_prompts",
        "agentcore_serve",
        "agentcore_skills",
        "agentcore_sqlite",
        "agentcore_swarm",
        "agentcore_temporal",
        "agentcore_workspace",
        "agentcore_xai",
    }
)
"""Listed, since another author's package may start with "agentcore_" too."""


def class_name(cls: type) -> str:
    """The name that is stored: "module:Class", or for one of ours "package:Class", which survives a move.

    One of ours that is renamed, or has a namesake in its package, has its name as `__stored_name__`.
    """
    package = cls.__module__.partition(".")[0]
    if package not in OUR_PACKAGES:
        return f"{cls.__module__}:{cls.__qualname__}"
    return vars(cls).get("__stored_name__") or f"{package}:{cls.__qualname__}"


def stand_in_namespace(name: str) -> dict[str, Any]:
    """What the body of a class needs to be stored under the name of one that this process lacks."""
    module, _, path = name.partition(":")
    return {"__module__": module, "__qualname__": path, "__stands_in__": True}


def is_stand_in(cls: type) -> bool:
    return "__stands_in__" in vars(cls)


def names_of_module(name: str) -> list[str]:
    """A file is `__main__` to the process that runs it, and has its own name in one that imports it."""
    if name == "__main__":
        return [name, *loaded_scripts]
    main = sys.modules.get("__main__")
    spec = getattr(main, "__spec__", None)
    file = getattr(main, "__file__", None) or ""
    own_name = spec.name if spec else os.path.basename(file).removesuffix(".py")
    return ["__main__", name] if name and name == own_name else [name]


def see_annotation(annotation: object) -> None:
    """Note every class that an annotation names, and those of their fields."""
    if not isinstance(annotation, type) or typing.get_origin(annotation):
        for argument in typing.get_args(annotation):
            see_annotation(argument)
    elif annotation.__module__ != "builtins" and seen_classes.get(class_name(annotation)) is not annotation:
        seen_classes[class_name(annotation)] = annotation
        if model_fields := getattr(annotation, "__pydantic_fields__", None):
            for field in model_fields.values():
                see_annotation(field.annotation)
        else:
            with suppress(NameError, TypeError):  # A forward reference that only a type checker can see.
                for hint in typing.get_type_hints(annotation).values():
                    see_annotation(hint)
