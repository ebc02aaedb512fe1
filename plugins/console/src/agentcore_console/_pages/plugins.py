"""Serves the pages that plugins add. They give plain data, as the README describes."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from agentcore import AgentCoreError, PluginError, Registry
from agentcore_console._web.site import Site
from agentcore_console._web.views import Page, Visit, explain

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
        return Page("plugin.html", {**values, "form_id": _form_id})

    def act(self, visit: Visit) -> str:
        fields = {name: value for name, value in visit.form.items() if name != "_request"}
        return str(self.page.act(fields) or "")


def add_to(site: Site, registry: Registry, specs: Sequence[str]) -> None:
    """Add the pages of every installed plugin. `specs` give some of those plugins an argument."""
    kind = registry.kind("console_pages")
    asked = {spec.partition(":")[0]: spec for spec in specs}
    taken: set[str] = set()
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
            if path in taken:
                path += f"-{len(taken)}"
            taken.add(path)
            paths[title] = path
            served = _ServedPage(title, page, paths)
            site.add_page(path, served.show, menu=title)
            if hasattr(page, "act"):
                site.add_form(path, served.act)


def _form_id(block: Mapping[str, Any]) -> str:
    """Name a form by what it acts on, so that text which was typed for one thing never goes to another."""
    subject = (block.get("title"), block.get("hidden"), [field["name"] for field in block["form"]])
    return f"form-{hashlib.sha256(ascii(subject).encode()).hexdigest()[:16]}"


def _slug(title: str) -> str:
    return re.sub("[^a-z0-9]+", "-", title.lower()).strip("-") or "page"
