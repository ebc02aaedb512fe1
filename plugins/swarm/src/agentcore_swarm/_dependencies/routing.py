"""Chooses an agent's model: its own, else the router's for its role, else the default."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from agentcore import FallbackModel, Model, Registry

from .._config import AgentConfig
from .._errors import ConfigurationError, resolving
from .offline import offline_model
from .requirements import Described, Requirements, lacking, name_of

Choice: TypeAlias = str | Model | Sequence[str | Model]
"""A list is a list of fallbacks."""
_Serve: TypeAlias = Callable[[str | None], Model]
Gateway: TypeAlias = Choice | _Serve
Router: TypeAlias = Mapping[str, Choice] | Callable[[AgentConfig], Choice | None]


class BaseRouter(ABC):
    """A router as a class. A mapping from roles, or a function like `route`, serves as well."""

    @abstractmethod
    def route(self, config: AgentConfig) -> Choice | None:
        """A model, its spec or a list of fallbacks for this agent, or None for the default."""

    def __call__(self, config: AgentConfig) -> Choice | None:
        return self.route(config)


class Routing:
    """A run's `Requirements` says which models it has. This process supplies those that are objects."""

    def __init__(
        self, gateway: Gateway | None, setting: str | None, router: Router | None, registry: Registry
    ) -> None:
        if isinstance(router, type) or not (
            router is None or isinstance(router, Mapping) or callable(router)
        ):
            raise ConfigurationError(
                "router is a mapping from roles to models, a function, or an instance of a BaseRouter."
            )
        self._registry, self.setting = registry, [setting] if setting else []
        self._serve = gateway if callable(gateway) else None
        self._default = [] if callable(gateway) else _listed(gateway or None)
        self._route = router if callable(router) else None
        self._routes = {} if callable(router) else {role: _listed(to) for role, to in (router or {}).items()}
        self._built: dict[str, Model] = {}
        self._lock = threading.Lock()
        self.given: Requirements = {}
        if self._serve or self._default:
            self.given["model_gateway"] = name_of(self._serve) if self._serve else _described(self._default)
        if self._route:
            self.given["router"] = name_of(self._route)
        elif self._routes:
            self.given["router"] = {role: _described(route) for role, route in self._routes.items()}

    def check(self, given: Requirements) -> None:
        gateway, router = given.get("model_gateway"), given.get("router", {})
        if isinstance(gateway, str) and gateway != self.given.get("model_gateway"):
            raise lacking(f"the model_gateway {gateway}")
        if isinstance(router, str):
            if router != self.given.get("router"):
                raise lacking(f"the router {router}")
            return
        for role, route in router.items():
            if isinstance(route, str) and route != _described(self._routes.get(role, ())):
                raise lacking(f"the router's {route} for the role {role!r}")

    def model_for(self, config: AgentConfig, given: Requirements) -> Model:
        gateway = given.get("model_gateway")
        serve = None if isinstance(gateway, list) else self._serve
        default = gateway if isinstance(gateway, list) else self._default or self.setting
        # A gateway that is an object stands in for whatever an agent names, as a test's double must.
        own = None if default and isinstance(default[0], Model) else config.model
        named = _listed(own or self._routed(config, given))
        if serve:
            models = [each if isinstance(each, Model) else _served(serve, each) for each in named]
            models = models or [_served(serve, None)]
        else:
            models = [*map(self._build, [m for each in named if (m := _in_full(each, default))] or default)]
        models = [*dict.fromkeys(models)] or [offline_model(config.persona.role)]
        return models[0] if len(models) == 1 else FallbackModel(models)

    def _routed(self, config: AgentConfig, given: Requirements) -> Choice | None:
        if isinstance(router := given.get("router", {}), str):
            return self._route(config) if self._route else None
        route = router.get(config.persona.role)
        return self._routes[config.persona.role] if isinstance(route, str) else route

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


def _in_full(choice: str | Model, default: Sequence[str | Model]) -> str | Model | None:
    """A bare name, such as "gpt-4o", is another model of the default's provider, if that has others."""
    if isinstance(choice, Model) or ":" in choice:
        return choice
    prefix = default[0].partition(":")[0] if default and isinstance(default[0], str) else "mock"
    return None if prefix == "mock" else f"{prefix}:{choice}"


def _served(serve: _Serve, name: str | None) -> Model:
    if not isinstance(model := serve(name), Model):
        raise ConfigurationError(f"model_gateway must return a Model, not {type(model).__name__}.")
    return model


def _described(choices: Sequence[str | Model]) -> Described:
    specs = [each for each in choices if isinstance(each, str)]
    return specs if len(specs) == len(choices) else " or ".join(map(_model_name, choices))


def _model_name(choice: str | Model) -> str:
    if isinstance(choice, FallbackModel):
        return " or ".join(map(_model_name, choice.models))
    return choice if isinstance(choice, str) else f"{name_of(choice)}({choice.name})"
