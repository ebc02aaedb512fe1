"""Turns an exception into an error for the client and a line for the log."""

from __future__ import annotations

import logging
import math
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

import agentcore
from agentcore.errors import (
    EmptyInputError,
    GraphRecursionError,
    JournalError,
    ResumeError,
    ThreadBusyError,
    ThreadOwnerError,
    UnstorableValueError,
)
from agentcore.network import describe_for_log
from agentcore.runs import RunnerClosedError, RunNotFoundError

logger = logging.getLogger("agentcore.serve")


class UnsafeRetryError(Exception):
    """Stops a retry that is about to call a tool, when nothing tells whether its first try has."""


_MAY_HAVE_CALLED_TOOLS = (
    "This retry would call a tool, and the server cannot tell whether its first try did. "
    "Check before you send it anew. An agent with a checkpointer can tell."
)
_MODEL_FAILED = (502, "model_failed", "The agent's model failed. The server's log has the cause.")
_AGENT_FAILED = (500, "server_error", "The agent failed. The server's log has the cause.")
_RUN_GOES_ON = "The server is shutting down. A run that it has accepted goes on: rejoin it, or reload."
_DATABASE_IS_AWAY = "The server's database is unavailable. An accepted run goes on once it is back."
# The status, code and message for each kind of exception. The messages are fixed, because an exception's text
# may quote a provider, a path or a key. A provider's 401 is not passed on: the client's token was right.
# None advises sending a request again, since its run may have called tools.
_KINDS: dict[type[Exception], tuple[int, str, str]] = {
    ThreadBusyError: (409, "thread_busy", "The thread is busy with another turn. Wait for its end."),
    ThreadOwnerError: (409, "thread_taken", "That thread is another agent's or user's. Name a new one."),
    ResumeError: (409, "cannot_resume", "That turn or call cannot go on here. Read the thread."),
    UnsafeRetryError: (409, "unsafe_retry", _MAY_HAVE_CALLED_TOOLS),
    RunNotFoundError: (404, "run_not_found", "The thread has no such run. It keeps only its latest ones."),
    agentcore.ToolArgumentsError: (400, "invalid_arguments", "Those arguments do not fit the tool."),
    EmptyInputError: (400, "empty_input", "The thread has nothing to continue. Send an input."),
    GraphRecursionError: (400, "recursion_limit", "The graph took more steps than its recursion_limit."),
    agentcore.UserBudgetError: (429, "insufficient_quota", "You have used up your budget for now."),
    agentcore.BudgetError: (400, "budget_exceeded", "The turn used up its budget. Ask for less at once."),
    agentcore.ContextTooLongError: (400, "context_length_exceeded", "The conversation is too long."),
    agentcore.RefusedError: (400, "content_filter", "The model declined to answer."),
    agentcore.UnsupportedError: (400, "unsupported", "The model cannot take this. Try without attachments."),
    agentcore.RateLimitError: (429, "rate_limit_exceeded", "The model is at its rate limit."),
    agentcore.UnavailableError: (503, "model_unavailable", "The model is unavailable."),
    agentcore.ModelError: _MODEL_FAILED,
    agentcore.OutputError: _MODEL_FAILED,
    RunnerClosedError: (503, "shutting_down", _RUN_GOES_ON),
    JournalError: (503, "database_unavailable", _DATABASE_IS_AWAY),
    UnstorableValueError: _AGENT_FAILED,
    Exception: _AGENT_FAILED,
}


class Failure(Exception):
    """An error whose message is fit for the client. `body` and `response` have it in OpenAI's shape."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        kind = "server_error" if status >= 500 else "invalid_request_error"
        self.body: dict[str, Any] = {
            "error": {"message": message, "type": kind, "param": param, "code": code}
        }
        # OpenAI's clients repeat a request after 409, 429 and 5xx, and that would run its tools again.
        self.headers = {"x-should-retry": "false"}
        if status == 401:
            self.headers["www-authenticate"] = "Bearer"

    def response(self) -> JSONResponse:
        return JSONResponse(self.body, self.status, self.headers)


_EXPECTED = (
    Failure,
    HTTPException,
    RunnerClosedError,
    RunNotFoundError,
    ThreadBusyError,
    agentcore.GuardrailError,
)


def invalid_request(message: str, param: str | None = None) -> Failure:
    """Make the error for a request with a mistake in it. `param` is the path of the field at fault."""
    return Failure(400, "invalid_request", message, param)


def try_again(status: int, code: str, message: str) -> Failure:
    """Make the error for a request that its client may send again, since that repeats nothing."""
    failure = Failure(status, code, message)
    failure.headers["x-should-retry"] = "true"
    return failure


def shutting_down() -> Failure:
    """Make the error for a request that a draining server has not accepted."""
    return try_again(503, "shutting_down", "The server is shutting down. Send the request again.")


def no_such_thread() -> Failure:
    return Failure(404, "thread_not_found", "You have no such thread. A temporary one may have expired.")


def still_running() -> Failure:
    """Make the error for a retry whose first try did not end in time."""
    return try_again(409, "thread_busy", "The first try of this request is still running. Send it again.")


def failure_from(error: Exception, *, is_repeatable: bool = False) -> Failure:
    """Turn an exception into the client's error, and log it if the server or the model is at fault.

    `is_repeatable` says that the request does nothing twice if it is sent again, even once it has a run.
    """
    log_failure(error)
    failure = known_failure(error)
    if is_repeatable and is_outage(error):
        return try_again(failure.status, failure.code, f"{failure.message} The request may be sent again.")
    return failure


def log_failure(error: Exception) -> None:
    """Log an exception if the server or the model is at fault."""
    if not isinstance(error, _EXPECTED):
        logger.warning("A request failed. %s", describe_for_log(error))


def is_outage(error: Exception) -> bool:
    """Whether the server or its database is away for now, which ends no run."""
    if isinstance(error, UnstorableValueError):
        return False
    return isinstance(error, (RunnerClosedError, JournalError))


def known_failure(error: Exception) -> Failure:
    """Turn an exception into the client's error, without logging it. It is for a stored run's."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, agentcore.GuardrailError):  # Its text is the reason that a check gives the user.
        return Failure(400, "content_filter", str(error))
    if isinstance(error, HTTPException):
        failure = Failure(error.status_code, f"http_{error.status_code}", str(error.detail))
        failure.headers.update(error.headers or {})
        return failure
    failure = Failure(*next(_KINDS[kind] for kind in type(error).__mro__ if kind in _KINDS))
    if isinstance(error, agentcore.ModelError) and error.retry_after and math.isfinite(error.retry_after):
        failure.headers["retry-after"] = str(math.ceil(error.retry_after))
    return failure
