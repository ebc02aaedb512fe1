"""Reads a prompt's file, and the files beside it that it names."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal, Protocol

from ._errors import Origin, PromptError

MAX_SIZE = 1_048_576
TOO_LARGE = "A prompt file holds at most 1 MiB, with its parts. Pass long text in as a variable."

_NOT_TEXT = "This is not text in UTF-8 or UTF-16, nor clearly in Windows-1252. Save the file as UTF-8."
_MAX_PARTS = 1000
_MAX_DEPTH = 16
# Keys are kept in hidden files, and in files of other kinds, such as prod.env and id_rsa.
_SUFFIXES = (".md", ".txt", ".prompt", ".jinja", ".jinja2", ".j2", ".json", ".yaml", ".yml")
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = [*(f"cp{number}" for number in range(1250, 1258)), "cp932", "cp949", "gb18030"]
"""Only Windows-1252 is read. The others are here so that they are not taken for it."""
_TIE = 0.95
"""A guess that has this much of the best one's confidence is as good."""


class Resource(Protocol):
    """A file in a package, such as the Traversable that `importlib.resources.files` gives."""

    def open(self, mode: Literal["rb"], /) -> IO[bytes]: ...


def read_text(file: Resource, source: str) -> str:
    """A file's text. It makes the call that `agentcore.text.decode` does, without needing the core."""
    with file.open("rb") as stream:
        data = stream.read(MAX_SIZE + 1)
    if len(data) > MAX_SIZE:
        raise PromptError(TOO_LARGE, source)
    try:
        text = data.decode(_detect_encoding(data))
    except UnicodeError:
        raise PromptError(_NOT_TEXT, source) from None
    if "\0" in text:
        raise PromptError(_NOT_TEXT, source)
    return "\n".join(split_lines(text.lstrip("\ufeff").removesuffix("\x1a")))


def _detect_encoding(data: bytes) -> str:
    if b"\0" not in data and data.decode(errors="ignore").encode() == data:
        return "utf-8"  # chardet takes a quarter of a second to load its models.
    from chardet import detect_all

    guesses = detect_all(
        data,
        ignore_threshold=True,
        max_bytes=len(data),
        compat_names=False,
        include_encodings=_UNICODE + _CODE_PAGES,
        no_match_encoding=None,
    )
    best = guesses[0]
    if best["encoding"] not in _CODE_PAGES:
        return best["encoding"] if best["encoding"] in _UNICODE else "utf-8"
    tied = (guess["encoding"] for guess in guesses if guess["confidence"] >= _TIE * best["confidence"])
    readings = {data.decode(str(encoding), "replace") for encoding in tied}
    return "cp1252" if readings == {data.decode("cp1252", "replace")} else "utf-8"


def split_lines(text: str) -> list[str]:
    # Not splitlines, which also breaks at form feeds and other characters that an editor shows in a line.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").split("\n")


class Folder:
    """The folder of a prompt that is being loaded. Nothing outside it is read, and nothing is cached."""

    def __init__(self, root: Any) -> None:
        """`root` is a Path or a package's Traversable, or None for a prompt that was given as text."""
        self._root = root
        self._open: list[str] = []
        self._parts = 0
        self._size = 0

    @contextmanager
    def including(self, name: str, at: Origin) -> Iterator[tuple[str, Origin]]:
        """Give a part's text and origin, while the parts that it names are read. `at` is what names it."""
        if name in self._open:
            raise at.error(f"{name} includes itself. Remove this line.")
        if len(self._open) >= _MAX_DEPTH:
            raise at.error(f"The parts nest more than {_MAX_DEPTH} deep. Flatten them.")
        self._open.append(name)
        yield self._read(name, at)
        self._open.pop()

    def read_data(self, name: str, at: Origin) -> Any:
        """The data of a JSON or YAML file, or the text of any other."""
        from ._yaml import read_yaml

        text, origin = self._read(name, at)
        if name.lower().endswith((".yaml", ".yml")):
            return read_yaml(text, origin).value
        return read_json(text, origin) if name.lower().endswith(".json") else text

    def _read(self, name: str, at: Origin) -> tuple[str, Origin]:
        try:
            file = self._find(name, at)
            text = read_text(file, str(file))
        except OSError as error:
            raise at.error(f"Cannot read {name}: {error.strerror}. Check its name.") from None
        self._parts += 1
        self._size += len(text)
        if self._size > MAX_SIZE:
            raise at.error(TOO_LARGE)
        if self._parts > _MAX_PARTS:
            raise at.error(f"A prompt includes at most {_MAX_PARTS:,} parts, counting repeats. Use fewer.")
        if "\0" in text:
            raise at.error(f"{name} is not text: it holds a NUL. Save it as UTF-8.")
        return text, Origin(str(file))

    def _find(self, name: str, at: Origin) -> Any:
        if self._root is None:
            raise at.error(
                f"A prompt that is given as text has no folder to find {name} in. Use load_prompt."
            )
        path = PurePosixPath(name.replace("\\", "/"))
        _check_name(path, name, at)
        file = self._root.joinpath(*path.parts)
        if not file.is_file():
            raise at.error(f"There is no file {name} in the prompt's folder. Check its name.")
        if isinstance(file, Path):  # It may be a link.
            root = self._root.resolve()
            target = file.resolve()
            _check_name(target.relative_to(root) if target.is_relative_to(root) else target, name, at)
        return file


def _check_name(path: PurePosixPath | Path, name: str, at: Origin) -> None:
    if path.is_absolute() or ".." in path.parts:
        raise at.error(f"{name} is outside the prompt's folder. Move it there, or pass it as a variable.")
    if path.suffix.lower() not in _SUFFIXES or any(part.startswith(".") for part in path.parts):
        raise at.error(
            f"A prompt can't read {name}: a part is not hidden, and ends in one of {', '.join(_SUFFIXES)}."
        )


def read_json(text: str, origin: Origin) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise origin.down(error.lineno - 1).error(f"This is not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise origin.error("This JSON nests too deeply, or has too long a number. Simplify it.") from None
