"""`agentcore plugins`: lists the installed plugins."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Container, Iterator

from agentcore import CONTRACT_VERSION, PluginReport, default_registry
from agentcore.commands import printable


def plugins_command(taken: Container[str]) -> Callable[[list[str]], None]:
    """Make the `plugins` command. `taken` has the names of the built-in commands, which hide a plugin's."""

    def plugins(arguments: list[str]) -> None:
        """List the installed plugins: what each adds, or why it does not work."""
        argparse.ArgumentParser(prog="agentcore plugins", description=plugins.__doc__).parse_args(arguments)
        print(f"Plugin contract: version {CONTRACT_VERSION}")
        for plugin in default_registry.plugins():
            print(printable("\n".join(_lines(plugin, taken))))

    return plugins


def _lines(plugin: PluginReport, taken: Container[str]) -> Iterator[str]:
    yield f"{plugin.distribution} {plugin.version}"
    yield from (f"  {kind}: {', '.join(names)}" for kind, names in plugin.provides.items())
    if plugin.error:
        yield f"  broken: {plugin.error}"
    for name in plugin.provides.get("commands", ()):
        if name in taken:
            yield f"  broken: Its command {name!r} is ignored, as that one is built in. Rename it."
