"""Takes one call to its end, through the rounds in which its server has questions.

A server that needs input answers with its questions and a state, and is sent the call again with the state
and the answers. A paused tool starts again from its top. So each round is an effect: after a pause, the
rounds so far come from the journal, and only the next one is sent, if it is for the same user.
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
from agentcore.errors import ResumeError
from agentcore.runtime import Runtime, get_runtime

from ._connection import Connection
from ._elicitation import Elicitation, ask
from ._rounds import Asked, Finished, Forgotten, Outcome, Round

_POLL_SECONDS = 0.25
_MAX_POLLS = 480
_START_AGAIN = (
    "The server can no longer continue this call, as after a restart or a long wait. Start the call again, "
    "with the same answers? Whatever it did before its question may then happen twice."
)
_STANDS = "What the call had done before its question stands."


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
        self._caller = connection.endpoint.caller(context)
        self._runtime = _runtime_that_can_pause(context)
        self._given: list[tuple[Elicitation, dict[str, Any]]] = []
        """The answers since the call was last started."""
        self._reusable: list[tuple[Elicitation, dict[str, Any]]] = []
        """The answers from before that, each of which serves once more if its question returns."""

    async def run(self) -> Any:
        """Return the call's result. It pauses the run for each question.

        Raises:
            ResumeError: An answer does not fit, or the call was begun for another user. It still waits.
        """
        answers = _Answers()
        while True:
            match await self._next_outcome(answers):
                case Finished(result):
                    return result
                case Asked() as asked:
                    answers = self._answer(asked)
                case Forgotten(confirmation):
                    self._start_again(confirmation, answers)
                    answers = _Answers()

    async def _next_outcome(self, answers: _Answers) -> Outcome:
        """Return how the next round ended: from the journal if that has it, and else from the server."""
        if self._runtime is None:
            return await self._send_round(answers)
        sent: Outcome | None = None

        async def send() -> Round:
            nonlocal sent
            sent = await self._send_round(answers)
            # What can be fetched again is not stored twice. The rest must outlast its tool's next question.
            if isinstance(sent, Finished) and self._is_safe:
                return Round()
            return Round.of(sent, self._caller.digest())

        while True:
            # The tool's own effect is what guards against a repeat. A second guard would be asked about too.
            record = await self._runtime.aeffect("mcp", send, safe_to_repeat=True)
            if outcome := sent or self._recall(record):
                return outcome

    def _recall(self, record: Round) -> Outcome | None:
        """Read an earlier run's round. Raises ResumeError if it left the call open for someone else."""
        outcome = record.outcome()
        if isinstance(outcome, Asked | Forgotten) and not self._caller.matches(record.caller):
            raise ResumeError(
                f"The call to {self._name} was begun for another user or with another key, so it still "
                "waits. Answer with the context that it was made with. If keys rotate, give mcp_tools a "
                "user=FromContext(...)."
            )
        return outcome

    async def _send_round(self, answers: _Answers) -> Outcome:
        """Send the call with these answers, and return how that ended."""
        reply = await self._send_until_ready(answers)
        if reply is None:
            return Forgotten(None if self._is_safe else self._question(_START_AGAIN))
        if isinstance(reply, types.InputRequiredResult):
            questions = {key: self._read_question(each) for key, each in (reply.input_requests or {}).items()}
            return Asked(questions, reply.request_state)
        return Finished(self._read(reply))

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

    def _answer(self, asked: Asked) -> _Answers:
        """Get an answer to each of a round's questions, one after the other."""
        responses = {}
        are_new = False
        for key, question in asked.questions.items():
            response = self._earlier_answer(question)
            if response is None:
                response = ask(question)
                are_new = True
            self._given.append((question, response))
            responses[key] = response
        return _Answers(responses, asked.state, are_new)

    def _earlier_answer(self, question: Elicitation) -> dict[str, Any] | None:
        for index, (asked, response) in enumerate(self._reusable):
            if replace(asked, server=question.server) == question:  # A restarted server may have moved.
                del self._reusable[index]
                return response
        return None

    def _start_again(self, confirmation: Elicitation | None, answers: _Answers) -> None:
        """Prepare to send a forgotten call anew, or raise ToolError if the user does not want that."""
        is_wanted = any(each["action"] == "accept" for each in answers.responses.values())
        if is_wanted and confirmation:
            is_wanted = ask(confirmation)["action"] == "accept"
        if not is_wanted:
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
