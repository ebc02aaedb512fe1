"""`python -m agentcore_governance` is `agentcore governance`, for a server that lacks agentcore-cli."""

import sys

from agentcore import AgentCoreError

from ._commands import run_governance

try:
    sys.exit(run_governance(sys.argv[1:]))
except AgentCoreError as error:
    sys.exit(f"error: {error}")
except KeyboardInterrupt:
    sys.exit(130)
