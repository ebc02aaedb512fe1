"""A server built on the SDK, with questions, resources and prompts. It notes what it does in `deeds.txt`."""

import os
from typing import Annotated

from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, Image, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.prompts.base import AssistantMessage, UserMessage
from mcp.server.request_state import RequestStateSecurity
from pydantic import BaseModel, Field

READS = types.ToolAnnotations(read_only_hint=True)
PNG = b"\x89PNG\r\n\x1a\n"
RECEIPT = {"type": "object", "properties": {"email": {"type": "string"}}, "required": ["email"]}


class Seats(BaseModel):
    count: int = Field(ge=1)
    aisle: bool = False


def note(deed):
    with open("deeds.txt", "a") as deeds:
        deeds.write(f"{deed}\n")


def ask_seats() -> Elicit[Seats]:
    return Elicit("How many seats?", Seats)


def asking(state, **questions):
    requests = {key: types.ElicitRequest(params=params) for key, params in questions.items()}
    return types.InputRequiredResult(input_requests=requests or None, request_state=state)


def box_office(key=None, **settings):
    """Without a key, the server forgets its open calls when it stops, as the SDK's do by default."""
    security = RequestStateSecurity(keys=[key]) if key else None
    server = MCPServer("box office", log_level="CRITICAL", request_state_security=security, **settings)

    @server.tool()
    def book(show: str, seats: Annotated[Seats, Resolve(ask_seats)]) -> str:
        note(f"booked {seats.count}")
        return f"Booked {seats.count} for {show}{' on the aisle' * seats.aisle}."

    @server.tool(annotations=READS)
    def quote(seats: Annotated[Seats, Resolve(ask_seats)]) -> int:
        return 20 * seats.count

    @server.tool()
    def pay(context: Context) -> str | types.InputRequiredResult:
        """It acts before it asks, so a second first request would charge twice."""
        if context.request_state is None:
            note("charged")
            form = types.ElicitRequestFormParams(message="Where to?", requested_schema=RECEIPT)
            return asking("charged", receipt=form)
        answer = context.input_responses["receipt"]
        note(f"receipt {answer.action}")
        return f"Paid. Receipt: {answer.content['email'] if answer.content else answer.action}."

    @server.tool()
    def join(context: Context, link: str = "https://club.example/terms") -> str | types.InputRequiredResult:
        """It asks two questions at once, then tells the client to come back, and then asks one more."""
        note(context.request_state)
        sure = types.ElicitRequestFormParams(message="Sure?", requested_schema={**RECEIPT, "properties": {}})
        match context.request_state:
            case None:
                return asking(
                    "first", terms=types.ElicitRequestURLParams(message="Read.", url=link), sure=sure
                )
            case "first":
                return asking("waiting")
            case "waiting":
                return asking("last", sure=sure)
        return f"Joined: {context.input_responses['sure'].action}."

    @server.tool()
    def subscribe(context: Context) -> str | types.InputRequiredResult:
        """Its pattern takes a backtracking matcher exponential time."""
        if context.request_state:
            return "Subscribed."
        email = {"type": "string", "pattern": r"^([a-z]+\.?)+@example\.com$"}
        form = {**RECEIPT, "properties": {"email": email}}
        return asking("asked", address=types.ElicitRequestFormParams(message="Where?", requested_schema=form))

    @server.tool()
    def tip() -> str:
        note("tipped")
        return "Tipped."

    @server.tool()
    async def haggle(context: Context) -> str:
        """It asks in mid-call, as older servers do."""
        if context.client_capabilities.elicitation is None:
            note("not invited")
        return (await context.elicit("How many seats?", Seats)).action

    @server.tool(annotations=READS)
    def whoami(context: Context, fail: bool = False) -> dict[str, str]:
        names = ("authorization", "x-tenant", "mcp-session-id", "cookie")
        seen = {name: context.headers.get(name, "") for name in names}
        if fail:
            raise ToolError(f"Refused {seen}")
        return {**seen, "token_ends": seen["authorization"][-3:]}

    @server.resource("office://hours", description="When we are open.")
    def hours() -> str:
        return "From ten to six."

    @server.resource("office://plans/{hall}", mime_type="image/png")
    def plan(hall: str) -> bytes:
        return PNG + hall.encode()

    @server.prompt()
    def review(show: str, stars: int = 3):
        """Ask for a review."""
        poster = Image(data=PNG, format="png").to_image_content()
        return [
            AssistantMessage("Which show?"),
            UserMessage(f"Give {show} {stars} stars."),
            UserMessage(poster),
        ]

    return server


if __name__ == "__main__":
    box_office(os.environ.get("STATE_KEY")).run()
