"""`agentcore models`: lists the providers that are installed, or the models that one of them offers."""

from __future__ import annotations

import argparse
import json
import os
from typing import Any

from agentcore import AgentCoreError, default_registry
from agentcore.commands import key_value
from agentcore_cli._output import notify
from agentcore_cli._stored import escaped

DEFAULT_MODEL = "local:"


def chosen_model() -> str:
    """Return the spec that the user has chosen for all chats, or "" if there is none."""
    return os.environ.get("AGENTCORE_MODEL", "").strip()


def models(arguments: list[str]) -> None:
    """List the installed providers, or the models that one of them offers."""
    parser = argparse.ArgumentParser(prog="agentcore models", description=models.__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("provider", nargs="?", metavar="PROVIDER", help="ask this one, such as openai or ollama")
    add("-q", "--query", action="append", default=[], metavar="TEXT", help="only names with this; repeatable")
    add("--option", action="append", default=[], metavar="KEY=VALUE", type=key_value, help="as for chat")
    add("--json", action="store_true", help="print a JSON object for each, one a line")
    options = parser.parse_args(arguments)

    if options.provider:
        specs = _offered_by(options.provider.partition(":")[0], dict(options.option))
    else:
        specs = [f"{prefix}:" for prefix in default_registry.models]
    for spec in specs:
        if all(word.lower() in spec.lower() for word in options.query):
            print(json.dumps({"spec": spec}) if options.json else escaped(spec))
    if not options.provider:
        notify(f"Default: {chosen_model() or DEFAULT_MODEL} (AGENTCORE_MODEL sets it)")
        notify("To ask a provider for its models: agentcore models PROVIDER")


def _offered_by(prefix: str, settings: dict[str, str]) -> list[str]:
    """Ask a provider for its models, through a model of any name."""
    if not hasattr(default_registry.models.require(prefix), "list_models"):
        raise AgentCoreError(
            f"{prefix} cannot list its models. Its documentation says what to write after '{prefix}:'."
        )
    model: Any = default_registry.models.build(f"{prefix}:any", **settings)
    return sorted(f"{prefix}:{name}" for name in model.list_models())
