"""The step in which a tool is called. pipeline.py has its order, and approval_gate.py checks approvals."""
