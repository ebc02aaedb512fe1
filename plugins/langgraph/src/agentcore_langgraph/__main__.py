"""`python -m agentcore_langgraph`: runs a script or a module as `python` would, on AgentCore."""

from __future__ import annotations

import runpy
import sys
from pathlib import Path

from agentcore_langgraph import install
from agentcore_langgraph._children import install_in_children

_USAGE = """\
usage: python -m agentcore_langgraph SCRIPT [ARGUMENT ...]
       python -m agentcore_langgraph -m MODULE [ARGUMENT ...]

Runs a program in which `import langgraph` gives AgentCore."""


def main(arguments: list[str]) -> None:
    """Run the program that the arguments name, and give it the rest of them."""
    match arguments:
        case ["-h" | "--help"]:
            print(_USAGE)
        case ["-m", module, *_]:
            install()
            install_in_children()
            sys.argv = arguments[1:]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            if not Path(script).exists():
                sys.exit(f"There is no file {script!r}. To run a module, put -m before its name.")
            install()
            install_in_children()
            sys.argv = arguments
            sys.path[0] = str(Path(script).resolve().parent)
            runpy.run_path(script, run_name="__main__")
        case _:
            sys.exit(_USAGE)


if __name__ == "__main__":
    main(sys.argv[1:])
