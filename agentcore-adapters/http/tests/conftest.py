import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from typing import Annotated, Literal

import pytest
import uvicorn
from fastapi import Depends, FastAPI, Form, Header, HTTPException, Query
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

from agentcore import ToolContext


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(
            SimpleNamespace(method=self.command, target=self.path, headers=self.headers, body=body)
        )
        reply = self.server.replies.pop(0) if self.server.replies else (200, "{}")
        with suppress(ConnectionError):
            reply(self) if callable(reply) else self.reply(*reply)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def reply(self, status, body="", headers=()):
        data = body if isinstance(body, bytes) else body.encode()
        self.send_response(status)
        for name, value in {"content-length": len(data), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def recording_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.replies, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def server():
    """Keeps requests in `seen`, and plays `replies`: (status, body, headers), or functions of a Handler."""
    with recording_server() as started:
        yield started


@pytest.fixture
def other():
    """A second such server, and so another origin."""
    with recording_server() as started:
        yield started


class Category(BaseModel):
    name: str
    parent: "Category | None" = None


class Refund(BaseModel):
    customer_id: int
    amount: float = Field(gt=0)
    reason: Literal["late", "broken"] | None = None


def make_shop():
    app = FastAPI()

    @app.get("/orders", operation_id="list_orders", tags=["orders"])
    def list_orders(customer_id: int, status: Annotated[list[str] | None, Query()] = None):
        """List a customer's orders."""
        return {"customer": customer_id, "status": status}

    @app.get("/orders/{order_id}", operation_id="get_order", tags=["orders"])
    def get_order(order_id: str, x_shop: Annotated[str | None, Header()] = None):
        if order_id == "0":
            raise HTTPException(404, "No such order")
        return {"id": order_id, "shop": x_shop}

    @app.post("/orders/{order_id}/refunds", operation_id="refund_order", tags=["billing"])
    def refund(order_id: int, refund: Refund, user=Depends(HTTPBearer())):  # noqa: B008
        return {"order": order_id, "token_length": len(user.credentials), **refund.model_dump()}

    @app.put("/categories")
    def put_category(category: Category):
        return category

    @app.post("/feedback", operation_id="send_feedback")
    def feedback(text: Annotated[str, Form()]):
        return text

    return app


@pytest.fixture(scope="session")
def shop():
    """The URL of a FastAPI application under uvicorn."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        service = uvicorn.Server(uvicorn.Config(make_shop(), log_config=None, lifespan="off", ws="none"))
        thread = threading.Thread(target=service.run, args=[[listener]], daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        service.should_exit = True
        thread.join()


@pytest.fixture
def call():
    """Calls a tool as an agent does, and parses its result if that is JSON."""

    def run(tool, context=None, /, **arguments):
        result = tool.run(tool.parse(arguments), ToolContext(context))
        with suppress(ValueError):
            return json.loads(result)
        return result

    return run
