"""The registry: where plugins put what they offer, and where a spec such as "openai:MODEL" finds it."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from agentcore._contract.errors import AgentCoreError, PluginError, SpecError
from agentcore._contract.settings import call_factory
from agentcore._contract.tools import Tool
from agentcore._contract.toolsets import Toolset

if TYPE_CHECKING:
    from agentcore._contract.embedders import Embedder
    from agentcore._contract.models import Model
    from agentcore._contract.observing import Observer
    from agentcore._contract.plugins import Plugin

T = TypeVar("T")
_Key = tuple[str, str]  # A kind, and a name of that kind.

# Where the project's own adapters are in its repository. None is on PyPI, where a name may be a stranger's.
_ADAPTER_FOLDERS = {
    (kind, name): folder
    for folder, kinds, names in [
        ("agentcore-adapters/gemini", "models embedders", "gemini"),
        ("agentcore-adapters/http", "tools", "http https"),
        ("agentcore-adapters/local", "models embedders", "local"),
        ("agentcore-adapters/mcp", "tools commands", "mcp"),
        ("agentcore-adapters/openai", "models embedders", "openai azure ollama vllm llamacpp openrouter"),
        ("agentcore-adapters/openai", "models", "anthropic deepseek groq"),
        ("agentcore-adapters/sqlite", "tools", "sqlite sqlite-kv"),
        ("agentcore-adapters/xai", "models", "xai"),
        ("plugins/console", "commands", "console"),
        ("plugins/governance", "commands", "evaluate"),
        ("plugins/kits", "tools", "knowledge"),
        ("plugins/otel", "observers", "otel"),
        ("plugins/postgres", "checkpointers stores", "postgres postgresql"),
        ("plugins/serve", "commands", "serve"),
        ("plugins/swarm", "commands", "swarm"),
        ("plugins/temporal", "commands", "worker"),
        ("plugins/temporal", "runtimes", "temporal"),
    ]
    for kind in kinds.split()
    for name in names.split()
}


@dataclass(frozen=True, slots=True, kw_only=True)
class PluginReport:
    """What one installed plugin adds, or why it does not work."""

    distribution: str
    version: str
    module: str
    prefixes: tuple[str, ...]
    provides: Mapping[str, tuple[str, ...]]
    """The names that it registered, by kind."""
    error: str | None
    """Why it failed to load, or which of its names another plugin claims too."""


class Kind(Generic[T]):
    """A registry's entries of one kind, such as its models. It iterates over their names."""

    def __init__(self, _registry: Registry, _name: str) -> None:
        self._registry = _registry
        self.name = _name

    def add(self, name: str, entry: Any) -> None:
        """Register `entry`, usually a factory. It hides a parent's or a plugin's entry of that name."""
        if not name or ":" in name:
            raise PluginError(
                f"{name!r} cannot be a name in {self.name}: a prefix is not empty, and has no colon."
            )
        if self._registry._added.setdefault((self.name, name), entry) is not entry:
            raise PluginError(f"{name!r} is in this registry's {self.name} already. Choose another name.")

    def get(self, name: str) -> Any | None:
        """The entry of that name, or None. Only the plugin of that name is imported, if it has the entry."""
        for layer in self._registry._layers():
            if (entry := layer._find((self.name, name))) is not None:
                return entry
        return None

    def require(self, name: str) -> Any:
        """The entry of that name, or an error that says what to do."""
        if (entry := self.get(name)) is not None:
            return entry
        for layer in self._registry._layers():
            for plugin, error in layer._broken():
                if name in plugin.prefixes:
                    raise PluginError(
                        f"The plugin for {name!r}, {plugin.distribution}, is broken: {_describe(error)}"
                    ) from error
        raise SpecError(self._explain_missing(name))

    def build(self, spec: str, /, **settings: Any) -> T:
        """Build what "prefix:argument" names. A setting given as text is read as its annotated type."""
        prefix, _, argument = spec.partition(":")
        built = call_factory(self.require(prefix), prefix, argument, settings)
        return cast("T", _as_toolset(built, prefix) if self.name == "tools" else built)

    def package_for(self, name: str) -> str | None:
        """Which of AgentCore's own optional packages offers that name, installed or not. None if none."""
        folder = _ADAPTER_FOLDERS.get((self.name, name))
        return folder and f"agentcore-{folder.rpartition('/')[2]}"

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def __iter__(self) -> Iterator[str]:
        keys = {key for layer in self._registry._layers() for key in layer._keys()}
        return iter(sorted(name for kind, name in keys if kind == self.name))

    def _explain_missing(self, name: str) -> str:
        from difflib import get_close_matches

        if folder := _ADAPTER_FOLDERS.get((self.name, name)):
            folders = ["agentcore-core", *(["agentcore-adapters/openai"] if name == "xai" else []), folder]
            return (
                f"{name!r} needs the package {self.package_for(name)}. "
                f"In a checkout of AgentCore, run: pip install ./{' ./'.join(folders)}"
            )
        if self.name == "tools" and name.lower().endswith(".py"):
            return f"Only agentcore chat loads a file. Import the functions of {name}, and pass those."
        if "sqlite" in self and "=" not in name and name.lower().endswith((".db", ".sqlite", ".sqlite3")):
            return f"{name!r} looks like a file. Write 'sqlite:{name}'."
        installed = list(self)
        known = {*installed, *(prefix for kind, prefix in _ADAPTER_FOLDERS if kind == self.name)}
        near = " or ".join(map(repr, get_close_matches(name.strip().lower(), known)))
        shown = f"{name.partition('=')[0]}=..." if "=" in name else name  # Settings may hold a password.
        return (
            f"{shown!r} is not among the {self.name}. "
            + (f"Did you mean {near}? " if near else "")
            + (f"Installed: {', '.join(installed)}. " if installed else "None is installed. ")
            + "A spec is 'prefix:argument', and plugins add prefixes."
        )


class Registry:
    """Models, tools and the rest, by name.

    A name is looked for among those added here, then in the installed plugins or, for a layer, in its
    `parent`. With `plugins=False`, a registry without a parent starts empty.
    """

    def __init__(self, parent: Registry | None = None, *, plugins: bool = True) -> None:
        self._parent = parent
        self._added: dict[_Key, Any] = {}
        self._installed: list[Plugin] | None = None if plugins and parent is None else []
        self._loaded: dict[Plugin, Mapping[_Key, Any] | BaseException] = {}
        self._lock = threading.RLock()  # Reentrant: a plugin's hook may ask for another plugin's entry.

        self.models: Kind[Model] = self.kind("models")
        self.tools: Kind[Toolset] = self.kind("tools")
        self.embedders: Kind[Embedder] = self.kind("embedders")
        self.prompts = self.kind("prompts")
        self.checkpointers = self.kind("checkpointers")
        self.stores = self.kind("stores")
        self.runtimes = self.kind("runtimes")
        self.observers: Kind[Observer] = self.kind("observers")
        self.commands = self.kind("commands")

    def kind(self, name: str) -> Kind[Any]:
        """The entries of any kind, including one that a plugin makes up."""
        return Kind(self, name)

    def add_plugin(self, plugin: object) -> None:
        """Add what a module or object with a `register` hook offers, without installing it."""
        for (kind, name), entry in self._collect(plugin).items():
            self.kind(kind).add(name, entry)

    def plugins(self) -> list[PluginReport]:
        """Load every installed plugin, and report on each."""
        if self._parent is not None:
            return self._parent.plugins()
        outcomes = [(plugin, self._load(plugin)) for plugin in self._plugins()]
        reports = []
        for plugin, outcome in outcomes:
            provides: dict[str, tuple[str, ...]] = {}
            if isinstance(outcome, BaseException):
                error = _describe(outcome)
            else:
                for kind, name in outcome:
                    provides[kind] = (*provides.get(kind, ()), name)
                error = " ".join(filter(None, (self._conflict(plugin, key) for key in outcome)))
            reports.append(
                PluginReport(
                    distribution=plugin.distribution,
                    version=plugin.version,
                    module=plugin.module,
                    prefixes=plugin.prefixes,
                    provides=provides,
                    error=error or None,
                )
            )
        return reports

    def _layers(self) -> Iterator[Registry]:
        layer: Registry | None = self
        while layer is not None:
            yield layer
            layer = layer._parent

    def _find(self, key: _Key) -> Any | None:
        if key in self._added:
            return self._added[key]
        claims = self._claims(key)
        if len(claims) > 1:
            raise PluginError(_clash(key, claims))
        return next(iter(claims.values()), None)

    def _keys(self) -> Iterator[_Key]:
        yield from self._added
        for plugin in self._plugins():
            if not isinstance(outcome := self._load(plugin), BaseException):
                yield from outcome

    def _claims(self, key: _Key) -> dict[Plugin, Any]:
        """Those of the plugins whose entry point has the name, or else of all: never of just the loaded."""
        for candidates in ([p for p in self._plugins() if key[1] in p.prefixes], self._plugins()):
            outcomes = {plugin: self._load(plugin) for plugin in candidates}
            claims = {p: o[key] for p, o in outcomes.items() if not isinstance(o, BaseException) and key in o}
            if claims:
                return claims
        return {}

    def _conflict(self, plugin: Plugin, key: _Key) -> str | None:
        """Why an entry of the plugin cannot be reached, if it cannot."""
        claims = self._claims(key)
        if plugin not in claims:
            owner = next(iter(claims)).distribution
            return f"Its {key[1]!r} in {key[0]} is ignored, as {owner} has that entry point. Rename it."
        return _clash(key, claims) if len(claims) > 1 else None

    def _broken(self) -> list[tuple[Plugin, BaseException]]:
        return [
            (p, outcome) for p, outcome in self._loaded.copy().items() if isinstance(outcome, BaseException)
        ]

    def _plugins(self) -> list[Plugin]:
        if self._installed is None:
            from agentcore._contract.plugins import find_plugins

            found = find_plugins()
            with self._lock:
                self._installed = self._installed or found
        return self._installed

    def _load(self, plugin: Plugin) -> Mapping[_Key, Any] | BaseException:
        """Import a plugin and run its hook, once. Returns its entries, or what it raised."""
        with self._lock:
            if plugin not in self._loaded:
                self._loaded[plugin] = {}  # While it loads, it has nothing to offer itself.
                try:
                    self._loaded[plugin] = self._collect(plugin.load())
                except (Exception, SystemExit) as error:
                    self._loaded[plugin] = error
                except BaseException:
                    del self._loaded[plugin]  # Ctrl-C is not the plugin's fault.
                    raise
            return self._loaded[plugin]

    def _collect(self, plugin: object) -> Mapping[_Key, Any]:
        """Run a hook on a layer of its own, so that one that fails halfway adds nothing."""
        from agentcore._contract.plugins import call_register

        layer = Registry(self)
        call_register(plugin, layer)
        return layer._added


def _as_toolset(built: object, prefix: str) -> Toolset:
    if isinstance(built, Toolset):
        return built
    if isinstance(built, Tool):
        return Toolset([built])
    if isinstance(built, Iterable) and not isinstance(built, str | Mapping):
        return Toolset(built)
    raise PluginError(
        f"The factory of {prefix!r} returned {type(built).__name__}. Return a Toolset, or a list of tools."
    )


def _describe(error: BaseException) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, AgentCoreError) else f"{type(error).__name__}: {text}"


def _clash(key: _Key, claims: Mapping[Plugin, Any]) -> str:
    owners = " and ".join(sorted(plugin.distribution for plugin in claims))
    return f"{key[1]!r} in {key[0]} is claimed by both {owners}. Uninstall one."


default_registry = Registry()
"""The registry that is used where none is given."""
