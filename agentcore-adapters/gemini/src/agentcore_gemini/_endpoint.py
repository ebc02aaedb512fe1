"""Where requests go and with which credentials, from settings or the environment."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING

from agentcore import MissingSettingError, PluginError, SettingError
from agentcore.network import Origin, check_key, origin_of

if TYPE_CHECKING:
    from google.auth.credentials import Credentials
    from google.genai import Client

_KEY_VARIABLES = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
_GEMINI_URL = "https://generativelanguage.googleapis.com"


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    """The address of the Gemini API or of Vertex AI, with the credentials that go to it."""

    is_vertex: bool
    source: str
    """The subject of error messages. Of a URL it shows the host and port, which alone are safe to print."""
    access_advice: str
    """What to do when the credentials are refused."""
    base_url: str | None = field(default=None, repr=False)
    key: str | None = field(default=None, repr=False)
    credentials: Credentials | None = field(default=None, repr=False)
    project: str | None = None
    location: str | None = None
    api_version: str | None = None
    client: Client | None = None
    """The caller's own, which then settles all of the above."""


def find_endpoint(
    model: str,
    *,
    base_url: str | None,
    api_key: str | None,
    api_version: str | None,
    vertex: bool | None,
    project: str | None,
    location: str | None,
    credentials: Credentials | None,
    client: Client | None,
) -> Endpoint:
    """Settle the address and the credentials. The environment's go only to the environment's address."""
    _require_sdk()
    if not re.fullmatch(r"[\w@-]+([./][\w@-]+)*", model, re.ASCII):  # It becomes a part of the URL.
        raise SettingError("Name the model after the colon, as Google spells it: 'gemini:gemini-3.8-flash'.")
    if client is not None:
        if any((base_url, api_key, api_version, vertex, project, location, credentials)):
            raise SettingError("A client has its own address and credentials. Give client or them, not both.")
        return _client_endpoint(client)
    _check_word("api_version", api_version)
    has_vertex_settings = bool(project or location or credentials)
    if vertex is None:
        switch = _variable("GOOGLE_GENAI_USE_ENTERPRISE") or _variable("GOOGLE_GENAI_USE_VERTEXAI")
        vertex = has_vertex_settings or switch.lower() in ("true", "1")
    if vertex:
        endpoint = _vertex_endpoint(base_url, api_key, project, location, credentials)
        return replace(endpoint, api_version=api_version)
    if has_vertex_settings:
        raise SettingError("project, location and credentials are for Vertex AI. Drop them, or vertex=False.")
    if not _variable("GOOGLE_GENAI_API_VERSION"):
        api_version = api_version or "v1beta"  # The SDK's default, v1, lacks some models and features.
    return replace(_gemini_api_endpoint(base_url, api_key), api_version=api_version)


def _require_sdk() -> None:
    if not (find_spec("google") and find_spec("google.genai")):
        is_too_old = sys.version_info < (3, 11)
        raise PluginError(
            "Gemini needs Python 3.11 or later, as Google's SDK does. Install agentcore-gemini there."
            if is_too_old
            else "Gemini needs Google's SDK. Run: pip install google-genai"
        )


def _client_endpoint(client: Client) -> Endpoint:
    if not (hasattr(client, "aio") and hasattr(client, "vertexai")):
        raise SettingError(f"client must be a google.genai.Client, not {type(client).__name__}.")
    return Endpoint(
        is_vertex=bool(client.vertexai),
        source="Vertex AI" if client.vertexai else "Gemini",
        access_advice="Check the client's credentials.",
        key=getattr(getattr(client, "_api_client", None), "api_key", None),  # Only to keep it out of errors.
        client=client,
    )


def _gemini_api_endpoint(base_url: str | None, api_key: str | None) -> Endpoint:
    """Settle the Gemini API's address and key. The environment's key goes only to its own address."""
    default_url = _variable("GOOGLE_GEMINI_BASE_URL") or _GEMINI_URL
    url = (base_url or default_url).strip()
    origin = _checked_origin("base_url" if base_url else "GOOGLE_GEMINI_BASE_URL", url)
    is_google = origin == origin_of(_GEMINI_URL)
    uses_environment = origin == origin_of(default_url)
    key_variable = next((name for name in _KEY_VARIABLES if _variable(name)), None)

    setting = "api_key"
    if uses_environment and not api_key:
        setting = key_variable or "GEMINI_API_KEY"
        api_key = _variable(setting)
    key = check_key(api_key, setting)
    if is_google and not key:
        raise MissingSettingError(
            "Gemini needs a key: set GEMINI_API_KEY. For Vertex AI, give the setting project."
            if uses_environment
            else "Gemini needs a key: pass api_key, as GEMINI_API_KEY is for GOOGLE_GEMINI_BASE_URL only."
        )
    advice = f"{'Check' if key else 'Set'} {setting}."
    if not key and key_variable:
        advice = (
            f"{key_variable} was withheld, as it is not meant for this base_url. "
            "Pass api_key, or put the address in GOOGLE_GEMINI_BASE_URL."
        )
    return Endpoint(
        is_vertex=False,
        source="Gemini" if is_google else f"The server at {origin.address}",
        access_advice=advice,
        base_url=url,
        key=key,
    )


def _vertex_endpoint(
    base_url: str | None,
    api_key: str | None,
    project: str | None,
    location: str | None,
    credentials: Credentials | None,
) -> Endpoint:
    """Settle Vertex AI's address, credentials, project and location."""
    key = check_key(api_key, "api_key")
    if key and credentials:
        raise SettingError("Vertex AI takes api_key or credentials, not both.")
    if credentials and not hasattr(credentials, "refresh"):
        raise SettingError(
            "credentials must be an object of google.auth. For a file, set GOOGLE_APPLICATION_CREDENTIALS."
        )
    default_url = _variable("GOOGLE_VERTEX_BASE_URL")
    source = "Vertex AI"
    if url := (base_url or default_url).strip():
        origin = _checked_origin("base_url" if base_url else "GOOGLE_VERTEX_BASE_URL", url)
        if not (origin.scheme == "https" and origin.address.endswith(".googleapis.com")):
            source = f"The server at {origin.address}"
            if not (key or credentials or origin == origin_of(default_url)):
                raise MissingSettingError(
                    "This base_url needs api_key or credentials: the default ones go only to Google, "
                    "or to GOOGLE_VERTEX_BASE_URL."
                )
    if project or location or not key:  # A key alone is Vertex's express mode.
        project = project or _variable("GOOGLE_CLOUD_PROJECT") or getattr(credentials, "project_id", None)
        if not project:
            raise MissingSettingError("Vertex AI needs a project: pass project, or set GOOGLE_CLOUD_PROJECT.")
        # Given these two, the SDK leaves GEMINI_API_KEY alone. It puts them into the host and the path.
        location = location or _variable("GOOGLE_CLOUD_LOCATION") or "global"
        _check_word("project", project, r"\w[\w.:-]*")
        _check_word("location", location)
    return Endpoint(
        is_vertex=True,
        source=source,
        access_advice="Check api_key." if key else "Check the credentials, and their roles in the project.",
        base_url=url or None,
        key=key,
        credentials=credentials,
        project=project,
        location=location,
    )


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _check_word(setting: str, value: str | None, pattern: str = r"[\w-]+") -> None:
    if value and not re.fullmatch(pattern, value, re.ASCII):
        raise SettingError(f"{setting} must be a name of letters, digits and '-'.")


def _checked_origin(setting: str, url: str) -> Origin:
    if (origin := origin_of(url)) is None:
        raise SettingError(f"{setting} must be a URL such as {_GEMINI_URL}.")
    if re.search(r"/v1(alpha|beta1?)?/?$", url):
        raise SettingError(f"{setting} must not end in the API's version. Give that as api_version.")
    return origin
