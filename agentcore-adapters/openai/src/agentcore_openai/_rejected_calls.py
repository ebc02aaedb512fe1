"""Groq checks a model's calls itself, and sends an error in place of a bad one.

The call is taken out of that error, so that the model is told what was wrong and can try again.
"""

from __future__ import annotations

import json
import os
import re
from dataclasses import replace

from agentcore import ModelError, ModelRequest, ToolCall

_NAME_IN_TEXT = re.compile(r"""(?:<function=|"name":\s*"|parameters for tool |call tool ')([\w.-]+)""")


class RejectedCall(ModelError):
    """The provider has refused the model's own output. It never leaves the adapter."""

    def __init__(self, message: str, generation: str) -> None:
        super().__init__(message)
        self.generation = generation
        """What the model wrote."""

    def as_call(self, request: ModelRequest) -> ToolCall:
        """The call that the model tried to make. It can run only if it is whole and fits its tool.

        Raises:
            ModelError: It made none, or none that the request allows. Another try may go better.
        """
        call = self._read()
        allowed = (None, "auto", "required", call.name)
        if not (call.name and request.tools and request.tool_choice in allowed):
            raise ModelError(str(self), retryable=True) from None
        return replace(call, id=f"call_{os.urandom(12).hex()}")

    def _read(self) -> ToolCall:
        try:
            written = json.loads(self.generation)
        except (ValueError, RecursionError):
            written = None
        match written:
            case {"name": str(name), "arguments": arguments}:
                text = arguments if isinstance(arguments, str) else json.dumps(arguments)
                return ToolCall.from_json(text, id="", name=name)
        named = _NAME_IN_TEXT.search(self.generation) or _NAME_IN_TEXT.search(str(self))
        return ToolCall(id="", name=named[1] if named else "", invalid_args=self.generation or str(self))
