"""A mock model for anyone's tests, and conformance suites for the authors of plugins.

Each name is imported when it is first used. Only the suites need pytest.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentcore._agent.rehearsal import rehearse
    from agentcore.testing._checkpointers import CheckpointerSuite
    from agentcore.testing._mock import Delay, MockModel
    from agentcore.testing._models import ModelSuite
    from agentcore.testing._server import MockServer
    from agentcore.testing._toolsets import ToolsetSuite

__all__ = ["CheckpointerSuite", "Delay", "MockModel", "MockServer", "ModelSuite", "ToolsetSuite", "rehearse"]

_MODULE_OF = {
    "CheckpointerSuite": "testing._checkpointers",
    "Delay": "testing._mock",
    "MockModel": "testing._mock",
    "MockServer": "testing._server",
    "ModelSuite": "testing._models",
    "ToolsetSuite": "testing._toolsets",
    "rehearse": "_agent.rehearsal",
}


def _load(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = f"agentcore.{_MODULE_OF[name]}"
    if name.endswith("Suite"):
        if find_spec("pytest") is None:
            raise ModuleNotFoundError(f"{name} needs pytest. Run: pip install pytest", name="pytest")
        import pytest

        pytest.register_assert_rewrite(module)  # So that a failure shows the values.
    value = globals()[name] = getattr(import_module(module), name)
    return value


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = _load
