"""The tool that runs a command, and records what that changes."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentcore import ToolContext, ToolError
from agentcore_workspace import _process
from agentcore_workspace._disk import explained
from agentcore_workspace._folder import Access, Entry, Folder, shown
from agentcore_workspace._history import Verdict, examine
from agentcore_workspace._record import Record, call_key
from agentcore_workspace._sandbox import disarm, sandbox_options
from agentcore_workspace._snapshots import Snapshot, state_of
from agentcore_workspace._watchdog import watchdog

_MAX_COMMAND_BYTES = 100_000


@dataclass(frozen=True, kw_only=True)
class Shell:
    """Runs commands in a folder, one at a time.

    A sandboxed command can change nothing but the folder. So after a crash, the record and the folder tell
    whether it may run again, and no person has to.
    """

    folder: Folder
    record: Record
    bubblewrap: str | None
    """The path of bwrap, or None to run commands without a sandbox."""
    read_only: Sequence[Path]
    environment: Mapping[str, str]
    timeout: float
    max_output: int

    @property
    def description(self) -> str:
        """What the model is told of the tool."""
        walls = " It has no network, and can write only there and in /tmp." if self.bubblewrap else ""
        return (
            f"Run a shell command in the workspace's folder, and get its output and exit status.{walls} "
            f"Each command starts afresh, gets no input, and may take {self.timeout:g} s."
        )

    def run_command(self, command: str, call: ToolContext[Any]) -> str:
        _check(command)
        key = call_key(call, command)
        with self.record.opened(call) as record, explained("the workspace"):
            earlier = record.find(key)
            if earlier and earlier.result is not None:
                return earlier.result
            entries = list(self.folder.walk())
            state = state_of(entries)
            if earlier and earlier.folder_state != state:
                raise ToolError(
                    "The command was cut off, and the folder has changed since it began, so it was not run "
                    "again. Check what it has done."
                )
            before = Snapshot(entries, self.folder.disk, record)
            if not earlier:
                record.begin(key, call, folder_state=state)
            result = "[It was stopped.]"
            with watchdog(self.folder, entries, record.lock) if self.bubblewrap else nullcontext():
                try:
                    result = self._run(command, entries, call)
                finally:  # What a command has done before Ctrl-C can be undone too.
                    notes, entries = self._settle(entries)
                    result = "\n".join([result, *notes])
                    after = Snapshot(entries, self.folder.disk, record)
                    record.finish(key, result, after.changes_since(before))
            return result

    def _run(self, command: str, entries: Sequence[Entry], call: ToolContext[Any]) -> str:
        arguments = _process.shell_arguments(command)
        verdicts = self._verdicts_on_repositories(entries)
        unsafe = {path: verdict.reason for path, verdict in verdicts.items() if verdict.reason}
        leftovers = [file for verdict in verdicts.values() for file in verdict.leftovers]
        entries = [each._replace(access=Access.NONE) if each.path in unsafe else each for each in entries]
        with tempfile.NamedTemporaryFile() as empty_file:
            if self.bubblewrap:
                options = sandbox_options(self.folder, entries, self.read_only, leftovers, empty_file.name)
                arguments = [self.bubblewrap, *options, *arguments]
            output = _process.run(
                arguments,
                folder=self.folder.root,
                environment=self.environment,
                timeout=self.timeout,
                max_output=self.max_output,
                is_cancelled=lambda: call.is_cancelled,
            )
        if "git" not in command:
            return output
        notes = [f"[{shown(path)} is hidden, since {why}.]" for path, why in unsafe.items()]
        return "\n".join([output, *notes])

    def _verdicts_on_repositories(self, entries: Sequence[Entry]) -> dict[str, Verdict]:
        """By the path of each .git, what the sandbox must hide of it."""
        if not self.bubblewrap:
            return {}
        repositories = (each for each in entries if each.is_git and each.is_folder)
        return {each.path: examine(each, self.folder, self.bubblewrap) for each in repositories}

    def _settle(self, before: Sequence[Entry]) -> tuple[list[str], list[Entry]]:
        """Disarm what a sandboxed command has left. Returns notes of that, and the folder's entries."""
        after = list(self.folder.walk(limit=math.inf))  # Or a command could hide what it made among many.
        notes = disarm(self.folder, before, after) if self.bubblewrap else []
        return notes, list(self.folder.walk(limit=math.inf)) if notes else after


def _check(command: str) -> None:
    try:
        size = len(command.encode())
    except UnicodeError:
        raise ToolError("The command has half of a surrogate pair.") from None
    if "\0" in command:
        raise ToolError("A command cannot have a null character.")
    if size > _MAX_COMMAND_BYTES:
        raise ToolError(f"The command is over {_MAX_COMMAND_BYTES:,} bytes. Write a script, and run that.")
