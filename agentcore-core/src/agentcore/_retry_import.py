"""Guards langchain-core's retries as soon as a program imports them. See _runtime/chain_retries.py.

A graph's first call would be too late, since that may be inside a try.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # `import agentcore` loads this module, and does not load `typing`.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_MODULE = "langchain_core.runnables.retry"


def guard_chain_retries() -> None:
    """Guard them now if they are imported, and otherwise when they are."""
    if module := sys.modules.get(_MODULE):
        _guard(module)
    else:
        sys.meta_path.insert(0, _Finder())


def _guard(module: ModuleType) -> None:
    from agentcore._runtime.chain_retries import guard

    guard(module.RunnableRetry)


class _Finder:
    """Lets the other finders find the module, and guards it once it has run."""

    _is_searching = False

    def find_spec(self, name: str, *where: Any, **keywords: Any) -> ModuleSpec | None:
        if name != _MODULE or self._is_searching:
            return None
        from importlib.util import find_spec

        self._is_searching = True  # The search comes back here, also through another library's hook.
        try:
            spec = find_spec(name)
        finally:
            self._is_searching = False
        if spec:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """The module's own loader, with one more step."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _guard(module)
