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
from .requirements import Described, Requirements, missing_code_error, name_of

Choice: TypeAlias = str | Model | Sequence[str | Model]
"""A model, its spec, or a list of those to fall back through."""
_ModelFactory: TypeAlias = Callable[[str | None], Model]
Gateway: TypeAlias = Choice | _ModelFactory
Router: TypeAlias = Mapping[str, Choice] | Callable[[AgentConfig], Choice | None]


class BaseRouter(ABC):
    """A router as a class. A mapping from roles, or a function like `route`, serves as well."""

    @abstractmethod
    def route(self, config: AgentConfig) -> Choice | None:
        """Return a model, its spec or a list of fallbacks for this agent, or None for the default."""

    def __call__(self, config: AgentConfig) -> Choice | None:
        return self.route(config)


class Routing:
    """Chooses and builds the model of each agent.

    A run's requirements say which models it has. This process supplies those that are objects or functions.
    """

    def __init__(
        self, gateway: Gateway | None, setting: str | None, router: Router | None, registry: Registry
    ) -> None:
        is_router = router is None or isinstance(router, Mapping) or callable(router)
        if isinstance(router, type) or not is_router:
            raise ConfigurationError(
                "router is a mapping from roles to models, a function, or an instance of a BaseRouter."
            )
        self.setting = [setting] if setting else []
        """The model of the settings, if any, as a list of specs."""
        self.provided: Requirements = {}
        """The gateway and the router, as a run stores them."""

        self._factory: _ModelFactory | None = None
        self._default: list[str | Model] = []
        if callable(gateway):
            self._factory = gateway
            self.provided["model_gateway"] = name_of(gateway)
        elif gateway:
            self._default = _listed(gateway)
            self.provided["model_gateway"] = _described(self._default)

        self._route: Callable[[AgentConfig], Choice | None] | None = None
        self._routes: dict[str, list[str | Model]] = {}
        if callable(router):
            self._route = router
            self.provided["router"] = name_of(router)
        elif router:
            self._routes = {role: _listed(choice) for role, choice in router.items()}
            self.provided["router"] = {role: _described(route) for role, route in self._routes.items()}

        self._registry = registry
        self._built: dict[str, Model] = {}
        self._lock = threading.Lock()

    def check(self, required: Requirements) -> None:
        """Raise if the run names a gateway, a router or a model object that this process does not have."""
        gateway = required.get("model_gateway")
        if isinstance(gateway, str) and gateway != self.provided.get("model_gateway"):
            raise missing_code_error(f"the model_gateway {gateway}")
        router = required.get("router", {})
        if isinstance(router, str):
            if router != self.provided.get("router"):
                raise missing_code_error(f"the router {router}")
            return
        for role, route in router.items():
            if isinstance(route, str) and route != _described(self._routes.get(role, ())):
                raise missing_code_error(f"the router's {route} for the role {role!r}")

    def model_for(self, config: AgentConfig, required: Requirements) -> Model:
        """Return an agent's model, with its fallbacks. If nothing names one, it is the mock."""
        gateway = required.get("model_gateway")
        default: Sequence[str | Model]
        if isinstance(gateway, list):  # The run's own specs come before this process's gateway.
            factory = None
            default = gateway
        else:
            factory = self._factory
            default = self._default or self.setting

        # A gateway that is an object stands in for whatever an agent names, as a test's double must.
        own = None if default and isinstance(default[0], Model) else config.model
        choices = _listed(own or self._routed(config, required))
        if factory:
            models = [_from_factory(factory, choice) for choice in choices] or [_from_factory(factory, None)]
        else:
            qualified = [_qualified(choice, default) for choice in choices]
            usable = [choice for choice in qualified if choice]
            models = [self._build(choice) for choice in usable or default]

        distinct = list(dict.fromkeys(models))
        if not distinct:
            return offline_model(config.persona.role)
        return distinct[0] if len(distinct) == 1 else FallbackModel(distinct)

    def _routed(self, config: AgentConfig, required: Requirements) -> Choice | None:
        """Return what the run's router chooses for an agent, if anything."""
        router = required.get("router", {})
        if isinstance(router, str):
            return self._route(config) if self._route else None
        route = router.get(config.persona.role)
        return self._routes[config.persona.role] if isinstance(route, str) else route

    def _build(self, choice: str | Model) -> Model:
        """Return the model for a spec, which is built only once."""
        if isinstance(choice, Model):
            return choice
        with self._lock, resolving(self._registry.models, choice):
            if choice not in self._built:
                self._built[choice] = self._registry.models.build(choice)
            return self._built[choice]


def _listed(choice: Choice | None) -> list[str | Model]:
    """Return a choice as a list of specs and models, and refuse anything else."""
    if choice is None:
        return []
    choices = choice if isinstance(choice, (list, tuple)) else [choice]
    listed: list[str | Model] = []
    for each in choices:
        if not isinstance(each, (str, Model)):
            raise ConfigurationError(
                f"A model is a spec such as 'openai:MODEL' or an agentcore.Model, not {type(each).__name__}."
            )
        listed.append(each)
    return listed


def _qualified(choice: str | Model, default: Sequence[str | Model]) -> str | Model | None:
    """Give a bare name, such as "gpt-4o", the default's provider. Return None if that is only the mock."""
    if isinstance(choice, Model) or ":" in choice:
        return choice
    if not default or not isinstance(default[0], str):
        return None
    provider, _, _ = default[0].partition(":")
    return None if provider == "mock" else f"{provider}:{choice}"


def _from_factory(factory: _ModelFactory, choice: str | Model | None) -> Model:
    """Have a gateway that is a function make the model for a name, or the default for None."""
    model = choice if isinstance(choice, Model) else factory(choice)
    if not isinstance(model, Model):
        raise ConfigurationError(f"model_gateway must return a Model, not {type(model).__name__}.")
    return model


def _described(choices: Sequence[str | Model]) -> Described:
    """Describe models for a run to store: their specs if all have one, or else a name for the lot."""
    specs = [each for each in choices if isinstance(each, str)]
    return specs if len(specs) == len(choices) else " or ".join(map(_model_name, choices))


def _model_name(choice: str | Model) -> str:
    if isinstance(choice, FallbackModel):
        return " or ".join(map(_model_name, choice.models))
    return choice if isinstance(choice, str) else f"{name_of(choice)}({choice.name})"
