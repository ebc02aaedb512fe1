"""Takes one call to its end, through the rounds in which its server has questions.

A server that needs input answers with its questions and a state, and is sent the call again with the state
and the answers. A paused tool starts again from its top. So each round is an effect: after a pause, the
rounds so far come from the journal, and only the next one is sent.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from mcp import Client, types
from mcp.shared.exceptions import MCPError

from agentcore import OutcomeUnknownError, ToolContext, ToolError
from agentcore.runtime import Runtime, get_runtime

from ._connection import Connection
from ._elicitation import Elicitation, ask

_POLL_SECONDS = 0.25
_MAX_POLLS = 480
_START_AGAIN = (
    "The server can no longer continue this call, as after a restart or a long wait. Start the call again, "
    "with the same answers? Whatever it did before its question may then happen twice."
)
_STANDS = "What the call had done before its question stands."


@dataclass(frozen=True, slots=True, kw_only=True)
class Round:
    """What the journal keeps of one request of a call."""

    questions: dict[str, Elicitation] = field(default_factory=dict)
    state: str | None = None
    """The server's note to itself, which goes back with the answers."""
    is_forgotten: bool = False
    """The server has refused its own state. The one question, if any, is whether to start again."""
    result: tuple[Any] | None = None
    """The call's result, if it has ended."""
    format: int = 1


@dataclass(frozen=True, slots=True)
class _Answers:
    """What continues a call. An empty one starts it."""

    responses: dict[str, Any] = field(default_factory=dict)
    state: str | None = None
    are_new: bool = False
    """Whether a person has just given one, so that the state may have aged meanwhile."""


class Call:
    """One use of a server's tool, resource or prompt."""

    def __init__(
        self,
        connection: Connection,
        name: str,
        context: ToolContext[Any],
        *,
        request: Callable[..., Awaitable[Any]],
        read: Callable[[Any], Any],
        is_safe: bool,
    ) -> None:
        """`request` takes the SDK's client and its keywords for answers. `read` decodes the last result."""
        self._connection = connection
        self._name = name
        self._request = request
        self._read = read
        self._is_safe = is_safe
        self._credentials = connection.endpoint.credentials(context)
        self._runtime = _runtime_that_can_pause(context)
        self._result: tuple[Any] | None = None
        self._given: list[tuple[Elicitation, dict[str, Any]]] = []
        """The answers since the call was last started."""
        self._reusable: list[tuple[Elicitation, dict[str, Any]]] = []
        """The answers from before that, each of which serves once more if its question returns."""

    async def run(self) -> Any:
        """Return the call's result. It pauses the run for each question."""
        answers = _Answers()
        while True:
            reply = await self._recorded_round(answers)
            if result := self._result or reply.result:
                return result[0]
            if reply.is_forgotten:
                self._start_again(reply, answers)
                answers = _Answers()
            elif reply.questions:
                answers = self._answer(reply)

    async def _recorded_round(self, answers: _Answers) -> Round:
        if self._runtime is None:
            return await self._round(answers)
        # The tool's own effect is what guards against a repeat. A second guard would be asked about twice.
        return await self._runtime.aeffect("mcp", partial(self._round, answers), safe_to_repeat=True)

    async def _round(self, answers: _Answers) -> Round:
        """Send the call with these answers, and return what to record."""
        reply = await self._send_until_ready(answers)
        if reply is None:
            confirmation = {"again": self._question(_START_AGAIN)}
            return Round(is_forgotten=True, questions={} if self._is_safe else confirmation)
        if isinstance(reply, types.InputRequiredResult):
            questions = {key: self._read_question(each) for key, each in (reply.input_requests or {}).items()}
            return Round(questions=questions, state=reply.request_state)
        self._result = (self._read(reply),)
        # What can be fetched again is not stored twice. The rest must outlast a later question in its tool.
        return Round(result=None if self._is_safe else self._result)

    async def _send_until_ready(self, answers: _Answers) -> Any:
        """Send the call, and again for as long as the server only tells it to come back."""
        for polls in range(_MAX_POLLS):
            request = partial(self._continue, answers)
            try:
                reply = await self._connection.send(
                    self._name, request, self._credentials, takes_questions=self._runtime is not None
                )
            except OutcomeUnknownError:
                raise
            except ToolError as error:
                if polls:
                    raise OutcomeUnknownError(f"{error} It had begun, and may have run.") from None
                if answers.responses:
                    raise ToolError(f"{error} {_STANDS}") from None
                raise
            if not isinstance(reply, types.InputRequiredResult) or reply.input_requests:
                return reply
            answers = _Answers(state=reply.request_state)
            await asyncio.sleep(_POLL_SECONDS)
        raise OutcomeUnknownError(f"The MCP server did not finish {self._name}. It may still do so.")

    async def _continue(self, answers: _Answers, client: Client) -> Any:
        """Make the request. Returns None if the server cannot go on from where it has asked."""
        if answers.responses and client.session.discover_result is None:
            return None  # It now speaks the older protocol, and would take this for a new call.
        responses = {key: types.ElicitResult(**each) for key, each in answers.responses.items()}
        try:
            return await self._request(
                client,
                input_responses=responses or None,
                request_state=answers.state,
                allow_input_required=True,
            )
        except MCPError as error:
            if error.code == types.INVALID_PARAMS and answers.state is not None and answers.are_new:
                return None
            raise

    def _read_question(self, request: types.InputRequest) -> Elicitation:
        failed = f"{self._name} did not finish, because its MCP server asked"
        if not isinstance(request, types.ElicitRequest):
            raise ToolError(f"{failed} for {request.method}, which is not supported.")
        asked = request.params
        if self._runtime is None:
            raise ToolError(f"{failed} a question, and only a run with a thread can pause: {asked.message}")
        question = self._question(asked.message)
        if isinstance(asked, types.ElicitRequestFormParams):
            has_fields = bool(asked.requested_schema.get("properties"))
            return replace(question, form=asked.requested_schema if has_fields else None)
        if not asked.url.lower().startswith(("https://", "http://")):
            raise ToolError(f"{failed} the user to open a link that is no web page.")
        return replace(question, url=asked.url)

    def _question(self, message: str) -> Elicitation:
        return Elicitation(server=self._connection.endpoint.label, tool=self._name, message=message)

    def _answer(self, reply: Round) -> _Answers:
        """Get an answer to each of a round's questions, one after the other."""
        responses = {}
        are_new = False
        for key, question in reply.questions.items():
            response = self._earlier_answer(question)
            if response is None:
                response = ask(question)
                are_new = True
            self._given.append((question, response))
            responses[key] = response
        return _Answers(responses, reply.state, are_new)

    def _earlier_answer(self, question: Elicitation) -> dict[str, Any] | None:
        for index, (asked, response) in enumerate(self._reusable):
            if replace(asked, server=question.server) == question:  # A restarted server may have moved.
                del self._reusable[index]
                return response
        return None

    def _start_again(self, reply: Round, answers: _Answers) -> None:
        """Prepare to send a forgotten call anew, or raise ToolError if the user does not want that."""
        is_wanted = any(each["action"] == "accept" for each in answers.responses.values())
        if not (is_wanted and all(ask(each)["action"] == "accept" for each in reply.questions.values())):
            raise ToolError(f"The user has chosen not to go on with {self._name}. {_STANDS}")
        self._reusable = self._given
        self._given = []


def _runtime_that_can_pause(context: ToolContext[Any]) -> Runtime[Any] | None:
    """Return the running node's runtime, if the call is that of a run with a thread."""
    if context.thread is None:
        return None
    try:
        return get_runtime()
    except RuntimeError:  # The context was made by hand.
        return None
