"""`agentcore memory`: lists and erases a user's notes."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from contextlib import ExitStack

from agentcore import SettingError, default_registry
from agentcore.commands import checkpointer_spec, printable

from ._notes import Notes


def memory_command(arguments: Sequence[str]) -> int:
    """List or erase the notes that agents keep on a user."""
    parser = _parser()
    flags = parser.parse_args(arguments)
    if not flags.user:
        parser.error("USER is empty")
    with ExitStack() as opened:
        store = default_registry.stores.build(checkpointer_spec(flags.db))
        if close := getattr(store, "close", None):
            opened.callback(close)
        flags.act(Notes(store, flags.user), flags)
    return 0


def _list(notes: Notes, flags: argparse.Namespace) -> None:
    for note in notes.all():
        if flags.json:
            print(json.dumps({"id": note.id, "saved_at": note.saved_at.isoformat(), "text": note.text}))
        else:
            print(printable(f"{note.id}  {note.saved_at.date()}  {note.text}"))


def _erase(notes: Notes, flags: argparse.Namespace) -> None:
    if flags.note is None:
        print(f"Notes erased: {notes.erase()}")
    elif notes.forget(flags.note):
        print("Notes erased: 1")
    else:
        raise SettingError(f"That user has no note {flags.note!r}. `agentcore memory list` shows the ids.")


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("user", metavar="USER", help="whose notes")
    shared.add_argument("--db", help="the store's SQLite file or spec (default: that of agentcore chat)")
    parser = argparse.ArgumentParser(prog="agentcore memory", description=memory_command.__doc__)
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    listing = actions.add_parser("list", parents=[shared], help="print the notes, latest first")
    listing.add_argument("--json", action="store_true", help="print each as a line of JSON")
    listing.set_defaults(act=_list)
    erasing = actions.add_parser("erase", parents=[shared], help="delete all of the notes, or one")
    erasing.add_argument("--note", metavar="ID", help="delete only this one")
    erasing.set_defaults(act=_erase)
    return parser
