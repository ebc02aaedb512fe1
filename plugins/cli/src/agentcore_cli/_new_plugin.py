"""`agentcore new-plugin`: writes a new plugin's package from templates."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from string import Template

from agentcore import CONTRACT_VERSION, AgentCoreError, default_registry
from agentcore_cli._output import notify

_TEMPLATES = Path(__file__).with_name("templates")


def new_plugin(arguments: list[str]) -> None:
    """Write a plugin's package, with its tests, into a new folder."""
    parser = argparse.ArgumentParser(
        prog="agentcore new-plugin", description=new_plugin.__doc__, allow_abbrev=False
    )
    parser.add_argument("name", metavar="NAME", help="the prefix of its specs, as in NAME:argument")
    parser.add_argument("--kind", choices=("model", "tool"), default="model", help="default: model")
    options = parser.parse_args(arguments)

    name = _checked_name(options.name, options.kind)
    folder = Path(f"agentcore-{name}")
    files = _files(name, options.kind)
    try:
        folder.mkdir()
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
    except FileExistsError:
        raise AgentCoreError(f"{folder} exists already. Choose another name, or move it away.") from None
    except OSError as error:
        raise AgentCoreError(f"Cannot write {folder}: {error.strerror}. Try in another folder.") from None
    print(folder)
    notify(f'To install and test it: pip install -e "./{folder}[test]" && pytest {folder}')


def _checked_name(given: str, kind: str) -> str:
    """Normalise a plugin's name, and refuse one that is invalid or taken."""
    name = given.lower().replace("_", "-").removeprefix("agentcore-")
    if len(name) > 40 or not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name):
        raise AgentCoreError(
            f"{given!r} cannot name a plugin. Use up to 40 of a-z, 0-9 and '-', and start with a letter."
        )
    if name in ("cli", "core", "governance", "kits", "prompts"):
        raise AgentCoreError(f"agentcore-{name} is a part of AgentCore. Choose another name.")
    for each in ("models", "tools", "observers", "checkpointers", "commands"):
        if package := default_registry.kind(each).package_for(name):
            raise AgentCoreError(f"{name!r} is taken by {package}, a part of AgentCore. Choose another name.")
    for plugin in default_registry.plugins():
        if name in plugin.provides.get(f"{kind}s", ()) or plugin.distribution == f"agentcore-{name}":
            raise AgentCoreError(f"{name!r} is taken by {plugin.distribution}. Choose another name.")
    return name


def _files(name: str, kind: str) -> dict[str, str]:
    """Fill the templates, and return the text of each file by its path."""
    from importlib.metadata import version

    major, minor = map(int, version("agentcore-core").split(".")[:2])
    snake = name.replace("-", "_")
    values = {
        "name": name,
        "snake": snake,
        "Name": name.title().replace("-", ""),
        "NAME": snake.upper(),
        "contract": CONTRACT_VERSION,
        "core": f"agentcore-core>={major}.{minor},<{major + 1}",
    }
    templates = {
        "README.md": "readme",
        "pyproject.toml": "pyproject",
        f"src/agentcore_{snake}/__init__.py": "module",
        f"tests/test_{snake}.py": "tests",
    }
    if kind == "model":
        templates[f"src/agentcore_{snake}/_protocol.py"] = "protocol"
        templates[f"tests/{snake}_server.py"] = "server"

    def fill(template: str) -> str:
        return Template((_TEMPLATES / f"{template}.txt").read_text(encoding="utf-8")).substitute(values)

    values["install"] = fill("install")
    return {path: fill(f"{kind}/{template}") for path, template in templates.items()}
