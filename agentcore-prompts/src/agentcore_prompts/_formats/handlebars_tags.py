"""Goes through the tags of a Dotprompt's body, for what the engine does not tell before it renders.

That is the variables, the partials, and the line of anything that is wrong or can't be done.
"""

import posixpath
import re
from dataclasses import dataclass

from .._errors import Origin
from .._folder import Folder

ROLES = {"system": "system", "user": "user", "model": "assistant", "assistant": "assistant"}

_TAG = re.compile(
    r"(?<!\\)(?:\{\{~?!--.*?(?:--~?\}\}|\Z)|\{\{\{\{raw\}\}\}\}.*?(?:\{\{\{\{/raw\}\}\}\}|\Z)"
    r"|(?P<start>\{\{~?\{?\s*)(?P<sign>#\*|#>|[!#/>^&]?)(?P<call>.*?)(?P<end>\}?~?\}\}|\Z))",
    re.DOTALL,
)
_WORD = re.compile(r"""(?P<open>\()?(?:[\w-]+=(?P<then_open>\()?)?(?P<word>"[^"]*"|'[^']*'|[^\s()]+)""")
_LENGTH = re.compile(r"""("[^"]*"|'[^']*')|(?<![\w@./])([\w@./]+)\.length(?![\w.])""")
_WRITTEN_MARK = re.compile(r"<<<dotprompt:(?:role:(?P<role>\w+)|(?P<history>history))?(?:>>>)?")
_END_OF_LINE = re.compile(r"[ \t]*\n")
_HELPERS = {"if", "unless", "each", "with", "lookup", "role", "history", "media", "json"}
_HELPERS |= {"ifEquals", "unlessEquals"}
_SAME_CONTEXT = {"if", "unless", "ifEquals", "unlessEquals"}
_DATA = re.compile(r"@(?:\.\./)*(?:index|key|first|last|root|partial-block)\b")
_VARIABLE = re.compile(r"(?P<root>@root\.)?(?P<up>(?:\.\./)*)(?:this\.)?(?P<name>[^\W\d][\w-]*)")
_KEYWORDS = {"this", "true", "false", "null", "undefined", "else"}


@dataclass(frozen=True)
class _Block:
    """A block that is open."""

    name: str
    origin: Origin


class TagReader:
    """Reads a template, and the partials that it names from the files `_NAME.prompt`."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._blocks: list[_Block] = []
        self._inline: set[str] = set()
        self.partials: dict[str, str] = {}
        self.variables: list[str] = []
        self.always_written: list[str] = []
        """The variables that are written outside any condition or loop."""
        self.has_history = False

    def read(self, text: str, origin: Origin) -> str:
        """Check a template, and return it as the engine should get it."""
        text = _WRITTEN_MARK.sub(lambda mark: _as_tag(mark, origin), text)
        outer = len(self._blocks)
        pieces = []
        position = 0
        for tag in _TAG.finditer(text):
            pieces.append(text[position : tag.start()])
            origin = origin.down(pieces[-1].count("\n"))
            if tag["start"] and not tag["end"]:
                raise origin.error("This tag is never closed. End it with }}.")
            if tag["start"] and tag["sign"] != "!":
                self._read_tag(tag["sign"], tag["call"].strip(), origin, outer)
                pieces.append(_with_length_calls(tag))
            else:
                pieces.append(tag[0])
            if tag["sign"] in ("#", "#>", "#*"):
                pieces.append(_step_after(tag))
            origin = origin.down(tag[0].count("\n"))
            position = tag.end()
        if len(self._blocks) > outer:
            block = self._blocks[-1]
            raise block.origin.error(f"This block is never closed. End it with {{{{/{block.name}}}}}.")
        return "".join([*pieces, text[position:]])

    def _read_tag(self, sign: str, call: str, origin: Origin, outer: int) -> None:
        words = list(_WORD.finditer(call.partition(" as |")[0]))
        if words and words[0]["word"] == "else":
            words = words[1:]
            if words and words[0]["word"] not in ("if", "unless"):
                raise origin.error("Only `if` or `unless` may follow `else`. Nest the block instead.")
        if not words:
            return
        name = words[0]["word"]
        if sign == "/":
            if len(self._blocks) == outer or self._blocks.pop().name != name:
                raise origin.error(f"{{{{/{name}}}}} does not close the block that is open. Correct it.")
            return
        if sign == "#*":
            self._inline.update(word["word"].strip("\"'") for word in words[1:])
        elif sign in (">", "#>"):
            self._read_partial(words, origin)
        else:
            self._read_call(words, origin, is_written=sign in ("", "&") and not self._blocks)
        if sign in ("#", "#>", "#*", "^"):
            self._blocks.append(_Block(name, origin))

    def _read_call(self, words: list[re.Match[str]], origin: Origin, *, is_written: bool) -> None:
        if words[0]["word"] == "history" and len(words) == 1:
            self.has_history = True
            return
        for index, word in enumerate(words):
            is_helper = word["open"] or word["then_open"] or (index == 0 and len(words) > 1)
            if is_helper:
                _check_helper(word["word"], [each["word"] for each in words[index + 1 : index + 2]], origin)
            else:
                is_required = is_written and words[0]["word"] != "media"
                self._read_path(word["word"], origin, is_required=is_required)

    def _read_path(self, path: str, origin: Origin, *, is_required: bool = False) -> None:
        if path.startswith("@") and not _DATA.match(path):
            raise origin.error(f"The context variable {path:.40} is not supported. Pass it as a variable.")
        variable = _VARIABLE.match(path)
        if not variable or variable["name"] in _KEYWORDS:
            return
        depth = sum(block.name not in _SAME_CONTEXT for block in self._blocks)
        if variable["root"] or variable["up"].count("../") >= depth:
            self.variables.append(variable["name"])
            if is_required:
                self.always_written.append(variable["name"])

    def _read_partial(self, words: list[re.Match[str]], origin: Origin) -> None:
        name = words[0]["word"]
        if words[0]["open"]:
            raise origin.error("A partial whose name comes from a value is not supported. Write its name.")
        for word in words[1:]:
            self._read_path(word["word"], origin)
        if name == "@partial-block" or name in self._inline:
            return
        folder, base = posixpath.split(name)
        with self._folder.including(posixpath.join(folder, f"_{base}.prompt"), origin) as (text, start):
            if len(words) > 1:  # Its arguments give it a context of its own.
                self._blocks.append(_Block(name, origin))
            self.partials[name] = self.read(text, start)
            if len(words) > 1:
                self._blocks.pop()


def _check_helper(name: str, arguments: list[str], origin: Origin) -> None:
    if name not in _HELPERS:
        raise origin.error(f"The helper {name!r:.40} is not supported. Pass its result as a variable.")
    if name == "role" and not any(each[0] in "\"'" and each[1:-1].lower() in ROLES for each in arguments):
        raise origin.error(
            'A role is "system", "user" or "model", in quotes. A value can\'t choose one: '
            "for a list of messages, write {{history}}."
        )


def _as_tag(mark: re.Match[str], origin: Origin) -> str:
    """The tag for one of Dotprompt's marks, which some authors write out."""
    if mark["role"] or mark["history"]:
        return "{{history}}" if mark["history"] else f'{{{{role "{mark["role"]}"}}}}'
    line = origin.down(mark.string.count("\n", 0, mark.start()))
    raise line.error("This <<<dotprompt:…>>> mark is not supported. For an image, write {{media url=…}}.")


def _step_after(tag: re.Match[str]) -> str:
    """What counts a step each time that a block is entered. It adds no line and no space to the block."""
    if "~" in tag["end"]:
        return "{{_step~}}"
    text = tag.string
    if _END_OF_LINE.match(text, tag.end()):
        line_start = text.rfind("\n", 0, tag.start()) + 1
        if not text[line_start : tag.start()].strip():
            return "\n{{#_step}}\n{{/_step}}"  # A block's tag that stands alone takes its whole line along.
    return "{{_step}}"


def _with_length_calls(tag: re.Match[str]) -> str:
    """The tag, with a call of our helper in the place of each `x.length`."""
    if whole := re.fullmatch(r"\s*([\w@./]+)\.length\s*", tag["call"]):
        call = tag["call"] if tag["sign"] else f"_length {whole[1]}"
    else:
        call = _LENGTH.sub(lambda found: found[1] or f"(_length {found[2]})", tag["call"])
    return f"{tag['start']}{tag['sign']}{call}{tag['end']}"
