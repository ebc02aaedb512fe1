"""A team that looks an order up, and refunds it once a person agrees.

    export KORCH_MODEL=openai:MODEL
    python examples/refund_swarm.py

Leave at the question, and the run waits in refunds.db. Start the program again to be asked again.
"""

from agentcore import tool
from agentcore_swarm import Agent, RunResult, Swarm, ValidationError

RUN = "order-17"


@tool(safe_to_repeat=True)
def look_up(order: int) -> str:
    """Give an order's amount and state."""
    return f"Order {order}: 95.00, returned unopened."


@tool(approve=True)
def refund(order: int, amount: float) -> str:
    """Pay an order back."""
    return f"Refunded {amount:.2f} for order {order}."


swarm = (
    Swarm("Refund order 17 if it was returned", connectors=[look_up, refund], repository="sqlite:refunds.db")
    .add(Agent("clerk", role="clerk", goal="Find the order's facts.", tools=("look_up",)))
    .add(Agent("cashier", role="cashier", goal="Pay what is due.", tools=("refund",), hitl_threshold=0.9))
    .edges([("clerk", "cashier")])
    .on("agent_finished", lambda event: print(f"{event.data['agent_id']} has finished."))
)


def start_or_find() -> RunResult:
    """Return the run that an earlier start of the program left, or else start it."""
    try:
        return swarm.result(RUN)
    except ValidationError:  # There is no such run yet.
        return swarm.run(run_id=RUN)


if __name__ == "__main__":
    with swarm:
        result = start_or_find()
        while result.pending:
            call = result.pending[0]
            agrees = input(f"Allow {call.name}({dict(call.args)})? [y/N] ").strip().lower() == "y"
            result = swarm.resume(RUN, call.approved() if agrees else call.rejected())
        print(f"{result.status}: {result.final_answer or result.reason}")
