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
    def __init__(self, values: Iterable[str]) -> None:
        self._values = tuple(values)

    @classmethod
    def of_command(cls, words: Sequence[str], env: Mapping[str, str]) -> Secrets:
        flags = [(flag, value) for flag, value in pairwise(words) if flag.startswith("-") and "=" not in flag]
        named = [*env.items(), *flags, *(word.partition("=")[::2] for word in words)]
        passwords = _PASSWORD_IN_URL.findall(" ".join([*words, *env.values()]))
        return cls([*passwords, *(value for name, value in named if _SECRET_NAME.search(name))])

    @classmethod
    def of_address(cls, url: httpx2.URL, headers: Mapping[str, str]) -> Secrets:
        path, _, query = url.raw_path.decode().partition("?")
        return cls(
            [
                url.userinfo.decode(),
                url.password,
                query,
                *(pair.partition("=")[2] for pair in query.split("&")),
                *(segment for segment in path.split("/") if len(segment) >= 16),
                *headers.values(),
            ]
        )

    def hide(self, text: str) -> str:
        return hide_secrets(text, self._values)
