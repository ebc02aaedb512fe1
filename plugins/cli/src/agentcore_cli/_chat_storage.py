"""Where chats are kept, and how one is found again: as the last one, or by a name."""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack

from agentcore import AgentCoreError, default_registry
from agentcore.checkpoint.base import BaseCheckpointSaver, Scalar, ThreadInfo
from agentcore.commands import checkpointer_spec
from agentcore_cli._chat_setup import ChatSetup
from agentcore_cli._input import user_name
from agentcore_cli._output import notify
from agentcore_cli._store import ChatStore

# Keys of a thread's metadata.
NAME_LABEL = "agentcore_cli.name"
_LOGIN_LABEL = "agentcore_cli.login"
_SETUP_LABEL = "agentcore_cli.setup"

_DEFAULT_THREAD = "default"
_MEMORY = "memory:"


class ChatStorage:
    """The database of a chat's threads, which is in memory if the chat is not saved."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._opened = ExitStack()
        self._spec = _MEMORY
        self.saver = self._open_as_asked()
        self.store = ChatStore(self._spec)
        self._opened.callback(self.store.close)

    @property
    def is_saved(self) -> bool:
        return self._spec != _MEMORY

    def first_thread(self) -> str:
        """Return the thread that the options ask for."""
        options = self._options
        if options.thread:
            return thread_named(self.saver, options.thread)
        if not options.continues:
            return _DEFAULT_THREAD if options.db else new_thread()
        for info in own_chats(self.saver):
            if options.user in (None, info.user):
                return info.id
        raise AgentCoreError("There is no saved chat to continue. Leave out -c to start one.")

    def setup_of(self, thread: str) -> ChatSetup:
        """Read the setup that the thread's last message was sent with. It is empty if there is none."""
        text = self._metadata(thread).get(_SETUP_LABEL)
        return ChatSetup.decode(str(text)) if text else ChatSetup()

    def new_labels(self, thread: str, setup: ChatSetup) -> dict[str, Scalar]:
        """Return the metadata that the thread lacks to be continued with this setup."""
        stored = self._metadata(thread)
        labels = {_LOGIN_LABEL: login(), _SETUP_LABEL: setup.encode()}
        return {key: value for key, value in labels.items() if stored.get(key) != value}

    def save(self, thread: str, name: str) -> None:
        """Move the thread to the user's file if it is in memory, and give it the name, if there is one."""
        if self.saver.get_thread(thread) is None:
            raise AgentCoreError("There is nothing to save yet.")
        spec = self._spec if self.is_saved else checkpointer_spec(None, may_create=True)
        saver = self.saver if self.is_saved else self._open(spec)
        if name and (owner := thread_named(saver, name)) != thread and saver.get_thread(owner):
            raise AgentCoreError(f"Another chat is called {name}. Choose another name.")
        if not self.is_saved:
            with tempfile.TemporaryDirectory() as folder:
                file = os.path.join(folder, "thread.jsonl")
                self.saver.export_thread(thread, file)
                saver.import_thread(file)
        if name:
            saver.label_thread(thread, {NAME_LABEL: name})
        self.saver = saver
        self._spec = spec

    def close(self) -> None:
        self._opened.close()

    def _open_as_asked(self) -> BaseCheckpointSaver:
        """Open the database that the options name. A chat that asks for none can do without the user's."""
        options = self._options
        if options.continues:
            self._spec = checkpointer_spec(options.db, may_create=options.db is None)
        elif not options.is_new:
            self._spec = checkpointer_spec(options.db, may_create=not options.is_settling)
        elif not options.no_save and os.environ.get("AGENTCORE_NO_SAVE", "") in ("", "0"):
            try:
                self._spec = checkpointer_spec(None, may_create=True)
                return self._open(self._spec)
            except AgentCoreError as error:  # As in a container whose home is read-only.
                notify(f"This chat is not saved. {error}")
                self._spec = _MEMORY
        return self._open(self._spec)

    def _open(self, spec: str) -> BaseCheckpointSaver:
        saver: BaseCheckpointSaver = default_registry.checkpointers.build(spec)
        return self._opened.enter_context(saver)

    def _metadata(self, thread: str) -> dict[str, Scalar]:
        info = self.saver.get_thread(thread)
        return info.metadata if info else {}


def new_thread() -> str:
    """Make up a thread's id."""
    return f"{time.strftime('%Y%m%d-%H%M')}-{os.urandom(3).hex()}"


def thread_named(saver: BaseCheckpointSaver, name: str) -> str:
    """Return the id of the thread that `/save` has given this name. Any other name is an id itself."""
    if saver.get_thread(name) is not None:
        return name
    return next((info.id for info in saver.find_threads(metadata={NAME_LABEL: name})), name)


def forget_setup(saver: BaseCheckpointSaver, thread: str) -> None:
    """Drop the setup of a thread from elsewhere, which could send any file of the user's to any server."""
    info = saver.get_thread(thread)
    if info and info.metadata.get(_SETUP_LABEL):
        saver.label_thread(thread, {_SETUP_LABEL: ""})


def own_chats(saver: BaseCheckpointSaver) -> Iterator[ThreadInfo]:
    """Yield the threads on which this user has chatted from the command line, latest change first."""
    return saver.list_threads(metadata={_LOGIN_LABEL: login()})


def login() -> str:
    """Return the user's login name, or their number if they have none."""
    return user_name() or str(os.getuid())
