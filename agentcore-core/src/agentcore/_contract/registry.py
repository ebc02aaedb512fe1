"""The registry: where plugins put what they offer, and where a spec such as "openai:MODEL" finds it."""

from __future__ import annotations

import posixpath
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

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


class _EntryKey(NamedTuple):
    """Where an entry is in a registry, such as "openai" among the "models"."""

    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.name!r} in {self.kind}"


# Where the project's own adapters are in its repository. None is on PyPI, where a name may be a stranger's.
_ADAPTER_FOLDERS = {
    (kind, name): folder
    for folder, kinds, names in [
        ("agentcore-adapters/anthropic", "models", "anthropic bedrock foundry vertex"),
        ("agentcore-adapters/gemini", "models embedders", "gemini"),
        ("agentcore-adapters/http", "tools", "http https"),
        ("agentcore-adapters/local", "models embedders rerankers", "local"),
        ("agentcore-adapters/mcp", "tools commands", "mcp"),
        ("agentcore-adapters/openai", "models embedders", "openai azure ollama vllm llamacpp openrouter"),
        ("agentcore-adapters/openai", "models embedders", "mistral together"),
        ("agentcore-adapters/openai", "models", "deepseek groq"),
        ("agentcore-adapters/sqlite", "tools", "sqlite sqlite-kv"),
        ("agentcore-adapters/xai", "models", "xai"),
        ("plugins/code", "tools", "code"),
        ("plugins/console", "commands", "console"),
        ("plugins/evals", "commands", "test"),
        ("plugins/evals", "thread_exports", "cases"),
        ("plugins/governance", "commands", "evaluate"),
        ("plugins/kits", "tools", "knowledge"),
        ("plugins/langgraph", "import_hooks", "langgraph"),
        ("plugins/memory", "tools commands", "memory"),
        ("plugins/memory", "tools", "plan results"),
        ("plugins/otel", "observers", "otel"),
        ("plugins/postgres", "checkpointers stores", "postgres postgresql"),
        ("plugins/serve", "commands", "serve"),
        ("plugins/skills", "tools", "skills tool-search"),
        ("plugins/swarm", "commands", "swarm"),
        ("plugins/temporal", "commands", "worker"),
        ("plugins/temporal", "runtimes", "temporal"),
        ("plugins/workspace", "commands", "undo"),
        ("plugins/workspace", "tools", "files shell"),
    ]
    for kind in kinds.split()
    for name in names.split()
}


@dataclass(frozen=True, slots=True, kw_only=True)
class PluginReport:
    """What one installed plugin adds, or why it does not work."""

    distribution: str
    """The name of the package that it was installed from."""
    version: str
    """That package's version."""
    module: str
    """The module that has its hook."""
    prefixes: tuple[str, ...]
    """The names of its entry points."""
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
        """Register an entry, usually a factory. It hides a parent's or a plugin's entry of that name.

        Raises:
            PluginError: The name is empty, has a colon, or was added to this registry before.
        """
        if not name or ":" in name:
            raise PluginError(
                f"{name!r} cannot be a name in {self.name}: a prefix is not empty, and has no colon."
            )
        if self._registry._added.setdefault(_EntryKey(self.name, name), entry) is not entry:
            raise PluginError(f"{name!r} is in this registry's {self.name} already. Choose another name.")

    def get(self, name: str) -> Any | None:
        """Return the entry of that name, or None. If the plugin of that name has it, no other is imported."""
        for layer in self._registry._layers():
            if (entry := layer._find(_EntryKey(self.name, name))) is not None:
                return entry
        return None

    def require(self, name: str) -> Any:
        """Return the entry of that name.

        Raises:
            SpecError: There is none. The message says what to install or to write.
            PluginError: Its plugin is broken, or two plugins claim the name.
        """
        if (entry := self.get(name)) is not None:
            return entry
        for layer in self._registry._layers():
            for plugin, error in layer._broken():
                if name in plugin.prefixes:
                    raise PluginError(
                        f"The plugin for {name!r}, {plugin.distribution}, is broken: {_describe_error(error)}"
                    ) from error
        raise SpecError(self._explain_missing(name))

    def build(self, spec: str, /, **settings: Any) -> T:
        """Build what a spec names.

        Args:
            spec: "prefix:argument". The prefix names the factory, which gets the argument.
            **settings: The factory's keywords. One that is given as text is read as its annotated type.

        Raises:
            SpecError: Nothing is registered under the prefix.
            SettingError: A setting is unknown, missing or unusable.
            PluginError: The prefix's plugin is broken, or two plugins claim it.
        """
        prefix, _, argument = spec.partition(":")
        built = call_factory(self.require(prefix), prefix, argument, settings)
        return cast("T", _as_toolset(built, prefix) if self.name == "tools" else built)

    def package_for(self, name: str) -> str | None:
        """Return which of AgentCore's own packages offers that name, installed or not, or None."""
        folder = _ADAPTER_FOLDERS.get((self.name, name))
        return f"agentcore-{posixpath.basename(folder)}" if folder else None

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def __iter__(self) -> Iterator[str]:
        keys = {key for layer in self._registry._layers() for key in layer._keys()}
        return iter(sorted(name for kind, name in keys if kind == self.name))

    def _explain_missing(self, name: str) -> str:
        """Return the message for a name that is not registered, with the likeliest way out."""
        from difflib import get_close_matches

        if folder := _ADAPTER_FOLDERS.get((self.name, name)):
            dependencies = ["agentcore-adapters/openai"] if name == "xai" else []
            folders = ["agentcore-core", *dependencies, folder]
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
        setting, equals, _ = name.partition("=")
        shown = f"{setting}=..." if equals else name  # A setting's value may be a password.
        return (
            f"{shown!r} is not among the {self.name}. "
            + (f"Did you mean {near}? " if near else "")
            + (f"Installed: {', '.join(installed)}. " if installed else "None is installed. ")
            + "A spec is 'prefix:argument', and plugins add prefixes."
        )


class Registry:
    """The models, tools and other things that specs can name.

    A name is looked for among those added here, and then in the `parent` or else the installed plugins.

    Example:
        registry = Registry(default_registry)
        registry.models.add("polite", lambda: MockModel("Thank you."))
        model = registry.models.build("polite:")
    """

    def __init__(self, parent: Registry | None = None, *, plugins: bool = True) -> None:
        """Make a registry. No plugin is imported until a name is looked for.

        Args:
            parent: A registry on which this one is a layer. What is added here does not change it.
            plugins: Whether a registry without a parent has the installed plugins. If not, it starts empty.
        """
        self._parent = parent
        self._added: dict[_EntryKey, Any] = {}
        self._installed: list[Plugin] | None = None if plugins and parent is None else []
        self._loaded: dict[Plugin, Mapping[_EntryKey, Any] | BaseException] = {}
        self._lock = threading.RLock()  # Reentrant: a plugin's hook may ask for another plugin's entry.

        self.models: Kind[Model] = self.kind("models")
        self.tools: Kind[Toolset] = self.kind("tools")
        self.embedders: Kind[Embedder] = self.kind("embedders")
        self.rerankers = self.kind("rerankers")
        self.loaders = self.kind("loaders")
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
                error = _describe_error(outcome)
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
        """Yield this registry, and then each one beneath it."""
        layer: Registry | None = self
        while layer is not None:
            yield layer
            layer = layer._parent

    def _find(self, key: _EntryKey) -> Any | None:
        """Return this layer's own entry, or its plugins', or None."""
        if key in self._added:
            return self._added[key]
        claims = self._claims(key)
        if len(claims) > 1:
            raise PluginError(_describe_clash(key, claims))
        return next(iter(claims.values()), None)

    def _keys(self) -> Iterator[_EntryKey]:
        yield from self._added
        for plugin in self._plugins():
            yield from self._entries_of(plugin)

    def _claims(self, key: _EntryKey) -> dict[Plugin, Any]:
        """Return the entry that each plugin offers under this key.

        The plugins whose entry point has the name are asked first, and all of them only if those have none.
        So the answer never depends on which plugins happen to be loaded.
        """
        named = [plugin for plugin in self._plugins() if key.name in plugin.prefixes]
        for candidates in (named, self._plugins()):
            offers = {plugin: self._entries_of(plugin) for plugin in candidates}
            claims = {plugin: entries[key] for plugin, entries in offers.items() if key in entries}
            if claims:
                return claims
        return {}

    def _entries_of(self, plugin: Plugin) -> Mapping[_EntryKey, Any]:
        """Load a plugin, and return its entries. A broken one has none."""
        outcome = self._load(plugin)
        return {} if isinstance(outcome, BaseException) else outcome

    def _conflict(self, plugin: Plugin, key: _EntryKey) -> str | None:
        """Return why an entry of the plugin cannot be reached, or None if it can."""
        claims = self._claims(key)
        if plugin not in claims:
            owner = next(iter(claims)).distribution
            return f"Its {key} is ignored, as {owner} has that entry point. Rename it."
        return _describe_clash(key, claims) if len(claims) > 1 else None

    def _broken(self) -> list[tuple[Plugin, BaseException]]:
        """Return each plugin that has failed to load, with what it raised."""
        outcomes = self._loaded.copy()  # Another OS thread may be loading one.
        return [(plugin, error) for plugin, error in outcomes.items() if isinstance(error, BaseException)]

    def _plugins(self) -> list[Plugin]:
        """Return the installed plugins, which are listed at the first call."""
        if self._installed is None:
            from agentcore._contract.plugins import find_plugins

            found = find_plugins()
            with self._lock:
                self._installed = self._installed or found
        return self._installed

    def _load(self, plugin: Plugin) -> Mapping[_EntryKey, Any] | BaseException:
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

    def _collect(self, plugin: object) -> Mapping[_EntryKey, Any]:
        """Run a plugin's hook, and return its entries.

        The hook gets a layer of its own, so that one that fails halfway adds nothing.
        """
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


def _describe_error(error: BaseException) -> str:
    text = " ".join(str(error).split())
    return text if isinstance(error, AgentCoreError) else f"{type(error).__name__}: {text}"


def _describe_clash(key: _EntryKey, claims: Mapping[Plugin, Any]) -> str:
    owners = " and ".join(sorted(plugin.distribution for plugin in claims))
    return f"{key} is claimed by both {owners}. Uninstall one."


default_registry = Registry()
"""The registry that is used where none is given."""
