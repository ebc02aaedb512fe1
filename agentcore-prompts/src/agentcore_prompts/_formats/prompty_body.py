"""The body of a Prompty file: Jinja2, with a line such as `user:` before each message."""

import re

from .._errors import Origin, needing_extra
from .._parts import IMAGE_URL
from .marks import MarkedTemplate, Marks

_ROLE = re.compile(
    r"(?:# *)?(?P<role>system|developer|user|assistant|function|tool)(?:\[(?P<attributes>[^\]]*)\])? *:",
    re.IGNORECASE,
)
_NAME = re.compile(r' *name *= *"?(?P<name>[\w -]+)"? *')
_ROLE_FROM_VALUE = re.compile(r"(?:# *)?\{\{[^{}]{0,80}role[^{}]{0,80}\}\} *:")
_IMAGE = re.compile(r"!\[[^\[\]]*\]\((?P<url>.+)\)")
_VARIABLE = re.compile(r"\{\{ *(\w+) *\}\}")
_HISTORY_LOOP = re.compile(
    r"\{%-? *for (?P<item>\w+) in (?P<name>\w+) *-?%\}\s*"
    r"(?:# *)?\{\{ *(?P=item)(?:\.role|\[.role.\]) *\}\} *:\s*"
    r"\{\{ *(?P=item)(?:\.content|\[.content.\]) *\}\}\s*"
    r"\{%-? *endfor *-?%\}"
)


def read_body(lines: list[str], origin: Origin, threads: list[str], images: list[str]) -> MarkedTemplate:
    """Put marks in the place of the roles and the history, and parse the result."""
    with needing_extra("jinja"):
        from .._jinja import PromptyJinjaText

    source = "\n".join(lines)
    if not source.strip():
        raise origin.error("The prompt is empty. Write its text here.")
    marks = Marks()
    histories = []

    def history(found: re.Match[str], name: str) -> str:
        histories.append(name)
        return marks.history() + "\n" * found[0].count("\n")

    # A value can't write a role, so the usual loop over earlier messages becomes a placeholder.
    text = _HISTORY_LOOP.sub(lambda loop: history(loop, loop["name"]), source)
    text = _VARIABLE.sub(lambda tag: history(tag, tag[1]) if tag[1] in threads else tag[0], text)
    placeholders = tuple(dict.fromkeys(histories or threads))
    if len(placeholders) > 1:
        raise origin.error(f"A prompt has one history, not {' and '.join(placeholders)}. Join them.")

    images = list(images)
    marked = []
    for number, line in enumerate(text.split("\n")):
        here = origin.down(number)
        if role := _ROLE.fullmatch(line.strip()):
            line = _role_mark(role, marks, here)
        elif _ROLE_FROM_VALUE.fullmatch(line.strip()):
            raise here.error(
                "A value can't choose a role. For a list of messages, use an input of `kind: thread`."
            )
        elif image := _IMAGE.fullmatch(line.strip()):
            url = image["url"].strip()
            if variable := _VARIABLE.fullmatch(url):
                images.append(variable[1])
                line = url
            elif IMAGE_URL.match(url) and "{" not in url:
                line = marks.image(url, "An image")
            else:
                raise here.error("An image is a variable or a URL. Pass this one as a variable.")
        marked.append(line)
    template = PromptyJinjaText("\n".join(marked), origin)
    return MarkedTemplate((source,), template, marks, "system", placeholders, tuple(dict.fromkeys(images)))


def _role_mark(line: re.Match[str], marks: Marks, origin: Origin) -> str:
    role = line["role"].lower()
    if role in ("function", "tool"):
        raise origin.error(f"The role {role!r} is not supported. Pass a tool's messages in the history.")
    name = _NAME.fullmatch(line["attributes"] or "")
    if line["attributes"] and not name:
        raise origin.error('A role takes only a fixed name, as in user[name="Ada"]:. Remove the rest.')
    return marks.role(role, name["name"].strip() if name else None)
