"""Serves the images and files in a thread's messages."""

from __future__ import annotations

from functools import partial
from urllib.parse import quote

from starlette.responses import Response

from agentcore import AgentCoreError
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore_console._chat.step_facts import with_inner_agents
from agentcore_console._timeline.places import step_at
from agentcore_console._web.attachments import ShownAttachment, attachments_of
from agentcore_console._web.site import Site
from agentcore_console._web.views import Page, Visit, problem_page


def add_to(site: Site, saver: BaseCheckpointSaver) -> None:
    site.add_page("/attachment", partial(_serve, saver))


def _serve(saver: BaseCheckpointSaver, visit: Visit) -> Page | Response:
    for step, _ in with_inner_agents(step_at(saver, visit)):
        for message in (*step.messages, *step.replaced_messages):
            for attachment in attachments_of(message):
                if attachment.digest == visit.query.get("digest"):
                    return _response(attachment)
    return problem_page("That step has no such attachment.", 404, "Not found")


def _response(attachment: ShownAttachment) -> Response:
    """A picture under its own type, and anything else as bytes to save, which no browser opens or runs."""
    try:
        data = attachment.stored.data
    except ValueError:
        raise AgentCoreError("The attachment's data is not base64, so it cannot be read.") from None
    if attachment.is_picture:
        return Response(data, media_type=attachment.stored.media_type)
    return download(data or b"", attachment.name)


def download(data: bytes, name: str) -> Response:
    """A file that a browser saves under that name."""
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='', errors='replace')}"
    return Response(data, headers={"Content-Disposition": disposition}, media_type="application/octet-stream")
