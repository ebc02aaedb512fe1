"""What tokens cost: by prices that a program types, or by those that providers list."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentcore._contract.messages import Usage
    from agentcore._contract.models import Model

_CACHE_WRITE_MARKUP = 1.25
_UNLISTED = ("", "local", "llamacpp", "mock", "ollama", "vllm")
"""Providers that no list has. A program that uses only these never loads it."""
_LISTED_AS = {"foundry": "azure"}
"""The providers that the list knows by another name."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Prices:
    """What a million tokens cost. Listed prices are in US dollars, so type dollars if a turn has both."""

    input: float
    """The price of the tokens that the model reads."""
    output: float
    """The price of the tokens that the model writes."""
    cached: float | None = None
    """The price of cached input. By default, as much as other input."""
    cache_write: float | None = None
    """The price of input that is written to the cache. By default a quarter more, as Anthropic charges."""

    def cost(self, usage: Usage) -> float:
        """What these tokens cost."""
        read_price = self.input if self.cached is None else self.cached
        write_price = self.input * _CACHE_WRITE_MARKUP if self.cache_write is None else self.cache_write
        cache = usage.cached_tokens * read_price + usage.cache_write_tokens * write_price
        fresh = (usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens) * self.input
        return (fresh + cache + usage.output_tokens * self.output) / 1e6


def listed_cost(model: Model, usage: Usage, answered_by: str = "") -> float | None:
    """What one call costs in US dollars, by the list of `genai-prices`. None if that lacks the model."""
    if not may_be_listed(model):
        return None
    name = answered_by if answered_by and is_listed(model.provider, answered_by) else model.name
    if not is_listed(model.provider, name):
        return None
    import genai_prices

    # The list refuses parts that are larger than their whole, which a provider may still report.
    read = min(usage.cached_tokens, usage.input_tokens)
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=read,
        cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - read),
        output_tokens=usage.output_tokens,
    )
    provider = _LISTED_AS.get(model.provider, model.provider)
    return float(genai_prices.calc_price(tokens, name, provider_id=provider).total_price)


def may_be_listed(model: Model) -> bool:
    """Whether it is worth loading the list, which takes half a second."""
    return model.provider not in _UNLISTED and has_price_list()


def is_list_loaded() -> bool:
    return load_list.cache_info().currsize > 0


@cache
def load_list() -> None:
    """Load the list now, so that an event loop need not wait for that at the end of a call."""
    is_listed("openai", "")


@cache
def has_price_list() -> bool:
    return find_spec("genai_prices") is not None


@lru_cache(maxsize=1024)
def is_listed(provider: str, name: str) -> bool:
    """Whether the list prices that model's tokens. It has some models without any price."""
    import genai_prices

    tokens = genai_prices.Usage(input_tokens=1, output_tokens=1)
    try:
        found = genai_prices.calc_price(tokens, name, provider_id=_LISTED_AS.get(provider, provider))
    except LookupError:
        return False
    return found.total_price > 0 or name.endswith(":free")
