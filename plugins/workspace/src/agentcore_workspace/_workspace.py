"""A folder that an agent works in, and the toolsets that it gives."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from agentcore import SettingError, Tool, Toolset, tool
from agentcore_workspace import _undo
from agentcore_workspace._backups import Backup, delete_backups
from agentcore_workspace._environment import holds_home, read_only_folders, variables
from agentcore_workspace._folder import Folder
from agentcore_workspace._reading import Reader
from agentcore_workspace._record import OpenRecord, Record, RecordedCall
from agentcore_workspace._rules import PROTECTED, SECRETS
from agentcore_workspace._sandbox import find_bubblewrap
from agentcore_workspace._seen import Seen
from agentcore_workspace._shell import Shell
from agentcore_workspace._undo import Undone
from agentcore_workspace._writing import Writer

_NO_SANDBOX = (
    "Bubblewrap is missing or does not work here, so this command would run without a sandbox: "
    "with the network, and with all of your files and secrets."
)


class Workspace:
    """A folder that an agent works in, with a record of what it changes there.

    The folder may hold 500,000 files, and takes one command or write at a time, from all processes. Sockets,
    the record and the files that this process has open for writing are always hidden. A hard link counts as
    an ordinary file.

    Example:
        project = Workspace("project")
        agent = ChatAgent(model, tools=[project.files(), project.shell()], checkpointer="sqlite:chats.db")
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        hidden: Iterable[str] = SECRETS,
        protected: Iterable[str] = PROTECTED,
        records: str | os.PathLike[str] | None = None,
    ) -> None:
        """Name the folder. Nothing is read or stored yet.

        Args:
            folder: The folder, which must exist.
            hidden: The files that no tool may read, as the lines of a .gitignore.
            protected: The files that no tool may change, likewise. A .git always is.
            records: Where to keep records of changes. The default is agentcore/workspaces under
                XDG_STATE_HOME, or else under ~/.local/state.

        Raises:
            SettingError: There is no such folder, or a pattern is malformed.
        """
        if not os.fspath(folder):
            raise SettingError("Name the workspace's folder, as in files:project, or files:. for this one.")
        root = Path(folder).expanduser().resolve()
        if not root.is_dir():
            raise SettingError(f"There is no folder {folder} to work in. Make it, or check the path.")
        state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
        self._records = Path(records or Path(state, "agentcore", "workspaces")).expanduser().resolve()
        if root.is_relative_to(self._records):
            raise SettingError(f"{folder} is where the records of changes are kept. Choose another folder.")
        self._folder = Folder(root, hidden, protected, self._records)
        self._record = Record(self._records, root)

    def files(self, *, approve: bool = True) -> Toolset:
        """Make the tools that read, list, search, write and edit the folder's files.

        They read UTF-8, UTF-16 and Windows-1252, and each write is atomic. A list or a search gives up to 500
        results. A search leaves out symbolic links, `__pycache__`, `node_modules`, `.venv` and what a
        .gitignore lists, unless it starts in that folder. A change of over 20,000 lines has a note in place
        of its diff.

        Args:
            approve: Whether each write and edit waits for a person, who is shown its diff.
        """
        seen = Seen(self._folder.root)
        reader = Reader(self._folder, seen)
        writer = Writer(self._folder, seen, self._record)
        reads = (reader.read_file, reader.list_files, reader.glob_files, reader.grep_files)
        tools: list[Tool] = [tool(function, safe_to_repeat=True) for function in reads]
        changing = partial(tool, approve=approve, safe_to_repeat=True, sequential=True)
        tools.append(changing(writer.write_file, preview=writer.preview_write))
        tools.append(changing(writer.edit_file, preview=writer.preview_edit))
        return _UndoableTools(tools, self)

    def shell(
        self,
        *,
        read_only: Iterable[str | os.PathLike[str]] | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 120,
        max_output: int = 30_000,
        approve: bool = False,
    ) -> Toolset:
        """Make the tool that runs commands in the folder, under bubblewrap.

        A command sees only the names of hidden files. If it makes a protected file or a .git, that is renamed
        to NAME.blocked. It is killed once it has printed 64 MiB. Its processes end with it, except without a
        sandbox, where one that leaves its process group lives on.

        Commands can read .git except for its config. They see an empty one, and are told why, in these cases:

        - A hidden file is staged or was ever committed. If it is harmless, add a line such as `!.npmrc` to
          `hidden`.
        - Git takes over 20 seconds to tell.
        - Contents that were staged and never committed are packed, or number over 500. Run `git gc
          --prune=now`.

        Args:
            read_only: Other folders that commands can read, such as a Python environment. The `bin` of each
                goes on the PATH, and nothing in them is hidden. The default is those in
                AGENTCORE_SHELL_READ_ONLY.
            env: Variables for the commands. They get none of this process's.
            timeout: The seconds after which a command is killed.
            max_output: The most bytes of a command's output to keep, from its start and its end.
            approve: Whether each command waits for a person. Without a sandbox, each always does.

        Raises:
            SettingError: A limit is not above 0, or a folder is missing or holds the home folder.
        """
        if not (timeout > 0 and max_output > 0):
            raise SettingError("The timeout and max_output of a shell must be above 0.")
        if holds_home(self._folder.root):
            raise SettingError(
                f"A shell in {self._folder.root} could change the whole home folder. Give a smaller one."
            )
        folders = read_only_folders(read_only, self._folder.root, self._records)
        shell = Shell(
            folder=self._folder,
            record=self._record,
            bubblewrap=find_bubblewrap(),
            read_only=folders,
            environment=variables(folders, env or {}),
            timeout=timeout,
            max_output=max_output,
        )
        is_sandboxed = shell.bubblewrap is not None
        run_command = tool(
            shell.run_command,
            description=shell.description,
            approve=approve or not is_sandboxed,
            preview=None if is_sandboxed else lambda arguments: _NO_SANDBOX,
            safe_to_repeat=is_sandboxed,
            sequential=True,
        )
        return _UndoableTools([run_command], self)

    def latest_thread(self) -> str | None:
        """Return the thread that has last changed the folder, or None if none has."""
        with self._record.opened() as record:
            return record.latest_thread()

    def diff(self, thread: str, turn_id: str | None = None) -> str:
        """Return the changes that `undo` would take back, as a unified diff."""
        with self._record.opened() as record:
            for turn in [turn_id] if turn_id else record.turns_to_undo(thread):
                calls = record.calls_of(thread, turn)
                diff = _undo.diff(calls, record)
                if diff or _undo.has_cut_off_command(calls):
                    return diff
        return ""

    def undo(self, thread: str, turn_id: str | None = None) -> Undone:
        """Take back what a turn's tools have changed, except in files that someone else has changed since.

        That includes the changes of inner agents. The conversation stays, and the model must read a restored
        file again before it can change it.

        What a person saves while a command runs cannot be told from the command's own work. So each file that
        changed then is first copied to the result's `backup`, which stays until `forget`.

        A command's change is not undone if the file is hidden, is in a .gitignore, is over 10 MiB, or is
        among the largest in a folder of over 500 MiB. Nor are the changes of a command that a crash cut off.

        Args:
            thread: The conversation.
            turn_id: The id of the user's message that began the turn. By default it is the latest turn that
                has changes left to undo.
        """
        with self._record.opened() as record:
            for turn in [turn_id] if turn_id else record.turns_to_undo(thread):
                undone = self._take_back(record.calls_of(thread, turn), thread, record)
                record.mark_undone(thread, turn)
                if undone:
                    return undone
        return Undone()

    def redo(self, thread: str) -> Undone:
        """Take back the thread's latest `undo`, except in files that someone else has changed since."""
        with self._record.opened() as record:
            if not (number := record.latest_undo(thread)):
                return Undone()
            redone = self._take_back(_undo.inverse(record.undone_calls(thread, number)), thread, record)
            record.mark_redone(thread, number)
            return redone

    def forget(self, thread: str) -> None:
        """Delete a thread's part of the record, with its copies of files and its commands' output."""
        with self._record.opened() as record:
            record.forget(thread)
            delete_backups(self._record.backups, thread)

    def _take_back(self, calls: Sequence[RecordedCall], thread: str, record: OpenRecord) -> Undone:
        return _undo.undo(calls, self._folder.disk, record, Backup(self._record.backups, thread))


class _UndoableTools(Toolset):
    """A toolset with the `undo` and the `redo` that a terminal's commands look for."""

    def __init__(self, tools: Iterable[Tool], workspace: Workspace) -> None:
        super().__init__(tools)
        self.undo = workspace.undo
        self.redo = workspace.redo
