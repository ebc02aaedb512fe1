"""Other tools' names for providers, models and their settings, in our terms."""

import re
from typing import Any

from .._schemas import checked_schema
from .._yaml import Item, spelling

_PROVIDERS = {
    "googleai": "gemini",
    "google": "gemini",
    "vertexai": "gemini",
    "mistral-ai": "mistral",
    "azure-openai": "azure",
    "azure_openai": "azure",
    "azure_openai_beta": "azure",
}
_FAMILIES = {"gemini": r"gemini", "openai": r"gpt|o\d", "anthropic": r"claude"}

_NUMBER = (int, float)
_KINDS: dict[Any, str] = {int: "a whole number", _NUMBER: "a number", bool: "true or false", str: "text"}
_SETTINGS: dict[str, tuple[str, Any]] = {
    "temperature": ("temperature", _NUMBER),
    "topp": ("top_p", _NUMBER),
    "maxtokens": ("max_tokens", int),
    "maxoutputtokens": ("max_tokens", int),
    "maxcompletiontokens": ("max_tokens", int),
    "seed": ("seed", int),
    "reasoningeffort": ("reasoning_effort", str),
    "paralleltoolcalls": ("parallel_tool_calls", bool),
    "allowmultipletoolcalls": ("parallel_tool_calls", bool),
}
_PENALTIES = {"frequencypenalty": "frequency_penalty", "presencepenalty": "presence_penalty"}
_TAKE_PENALTIES = {"openai", "azure", "deepseek", "groq", "mistral", "ollama", "openrouter", "together"}
_TAKE_TOP_K = {"anthropic", "openrouter", "together"}
_GEMINI_CONFIG = {
    spelling(name): name for name in ("topK", "frequencyPenalty", "presencePenalty", "thinkingConfig")
}


class ModelChoice:
    """The model that a file names, and the settings that are read for it."""

    def __init__(self, name: str | None, provider: str | None = None) -> None:
        """`name` may start with its provider, as in "openai/gpt-4o". One that we lack is kept as it is."""
        name = (name or "").strip()
        if provider is None and "/" in name:
            provider, _, name = name.partition("/")
        provider = (provider or _provider_of(name)).lower()
        self.provider = _PROVIDERS.get(provider, provider)
        self.spec = f"{self.provider}:{name}" if self.provider and name else name or None
        self.settings: dict[str, Any] = {"vertex": True} if provider == "vertexai" else {}

    def add(self, item: Item) -> None:
        """Take over one setting, or refuse it by name."""
        key = spelling(item.name)
        if key in _SETTINGS:
            name, kind = _SETTINGS[key]
            self.settings[name] = _of_kind(item, kind)
        elif key in ("stop", "stopsequences"):
            texts = item.elements() if isinstance(item.value, list) else [item]
            if texts:
                self.settings["stop"] = [each.text() for each in texts]
        elif key in _PENALTIES and item.value == 0:
            return  # That is what every provider does unasked.
        elif self.provider == "gemini" and key in _GEMINI_CONFIG:
            self._options().setdefault("generationConfig", {})[_GEMINI_CONFIG[key]] = item.value
        elif self.provider == "gemini" and key == "safetysettings":
            self._options()["safetySettings"] = item.value
        elif self.provider in _TAKE_TOP_K and key == "topk":
            self._options()["top_k"] = _of_kind(item, int)
        elif self.provider in _TAKE_PENALTIES and key in _PENALTIES:
            self._options()[_PENALTIES[key]] = _of_kind(item, _NUMBER)
            if self.provider in ("openai", "azure"):
                self.settings["api"] = "chat"  # The Responses API has no penalties.
        else:
            model = self.spec or "a prompt that names no model"
            raise item.error(f"The setting {item.name!r:.40} is not supported for {model}. Remove it.")

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = self.settings.setdefault("options", {})
        return options


def _provider_of(name: str) -> str:
    return next((provider for provider, start in _FAMILIES.items() if re.match(start, name.lower())), "")


def _of_kind(item: Item, kind: Any) -> Any:
    """The setting's value. A number may be in quotes, as one from a form is."""
    value = item.value
    if kind is not str and isinstance(value, str) and re.fullmatch(r"-?\d{1,18}(\.\d*)?", value.strip()):
        value = float(value) if "." in value else int(value)
    if kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise item.error(f"{item.name!r} must be {_KINDS[kind]}.")
    return value


def response_schema(kind: Item, json_schema: Item | None) -> dict[str, Any] | None:
    """The output's schema, for the `type` and `json_schema` of a response format in OpenAI's style."""
    match kind.text().lower():
        case "text":
            return None
        case "json_object":
            return {"type": "object"}
        case "json_schema":
            if schema := json_schema and json_schema.keys().take("schema"):
                return checked_schema(schema)
            raise (json_schema or kind).error("json_schema needs an object that holds a `schema`. Add it.")
    raise kind.error(f"{kind.name!r} must be text, json_object or json_schema.")
