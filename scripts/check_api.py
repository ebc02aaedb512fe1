"""Checks that the code keeps what the last release's docs showed, and that public names have docstrings."""

import argparse
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from itertools import groupby
from pathlib import Path

from public_api.facts import EXISTS, REQUIRES, Fact, PythonApi, Scope
from public_api.interfaces import commands, routes
from public_api.scopes import Promised, Shown, owners_of
from public_api.surface import Surface

CHECKOUT = Path(__file__).resolve().parent.parent
Interface = Callable[[Scope], Iterable[Fact]]


def check(checkout: Path, interfaces: Sequence[Interface], *, release: bool = False) -> int:
    """Print what is wrong, and return the exit status. With `release`, also record the new promises."""
    surface = Surface(checkout)

    def describe(scope: Scope) -> set[Fact]:
        return {*PythonApi(surface, scope), *(fact for each in interfaces for fact in each(scope))}

    [snapshot] = (checkout / "api").glob("*.txt")
    promised = read_snapshot(snapshot)
    current = describe(Promised(promised))
    changelog = (checkout / "CHANGELOG.md").read_text(encoding="utf-8")
    project = (checkout / "pyproject.toml").read_text(encoding="utf-8")
    version = re.findall(r'^version = "(.*)"', project, re.M)[0]
    listed = _listed_breaks(changelog, since=snapshot.stem)

    problems = {
        f"These break programs that follow the docs of {snapshot.stem}. Keep them working, or list them in "
        'CHANGELOG.md, in an entry that says "To upgrade" and ends with "Breaks: `NAME`, `NAME`"': [
            f"`{subject}` {change}" for subject, change in _breaks(promised, current) if subject not in listed
        ],
        "These are exported, but cannot be imported": list(_not_importable(surface)),
        "These have no docstring": [
            f"{path} ({_place(target.filepath, checkout)}:{target.lineno or 1})"
            for path, target in surface.undocumented()
        ],
    }
    if release and version == snapshot.stem:
        problems["A release's promises are never rewritten. Set the new version first"] = [snapshot.name]
    elif not release and version != snapshot.stem and _heading(version).search(changelog):
        problems["This release's promises are not recorded. Run `make api`"] = [version]
    for heading, lines in problems.items():
        if lines:
            print(f"{heading}:", *lines, sep="\n  ")
    if any(problems.values()):
        return 1
    if release:
        facts = describe(Shown(checkout)) | (promised & current)  # Programs may follow older docs too.
        facts |= {fact for fact in describe(Promised(facts)) if fact.claim.startswith(REQUIRES)}
        write_snapshot(snapshot.with_name(f"{version}.txt"), facts)
        snapshot.unlink()
    return 0


def write_snapshot(file: Path, facts: set[Fact]) -> None:
    """Write a line for each subject, with a tab before each fact about it besides that it exists."""
    lines = [
        "\t".join([subject, *(fact.claim for fact in its_facts if fact.claim != EXISTS)]) + "\n"
        for subject, its_facts in groupby(sorted(facts), key=lambda fact: fact.subject)
    ]
    file.write_text("".join(lines), encoding="utf-8", newline="\n")


def read_snapshot(file: Path) -> set[Fact]:
    lines = [line.split("\t") for line in file.read_text(encoding="utf-8").splitlines()]
    return {Fact(subject, claim) for subject, *claims in lines for claim in (EXISTS, *claims)}


def _breaks(promised: set[Fact], current: set[Fact]) -> Iterator[tuple[str, str]]:
    """Each subject that broke, and how. One that is gone stands for all of its parts."""
    lost = {fact for fact in promised - current if not fact.claim.startswith(REQUIRES)}
    gone = {fact.subject for fact in lost if fact.claim == EXISTS}
    for subject, claim in sorted(lost):
        if gone.isdisjoint(owners_of(subject)) and (claim == EXISTS or subject not in gone):
            yield subject, "is gone" if claim == EXISTS else f"has changed. This held: it {claim}"
    described = {fact.subject for fact in promised if fact.claim != EXISTS}
    for subject, claim in sorted(current - promised):
        if claim.startswith(REQUIRES) and subject in described:
            yield subject, f"now {claim}"


def _listed_breaks(changelog: str, *, since: str) -> set[str]:
    """The names after "Breaks:" in the entries above that release's, where an entry has an upgrade step."""
    newer = _heading(since).split(changelog)[0]
    entries = [entry for entry in re.split(r"^(?:- |#)", newer, flags=re.M) if "To upgrade" in entry]
    names: set[str] = set()
    for entry in entries:
        _, _, listed = entry.partition("Breaks:")
        names.update(re.findall("`(.+?)`", listed))
    return names


def _heading(version: str) -> re.Pattern[str]:
    return re.compile(rf"^## {re.escape(version)}(?!\S)", re.M)


def _not_importable(surface: Surface) -> Iterator[str]:
    """Yield each export that fails to import. Griffe can't see whether `__getattr__` gives a lazy one."""
    for export in surface:
        try:
            getattr(import_module(export.module), export.name)
        except (AttributeError, ImportError) as error:
            yield f"{export.path}: {error}"


def _place(file: Path | list[Path], checkout: Path) -> str:
    return (file[0] if isinstance(file, list) else file).relative_to(checkout).as_posix()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", action="store_true", help="record what the docs show, for a new version")
    sys.exit(check(CHECKOUT, [commands, routes], release=parser.parse_args().release))
