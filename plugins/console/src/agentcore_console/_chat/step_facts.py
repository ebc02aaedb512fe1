"""A step's model calls and inner agents, wherever in the step they are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agentcore import Message
from agentcore.checkpoint.base import RecordedEffect, RecordedModelCall
from agentcore.checkpoint.steps import RecordedStep, RecordedSubgraph, stored_message


@dataclass(frozen=True)
class PlacedModelCall:
    """A model call, with the step that has made it."""

    record: RecordedModelCall
    step: RecordedStep
    reply: Message | None
    """The result of the effect that it was made in, if that is a message."""

    @property
    def key(self) -> str:
        """Tells it from the other calls of its root step."""
        return f"{self.record.microseconds}-{self.record.parent_id}"


class StepFacts:
    """The facts of a step, and of the subgraphs that are its nodes. An inner agent has facts of its own."""

    def __init__(self, step: RecordedStep) -> None:
        self.model_calls: list[PlacedModelCall] = []
        self.steps: list[RecordedStep] = []
        """The step, and those of such subgraphs."""
        self._inner_agents: dict[str, list[RecordedSubgraph]] = {}
        self._add_step(step)
        self.model_calls.sort(key=lambda call: call.record.microseconds)

    def inner_steps(self, effect_id: str) -> list[RecordedStep]:
        """The steps of the agents that a tool call has run."""
        return [step for subgraph in self._inner_agents.get(effect_id, ()) for step in subgraph.steps]

    def all_inner_steps(self) -> Iterator[RecordedStep]:
        for subgraphs in self._inner_agents.values():
            for subgraph in subgraphs:
                yield from subgraph.steps

    def _add_step(self, step: RecordedStep) -> None:
        self.steps.append(step)
        for task in step.tasks:
            self.model_calls += (PlacedModelCall(call, step, None) for call in task.model_calls)
            self._add_work(step, task.effects, task.subgraphs)
        self._add_work(step, step.other_effects, step.other_subgraphs)

    def _add_work(
        self, step: RecordedStep, effects: Sequence[RecordedEffect], subgraphs: Sequence[RecordedSubgraph]
    ) -> None:
        tool_ids = {effect.id for effect in effects if effect.stage == "tool"}
        for effect in effects:
            reply = stored_message(effect.result) if effect.model_calls else None
            self.model_calls += (PlacedModelCall(call, step, reply) for call in effect.model_calls)
        for subgraph in subgraphs:
            if subgraph.effect_id and subgraph.effect_id in tool_ids:
                self._inner_agents.setdefault(subgraph.effect_id, []).append(subgraph)
            else:
                for inner in subgraph.steps:
                    self._add_step(inner)


def with_inner_agents(step: RecordedStep) -> Iterator[tuple[RecordedStep, StepFacts]]:
    """Yield a step and those of its inner agents, at any depth, each with its facts."""
    facts = StepFacts(step)
    yield step, facts
    for inner in facts.all_inner_steps():
        yield from with_inner_agents(inner)
