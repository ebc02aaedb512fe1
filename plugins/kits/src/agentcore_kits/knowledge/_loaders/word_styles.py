"""Finds how Word shows a run of text. Mammoth sees only what is set on the run, and not by its styles."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lxml import etree

Element = Any
W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"

_OFF = (None, "0", "false", "off")
_LEAST_RAISE = 4  # In half points. Less only adjusts a line.


class Styles:
    """A Word file's styles."""

    def __init__(self, root: Element) -> None:
        self._styles = {style.get(f"{W}styleId"): style for style in root.iter(f"{W}style")}

    def of_paragraph(self, paragraph: Element) -> Iterator[Element]:
        """Yield a paragraph's style, and then those that it is based on."""
        return self._chain(setting(paragraph, "pPr/pStyle"))

    def remove_hidden(self, root: Element) -> bool:
        """Remove the hidden runs, and return whether any had text."""
        hidden = [run for run in root.iter(f"{W}r") if self._settings(run).get("vanish") not in _OFF]
        has_text = any(text.text and text.text.strip() for run in hidden for text in run.iter(f"{W}t"))
        for run in hidden:
            run[:] = run.findall(f"{W}fldChar")  # A field must still end where it did.
        return has_text

    def write_marks(self, root: Element) -> None:
        """Set on each run whether it is struck out, raised or lowered."""
        for run in list(root.iter(f"{W}r")):
            settings = self._settings(run)
            height = settings.get("position", "")
            is_raised = height.isdecimal() and int(height) >= _LEAST_RAISE
            if alignment := "superscript" if is_raised else settings.get("vertAlign"):
                _set(run, "vertAlign", alignment)
            if settings.get("strike") not in _OFF or settings.get("dstrike") not in _OFF:
                _set(run, "strike", "true")

    def _settings(self, run: Element) -> dict[str, str]:
        """Return a run's settings. Its own win over its style's, and those over its paragraph's."""
        paragraph = next(run.iterancestors(f"{W}p"), run)
        owners = (run, *self._chain(setting(run, "rPr/rStyle")), *self.of_paragraph(paragraph))
        return {
            each.tag.removeprefix(W): each.get(f"{W}val", "true")
            for owner in reversed(owners)
            for each in owner.iterfind(f"{W}rPr/*")
        }

    def _chain(self, style_id: str | None) -> Iterator[Element]:
        seen = set()
        while style_id in self._styles and style_id not in seen:
            seen.add(style_id)
            yield self._styles[style_id]
            style_id = setting(self._styles[style_id], "basedOn")


def setting(element: Element, path: str) -> str | None:
    """Return the value at a path such as "pPr/pStyle", or None if it is not set."""
    found = element.find("/".join(W + step for step in path.split("/")))
    return None if found is None else str(found.get(f"{W}val", "true"))


def add_text(paragraph: Element, text: str) -> None:
    """Put a text at the start of a paragraph."""
    paragraph.insert(0, run := etree.Element(f"{W}r"))
    etree.SubElement(run, f"{W}t").text = text


def child(element: Element, name: str) -> Element:
    """Return an element's child of this name, which is added if there is none."""
    found = element.find(W + name)
    return etree.SubElement(element, W + name) if found is None else found


def _set(run: Element, name: str, value: str) -> None:
    child(child(run, "rPr"), name).set(f"{W}val", value)
