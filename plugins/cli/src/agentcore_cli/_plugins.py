"""`agentcore plugins`."""

from __future__ import annotations

import argparse

from agentcore import CONTRACT_VERSION, default_registry
from agentcore_cli._output import printable


def plugins(arguments: list[str]) -> None:
    """List the installed plugins: what each adds, or why it does not work."""
    argparse.ArgumentParser(prog="agentcore plugins", description=plugins.__doc__).parse_args(arguments)
    print(f"Plugin contract: version {CONTRACT_VERSION}")
    for plugin in default_registry.plugins():
        lines = [f"{plugin.distribution} {plugin.version}"]
        lines += (f"  {kind}: {', '.join(names)}" for kind, names in plugin.provides.items())
        if plugin.error:
            lines.append(f"  broken: {plugin.error}")
        print(printable("\n".join(lines)))
