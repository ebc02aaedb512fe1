"""The two choices of what to describe: what the docs show, and what a release has promised."""

import re
from collections.abc import Iterable
from pathlib import Path

import griffe

from .facts import Fact

_PAGES = ("README.md", "docs/**/*.md", "agentcore-*/README.md", "[a-z]*/*/README.md", "examples/*.py")
_CODE = re.compile(r"^ *```.*?^ *```|`[^`\n]+`", re.M | re.S)
_MEMBER = re.compile(r"""(?:\.|def |\[["'])(\w+)|(\w+)(?:=|: | = )""")


class Shown:
    """What the code in the user docs shows, in examples or between backticks. It goes by words alone."""

    def __init__(self, checkout: Path) -> None:
        self._pages: list[set[str]] = []
        self._members: set[str] = set()
        self._described: set[str] = set()
        for page in {page for pattern in _PAGES for page in checkout.glob(pattern)}:
            if page.name == "architecture.md":  # It is for contributors.
                continue
            text = page.read_text(encoding="utf-8")
            pieces = [text] if page.suffix == ".py" else _CODE.findall(text)
            self._pages.append(_words_in("\n".join(pieces)))
            for piece in pieces:
                if "\n" in piece:  # An example, whose other words are its own variables.
                    self._members.update(map("".join, _MEMBER.findall(piece)))
                else:
                    self._members.update(_words_in(piece))

    def has(self, subject: str, *words: str) -> bool:
        return any(page.issuperset(words) for page in self._pages)

    def has_member(self, subject: str, name: str) -> bool:
        """Whether a page shows the member, or its blocking twin. Syntax such as `with` shows special ones."""
        return name.startswith("__") or not self._members.isdisjoint([name, name.removeprefix("a")])

    def expands(self, subject: str, target: griffe.Object) -> bool:
        is_new = target.path not in self._described
        self._described.add(target.path)
        return is_new


def _words_in(code: str) -> set[str]:
    """Names, commands and flags. A command also shows the method of the same name."""
    words = {*re.findall(r"\w+", code), *re.findall(r"[\w-]+", code)}
    return words | {word.replace("-", "_") for word in words}


class Promised:
    """The scope of the subjects that these facts, a release's promises, speak of."""

    def __init__(self, facts: Iterable[Fact]) -> None:
        self._subjects = {each for fact in facts for each in (fact.subject, *owners_of(fact.subject))}

    def has(self, subject: str, *words: str) -> bool:
        return subject in self._subjects

    def has_member(self, subject: str, name: str) -> bool:
        return subject in self._subjects

    def expands(self, subject: str, target: griffe.Object) -> bool:
        return subject in self._subjects


def owners_of(subject: str) -> list[str]:
    """What the subject is a part of: a parameter of its function, a flag of its command, and so on."""
    return [subject[: boundary.start()] for boundary in re.finditer(r"[.( ]", subject)]
