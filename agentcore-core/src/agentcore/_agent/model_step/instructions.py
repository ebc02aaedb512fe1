"""What an agent adds to its prompt: the instructions of its toolsets and of its output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from agentcore._agent.definition import ResolvedAgent
from agentcore._agent.middleware import TurnInfo
from agentcore._agent.modes import Mode
from agentcore._contract.messages import Message
from agentcore._kernel import Task
from agentcore._runtime.tasks.effects import Effect


async def write_instructions(mode: Mode, task: Task, agent: ResolvedAgent, turn: TurnInfo) -> str:
    """Call the agent's instruction functions as one effect, so that a resume and a replay get its text."""

    async def write() -> str:
        texts = []
        for function in agent.instruction_functions:
            text = await mode.call(function, turn)
            if not isinstance(text, str | None):
                raise TypeError(f"A toolset's instructions must give text, not {type(text).__name__}.")
            texts.append(text)
        return _paragraphs(texts)

    return await mode.perform(Effect(task, "instructions", safe_to_repeat=True), write)


def add_instructions(messages: list[Message], agent: ResolvedAgent, written: str) -> None:
    """Put the instructions after the prompt. What varies comes last, so that a cache can serve the rest."""
    output = agent.output.instruction.text if agent.output else ""
    text = _paragraphs([*agent.instruction_texts, output, written])
    # Some chat templates take only one system message, at the start.
    if text and messages and messages[0].role == "system":
        messages[0] = replace(messages[0], content=_paragraphs([messages[0].text, text]))
    elif text:
        messages.insert(0, Message("system", text))


def split_instructions(messages: Sequence[Message]) -> tuple[str, Sequence[Message]]:
    """The text of the system messages that a request begins with, and the messages after those."""
    leading = [each.text for each in takewhile(lambda each: each.role == "system", messages)]
    return _paragraphs(leading), messages[len(leading) :]


def with_instructions(messages: Sequence[Message], text: str) -> list[Message]:
    """The messages, with this text in place of the system messages that they begin with."""
    _, rest = split_instructions(messages)
    return [Message("system", text), *rest] if text else list(rest)


def _paragraphs(texts: Sequence[str | None]) -> str:
    return "\n\n".join(filter(None, texts))
