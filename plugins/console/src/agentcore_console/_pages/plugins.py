"""Serves the pages that plugins add. They give plain data, as the README describes."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

from agentcore import AgentCoreError, PluginError, Registry
from agentcore_console._web.site import Site
from agentcore_console._web.slow_calls import SlowCalls
from agentcore_console._web.views import Page, Visit, address, explain

_BLOCKS = frozenset({"text", "facts", "table", "form"})
_PAGE_SECONDS = 2
_CARD_SECONDS = 0.1
"""How long a page, and one of its cards, waits for a plugin."""
_MAX_FINDINGS = 1000
_NO_ANSWER = "This page is still waiting for its server. It will fill in by itself when the answer comes."


@dataclass(frozen=True)
class _BrokenPage:
    """Stands in for the pages of a plugin that could not be set up, and shows why."""

    problem: str

    def show(self, query: object) -> NoReturn:
        raise AgentCoreError(self.problem)


@dataclass(frozen=True)
class Finding:
    """What a plugin knows of a call that another system carries out."""

    text: str
    address: str | None = None
    """Of the plugin's page about the call."""
    rules_out: Collection[str] = ()
    """The actions that the call's card should not offer."""


_NOT_YET = Finding("The system that carries it out has not yet said how it stands.", rules_out=["not-done"])


@dataclass(frozen=True)
class _ServedPage:
    """A plugin's page, as handlers of the site."""

    title: str
    page: Any
    paths: Mapping[str, str]
    """The paths of all the plugin's pages, by title."""
    reads: SlowCalls[list[Any]] = field(default_factory=SlowCalls)

    def show(self, visit: Visit) -> Page:
        key = frozenset(visit.query.items())
        read = self.reads.call(key, lambda: list(self.page.show(visit.query)), _PAGE_SECONDS)
        blocks = read.result() if read else [{"text": _NO_ANSWER}]
        if not all(isinstance(block, Mapping) and len(_BLOCKS & block.keys()) == 1 for block in blocks):
            raise PluginError(f"Each block of {self.title} must be a dict with text, facts, table or form.")
        values = {"title": self.title, "blocks": blocks, "paths": self.paths, "query": visit.query}
        return Page("plugin.html", {**values, "form_id": _form_id})

    def act(self, visit: Visit) -> str:
        fields = {name: value for name, value in visit.form.items() if name != "_request"}
        return str(self.page.act(fields) or "")

    def look_up(self, key: str) -> Finding | None:
        found = self.page.look_up(key)
        if found is None:
            return None
        path = self.paths[found.get("page", self.title)]
        return Finding(found["text"], address(path, **found.get("link", {})), found.get("rules_out", ()))


class PluginPages:
    """The pages of every installed plugin. `specs` give some of those plugins an argument."""

    def __init__(self, registry: Registry, specs: Sequence[str]) -> None:
        kind = registry.kind("console_pages")
        asked = {spec.partition(":")[0]: spec for spec in specs}
        self._served: dict[str, _ServedPage] = {}
        self._look_ups: SlowCalls[Finding | None] = SlowCalls()
        self._last_findings: dict[str, Finding | None] = {}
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

    def add_to(self, site: Site) -> None:
        site.add_to_templates(look_up=self.look_up)
        for path, served in self._served.items():
            site.add_page(path, served.show, menu=served.title, version=partial(_version_of, served))
            if hasattr(served.page, "act"):
                site.add_form(path, served.act)

    def look_up(self, key: str) -> Finding | None:
        """Ask the plugins how a delegated call stands. None means that no plugin knows its key."""
        asked = self._look_ups.call(key, partial(self._look_up, key), _CARD_SECONDS)
        if asked is None:  # A slow server must not make a card's buttons come and go.
            return self._last_findings.get(key, _NOT_YET)
        error = asked.exception()
        finding = Finding(f"How it stands cannot be read. {explain(error)}") if error else asked.result()
        if len(self._last_findings) >= _MAX_FINDINGS:
            self._last_findings.clear()
        self._last_findings[key] = finding
        return finding

    def _look_up(self, key: str) -> Finding | None:
        pages = (served for served in self._served.values() if hasattr(served.page, "look_up"))
        return next(filter(None, (served.look_up(key) for served in pages)), None)


def _version_of(served: _ServedPage, visit: Visit) -> bool:
    """Whether a late answer has come for the page."""
    return served.reads.has_late_result(frozenset(visit.query.items()))


def _form_id(block: Mapping[str, Any]) -> str:
    """Name a form by what it acts on, so that text which was typed for one thing never goes to another."""
    subject = (block.get("title"), block.get("hidden"), [each["name"] for each in block["form"]])
    return f"form-{hashlib.sha256(ascii(subject).encode()).hexdigest()[:16]}"


def _slug(title: str) -> str:
    return re.sub("[^a-z0-9]+", "-", title.lower()).strip("-") or "page"
