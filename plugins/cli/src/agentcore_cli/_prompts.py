"""`agentcore prompts`: checks prompt files, and shows what a model would be sent."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import agentcore  # Its names load at first use, which --help can spare.
from agentcore.commands import key_value, printable
from agentcore_cli._output import Status, one_line

if TYPE_CHECKING:
    from agentcore import PromptError, PromptFile, RenderedChatPrompt


def prompts(arguments: list[str]) -> int:
    """Check prompt files, or show one's messages and tokens."""
    options = _parser().parse_args(arguments)
    if options.action == "check":
        return _check(options.files)
    prompt = _load(options.file)
    rendered = prompt.render({**_sample(prompt), **dict(options.var)})
    print(printable("\n".join([*_settings(prompt), *_messages(rendered, options.model)])))
    return Status.OK


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agentcore prompts", description=prompts.__doc__, allow_abbrev=False
    )
    actions = parser.add_subparsers(dest="action", required=True)
    check = actions.add_parser("check", help="report mistakes, with their lines")
    check.add_argument("files", metavar="FILE", nargs="+")
    show = actions.add_parser("show", help="print the rendered messages and their tokens", allow_abbrev=False)
    add = show.add_argument
    add("file", metavar="FILE")
    add(
        "--var",
        metavar="KEY=VALUE",
        type=key_value,
        action="append",
        default=[],
        help="a variable; repeatable",
    )
    add("-m", "--model", metavar="SPEC", help="count tokens as this model does (default: an estimate)")
    return parser


def _load(file: str) -> PromptFile:
    try:
        return agentcore.load_prompt(os.path.expanduser(file))
    except OSError as error:
        raise agentcore.PromptError(f"Cannot read it: {error.strerror}. Check the path.", file) from None
    except ModuleNotFoundError as error:  # It says which extra to install.
        raise agentcore.PromptError(str(error), file) from None


def _sample(prompt: PromptFile) -> dict[str, object]:
    """The file's example values, for the variables that have no default."""
    return {name: value for name, value in (prompt.sample or {}).items() if name not in prompt.defaults}


def _check(files: list[str]) -> Status:
    status = Status.OK
    for file in files:
        mistakes = _mistakes_in(file)
        for error in mistakes:
            print(one_line(str(error) if error.source else f"{file}: {error}"))
            status = Status.FAILED
        if not mistakes:
            print(one_line(f"{file}: ok"))
    return status


def _mistakes_in(file: str) -> list[PromptError]:
    try:
        _try_out(_load(file))
    except agentcore.PromptError as first:
        with suppress(OSError, ModuleNotFoundError):
            return agentcore.PromptFile.mistakes_in(os.path.expanduser(file)) or [first]
        return [first]
    return []


def _try_out(prompt: PromptFile) -> None:
    """Render the prompt as far as its own values go, and look for its model's provider. Nothing is built."""
    with suppress(agentcore.MissingVariablesError):
        prompt.render(_sample(prompt))
    if prompt.model:
        try:
            agentcore.default_registry.models.require(prompt.model.partition(":")[0])
        except agentcore.AgentCoreError as error:
            raise agentcore.PromptError(
                f"The model {prompt.model} can't be used. {error}", prompt.source
            ) from None


def _settings(prompt: PromptFile) -> Iterator[str]:
    """The lines on what goes with the messages. Text is not shown for a setting, since it may be a key."""
    if prompt.model:
        yield f"model: {prompt.model}"
    for name, value in prompt.settings.items():
        is_shown = isinstance(value, (int, float)) or name in ("stop", "reasoning_effort")
        yield f"{name}: {json.dumps(value, ensure_ascii=False) if is_shown else '(set)'}"
    # A tool's spec may hold a key too.
    if tools := [*(spec.partition(":")[0] for spec in prompt.tools), *prompt.tool_names]:
        yield f"tools: {', '.join(tools)}"
    if prompt.output_schema:
        yield f"output: {json.dumps(prompt.output_schema, ensure_ascii=False)}"


def _messages(rendered: RenderedChatPrompt, spec: str | None) -> Iterator[str]:
    """Each message under its role and tokens, and then their sum."""
    model = agentcore.default_registry.models.build(spec or "mock:")
    total = 0
    for message, shown in zip(map(agentcore.as_message, rendered), rendered.messages, strict=True):
        tokens = model.count_tokens(message)
        total += tokens
        yield f"\n[{message.role}: {tokens:,} tokens]"
        yield agentcore.RenderedChatPrompt((shown,)).to_text(include_roles=False)
    yield f"\nTotal: {total:,} tokens" + (f", as {spec} counts them" if spec else ", estimated")
