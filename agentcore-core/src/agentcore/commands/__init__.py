"""What a plugin's command needs, so that it reads its arguments and prints as the built-in ones do.

It is cheap to import, since `agentcore --help` imports every command. A server adds `agentcore.asgi`.
"""

from agentcore.commands._database import checkpointer_spec
from agentcore.commands._loading import load
from agentcore.commands._text import key_value, printable

__all__ = ["checkpointer_spec", "key_value", "load", "printable"]
