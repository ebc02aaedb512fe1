"""A thread as a file of test cases."""

from __future__ import annotations

import re
from functools import partial

from starlette.responses import Response

from agentcore import Registry
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore_console._pages.attachments import download
from agentcore_console._web.site import Site
from agentcore_console._web.views import Visit


def add_to(site: Site, saver: BaseCheckpointSaver, registry: Registry) -> None:
    site.add_page("/test-case", partial(_save_as_case, saver, registry))


def _save_as_case(saver: BaseCheckpointSaver, registry: Registry, visit: Visit) -> Response:
    thread = visit.query.get("id", "")
    export = registry.kind("thread_exports").require("cases")  # Its error says what to install.
    name = re.sub(r"[^\w-]+", "-", thread)[:80]
    return download(export(saver, thread).encode(errors="replace"), f"{name}.cases.yaml")
