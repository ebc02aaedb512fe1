"""The mock model, for a run that has no other."""

from __future__ import annotations

from agentcore import FallbackModel, Model, ModelRequest
from agentcore.testing import MockModel

_PLANNING = {
    "classifier": {"kind": "analysis", "difficulty": "simple"},
    "architect": {
        "specialists": [{"role": "analyst", "goal": "Work out the facts.", "stage": 1, "tools": []}],
        "lead": {"role": "lead", "goal": "Write the answer.", "tools": []},
    },
}


def offline_model(role: str) -> Model:
    """Return a mock with a fixed answer. The plain mock would echo all that earlier agents said."""

    def reply(request: ModelRequest) -> object:
        if request.output_schema and role in _PLANNING:
            return _PLANNING[role]
        return f"This is a mock answer of the {role}. Set KORCH_MODEL to use a real model."

    return MockModel(reply)


def is_mock(model: Model) -> bool:
    """Return whether the model, or any of its fallbacks, is a mock."""
    return any(map(is_mock, model.models)) if isinstance(model, FallbackModel) else model.provider == "mock"
