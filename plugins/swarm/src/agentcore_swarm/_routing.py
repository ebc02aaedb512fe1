"""Chooses an agent's model: its own, else the router's for its role, else the default."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from agentcore import FallbackModel, Model, Registry

from ._config import AgentConfig
from ._errors import ConfigurationError, resolving
from ._offline import is_mock, offline_model
from ._state import ModelChoices

Choice: TypeAlias = str | Model | Sequence[str | Model]
"""A list is a list of fallbacks."""
Gateway: TypeAlias = Choice | Callable[[str | None], Model]
Router: TypeAlias = Mapping[str, Choice] | Callable[[AgentConfig], Choice | None]


class Routing:
    def __init__(self, gateway: Gateway | None, router: Router | None, registry: Registry) -> None:
        if not (router is None or isinstance(router, Mapping) or callable(router)):
            raise ConfigurationError("router is a mapping from roles to models, or a function of a config.")
        self._router, self._registry = router, registry
        self._function = gateway if callable(gateway) else None
        self._default = [] if callable(gateway) else _listed(gateway)
        self._built: dict[str, Model] = {}
        self._lock = threading.Lock()
        routes = {role: _listed(to) for role, to in router.items()} if isinstance(router, Mapping) else {}
        given = [*self._default, *(each for route in routes.values() for each in route)]
        self.choices: ModelChoices = {
            "default": _specs(self._default),
            "routes": {role: specs for role, route in routes.items() if (specs := _specs(route))},
            "needs_objects": callable(gateway)
            or callable(router)
            or any(isinstance(each, Model) and not is_mock(each) for each in given),
        }

    def check(self, began: ModelChoices) -> None:
        """Refuse to finish a real model's run on the mock."""
        if began["needs_objects"] and not (self._function or self._default or self._router):
            raise ConfigurationError(
                "The run began with a model object or a router, which this process lacks. "
                "Pass the same model_gateway and router, or set KORCH_MODEL."
            )

    def model_for(self, config: AgentConfig, began: ModelChoices) -> Model:
        self.check(began)
        role = config.persona.role
        default = self._default or [*began["default"]]
        routed = self._router(config) if callable(self._router) else (self._router or {}).get(role)
        # A gateway that is an object stands in for whatever an agent names, as a test's double must.
        own = None if default and isinstance(default[0], Model) else config.model
        named = _listed(own or routed or began["routes"].get(role))
        if self._function and not named:
            return self._served(self._function, None)
        models = [model for each in named for model in self._resolve(each, default)]
        models = [*dict.fromkeys(models or map(self._build, default))] or [offline_model(role)]
        return models[0] if len(models) == 1 else FallbackModel(models)

    def _resolve(self, choice: str | Model, default: Sequence[str | Model]) -> list[Model]:
        """No models means the default."""
        if isinstance(choice, Model):
            return [choice]
        if self._function:
            return [self._served(self._function, choice)]
        if ":" in choice:
            return [self._build(choice)]
        # A bare name, such as "gpt-4o", is another model of the default's provider.
        prefix = default[0].partition(":")[0] if default and isinstance(default[0], str) else "mock"
        return [] if prefix == "mock" else [self._build(f"{prefix}:{choice}")]

    def _served(self, gateway: Callable[[str | None], Model], name: str | None) -> Model:
        if not isinstance(model := gateway(name), Model):
            raise ConfigurationError(f"model_gateway must return a Model, not {type(model).__name__}.")
        return model

    def _build(self, choice: str | Model) -> Model:
        if isinstance(choice, Model):
            return choice
        with self._lock, resolving(self._registry.models, choice):
            if choice not in self._built:
                self._built[choice] = self._registry.models.build(choice)
            return self._built[choice]


def _listed(choice: Choice | None) -> list[str | Model]:
    listed = [] if choice is None else [*choice] if isinstance(choice, (list, tuple)) else [choice]
    for each in listed:
        if not isinstance(each, (str, Model)):
            raise ConfigurationError(
                f"A model is a spec such as 'openai:MODEL' or an agentcore.Model, not {type(each).__name__}."
            )
    return listed  # type: ignore[return-value]


def _specs(choices: Sequence[str | Model]) -> list[str]:
    specs = [each for each in choices if isinstance(each, str)]
    return specs if len(specs) == len(choices) else []
