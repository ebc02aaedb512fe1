"""LangGraph's Agent Server API, as its clients use it: assistants, threads, runs, crons and the store."""

from __future__ import annotations

from functools import partial

from starlette.routing import Route

from .._site import Site
from . import assistants, crons, runs, states, store, thread_stream, threads, unsupported
from .responses import error_response

__all__ = ["routes"]

# The first route that fits a path takes it, so `/runs/crons` comes before `/runs/{run_id}`.
_PARTS = (crons, runs, threads, states, thread_stream, assistants, store, unsupported)


def routes(site: Site) -> list[Route]:
    return [
        site.route(method, path, partial(handler, site), render=error_response)
        for part in _PARTS
        for method, path, handler in part.ROUTES
    ]
