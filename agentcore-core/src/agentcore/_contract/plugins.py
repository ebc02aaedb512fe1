"""Finds installed plugins through their entry points, and runs their one hook with pluggy."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pluggy

from agentcore._contract.errors import PluginError

_PROJECT = "agentcore"

hookimpl = pluggy.HookimplMarker(_PROJECT)
"""Marks a plugin's `register(registry)` function."""


CONTRACT_VERSION = 2
"""Goes up whenever the contract gains something that a plugin may depend on."""


def require_contract(version: int) -> None:
    """Check that this core has the version of the plugin contract that a plugin needs.

    Call it at the top of a plugin, before anything that an older core may lack.

    Raises:
        PluginError: The core is too old for the plugin, or the plugin too old for the core.
    """
    if version > CONTRACT_VERSION:
        raise PluginError(
            f"It needs version {version} of the plugin contract, and this core has {CONTRACT_VERSION}. "
            "Upgrade agentcore-core."
        )
    if version < 1:
        raise PluginError(f"It was written for version {version} of the plugin contract. Upgrade the plugin.")


class _Hooks:
    """The hooks that a plugin may implement, as pluggy's specification."""

    @pluggy.HookspecMarker(_PROJECT)
    def register(self, registry: Any) -> None:
        """Add the plugin's models, tools and the rest to `registry`."""


@dataclass(frozen=True, slots=True)
class Plugin:
    """An installed plugin, which may not have been imported yet."""

    distribution: str
    version: str
    module: str
    prefixes: tuple[str, ...]
    load: Callable[[], object]


def find_plugins() -> list[Plugin]:
    """List the installed plugins, and import none. Entry points to one module are one plugin."""
    from importlib.metadata import EntryPoint, entry_points

    groups: dict[tuple[str, str, str], list[EntryPoint]] = {}
    for point in entry_points(group=_PROJECT):
        metadata = point.dist.metadata if point.dist else None
        distribution = metadata["Name"] if metadata else None
        version = metadata["Version"] if metadata else None
        groups.setdefault((distribution or point.value, version or "", point.value), []).append(point)
    return [
        Plugin(distribution, version, module, tuple(point.name for point in points), points[0].load)
        for (distribution, version, module), points in sorted(groups.items())
    ]


def call_register(plugin: object, registry: object) -> None:
    """Check a plugin's hooks, and call `register`."""
    if inspect.isroutine(plugin) or inspect.isclass(plugin):
        raise PluginError(
            f'Its entry point names {plugin.__name__}. Name only the module: "{plugin.__module__}".'
        )
    manager = pluggy.PluginManager(_PROJECT)  # Its own, so that one plugin's mistake cannot fail another.
    manager.add_hookspecs(_Hooks)
    try:
        manager.register(plugin, getattr(plugin, "__name__", type(plugin).__name__))
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise PluginError(f"{' '.join(str(error).split())}. The one hook is register(registry).") from error
    hooks = manager.hook.register.get_hookimpls()
    if not hooks:
        raise PluginError("It has no hook. Write register(registry), and mark it @agentcore.hookimpl.")
    deferring = (inspect.iscoroutinefunction, inspect.isasyncgenfunction, inspect.isgeneratorfunction)
    if any(defers(hook.function) for hook in hooks for defers in deferring):
        raise PluginError("Its register would never run. Write it as a plain def, without async or yield.")
    manager.hook.register(registry=registry)
