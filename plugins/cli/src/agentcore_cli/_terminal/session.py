"""The loop of a chat on a terminal, and its slash commands."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from agentcore import AgentCoreError, Attachment, Usage
from agentcore.chat_state import is_notice
from agentcore.commands import printable
from agentcore_cli._chat_storage import new_thread, thread_named
from agentcore_cli._conversation import Conversation
from agentcore_cli._input import checked
from agentcore_cli._output import Status, notify
from agentcore_cli._terminal.editing import Editor
from agentcore_cli._views import describe, describe_usage, preview

# A path, such as /etc/hosts, does not match.
_COMMAND = re.compile(r"(?P<name>/[a-z]+)(?:\s+(?P<argument>.*))?", re.IGNORECASE | re.DOTALL)


class _SlashCommand(NamedTuple):
    """A slash command: its handler, and its argument and description as /help shows them."""

    run: Callable[[str], Status | None]
    argument: str
    about: str


class TerminalChat:
    """An interactive chat, which reads lines and runs each as a message or a slash command."""

    def __init__(self, conversation: Conversation, editor: Editor) -> None:
        self._conversation = conversation
        self._storage = conversation.assembly.storage
        self._editor = editor
        self._status = Status.OK
        self._is_over = False
        self._commands = {
            "/help": _SlashCommand(self._help, "", "List the commands and keys"),
            "/model": _SlashCommand(self._model, "[SPEC...]", "Show the model, or go on with another"),
            "/thread": _SlashCommand(self._thread, "[NAME]", "Show the thread, or move to another"),
            "/new": _SlashCommand(self._new, "", "Start an empty thread"),
            "/save": _SlashCommand(self._save, "[NAME]", "Save the chat, under a name to continue it by"),
            "/history": _SlashCommand(self._history, "[N]", "Show the thread's messages, or its last N"),
            "/retry": _SlashCommand(
                lambda _: conversation.retry(), "", "Answer again, or finish an open turn"
            ),
            "/undo": _SlashCommand(self._undo, "", "Take back the latest turn's changes to files"),
            "/redo": _SlashCommand(self._redo, "", "Take back the latest /undo"),
            "/attach": _SlashCommand(
                self._attach, "[FILE]", "Send a file or URL with the next message, or none"
            ),
            "/usage": _SlashCommand(self._usage, "", "Show the tokens spent"),
            "/reconcile": _SlashCommand(
                self._reconcile, "[RESULT]", "Say what became of a call that was cut off"
            ),
            "/quit": _SlashCommand(self._quit, "", "Leave"),
        }

    def run(self) -> Status:
        """Chat until the input ends. The status is that of the last turn."""
        self._set_up_editor()
        if tools := self._conversation.agent.tools:
            notify(preview(f"Tools: {', '.join(tool.name for tool in tools)}"))
        notify("Ctrl-C stops a reply, Ctrl-D leaves, and /help lists the commands.")
        self._attempt(self._review_waiting)
        while not self._is_over:
            try:
                if line := self._editor.message():
                    self._attempt(partial(self._handle_line, line))
            except KeyboardInterrupt:
                notify("Ctrl-D leaves.")
            except UnicodeDecodeError as error:
                notify(f"error: That line is not {error.encoding} text. Check the terminal's encoding.")
            except EOFError:
                break
        return self._status

    def _set_up_editor(self) -> None:
        descriptions = {name: command.about for name, command in self._commands.items()}
        self._editor.offer(descriptions, keeps_history=self._storage.is_saved)

    def _attempt(self, action: Callable[[], Status | None]) -> None:
        """Run an action and keep its status. An error or Ctrl-C ends the action, and the chat goes on."""
        try:
            if (status := action()) is not None:
                self._status = status
        except KeyboardInterrupt:
            notify("(stopped)")
            self._status = Status.OK
        except BrokenPipeError:
            raise
        except Exception as error:
            self._conversation.view.fail(error)
            self._status = Status.FAILED

    def _handle_line(self, line: str) -> Status | None:
        """Run a line as a slash command, or send it as a message. "//help" sends "/help"."""
        found = _COMMAND.fullmatch(line)
        if not found:
            is_escaped = line.startswith("/") and _COMMAND.fullmatch(line, 1)
            return self._conversation.say(line[1:] if is_escaped else line)
        name = found["name"].lower()
        argument = checked(found["argument"] or "")
        command = self._commands.get(name)
        if command is None:
            notify(f"There is no command {name}. /help lists them, and /{name} sends it as a message.")
        elif argument and not command.argument:
            notify(f"{name} takes nothing after it.")
        else:
            return command.run(argument)
        return None

    def _review_waiting(self) -> Status | None:
        conversation = self._conversation
        waiting = conversation.waiting()
        return conversation.take_turn(waiting[0]) if waiting else None

    def _help(self, _: str) -> None:
        for name, command in self._commands.items():
            notify(f"{f'{name} {command.argument}':<21}{command.about}")
        notify("Tab completes, Up and Ctrl-R recall, and Alt-Enter starts a new line.")

    def _model(self, specs: str) -> None:
        if specs:
            self._conversation.assembly.switch(_words(specs))
        notify(f"Model: {self._conversation.assembly.model_names}")

    def _thread(self, name: str) -> Status | None:
        conversation = self._conversation
        if name:
            conversation.move_to(thread_named(self._storage.saver, name))
        count = len(conversation.agent.history(conversation.thread))
        saved = "saved" if self._storage.is_saved else "not saved"
        notify(f"Thread: {conversation.thread} ({count} message{'' if count == 1 else 's'}, {saved})")
        return self._review_waiting() if name else None

    def _new(self, _: str) -> None:
        self._thread(new_thread())

    def _save(self, name: str) -> None:
        thread = self._conversation.thread
        self._conversation.assembly.save(thread, name)
        self._set_up_editor()
        notify(f"Saved. To continue it later, pass --thread {shlex.quote(name or thread)}.")

    def _history(self, count: str) -> None:
        if count and not (count.isdecimal() and int(count)):
            raise AgentCoreError("/history takes a number of messages, as in /history 10.")
        messages = self._conversation.agent.history(self._conversation.thread)[-int(count or 0) :]
        for message in messages:
            parts = [preview(message.text) if message.role == "tool" else message.text]
            parts += (
                f"[{part.name or part.media_type}]" for part in message.parts if isinstance(part, Attachment)
            )
            parts += (f"[{preview(describe(call))}]" for call in message.tool_calls)
            # Indented, so that no line of a message passes for another speaker's.
            speaker = "notice" if is_notice(message) else message.role
            print(printable(f"{speaker}: " + "\n".join(filter(None, parts)).replace("\n", "\n  ")))
        if not messages:
            notify("The thread has no messages.")

    def _undo(self, _: str) -> None:
        for line in self._conversation.undo().split("\n"):
            notify(line)

    def _redo(self, _: str) -> None:
        for line in self._conversation.redo().split("\n"):
            notify(line)

    def _attach(self, source: str) -> None:
        if not source:
            self._conversation.attached.clear()
        else:  # A file that is dropped on a terminal comes quoted.
            is_literal = os.path.exists(os.path.expanduser(source))
            self._conversation.attach(source if is_literal else " ".join(_words(source)))
        notify(f"Attached to the next message: {len(self._conversation.attached) or 'nothing'}")

    def _usage(self, _: str) -> None:
        conversation = self._conversation
        usages = (message.usage for message in conversation.agent.history(conversation.thread))
        notify(f"Since the start: {describe_usage(conversation.usage)}")
        notify(f"This thread's messages: {describe_usage(sum(filter(None, usages), Usage()))}")

    def _reconcile(self, result: str) -> None:
        conversation = self._conversation
        unknown = conversation.agent.unknown(conversation.thread)
        if not unknown:
            notify("No call is known to be cut off. One that was just stopped shows after the next reply.")
        elif result:
            conversation.reconcile(result)
        else:
            notify(f"The outcome of {describe(unknown[0])} is unknown. Write it after /reconcile.")

    def _quit(self, _: str) -> None:
        self._is_over = True


def _words(text: str) -> list[str]:
    """Split text as a shell would. On Windows, backslashes stay, since they are a part of paths."""
    with suppress(ValueError):
        return shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
    return [text]
