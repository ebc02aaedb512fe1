"""An authorization server on the SDK's routes, which check PKCE, redirect URIs and clients' secrets."""

import secrets
import time

from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthToken
from starlette.requests import Request
from starlette.responses import JSONResponse


class Authority:
    """It signs in whoever `visitor` names, without a page. A refresh token serves once."""

    def __init__(self):
        self.visitor = "ada"
        self.clients = {}
        self.codes = {}
        self.access = {}
        self.refresh = {}
        self.grants = []

    def guard(self, make_server, origin):
        """Return the app of a server that takes only this authority's tokens."""
        settings = AuthSettings(
            issuer_url=origin,
            resource_server_url=f"{origin}/mcp",
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=True),
        )
        app = make_server(auth_server_provider=self, auth=settings).streamable_http_app()

        async def with_client_credentials(scope, receive, send):
            """The SDK's token endpoint lacks this grant."""
            if scope.get("path") != "/token":
                return await app(scope, receive, send)
            request = Request(scope, receive)
            body = await request.body()
            form = await request.form()

            async def replay():
                return {"type": "http.request", "body": body}

            if form["grant_type"] != "client_credentials":
                return await app(scope, replay, send)
            response = JSONResponse({"error": "invalid_client"}, 401)
            if (form.get("client_id"), form.get("client_secret")) == ("robot", "SECRET-of-the-robot"):
                response = JSONResponse(self.issue("robot", "bot", "client").model_dump(exclude_none=True))
            return await response(scope, replay, send)

        return with_client_credentials

    def issue(self, client_id, subject, grant):
        self.grants.append(grant)
        access, refresh = (f"SECRET-{secrets.token_hex(8)}-{subject}" for _ in range(2))
        self.access[access] = AccessToken(token=access, client_id=client_id, scopes=[], subject=subject)
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client_id, scopes=[], subject=subject)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        if self.visitor is None:
            return construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        code = secrets.token_hex(16)
        self.codes[code] = AuthorizationCode(
            **params.model_dump(
                include={"code_challenge", "redirect_uri", "redirect_uri_provided_explicitly"}
            ),
            code=code,
            scopes=[],
            expires_at=time.time() + 60,
            client_id=client.client_id,
            subject=self.visitor,
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self.issue(client.client_id, code.subject, "code")

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def exchange_refresh_token(self, client, token, scopes):
        return self.issue(client.client_id, token.subject, "refresh")

    async def load_access_token(self, token):
        return self.access.get(token)
