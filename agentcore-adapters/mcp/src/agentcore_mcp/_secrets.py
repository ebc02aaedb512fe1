"""Finds what may be a key in a server's settings, and takes it out of errors, results and log lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import httpx2

from agentcore.network import hide_secrets

_SECRET_NAME = re.compile("key|token|secret|pass|auth|credential|cookie|^input:", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/:@]*:([^/@]+)@")
_TOKEN_LENGTH = 16
"""A text of this length does not turn up by chance."""
_VERBATIM = ("nextCursor", "requestState", "resultType", "type")
"""The protocol's own fields, which must stay as they are."""


@dataclass(frozen=True, slots=True, repr=False)
class Secrets:
    """The values that may be keys. None of them may show in an error or a log line."""

    values: frozenset[str] = frozenset()

    @classmethod
    def of_named(cls, pairs: Iterable[tuple[str, str]]) -> Secrets:
        """Take the values whose names suggest a secret."""
        return cls(frozenset(value for name, value in pairs if is_secret_name(name)))

    @classmethod
    def of_command(cls, words: Sequence[str], env: Mapping[str, str]) -> Secrets:
        """Find passwords in URLs, and the values of variables and flags whose names suggest a secret."""
        flags = [(flag, value) for flag, value in pairwise(words) if flag.startswith("-") and "=" not in flag]
        assignments = [(name, value) for name, _, value in (word.partition("=") for word in words)]
        passwords = _PASSWORD_IN_URL.findall(" ".join([*words, *env.values()]))
        return cls.of_named([*env.items(), *flags, *assignments]).plus(passwords)

    @classmethod
    def of_url(cls, url: httpx2.URL) -> Secrets:
        """Take a URL's credentials, query and long path segments."""
        path, _, query = url.raw_path.decode().partition("?")
        parameters = [pair.partition("=") for pair in query.split("&")]
        values = [value for _, _, value in parameters]
        segments = [segment for segment in path.split("/") if len(segment) >= _TOKEN_LENGTH]
        return cls(frozenset([url.userinfo.decode(), url.password, query, *values, *segments]))

    @classmethod
    def of_tokens(cls, headers: Mapping[str, str]) -> Secrets:
        """Take only the headers that surely are credentials, so that hiding them garbles no result."""
        values = (value.rpartition(" ")[2] for name, value in headers.items() if is_secret_name(name))
        return cls(frozenset(value for value in values if len(value) >= _TOKEN_LENGTH))

    def plus(self, values: Iterable[str]) -> Secrets:
        return Secrets(self.values.union(values))

    def hide(self, text: str) -> str:
        return hide_secrets(text, self.values)

    def hide_within(self, data: Any) -> Any:
        """Return a result with the secrets hidden in each of its texts."""
        if not self.values:
            return data
        whole = json.dumps(data)
        return data if self.hide(whole) == whole else self._hide_in_each(data)

    def _hide_in_each(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: each if key in _VERBATIM else self._hide_in_each(each) for key, each in data.items()}
        if isinstance(data, list):
            return [self._hide_in_each(item) for item in data]
        return self.hide(data) if isinstance(data, str) else data


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))
