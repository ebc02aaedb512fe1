"""Where requests go and with which credentials, from settings or the environment.

On every platform, the environment's credentials go only to the environment's address.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agentcore import MissingSettingError, SettingError
from agentcore.network import check_key, origin_of

from ._platforms import ANTHROPIC, BEDROCK, FOUNDRY, VERTEX, Platform

_ANTHROPIC_URL = "https://api.anthropic.com"
_NO_KEY = "none"  # Given no key at all, the SDK would send the environment's.


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A server, and the credentials that go to it."""

    arguments: Mapping[str, Any] = field(repr=False)
    """The address and the credentials, as the platform's SDK client takes them."""
    uses_environment: bool
    """Whether the environment's variables are meant for this server."""


def anthropic_endpoint(base_url: str | None, api_key: str | None) -> Endpoint:
    """Settle the address and the key of Anthropic's own API, or of a server that speaks it."""
    url, uses_environment = _choose_url(ANTHROPIC, base_url, _ANTHROPIC_URL)
    key = _choose_key(api_key, uses_environment, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    if not key and origin_of(url) == origin_of(_ANTHROPIC_URL):
        raise _missing_key(ANTHROPIC, uses_environment)
    return Endpoint({"base_url": _without_version(url), "api_key": key or _NO_KEY}, uses_environment)


def bedrock_endpoint(
    base_url: str | None, api_key: str | None, region: str | None, profile: str | None
) -> Endpoint:
    """Settle the region and the credentials of Amazon Bedrock. Without a key, the SDK asks boto3."""
    region = region or _variable("AWS_REGION", "AWS_DEFAULT_REGION") or _region_of_profile(profile)
    if not region:
        raise MissingSettingError("Amazon Bedrock needs a region: set AWS_REGION or region.")
    usual_url = f"https://bedrock-runtime.{_host_label(region, 'region')}.amazonaws.com"
    url, uses_environment = _choose_url(BEDROCK, base_url, usual_url)
    key = _choose_key(api_key, uses_environment, "AWS_BEARER_TOKEN_BEDROCK")
    if not (uses_environment or key or profile):
        raise _withheld(BEDROCK, "api_key or profile")
    if key and profile:
        raise SettingError("Give a profile, or a key in api_key or AWS_BEARER_TOKEN_BEDROCK, but not both.")
    if not key and "AWS_BEARER_TOKEN_BEDROCK" in os.environ:  # The SDK would send it, even if it is empty.
        raise SettingError("Unset AWS_BEARER_TOKEN_BEDROCK, as it takes the place of your AWS credentials.")
    arguments = {"base_url": url, "api_key": key, "aws_region": region, "aws_profile": profile}
    return Endpoint(arguments, uses_environment)


def foundry_endpoint(base_url: str | None, api_key: str | None, resource: str | None) -> Endpoint:
    """Settle the address and the key of a resource in Microsoft Foundry."""
    if resource and base_url:
        raise SettingError("Give a resource or a base_url, but not both.")
    given_url = _foundry_url(resource) or base_url
    usual_url = _foundry_url(_variable("ANTHROPIC_FOUNDRY_RESOURCE"))
    has_usual_address = usual_url or _variable(FOUNDRY.url_variable)
    if not (given_url or has_usual_address):
        raise MissingSettingError(
            "Microsoft Foundry needs an address: set ANTHROPIC_FOUNDRY_RESOURCE or resource."
        )
    # If the environment names no resource, its key is meant for the one that the settings name.
    url, uses_environment = _choose_url(FOUNDRY, given_url, usual_url or _foundry_url(resource))
    key = _choose_key(api_key, uses_environment, "ANTHROPIC_FOUNDRY_API_KEY")
    if not key:
        raise _missing_key(FOUNDRY, uses_environment)
    return Endpoint({"base_url": _without_version(url), "api_key": key}, uses_environment)


def vertex_endpoint(
    base_url: str | None, project: str | None, location: str | None, credentials: object
) -> Endpoint:
    """Settle the project and the location on Vertex AI. Without credentials, the SDK finds Google's."""
    project = (
        project
        or _variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
        or getattr(credentials, "project_id", None)
    )
    if not project:
        raise MissingSettingError("Vertex AI needs a project: set GOOGLE_CLOUD_PROJECT or project.")
    location = location or _variable("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION") or "global"
    url, uses_environment = _choose_url(VERTEX, base_url, _vertex_url(_host_label(location, "location")))
    if not (uses_environment or credentials):
        raise _withheld(VERTEX, "credentials")
    arguments = {"base_url": url, "project_id": project, "region": location, "credentials": credentials}
    return Endpoint(arguments, uses_environment)


def _choose_url(platform: Platform, base_url: str | None, usual_url: str) -> tuple[str, bool]:
    """Return the address, and whether it is the one that the environment's credentials are meant for."""
    default_url = _variable(platform.url_variable) or usual_url
    url = (base_url or default_url).strip()
    origin = origin_of(url)
    if origin is None:
        setting = "base_url" if base_url else platform.url_variable
        raise SettingError(f"{setting} must be a URL such as {usual_url or 'https://HOST/PATH'}.")
    return url, origin == origin_of(default_url)


def _choose_key(api_key: str | None, uses_environment: bool, *variables: str) -> str | None:
    if api_key or not uses_environment:
        return check_key(api_key, "api_key")
    keys = (check_key(os.environ.get(variable), variable) for variable in variables)
    return next(filter(None, keys), None)


def _missing_key(platform: Platform, uses_environment: bool) -> MissingSettingError:
    if not uses_environment:
        return _withheld(platform, "api_key")
    return MissingSettingError(f"{platform.title} needs a key: set {platform.credentials}.")


def _withheld(platform: Platform, settings: str) -> MissingSettingError:
    return MissingSettingError(
        f"The environment's credentials for {platform.title} are not meant for this address. "
        f"Pass {settings}, or put the address in {platform.url_variable}."
    )


def _variable(*names: str) -> str:
    """The value of the first of these variables that has one."""
    values = (os.environ.get(name, "").strip() for name in names)
    return next(filter(None, values), "")


def _host_label(value: str, setting: str) -> str:
    """Check a value that becomes a part of a host's name, where a dot or a slash would lead elsewhere."""
    if not re.fullmatch(r"[A-Za-z0-9-]+", value):
        raise SettingError(f"The {setting} is a name of letters, digits and hyphens. A URL goes in base_url.")
    return value


def _without_version(url: str) -> str:
    """Remove the path that the SDK adds itself, and that consoles show as a part of the address."""
    return re.sub(r"/v1(/messages)?/?$", "", url)


def _foundry_url(resource: str | None) -> str:
    return f"https://{_host_label(resource, 'resource')}.services.ai.azure.com/anthropic" if resource else ""


def _vertex_url(location: str) -> str:
    if location == "global":
        return "https://aiplatform.googleapis.com/v1"
    if location in ("eu", "us"):
        return f"https://aiplatform.{location}.rep.googleapis.com/v1"
    return f"https://{location}-aiplatform.googleapis.com/v1"


def _region_of_profile(profile: str | None) -> str | None:
    """The region in AWS's configuration file, for this profile or the default one."""
    import boto3
    from botocore.exceptions import BotoCoreError

    try:
        region: str | None = boto3.Session(profile_name=profile).region_name
    except BotoCoreError as error:
        raise SettingError(f"AWS's configuration cannot be used: {error}.") from None
    return region
