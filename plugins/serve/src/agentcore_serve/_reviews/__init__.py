"""The routes under /v1 that show threads and settle what waits on them, whichever protocol began them."""

from __future__ import annotations

from starlette.routing import Route

from .._site import Site
from .handlers import Reviews

__all__ = ["routes"]


def routes(site: Site, *, keep_seconds: float) -> list[Route]:
    reviews = Reviews(site, keep_seconds)
    handlers = [
        ("GET", "/v1/approvals", reviews.list_approvals),
        ("GET", "/v1/unknown", reviews.list_unknown),
        ("GET", "/v1/threads/{thread}", reviews.get_thread),
        ("POST", "/v1/threads/{thread}/approvals/{id}", reviews.decide),
        ("POST", "/v1/threads/{thread}/interrupts/{id}", reviews.answer),
        ("POST", "/v1/threads/{thread}/unknown/{id:path}", reviews.reconcile),
    ]
    return [site.route(method, path, handler, is_repeatable=True) for method, path, handler in handlers]
