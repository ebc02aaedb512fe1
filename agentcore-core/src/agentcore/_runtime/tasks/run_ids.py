"""The ids that an input's messages get from the `run_id` of a config's `configurable`.

A server that has started a run can then find its message without reading the thread.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from agentcore._journal.log.entries import Agenda
from agentcore._journal.log.labels import INPUT_RUN_KEY

if TYPE_CHECKING:
    from agentcore._runtime.run import Run


def names_input(run: Run) -> object:
    """The run id that names what the run now writes, or None unless it is a root that takes its input."""
    configurable = run.place.settings["configurable"]
    run_id = configurable.get(INPUT_RUN_KEY, configurable.get("run_id"))
    if run_id is None or run.place.caller or not Agenda(*run.machine.agenda()).inputs:
        return None
    return run_id


def input_id(run_id: object, key: str, index: int, taken: Collection[object]) -> str | None:
    """The id of the input's message at `index` of a key. None if `run_id` is no UUID, or was used before."""
    import logging
    import uuid

    try:
        id = str(uuid.uuid5(uuid.UUID(str(run_id)), f"input:{key}:{index}"))
    except ValueError:
        return None
    if id in taken:  # It would replace that run's message.
        logging.getLogger("agentcore").warning(
            "Run %s reuses an earlier run's id, so its message gets an id of another kind.", run_id
        )
        return None
    return id
