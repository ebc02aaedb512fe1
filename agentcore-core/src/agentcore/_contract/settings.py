"""Calls a factory with a spec's argument and its settings."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, get_type_hints

from agentcore._contract.errors import MissingSettingError, PluginError, SettingError
from agentcore._contract.tools import Tool

_Parameter = inspect.Parameter
_TEXT_ANNOTATIONS = (_Parameter.empty, str, str | None, "str", "str | None")


@cache
def _shared_settings() -> dict[str, _Parameter]:
    """What a factory takes as `**settings: Unpack[ModelSettings]`."""
    from agentcore._contract.requests import ModelSettings

    return {
        name: _Parameter(name, _Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in get_type_hints(ModelSettings).items()
    }


def call_factory(factory: Callable[..., Any], prefix: str, argument: str, settings: Mapping[str, Any]) -> Any:
    """Check the settings against the factory's signature, read those given as text, and call it.

    No error repeats the argument or a value, as either may hold a secret.
    """
    if not callable(factory) or isinstance(factory, Tool):
        raise PluginError(
            f"'{prefix}' is registered as an instance of {type(factory).__name__}, and not as a factory. "
            "Register a class, or a function that returns the instance."
        )
    parameters = list(inspect.signature(factory).parameters.values())
    first = parameters.pop(0) if parameters and parameters[0].kind < _Parameter.KEYWORD_ONLY else None
    if first is None and argument:
        raise SettingError(f"'{prefix}' takes nothing after the colon.")
    arguments = [argument] if first and (argument or first.default is first.empty) else []

    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    rest = next((p for p in parameters if p.kind is p.VAR_KEYWORD), None)
    shared = _shared_settings() if rest and "ModelSettings" in str(rest.annotation) else {}
    named, takes_any = {**shared, **named}, rest and not shared
    if not takes_any and (unknown := [key for key in settings if key not in named]):
        offer = f"Its settings are {', '.join(named)}." if named else "It has no settings."
        raise SettingError(f"'{prefix}' has no setting {unknown[0]!r}. {offer}")
    if missing := [key for key, p in named.items() if p.default is p.empty and key not in settings]:
        raise MissingSettingError(f"'{prefix}' needs the setting {' and '.join(missing)}.")

    keywords = dict(settings)
    for key, value in settings.items():
        is_shared = key in shared and named[key] is shared[key]
        if is_shared and key == "stop" and isinstance(value, str) and not re.match(r'\s*\[\s*["\]]', value):
            value = [value]  # One text, as `invoke` takes it, and not a JSON list.
        is_text = isinstance(value, str) and key in named and named[key].annotation not in _TEXT_ANNOTATIONS
        if is_shared or is_text:
            from agentcore._contract.signatures import parse_setting  # It imports pydantic.

            try:
                keywords[key] = parse_setting(factory, named[key], value)
            except ValueError as error:
                raise SettingError(f"Bad setting {key} for '{prefix}': {error}.") from None
    return factory(*arguments, **keywords)
