"""Serves the pages that plugins add. They give plain data, as the README describes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from starlette.routing import Route

from agentcore import AgentCoreError, PluginError, Registry
from agentcore_console._site import Page, Redirect, Site, Visit, address, explain

_BLOCKS = frozenset({"text", "facts", "table", "form"})


@dataclass(frozen=True)
class _BrokenPage:
    """Stands in for the pages of a plugin that could not be set up, and shows why."""

    problem: str

    def show(self, query: object) -> NoReturn:
        raise AgentCoreError(self.problem)


@dataclass(frozen=True)
class _ServedPage:
    """A plugin's page, as views of the site."""

    title: str
    page: Any
    paths: Mapping[str, str]
    """The paths of all the plugin's pages, by title."""

    def show(self, visit: Visit) -> Page:
        blocks = list(self.page.show(visit.query))
        if not all(isinstance(block, Mapping) and len(_BLOCKS & block.keys()) == 1 for block in blocks):
            raise PluginError(f"Each block of {self.title} must be a dict with text, facts, table or form.")
        values = {"title": self.title, "blocks": blocks, "paths": self.paths, "query": visit.query}
        return Page("plugin.html", values)

    def act(self, visit: Visit) -> Redirect:
        notice = self.page.act(visit.form)
        return Redirect(address(self.paths[self.title], **visit.query), str(notice or ""))


class PluginPages:
    """The pages of every installed plugin. `specs` give some of those plugins an argument."""

    def __init__(self, registry: Registry, specs: Sequence[str]) -> None:
        kind = registry.kind("console_pages")
        asked = {spec.partition(":")[0]: spec for spec in specs}
        self._served: dict[str, _ServedPage] = {}
        for name in dict.fromkeys([*kind, *asked]):
            try:
                pages = dict(kind.build(asked.get(name, f"{name}:")))
            except Exception as error:
                if name in asked:  # It was set up on purpose, so its fault is better seen at once.
                    raise
                pages = {name.capitalize(): _BrokenPage(explain(error))}
            paths: dict[str, str] = {}
            for title, page in pages.items():
                path = f"/pages/{_slug(name)}/{_slug(title)}"
                if path in self._served:
                    path += f"-{len(self._served)}"
                paths[title] = path
                self._served[path] = _ServedPage(title, page, paths)
        self.menu = {path: served.title for path, served in self._served.items()}

    def routes(self, site: Site) -> list[Route]:
        served = self._served.items()
        return [
            *(site.route(path, each.show) for path, each in served),
            *(site.route(path, each.act, "POST") for path, each in served if hasattr(each.page, "act")),
        ]


def _slug(title: str) -> str:
    return re.sub("[^a-z0-9]+", "-", title.lower()).strip("-") or "page"
