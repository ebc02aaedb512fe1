"""What a swarm raises of its own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agentcore import AgentCoreError, Kind, SettingError, SpecError


class ValidationError(AgentCoreError, ValueError):
    """An objective, an agent, a topology, an update or a run's id is not valid."""


class ConfigurationError(SettingError):
    """A setting is unusable, or this process lacks something that a run needs."""


class MissingExtraError(ConfigurationError):
    """A runtime, model, connector or repository needs a package that is not installed."""


@contextmanager
def resolving(kind: Kind[Any], spec: object) -> Iterator[None]:
    """Turn a spec's error into a swarm's, and tell a missing package from a misspelt prefix."""
    try:
        yield
    except SpecError as error:
        prefix = str(spec).partition(":")[0]
        is_missing = kind.package_for(prefix) and prefix not in kind
        raise (MissingExtraError if is_missing else ConfigurationError)(str(error)) from error
