"""Reads a prompt's file, and the files beside it that it names."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any, Literal, Protocol

from ._errors import Origin, PromptError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

MAX_SIZE = 1_048_576
TOO_LARGE = "A prompt file holds at most 1 MiB, with its parts. Pass long text in as a variable."

_MAX_PARTS = 1000
_MAX_DEPTH = 16
# Keys are kept in hidden files, and in files of other kinds, such as prod.env and id_rsa.
_SUFFIXES = (".md", ".txt", ".prompt", ".jinja", ".jinja2", ".j2", ".json", ".yaml", ".yml")
_SELF_EVIDENT = ["utf_8", "utf_32", "utf_16"]
_GUESSED = ["cp1252"]
_GUESSED_WITH_ZEROS = ["utf_16_le", "utf_16_be"]
_MAX_CHAOS = 0.2


class Resource(Protocol):
    """A file in a package, such as the Traversable that `importlib.resources.files` gives."""

    def open(self, mode: Literal["rb"], /) -> IO[bytes]: ...


def read_text(file: Resource, source: str) -> str:
    """A file's text. It makes the call that `agentcore.text.decode` does, without needing the core."""
    from charset_normalizer import from_bytes

    with file.open("rb") as stream:
        data = stream.read(MAX_SIZE + 1)
    if len(data) > MAX_SIZE:
        raise PromptError(TOO_LARGE, source)
    encodings = _SELF_EVIDENT + (_GUESSED_WITH_ZEROS if b"\0" in data else _GUESSED)
    matches = from_bytes(data, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False)
    fitting = [match for match in matches if _fits(match, len(data))]
    best = min(fitting, key=lambda match: (match.encoding not in _SELF_EVIDENT, match.chaos), default=None)
    if best is None:
        raise PromptError(
            "This is not text in UTF-8, UTF-16 or Windows-1252. Save the file as UTF-8.", source
        )
    return "\n".join(split_lines(str(best).lstrip("\ufeff").removesuffix("\x1a")))


def _fits(match: "CharsetMatch", size: int) -> bool:
    """Whether a reading of `size` bytes is believable as text."""
    text = str(match)
    if "\0" in text:
        return False
    # Almost any bytes read as one line of Chinese in UTF-16, which takes more of them in UTF-8.
    if match.encoding in _GUESSED_WITH_ZEROS and text.count("\n") < 2:
        return len(text.encode("utf-8", "replace")) <= size and match.chaos < _MAX_CHAOS
    return match.encoding in _SELF_EVIDENT or match.chaos < _MAX_CHAOS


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
