"""The protocols of chat pages: AG-UI, and Vercel's UI message stream.

A protocol reads its client's JSON into an `Ask`. `starting` turns that into a run, and a `Follower` passes
the run's events to the protocol's `Encoder`.
"""

from __future__ import annotations

from starlette.routing import Route

from .._site import Site
from . import ag_ui, vercel
from .api import FrontEnd


def routes(site: Site) -> list[Route]:
    return [*FrontEnd(site, ag_ui.PROTOCOL).routes(), *FrontEnd(site, vercel.PROTOCOL).routes()]
