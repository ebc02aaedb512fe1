"""The options of a Runner's `start` and `schedule`, and the checks of their values."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, TypedDict, get_args

from agentcore._agent.turn.events import Sink
from agentcore._contract.attachments import Attachment
from agentcore._journal.log.records import Scalar
from agentcore._journal.values.codec import encode
from agentcore._runs.records import ORIGIN, IfBusy
from agentcore._runtime.terms import NodeNames
from agentcore._types.suggestions import suggest

_MAX_DETAILS_BYTES = 8192
_MAX_ID_LENGTH = 128


class _RunOptions(TypedDict, total=False):
    thread: str | None
    user: str | None
    metadata: Mapping[str, Scalar] | None
    details: Mapping[str, Any] | None
    may_approve: bool
    # An agent's.
    variables: Mapping[str, Any] | None
    attachments: Iterable[Attachment | os.PathLike[str]]
    protect: bool
    client_tools: Sequence[Mapping[str, Any]]
    # A graph's.
    config: Mapping[str, Any] | None
    keep_config: bool
    """Whether all of the config is stored until the run ends. By default, what may be a key is not."""
    stream_mode: str | Sequence[str]
    subgraphs: bool
    interrupt_before: NodeNames
    interrupt_after: NodeNames


class StartOptions(_RunOptions, total=False):
    """The keywords of `Runner.start`."""

    context: Any
    sinks: Sequence[Sink]
    if_busy: IfBusy
    at: datetime | None
    delay: timedelta | float | None
    run_id: str | None
    request_id: str | None


class ScheduleOptions(_RunOptions, total=False):
    """The keywords of `Runner.schedule`."""

    timezone: str
    until: datetime | None
    new_threads: bool


def checked_if_busy(given: Any) -> IfBusy:
    choices = get_args(IfBusy)
    if given not in choices:
        raise ValueError(f"if_busy cannot be {given!r}. {suggest(str(given), choices)}")
    strategy: IfBusy = given
    return strategy


def checked_details(given: Mapping[str, Any] | None) -> dict[str, Any]:
    details = dict(given or {})
    details.pop(ORIGIN, None)  # They may be another run's, and only a Runner may mark its own.
    if details and len(encode(details)) > _MAX_DETAILS_BYTES:
        raise ValueError(f"details= may take {_MAX_DETAILS_BYTES} bytes. Keep more in a store.")
    return details


def checked_run_id(given: object) -> str:
    if not (isinstance(given, str) and given.isprintable() and 0 < len(given) <= _MAX_ID_LENGTH):
        raise ValueError(f"run_id= takes a text of 1 to {_MAX_ID_LENGTH} printable characters.")
    return given


def time_from(given: datetime | timedelta | float) -> float:
    """The seconds since 1970 of a moment, or of a delay from now."""
    if isinstance(given, datetime):
        if given.tzinfo is None:
            raise ValueError("The time needs a time zone, as in datetime.now(timezone.utc). Servers differ.")
        return given.timestamp()
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if not (isinstance(seconds, (int, float)) and 0 <= seconds < math.inf):
        raise ValueError(f"A delay is a timedelta or seconds, from 0 up, and not {given!r}.")
    return time.time() + seconds
