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
_KEYWORD_KINDS = (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)
_JSON_LIST_OF_TEXTS = re.compile(r'\s*\[\s*["\]]')


@cache
def _shared_settings() -> dict[str, _Parameter]:
    """Return the parameters that a factory takes as `**settings: Unpack[ModelSettings]`."""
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
    takes_argument = bool(parameters) and parameters[0].kind < _Parameter.KEYWORD_ONLY
    arguments = []
    if takes_argument:
        first = parameters.pop(0)
        if argument or first.default is first.empty:
            arguments.append(argument)
    elif argument:
        raise SettingError(f"'{prefix}' takes nothing after the colon.")

    own = {each.name: each for each in parameters if each.kind in _KEYWORD_KINDS}
    catch_all = next((each for each in parameters if each.kind is each.VAR_KEYWORD), None)
    shared = _shared_settings() if catch_all and "ModelSettings" in str(catch_all.annotation) else {}
    known = {**shared, **own}
    _check_names(prefix, settings, known, takes_any=catch_all is not None and not shared)

    keywords = dict(settings)
    for key, value in settings.items():
        is_shared = key in shared and key not in own
        if is_shared and key == "stop" and isinstance(value, str) and not _JSON_LIST_OF_TEXTS.match(value):
            value = [value]  # One text, as `invoke` takes it.
        is_text = isinstance(value, str) and key in known
        if is_shared or (is_text and known[key].annotation not in _TEXT_ANNOTATIONS):
            from agentcore._contract.signatures import parse_setting  # It imports pydantic.

            try:
                keywords[key] = parse_setting(factory, known[key], value)
            except ValueError as error:
                raise SettingError(f"Bad setting {key} for '{prefix}': {error}.") from None
    return factory(*arguments, **keywords)


def _check_names(
    prefix: str, settings: Mapping[str, Any], known: Mapping[str, _Parameter], *, takes_any: bool
) -> None:
    """Raise for a setting that the factory does not take, or one that it needs and was not given."""
    unknown = [key for key in settings if key not in known]
    if unknown and not takes_any:
        offer = f"Its settings are {', '.join(known)}." if known else "It has no settings."
        raise SettingError(f"'{prefix}' has no setting {unknown[0]!r}. {offer}")
    required = [key for key, parameter in known.items() if parameter.default is parameter.empty]
    if missing := [key for key in required if key not in settings]:
        raise MissingSettingError(f"'{prefix}' needs the setting {' and '.join(missing)}.")
