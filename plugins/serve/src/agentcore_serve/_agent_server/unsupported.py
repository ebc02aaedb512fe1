"""The routes that the clients have and this server lacks. Each says so, and what to do instead."""

from __future__ import annotations

from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from .._caller import Caller
from .._site import Site
from .requests import unsupported
from .responses import Routes

_ASSISTANTS = (
    "changing assistants or their versions",
    "Each agent or graph that it serves is one assistant.",
)
_COMMANDS = ("threads.stream and its commands", "Use runs.stream, or threads.join_stream.")
_LACKING = {
    ("POST", "/assistants"): _ASSISTANTS,
    ("PATCH", "/assistants/{assistant_id}"): _ASSISTANTS,
    ("DELETE", "/assistants/{assistant_id}"): _ASSISTANTS,
    ("POST", "/assistants/{assistant_id}/versions"): _ASSISTANTS,
    ("POST", "/assistants/{assistant_id}/latest"): _ASSISTANTS,
    ("POST", "/threads/prune"): ("pruning threads", "Delete each, or use the agentcore command."),
    ("POST", "/threads/{thread_id}/copy"): (
        "copying a thread",
        "A copy could repeat what its tools have done.",
    ),
    ("PATCH", "/threads/{thread_id}/state"): ("changing a checkpoint's metadata", "Update the thread's."),
    ("POST", "/threads/{thread_id}/commands"): _COMMANDS,
    ("POST", "/threads/{thread_id}/stream/events"): _COMMANDS,
    ("DELETE", "/threads/{thread_id}/runs/{run_id}"): ("deleting a run", "Cancel it, or delete its thread."),
    ("POST", "/runs/batch"): ("batches of runs", "Create each run."),
    ("POST", "/runs/cancel"): ("cancelling many runs at once", "Cancel each run."),
    ("PATCH", "/runs/crons/{cron_id}"): ("updating a cron", "Delete it, and create another."),
}


async def _refuse(what: str, advice: str, site: Site, request: Request, caller: Caller) -> Response:
    raise unsupported(what, advice)


ROUTES: Routes = [(method, path, partial(_refuse, *why)) for (method, path), why in _LACKING.items()]
