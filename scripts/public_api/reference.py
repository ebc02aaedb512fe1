"""Writes the manual's API reference, as instructions for mkdocstrings."""

import json
from collections import defaultdict
from collections.abc import Iterator

import griffe

from .surface import Surface


def write_reference(surface: Surface) -> dict[str, str]:
    """Markdown by page: one for each package, and for each of the modules directly under `agentcore`."""
    pages = defaultdict[str, list[str]](list)
    for module, exports in surface.exports.items():
        if exports or "." not in module:
            depth = 2 if module.startswith("agentcore.") else 1
            page = ".".join(module.split(".")[:depth])
            if module != page and page not in pages:
                pages[page].append(f"# `{page}`")
            pages[page] += _describe(surface, module, level=1 if module == page else 2)
    return {page: "\n\n".join(blocks) for page, blocks in pages.items()}


def _describe(surface: Surface, module: str, level: int) -> Iterator[str]:
    """Yield a module's Markdown blocks. A name that is described elsewhere gets only a link."""
    docstring = surface.modules[module].docstring
    yield f"{'#' * level} `{module}`\n\n{docstring.value if docstring else ''}"
    homes = {export: surface.home(export.target) or export for export in surface.exports[module]}
    if links := [f"[`{each.name}`][{home.path}]" for each, home in homes.items() if home is not each]:
        yield f"It also exports {', '.join(links)}."
    for export, home in homes.items():
        if home is export:
            options = {"heading_level": level + 1, **_class_options(surface, export.target)}
            yield f"::: {export.path}\n    options: {json.dumps(options)}"


def _class_options(surface: Surface, target: griffe.Object) -> dict[str, object]:
    if not isinstance(target, griffe.Class):
        return {}
    direct = {str(base).partition("[")[0] for base in target.bases}
    members = _members(surface, target)
    return {
        "members": members,
        "inherited_members": [name for name in members if name not in target.members],
        "show_attribute_values": False,  # They are whatever a constructor assigns.
        "show_bases": all(surface.home(base) for base in target.mro() if base.name in direct),
    }


def _members(surface: Surface, cls: griffe.Class) -> list[str]:
    """The members to list: those that say more than the constructor's signature and the base classes do."""
    members = surface.members(cls)
    known = {parameter.name for parameter in cls.parameters}
    known |= {name for base in cls.mro() if surface.home(base) for name in base.all_members}
    return [
        name
        for name, member in members.items()
        if member.docstring or name == "__init__" or not (member.is_special or name in known)
    ]
