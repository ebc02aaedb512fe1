"""A shop's support desk: an agent, a customer's page and a reviewer's, in one process with one SQLite file.

python app.py                # on a scripted model, with no key
python app.py openai:MODEL
"""

import argparse
import logging
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, Any

from scripted_model import scripted_model
from shop import Shop
from sign_in import DemoSignIn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from agentcore import ChatAgent, FromContext, Model, Notice, ToolContext, asgi, tool
from agentcore.checkpoint.sqlite import SqliteSaver
from agentcore.runs import RunLimitError, Runner
from agentcore_serve import create_app

PROMPT = (
    "You help the customers of a tea shop. Look an order up before you speak of it. "
    "Refund only when the customer asks for it. Write plain text."
)

Customer = Annotated[str, FromContext("customer")]
"""Whose thread it is. The model neither sees nor sets this parameter."""

log = logging.getLogger("support_desk")


def make_agent(model: str | Model, shop: Shop, saver: SqliteSaver, follow_up_seconds: float) -> ChatAgent:
    def my_orders(customer: Customer) -> list[dict[str, Any]]:
        """List the customer's orders."""
        return shop.orders(customer)

    @tool(approve=True, once_per="order_id")
    def refund(order_id: int, reason: str, customer: Customer, call: ToolContext[Any]) -> str:
        """Pay an order back in full. Give the customer's reason, for the reviewer."""
        log.info("Refunding order %d for %s", order_id, customer)
        cents = shop.pay_back(order_id, customer, reason)
        follow_up = Notice(f"Ask whether the refund of order {order_id} has arrived.")
        # A refund that is paid must not be reported as failed because the thread's queue is full.
        with suppress(RunLimitError), Runner(agent, serve=False) as runner:
            runner.start(follow_up, thread=call.thread, delay=follow_up_seconds, may_approve=False)
        return f"Refunded ${cents / 100:.2f} for order {order_id}."

    agent = ChatAgent(
        model,
        name="support",
        prompt=PROMPT,
        tools=[my_orders, refund],
        checkpointer=saver,
        # With this, a reviewer, a timer or a restarted server goes on as the thread's customer.
        context_for=lambda user: {"customer": user},
    )
    return agent


def serve(agent: ChatAgent, shop: Shop, sign_in: DemoSignIn, port: int) -> None:
    def account(request: Request) -> Response:
        caller = sign_in.identify(request)
        if caller is None:
            return JSONResponse({"error": {"message": "You are not signed in."}}, 401)
        orders = shop.orders(None if caller.is_reviewer else caller.user)
        return JSONResponse({"name": caller.user, "orders": orders})

    api = create_app(agent, identify=sign_in.identify)
    pages = StaticFiles(directory=Path(__file__).with_name("pages"), html=True)
    routes = [Route("/account", account), Mount("/agent", api), Mount("/", pages)]
    site = Starlette(routes=routes, lifespan=api.lifespan)
    asgi.run(site, "127.0.0.1", port, ready=sign_in.print_links, drain=api.drain)


def main() -> None:
    parser = argparse.ArgumentParser(description="A shop's support desk.")
    parser.add_argument("model", nargs="?", help="a spec such as openai:MODEL (default: a scripted model)")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--db", type=Path, default=Path("support_desk.db"))
    parser.add_argument("--follow-up", type=float, default=20, metavar="SECONDS", help="after a refund")
    flags = parser.parse_args()
    if not flags.follow_up >= 0:
        parser.error("--follow-up takes seconds, from 0 up")
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)

    shop = Shop(flags.db)
    with (
        closing(shop.connect()) as connection,
        SqliteSaver(connection) as saver,  # Given a connection, it shares the file with the shop's tables.
        make_agent(flags.model or scripted_model(), shop, saver, flags.follow_up) as agent,
        suppress(KeyboardInterrupt),
    ):
        serve(agent, shop, DemoSignIn(shop), flags.port)


if __name__ == "__main__":
    main()
