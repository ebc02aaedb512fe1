"""Lets `python -m agentcore_cli` stand in for the command."""

from agentcore_cli import main

raise SystemExit(main())
