"""What records say. A body is the encoded list of its entry's fields, in the order given here.

A task's writes and Sends, and an agenda's input and Sends, are abridged: see `Image.abridge`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple

from agentcore._types.controls import Send

# The kinds of record. Those after TASK belong to the root's step, even when a subgraph made them.
CHECKPOINT: Final = 1
TASK: Final = 2
COMMAND: Final = 3
"""The Outcome of a `Command` that was given as an input."""
ANSWER: Final = 4
"""`[interrupt id, value]`, and then who answered, if they were named."""
REJECTION: Final = 5
"""`[interrupt id]`: the task failed after it took this answer, so another may replace it."""
BREAKPOINT: Final = 6
"""`[]`: the run stopped on purpose, without a question."""
EFFECT: Final = 7
ANCHOR: Final = 8
"""`[]`: starts a pruned thread. Its `previous` is the digest of the last record that was dropped."""
CLAIM: Final = 9
"""`[task id]`: a worker takes the task over, and any that had it may write no more. `[]` is for all tasks."""
ACTION: Final = 10
"""A copy of an EffectEntry, in the namespace of its action. See actions.py."""
RESUMPTION: Final = 11
"""A call has continued the thread. See resumptions.py."""
REFUSAL: Final = 12
"""`[interrupt id, ...]`: a REJECTION by ResumeError. These answers are void, so no later run uses them."""
MODEL_CALL: Final = 13
"""A ModelCallEntry. See model_calls.py."""
WHOLE_RESULT: Final = 14
"""`[text]`: a tool's result that was cut, in a namespace of its own. See whole_results.py."""


class Outcome(NamedTuple):
    """What a finished task produced."""

    writes: Sequence[Sequence[Any]] = ()
    """Pairs of key and value."""
    targets: Sequence[str | Send] = ()
    routed_sends: Sequence[Send] = ()
    """The Sends that came from its routers."""
    waits: bool = False
    exit: Any = None
    """Commands for the parent graph."""

    def map_values(self, change: Callable[..., Any]) -> list[Any]:
        """Its fields, with `change(value, key)` for each write and `change(target)` for each target."""
        writes = [[key, change(value, key)] for key, value in self.writes]
        targets = [each if isinstance(each, str) else change(each) for each in self.targets]
        routed = [change(send) for send in self.routed_sends]
        return [writes, targets, routed, self.waits, self.exit]


class Agenda(NamedTuple):
    """The work that a checkpoint leaves to do. See agentcore/run.hpp and schedule.hpp."""

    last_ran: Sequence[str] = ()
    triggered: Sequence[str] = ()
    inputs: Sequence[Any] = ()
    """The input, if the start node is still to take it."""
    sends: Sequence[Sequence[Any]] = ()
    """For each: the Send, the node whose router made it, and its serial."""
    released: Sequence[str] = ()
    held: Sequence[str] = ()
    joins: Sequence[Sequence[Any]] = ()
    """The sources, the target, and the sources that have arrived."""


class TaskEntry(NamedTuple):
    """How one task of a step settled. A later entry for the same task replaces it."""

    node: str
    send_index: int | None
    status: str
    """"done", "paused" or "failed"."""
    detail: Any
    """In that order: the fields of an Outcome, a list of Interrupts, or the error's repr."""
    handler: str | None = None
    """The error handler that ran in the node's place."""
    is_given: bool = False
    """The node's code did not make the outcome: a cache did, say, or an edit. A replay takes it as it is."""
    edges: Sequence[str] | None = None
    """Of one that is done: where it leads besides its Outcome's targets. Format 1 did not record that."""


class ParentCall(NamedTuple):
    """The call that a subgraph's checkpoint was made in."""

    call: str
    """The calling task's activation, and which of its calls this is."""
    root_checkpoint: int
    revision: int
    """How many calls the namespace has had, with this one."""

    @property
    def activation(self) -> str:
        """That of the task, or of the effect, that made the call."""
        return self.call.partition("|")[0]


class CheckpointEntry(NamedTuple):
    """The state between two steps, as its changes since the parent, and the work that is next."""

    source: str
    parent: int
    """Its ordinal, or 0."""
    step: int
    microseconds: int
    """Since 1970."""
    lineage: bytes
    is_snapshot: bool
    delta: dict[str, Any]
    agenda: Sequence[Any]
    last_task: Sequence[Any] | None
    """The TaskEntry of the parent's only task, which then needs no record of its own."""
    metadata: dict[str, Any] | None
    caller: Sequence[Any] | None
    gap: Sequence[int] | None
    """The first and last ordinal of the steps that this branch's latest fork left behind."""
    proof: bytes | None = None
    """Of the root: the digest of all that its branch has committed. See _runtime/recording/proof.py."""
    unsaved_opening: Sequence[Any] | None = None
    """Under "exit" durability, how the run began: "input" and its encoding, or "fork" and any Outcome's."""
    salt: bytes = b""
    """Of the root: random, so that no other thread of this name ever has its idempotency keys."""
    is_pruned: bool = False
    """What came before it has been dropped."""
    has_id_suffix: bool = False
    """Of the root: the step after it ends its messages' ids with the thread's suffix."""
    other_tasks: Sequence[Sequence[Any]] | None = None
    """Like `last_task`, for readers alone: an edit's further results, and where the start node has led."""


class EffectEntry(NamedTuple):
    """An effect's intent or its end. The last entry for an identity is its state."""

    identity: str
    key: str
    status: str
    """"started", "done", "failed" or "paused". An inner agent's intent is "entered", since it can go on."""
    result: Any = None
    """Of a failed one, and of a started one that lost its answer: its exception's encoding, for a replay."""
    node: str = ""
    # Only one that is not safe to repeat has the next three.
    idempotency_key: str = ""
    fingerprint: str = ""
    """Of its arguments, if they are known."""
    task: str = ""
    """The activation of the root's task that it is a part of."""
    stage: str = ""
    """"model", "tool" or "effect"."""
    invocation: str = ""
    parent: str = ""
    """The ids that observers are given: its own, and that of the node or effect that it is in."""
    knowledge: Any = None
    """Of a finished one: the records that it wrote. Recalling its result stages them again."""
    microseconds: int = 0
    """When this try began, since 1970. A verdict on an unknown one may have 0."""
    duration: int | None = None
    """Of a try that ended, in microseconds."""
    action: str = ""
    """The digest of what it does, if its tool says which calls are the same action."""
    writes: Sequence[Sequence[Any]] = ()
    """Of a finished one: the keys and values that it gave to `runtime.write`, which are staged again too."""
    is_withheld: bool = False
    """It is done, but its result was not to be stored."""
    is_delegated: bool = False
    """Another system carries it out, and `idempotency_key` is the key that it has there."""
    reconciled_by: str = ""
    """Of a verdict on an unknown one: who gave it, if they were named."""


class ActionTry(NamedTuple):
    """An entry of an effect that is an action, and the root's checkpoint in whose step it was made."""

    effect: EffectEntry
    checkpoint: int


class ModelCallEntry(NamedTuple):
    """One call of one model, with its retries. A fallback is a call of its own."""

    microseconds: int
    """When it ended, since 1970."""
    duration: int
    """In microseconds."""
    status: str
    """"done", "failed" or "stopped"."""
    provider: str
    model: str
    agent: str
    """The name of the innermost agent that it was made for, if any."""
    tokens: list[int]
    """The counts of a Usage, in order."""
    cost: float | None
    """None if the model has no known price."""
    is_estimate: bool
    """The provider did not report all of the tokens."""
    invocation: str
    """The id that observers are given for its effect, or else for its node. A sum in a usage log has a
    digest of the deleted thread instead."""
    tasks: list[str]
    """The activations of the agents' tasks that it is a part of. Each one's turn is charged."""
    digests: list[str]
    """Of an agent's request: its instructions, tools, messages, model and settings."""
    calls: int = 1
    """How many calls it sums up, once they have been pruned. A sum that cancels another is negative."""
    labels: dict[str, Any] | None = None
    """In a usage log, the user and the metadata that a thread's entry would have."""

    @property
    def spec(self) -> str:
        """Its provider and its model, as in "openai:MODEL"."""
        return f"{self.provider}:{self.model}" if self.provider else self.model
