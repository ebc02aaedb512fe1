"""`agentcore chat`: its options, and the agent that they describe."""

from __future__ import annotations

import argparse
import os

import agentcore
from agentcore_cli._database import DB_HELP, checkpointer_spec
from agentcore_cli._input import checked, has_terminal, non_empty, pair, piped_lines
from agentcore_cli._output import notify

DEFAULT_MODEL = "local:"
DEFAULT_THREAD = "default"


def chat(arguments: list[str]) -> int:
    """Chat with a model, or ask it one thing."""
    options = _parser().parse_intermixed_args(arguments)
    from agentcore_cli._conversation import Conversation  # It imports the runtime, which --help can spare.

    message = _only_message(options.message)
    spec = options.model or os.environ.get("AGENTCORE_MODEL", "").strip() or DEFAULT_MODEL
    model = agentcore.default_registry.models.build(spec, **dict(options.option))
    prompt = agentcore.PromptTemplate(checked(options.system)) if options.system else None
    thread, is_saved = options.thread or DEFAULT_THREAD, bool(options.db or options.thread)
    checkpointer = checkpointer_spec(options.db, may_create=True) if is_saved else "memory:"
    variables = dict(options.var)

    with agentcore.ChatAgent(model, prompt=prompt, tools=options.tool, checkpointer=checkpointer) as agent:
        if prompt:  # Report a missing variable now, and not after a download.
            state = agent.graph.get_state({"configurable": {"thread_id": thread}}).values
            prompt.format({**state.get("variables", {}), **variables})
        notify(_banner(spec, model))
        if load := getattr(model, "load", None):
            load()
        conversation = Conversation(agent, thread, variables, is_saved=is_saved)
        if message is not None:
            return conversation.answer([message])
        if has_terminal():
            return conversation.converse()
        return conversation.answer(filter(None, map(str.strip, piped_lines())))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="agentcore chat", description=chat.__doc__, allow_abbrev=False)
    add = parser.add_argument
    add(
        "message",
        nargs="?",
        metavar="MESSAGE",
        help="answer this and exit; '-' reads it from standard input. Without it, each line is a message",
    )
    add("-m", "--model", metavar="SPEC", help="such as openai:MODEL (default: AGENTCORE_MODEL, else local:)")
    add("--system", metavar="TEXT", help="the system prompt, which may have {variables}")
    for flag, about in (("--var", "a variable of the prompt"), ("--option", "a setting of the model")):
        add(flag, metavar="KEY=VALUE", type=pair, action="append", default=[], help=f"{about}; repeatable")
    add("--tool", metavar="SPEC", action="append", default=[], help="such as sqlite:shop.db; repeatable")
    add("--thread", metavar="NAME", type=non_empty, help="save the chat under this name, or continue it")
    add("--db", metavar="PATH", type=non_empty, help=DB_HELP)
    return parser


def _only_message(given: str | None) -> str | None:
    if given is None:
        return None
    message = "".join(piped_lines()).strip("\n") if given == "-" else checked(given)
    if not message.strip():
        raise agentcore.AgentCoreError("The message is empty. Write one, or leave it out to open a chat.")
    return message


def _banner(spec: str, model: agentcore.Model) -> str:
    prefix, name = spec.partition(":")[0], getattr(model, "name", None)
    shown = f"{prefix}:{name}" if name and isinstance(name, str) else spec
    if prefix == "local":
        return f"Model: {shown}. For a stronger one, set AGENTCORE_MODEL or pass -m, as in -m openai:MODEL."
    return f"Model: {shown}. For another or a stronger one, set AGENTCORE_MODEL or pass -m."
