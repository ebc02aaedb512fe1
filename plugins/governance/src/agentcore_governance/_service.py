"""The HTTP service: `POST /v1/TENANT/PROCEDURE` for each method of the client."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from agentcore import OutcomeUnknownError, SettingError

from ._client import PROCEDURES
from ._credentials import Credentials
from ._errors import LATE_REPLAY, GovernanceError
from ._procedures.procedure import Procedure, check_size, invalid
from ._records import Record
from ._storage.database import GovernanceDatabase
from ._transports.local import LocalTransport

_STATUSES = {
    "UNAUTHENTICATED": 401,
    "FORBIDDEN": 403,
    "NOT_FOUND": 404,
    LATE_REPLAY: 410,
    "TOO_LARGE": 413,
    "INVALID": 422,
    "INVALID_INPUT": 422,
    "RESPONSE_LOST": 502,
    "DATABASE": 503,
}
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


class Problem(Record):
    """Why a call was refused: a code for programs, and a message for people."""

    code: str
    message: str


class Refusal(Record):
    """The body of an error's response."""

    error: Problem


def build_app(database: GovernanceDatabase) -> FastAPI:
    """Build the app, with a route for each procedure and one shape for all errors."""
    # FastAPI's pages for reading the API need a CDN.
    app = FastAPI(title="AgentCore governance", version="1", docs_url=None, redoc_url=None)
    for name, procedure in PROCEDURES.items():
        app.post(
            f"/v1/{{tenant}}/{name}",
            name=name,
            operation_id=name,
            description=f"{procedure.summary} Roles: {', '.join(procedure.roles) or 'any'}.",
            response_model=procedure.result_type,
            responses={"4XX": {"model": Refusal}},
        )(_endpoint(database, procedure))

    @app.exception_handler(GovernanceError)
    async def refuse(request: Request, error: GovernanceError) -> JSONResponse:
        body = Refusal(error=Problem(code=error.code, message=str(error))).model_dump()
        headers = {"www-authenticate": "Bearer"} if error.code == "UNAUTHENTICATED" else None
        return JSONResponse(body, _STATUSES.get(error.code, 409), headers)

    @app.exception_handler(OutcomeUnknownError)
    async def report_unknown_outcome(request: Request, error: OutcomeUnknownError) -> JSONResponse:
        return await refuse(request, GovernanceError(str(error), "RESPONSE_LOST"))

    @app.exception_handler(RequestValidationError)
    async def refuse_invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        return await refuse(request, invalid(error.errors()))  # FastAPI's own answer would quote the body.

    return app


def _endpoint(database: GovernanceDatabase, procedure: Procedure[Any, Any]) -> Callable[..., Any]:
    """Return the function that serves one procedure, as the identity of the bearer token."""

    def endpoint(tenant: str, arguments: Record, bearer: _Bearer) -> Any:
        try:
            credentials = Credentials.parse(tenant, bearer.credentials if bearer else "")
        except SettingError as error:
            raise GovernanceError(str(error), "UNAUTHENTICATED") from None
        check_size(arguments)
        return LocalTransport(database, credentials).call(procedure, arguments)

    # FastAPI reads the body's model from this annotation.
    endpoint.__annotations__["arguments"] = procedure.arguments
    return endpoint
