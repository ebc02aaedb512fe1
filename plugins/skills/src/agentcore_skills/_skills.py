"""A toolset of Agent Skills: their descriptions are in the prompt, and the rest loads on demand."""

from __future__ import annotations

import mimetypes
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import chain, islice
from typing import Annotated, Any

from agentcore import Attachment, SettingError, ToolContext, ToolError, Toolset, tool
from agentcore_skills._folders import SkillFolder, as_text, find_skills, warn_skipped
from agentcore_skills._skill_file import SkillError

_HEADING = (
    "You have skills, which are instructions for particular tasks. When a task fits one of these "
    "descriptions, first call load_skill with its name, and then follow what it says."
)
_LISTED_FILES = 100
_PAGE_CHARACTERS = 20_000
_ATTACHED_TYPES = ("application/pdf", "image/gif", "image/jpeg", "image/png", "image/webp")


def skills(folder: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Toolset:
    """Offer the skills in these folders, with the tools `load_skill` and `read_skill_file`.

    A skill that cannot be read is left out with a warning. Of two with one name, the first counts.

    A folder may be one skill, or hold skills up to four levels down. They are listed once, by this call. A
    skill with `disable-model-invocation: true` is not offered.

    `read_skill_file` gives text in parts of 20,000 characters, or an image or a PDF, of up to 10 MiB. No path
    or link leads out of a skill's folder, and names that begin with a dot are hidden. A context window keeps
    the instructions that were loaded.

    Example:
        agent = ChatAgent(model, tools=[skills("skills")])

    Raises:
        SettingError: A folder is missing, or there is no skill to offer.
    """
    folders: dict[str, SkillFolder] = {}
    lines = []
    advice = "Give each skill a folder, with a SKILL.md that has a name and a description."
    for found in chain.from_iterable(map(find_skills, (folder, *more))):
        try:
            skill = found.read_skill()
        except SkillError as problem:
            warn_skipped(f"{found.shown_path}/{found.main_file}", problem)
            advice = f"{found.shown_path}/{found.main_file}: {problem}"
            continue
        if first := folders.get(skill.name.casefold()):
            warn_skipped(found.shown_path, f"The one at {first.shown_path} has the same name.")
        elif skill.is_for_model:
            folders[skill.name.casefold()] = found
            lines.append(f"- {skill.name}: {skill.description}")
    if not folders:
        raise SettingError(f"There is no skill to offer in {os.fspath(folder)!r}. {advice}")
    library = _SkillLibrary(folders)
    tools = [tool(each, safe_to_repeat=True) for each in (library.load_skill, library.read_skill_file)]
    return Toolset(tools, instructions="\n".join([_HEADING, *lines]))


class _SkillLibrary:
    """The functions behind the tools. They read from the disk at each call."""

    def __init__(self, folders: Mapping[str, SkillFolder]) -> None:
        self._folders = folders

    def load_skill(self, name: str, call: ToolContext[Any]) -> str:
        """Load a skill's instructions, and the list of its files."""
        with self._opened(name) as folder:
            skill = folder.read_skill()
        call.keep_result(f"skill {skill.name}")
        files = list(islice(folder.files(), _LISTED_FILES + 1))
        if not files:
            return skill.instructions or skill.description
        if len(files) > _LISTED_FILES:
            files[-1] = "(and more)"
        heading = f"This skill's folder is {folder.shown_path}. Read its files with read_skill_file:"
        return "\n".join([skill.instructions, "", heading, *files])

    def read_skill_file(
        self,
        name: Annotated[str, "The skill's name."],
        path: Annotated[str, "Relative to the skill's folder."],
        offset: Annotated[int, "The character at which to go on in a long file."] = 0,
    ) -> str | Attachment:
        """Read a file that load_skill has listed. Always call load_skill first."""
        with self._opened(name) as folder:
            try:
                data = folder.read(path)
            except SkillError as problem:  # A small model may guess a path before it has loaded the skill.
                raise ToolError(f"{problem} Call load_skill for the instructions and the files.") from None
            media_type, _ = mimetypes.guess_type(path)
            if media_type in _ATTACHED_TYPES:
                return Attachment.from_bytes(data, media_type, name=os.path.basename(path))
            text = as_text(data)
        if not 0 <= offset <= len(text):
            raise ToolError(f"The offset must be from 0 to {len(text)}.")
        end = offset + _PAGE_CHARACTERS
        if end >= len(text):
            return text[offset:]
        return f"{text[offset:end]}\n[Go on at offset {end} of {len(text)}.]"

    @contextmanager
    def _opened(self, name: str) -> Iterator[SkillFolder]:
        """Give a skill's folder, and tell the model what goes wrong with it."""
        key = name.strip().casefold()
        if key not in self._folders:
            nearest = get_close_matches(key[:200], self._folders, n=5, cutoff=0)
            raise ToolError(f"There is no such skill. The nearest are: {', '.join(nearest)}.")
        try:
            yield self._folders[key]
        except SkillError as problem:
            raise ToolError(str(problem)) from None
