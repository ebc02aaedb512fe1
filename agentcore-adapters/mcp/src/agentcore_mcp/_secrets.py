"""Finds what may be a key in a server's settings, and takes it out of errors and log lines."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import httpx2

from agentcore.network import hide_secrets

_SECRET_NAME = re.compile("key|token|secret|pass|auth|credential|cookie", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/:@]*:([^/@]+)@")


class Secrets:
    """The values in a server's settings that may be keys."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values = tuple(values)

    @classmethod
    def of_command(cls, words: Sequence[str], env: Mapping[str, str]) -> Secrets:
        """Find passwords in URLs, and the values of variables and flags whose names suggest a secret."""
        flags = [(flag, value) for flag, value in pairwise(words) if flag.startswith("-") and "=" not in flag]
        assignments = [(name, value) for name, _, value in (word.partition("=") for word in words)]
        named = [*env.items(), *flags, *assignments]
        passwords = _PASSWORD_IN_URL.findall(" ".join([*words, *env.values()]))
        return cls([*passwords, *(value for name, value in named if _SECRET_NAME.search(name))])

    @classmethod
    def of_address(cls, url: httpx2.URL, headers: Mapping[str, str]) -> Secrets:
        """Take a URL's credentials, query and long path segments, and every header's value."""
        path, _, query = url.raw_path.decode().partition("?")
        parameters = [pair.partition("=") for pair in query.split("&")]
        return cls(
            [
                url.userinfo.decode(),
                url.password,
                query,
                *(value for _, _, value in parameters),
                *(segment for segment in path.split("/") if len(segment) >= 16),
                *headers.values(),
            ]
        )

    def hide(self, text: str) -> str:
        return hide_secrets(text, self._values)
