"""The native kernel. Its source is in native/python."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from contextvars import Context, ContextVar
from typing import Any, Final, final

from agentcore._journal.log.entries import Outcome
from agentcore._journal.log.records import Record
from agentcore._journal.log.writer import Draft
from agentcore._runtime.blueprint import Blueprint, Node
from agentcore._runtime.run import Run
from agentcore._runtime.tasks.scope import Scope
from agentcore._types.controls import Send

# Why `advance` returned, unless it was halted; see Stop in agentcore/run.hpp. Only the first two go on.
YIELDED: Final[int]
WAITING: Final[int]
DONE: Final[int]
PAUSED: Final[int]
BREAKPOINT: Final[int]
EXITED: Final[int]
FAILED: Final[int]
OUT_OF_STEPS: Final[int]

TASK_DONE: Final[int]
TASK_PAUSED: Final[int]
TASK_FAILED: Final[int]

# Which steps `advance` runs on the calling thread, if not all: those with one task, or none.
INLINE_LONE: Final[int]
INLINE_NONE: Final[int]

SOURCES: Final[tuple[str, ...]]
"""The names of the numbers that `on_checkpoint` is given."""

current_task: ContextVar[Task | None]

@final
class Task:
    """One attempt at one task."""

    run: Run
    node: Node
    """What performs it: the planned node, or its error handler."""
    origin: int
    """The planned node's index."""
    id: str
    activation: str
    """Unlike the id, it survives an edit of the head, and is the same on threads with the same history."""
    ordinal: int
    """Of the checkpoint that it runs from."""
    step: int
    send: Send | None
    send_index: int | None
    attempt: int
    delay: float
    """Seconds to wait before this attempt."""
    status: int
    signal: Any
    """The exception with which it paused or failed. In an error handler, the error to handle."""
    result: Any
    """What the node returned."""
    context: Context
    """None once the attempt is over."""
    scope: Scope | None

@final
class Program:
    def __init__(self, blueprint: Blueprint, /) -> None: ...

@final
class Machine:
    """One run's state machine; agentcore/run.hpp gives the order of the calls."""

    def __init__(
        self, program: Program, run: Run | None, origin: str, caller: Task | None, call: int, /
    ) -> None: ...
    def restore(
        self,
        values: Mapping[str, Any],
        agenda: Sequence[Any],
        ordinal: int,
        step: int,
        lineage: bytes | None,
        newest: int,
        /,
    ) -> None:
        """`agenda` has an Agenda's fields. With no lineage, it keeps the one that derives from its caller."""
    def recall(self, task: Task, performer: str, outcome: Sequence[Any], /) -> None: ...
    def configure(
        self, step_limit: int, concurrency: int, config_variable: ContextVar[Any] | None, /
    ) -> None:
        """A concurrency of 0 is no cap. Each task sets `config_variable` to its config."""
    def add_breakpoints(self, before: Iterable[str], after: Iterable[str], /) -> None: ...
    def listen(self, listener: object, /) -> None:
        """Call those of these methods that it has:

        - `on_step()`: the planned step is going to run.
        - `on_start(task)`: in the attempt's context, before its node.
        - `on_settle(task)`: it is done, paused or failed. If this raises, it has failed.
        - `on_commit(results)`: pairs of a node and its writes, which are about to reach the state.
        - `on_checkpoint(source)`: a checkpoint exists, and the next step is planned.
        """
    def ignore_waits(self) -> None: ...
    def drive(self, placement: int, is_async: bool, outbox: Sized | None, /) -> None:
        """`advance` yields whenever it finds something in the outbox."""
    def begin(self, input: Any, /) -> None: ...
    def fork(self, stops_again: bool, /) -> None:
        """Start a new branch. The tasks that have been recalled stay finished."""
    def reenter(self) -> None:
        """Fork inside the planned step, whose tasks keep their ids, their activations and their results."""
    def restore_reentry(self, ids_from: int, made_at: int, /) -> None:
        """Before `restore`, for a checkpoint that `reenter` made, or an edit of one."""
    def skip_sends(self, count: int, /) -> None:
        """Before `restore`: its agenda leaves out that many first Sends, and the step will not commit."""
    def rearm(self, stops: bool, /) -> None:
        """After `restore`: do not pass a breakpoint before the planned step. With `stops`, stop anyway."""
    def steer(self, outcome: Outcome, /) -> None: ...
    def edit(self, results: Iterable[tuple[str, Any]], drops_gotos: bool, /) -> None: ...
    def advance(self) -> int: ...
    def work(self) -> None:
        """Claim, run and settle tasks until none is left to claim. Several threads may, at once."""
    def claim(self) -> Task | None: ...
    def proceed(self, task: Task, awaited: Any, /) -> Any:
        """Go on with an attempt. Returns what to await and pass back, or None when it is ready to finish."""
    def finish(self, task: Task, /) -> None: ...
    def recover(self, task: Task, error: BaseException, /) -> Task | None:
        """The next attempt after an error, or None if the error has settled the task."""
    def halt(self) -> None:
        """Start nothing more, here or in subgraphs."""
    def close(self) -> None:
        """Halt, and let go of the run and the listeners."""
    def tasks(self) -> list[Task]:
        """The current step's, in commit order."""
    def read(self, view: int, with_finished: bool, /) -> dict[str, Any]:
        """The state. `with_finished` first applies the finished tasks' writes, for good."""
    def written(self) -> dict[str, Any]:
        """The keys written since the last checkpoint, and their values."""
    def agenda(self) -> list[Any]: ...
    def position(self) -> tuple[int, int, bytes]:
        """The checkpoint's ordinal, step and lineage."""
    def input_of(self, task: Task, /) -> Any: ...
    def config_of(self, task: Task, /) -> dict[str, Any]: ...
    def namespace_of(self, task: Task, /) -> str: ...
    def count_subgraph(self, task: Task, /) -> int:
        """How many subgraphs the attempt has begun before this one. A re-run matches its calls by that."""
    def update_of(self, task: Task, /) -> dict[str, Any] | None:
        """Its writes as a dict. None if a key is hidden, overwritten, written twice or the whole state."""
    def writes_of(self, task: Task, /) -> list[Any]: ...
    def outcome_of(self, task: Task, /) -> list[Any]: ...
    def entry_of(self, task: Task, is_given: bool, /) -> list[Any] | None:
        """The fields of its TaskEntry. The start node and a stopped task get none: they simply run again."""
    def branch(self, task: Task, label: str, /) -> Task:
        """A part of the task with an identity of its own, such as one of its effects."""
    def step_size(self) -> int: ...
    def claimable(self) -> int: ...
    def running(self) -> int: ...
    def claims(self) -> int:
        """How many tasks have been claimed so far."""
    def error(self) -> BaseException | None: ...
    def is_halted(self) -> bool: ...
    def output(self, is_resumed: bool, /) -> Any:
        """The output's keys, or its one value. None if a run that was not resumed has written none."""

@final
class KnowledgeFilter:
    """A kind is named in the plural. A term of None is no term. Raises ValueError for a wrong value."""

    def __init__(self, kind: str | None, terms: Mapping[str, Any], /) -> None: ...

_Decode = Callable[[bytes], Any]
_Found = dict[str, Any]

@final
class KnowledgeBase:
    """See agentcore/knowledge/base.hpp. One that a state or a write holds must never be changed."""

    def copy(self) -> KnowledgeBase: ...
    def graph(self) -> KnowledgeBase: ...
    def upsert(self, kind: str, fields: dict[str, Any], /) -> None:
        """A field of None is not given. Payloads are bytes, which readers pass to `decode`."""
    def merge(self, patch: KnowledgeBase, /) -> None: ...
    def size(self, kind: str, /) -> int: ...
    def tally(self, kind: str, /) -> dict[str, int]:
        """By status or layer."""
    def count(self, wanted: KnowledgeFilter, limit: int, /) -> int: ...
    def query(self, wanted: KnowledgeFilter, limit: int, decode: _Decode, /) -> _Found: ...
    def ranked(self, wanted: KnowledgeFilter, limit: int, decode: _Decode, /) -> _Found: ...
    def supporting_claims(self, wanted: KnowledgeFilter, limit: int, decode: _Decode, /) -> _Found: ...
    def action_candidates(self, wanted: KnowledgeFilter, limit: int, decode: _Decode, /) -> _Found: ...
    def focus(self, wanted: KnowledgeFilter, limit: int, decode: _Decode, /) -> _Found: ...
    def related(self, anchors: KnowledgeFilter, hops: int, limit: int, decode: _Decode, /) -> _Found: ...
    def select(self, wanted: KnowledgeFilter, limit: int, decode: _Decode, /) -> list[dict[str, Any]]:
        """The records of the filter's own kind."""
    def neighborhood(
        self, entity: str, wanted: KnowledgeFilter, hops: int, limit: int, decode: _Decode, /
    ) -> list[dict[str, Any]]: ...
    def has_changed(self, wanted: KnowledgeFilter, earlier: KnowledgeBase, /) -> bool: ...
    def bytes_since(self, earlier: KnowledgeBase, /) -> bytes: ...
    def weight(self) -> int: ...
    def to_bytes(self) -> bytes: ...
    @staticmethod
    def from_bytes(data: bytes, /) -> KnowledgeBase: ...

def checkpoint_id(origin: str, ordinal: int, /) -> str: ...
def splices(before: bytes, after: bytes, /) -> list[Any]:
    """A flat list of `offset, bytes removed, bytes inserted` that turns one into the other."""

def starts_with(items: list[Any], first: tuple[Any, ...], /) -> bool:
    """Whether the list begins with those very objects."""

def have_other_ids(items: list[Any], is_wanted_class: Callable[[type], bool], ids: set[Any], /) -> bool:
    """Whether each item is of a wanted class, and has an `id` that is neither empty nor among `ids`."""

@final
class Chain:
    def __init__(self, record_type: type[Record], sha256: Callable[[bytes], Any], /) -> None: ...
    def digest_of(
        self, sequence: int, namespace: str, checkpoint: int, kind: int, body: bytes, previous: bytes, /
    ) -> bytes:
        """Raises TypeError for a field of the wrong type or range."""
    def link(self, sequence: int, head: bytes, drafts: Iterable[Draft], /) -> list[Record]:
        """The drafts as the records that follow the one with that sequence number and digest."""

@final
class Encoder:
    """Writes msgpack, and asks `dump` about all but plain data, tuples and sets.

    Past a limit, it raises the `refusal` of "containers", "objects" or "bytes". With `sorts_maps`, a dict is
    extension 0, which holds its `[key, value]` pairs in the order of their encodings.
    """

    def __init__(
        self,
        dump: Callable[[Any], list[Any]],
        refusal: Callable[[str], Exception],
        max_container_depth: int,
        max_object_depth: int,
        max_bytes: int,
        sorts_maps: bool,
        /,
    ) -> None: ...
    def encode(self, value: object, /) -> bytes: ...
