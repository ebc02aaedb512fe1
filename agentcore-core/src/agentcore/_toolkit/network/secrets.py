"""Checks API keys, and keeps them and other secrets out of messages."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus, unquote

from agentcore._contract.errors import SettingError

_SHORTEST_SECRET = 6  # Hiding shorter ones would garble ordinary text.
_CLOSING_PUNCTUATION = "'\"`)]}>,.;:"
_HOST = re.compile(r"([\w.-]+|\[[\w:]+\])(:\d+)?([/?#]|$)")
# Each of these starts at a fixed text and takes all up to the next space, so that a long text is read once.
_URL_AUTHORITY = re.compile(r"://\S+")
_URL_QUERY = re.compile(r"(?<=\S)[?#]\S+")
_PASSWORD_SETTING = re.compile(r"(password=)('[^']*'|\S+)", re.IGNORECASE)


def check_key(key: str | None, setting: str) -> str | None:
    """Return an API key without the space around it, or None if it is empty.

    Args:
        key: The key as the user gave it.
        setting: Where it came from, such as "ACME_API_KEY". The error names this, and never the key.

    Raises:
        SettingError: The key has a character that no HTTP header can hold.
    """
    key = (key or "").strip()
    if not re.fullmatch(r"[!-~]*", key):  # The HTTP library's own complaint would quote the key.
        raise SettingError(f"{setting} holds a space, or a character that no key has. Copy the key again.")
    return key or None


def hide_secrets(text: str, secrets: Iterable[str], *, mask: str = "***", is_cut: bool = False) -> str:
    """Return the text with each secret masked, also where JSON or a URL has escaped it.

    Args:
        text: What is about to be shown or stored.
        secrets: The secrets. Those shorter than six characters are left in the text.
        mask: What stands in for a secret.
        is_cut: Whether the text was cut short. If so, the start of a secret is removed from its end too.
    """
    given = [secrets] if isinstance(secrets, str) else secrets
    forms = {form for secret in given for form in _spellings(secret)}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, mask)
    if is_cut:
        starts = (size for form in forms for size in range(4, len(form)) if text.endswith(form[:size]))
        text = text[: len(text) - max(starts, default=0)]
    return text


def hide_url_secrets(text: str) -> str:
    """Return the text with *** for the user, the password and the query of each URL in it.

    HTTP clients and database drivers quote addresses in their errors, and those hold keys.
    """
    text = _URL_AUTHORITY.sub(_hide_in_url, text)
    text = _URL_QUERY.sub(_hide_query, text)
    return _PASSWORD_SETTING.sub(r"\1***", text)


def _hide_in_url(match: re.Match[str]) -> str:
    """Mask the user, the password and the query in what follows a URL's scheme."""
    url, punctuation = _split_off_punctuation(match.group())
    address = url.removeprefix("://")
    # A password may hold a / or a ? that nobody has escaped, but a path or a query may hold an @ too.
    if "@" in address and not _HOST.match(address):
        _, _, after_user = address.rpartition("@")
        address = f"***@{after_user}" if _HOST.match(after_user) else "***"
    host_and_path, question_mark, _ = address.partition("?")
    query = "?***" if question_mark else ""
    return f"://{host_and_path}{query}{punctuation}"


def _hide_query(match: re.Match[str]) -> str:
    """Mask a fragment, or the query of a path that is quoted without its host."""
    query, punctuation = _split_off_punctuation(match.group())
    return f"{query[0]}***{punctuation}" if "=" in query else match.group()


def _split_off_punctuation(word: str) -> tuple[str, str]:
    """Split a URL from the quotes, brackets and stops of the sentence around it."""
    url = word.rstrip(_CLOSING_PUNCTUATION)
    return url, word.removeprefix(url)


def _spellings(secret: str) -> Iterable[str]:
    """Yield the forms in which a secret may show in a text: as it is, in JSON, and in a URL."""
    _, _, without_scheme = secret.rpartition(" ")  # As after "Bearer".
    for plain in (secret, unquote(secret), without_scheme):
        if len(plain) >= _SHORTEST_SECRET:
            in_json = json.dumps(plain)[1:-1]
            data = plain.encode(errors="replace")
            yield from (plain, in_json, in_json.replace("/", "\\/"), quote(data, safe=""), quote_plus(data))


def describe_for_log(error: Exception) -> str:
    """Describe an error without leaking a key.

    AgentCore's own errors hold none, so their text is shown. Of any other, only the type and the place are.
    """
    import traceback

    if type(error).__module__.startswith(("agentcore.", "agentcore_prompts.")):
        return f"{type(error).__name__}: {str(error)!r}"
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    return type(error).__name__ + "".join(f" at {frame.filename}, line {frame.lineno}" for frame in frames)
