"""Replaces `${NAME}` and `${NAME:-default}` in a server's settings."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from agentcore import MissingSettingError, SettingError

_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>input:[\w.-]+|\w+|/)(?P<rest>:(?:[^{}]|\{[^{}]*\})*)?\}")


class Variables:
    """The environment's variables, over those that a file of servers defines."""

    def __init__(self, defined: Mapping[str, str] | None = None) -> None:
        self._defined = defined or {}
        self.used: dict[str, str] = {}
        """The values that have been put in so far, by name. Some may be keys."""

    def expand(self, text: str, setting: str) -> str:
        """Return the text with its variables replaced. As in a shell, an empty one takes its default.

        Raises:
            MissingSettingError: A variable without a default is empty or not set.
            SettingError: A variable is written in another form.
        """
        return _VARIABLE.sub(lambda found: self._value(found["name"], found["rest"], setting), text)

    def _value(self, name: str, rest: str | None, setting: str) -> str:
        if rest is not None and not rest.startswith(":-"):
            raise SettingError(
                f"${{{name}:...}} in {setting} cannot be read. Write ${{NAME}} or ${{NAME:-default}}."
            )
        variable = _environment_name(name)
        if value := os.environ.get(variable) or self._defined.get(name):
            self.used[name] = value
            return value
        if rest is None:
            raise MissingSettingError(f"Set the environment variable {variable}, for {setting}.")
        return self.expand(rest.removeprefix(":-"), setting)


def _environment_name(name: str) -> str:
    """VS Code asks its user for `${input:api-key}`. Here that is the variable API_KEY."""
    if not name.startswith("input:"):
        return name
    return re.sub(r"\W", "_", name.removeprefix("input:")).upper()
