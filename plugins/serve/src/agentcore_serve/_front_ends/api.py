"""The routes of a protocol: send, read, rejoin and stop."""

from __future__ import annotations

import asyncio

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .._caller import Caller
from .._decisions import check_may_stop
from .._failures import Failure
from .._site import Site
from .._streams import wait_for_disconnect
from .._threads import Thread, checked_name
from .._values import plain
from .chats import Chat
from .encoder import Encoder, Protocol, to_json
from .following import Follower
from .starting import Plan, Starter, unanswered_messages
from .transcript import shown_id

_LONG_POLL_SECONDS = 20.0
"""Less than a proxy waits for a response."""
_INPUT_SECONDS = 2.0
"""How long reading a thread waits for a run that is about to store its message."""
_NO_STORE = {"cache-control": "no-store"}


class FrontEnd:
    """Serves one protocol."""

    def __init__(self, site: Site, protocol: Protocol) -> None:
        self._site = site
        self._protocol = protocol

    def routes(self) -> list[Route]:
        handlers = [
            ("POST", "", self._send),
            ("GET", "/{thread}", self._read),
            ("GET", "/{thread}/stream", self._rejoin),
            ("POST", "/{thread}/stop", self._stop),
        ]
        return [
            self._site.route(method, f"{prefix}{self._protocol.path}{path}", handler)
            for prefix in ("", "/agents/{agent}")
            for method, path, handler in handlers
        ]

    async def _send(self, request: Request, caller: Caller) -> Response:
        ask, encoder = self._protocol.read(await request.body())
        chat = self._chat(request, caller, ask.thread)
        self._site.reserve_stream(caller)
        return self._stream(chat, await Starter(self._site, chat, ask).start(), encoder)

    async def _rejoin(self, request: Request, caller: Caller) -> Response:
        chat = self._chat(request, caller, request.path_params["thread"])
        run = await chat.current_run()
        if run is None:
            return Response(status_code=204, headers=_NO_STORE)
        return self._stream(chat, Plan(run=run, catches_up=True), self._protocol.rejoin(chat.thread.name))

    async def _stop(self, request: Request, caller: Caller) -> Response:
        chat = self._chat(request, caller, request.path_params["thread"])
        if run := await chat.current_run():
            check_may_stop(run)
            await chat.served.runner.astop(run)
        return Response(status_code=204)

    async def _read(self, request: Request, caller: Caller) -> Response:
        chat = self._chat(request, caller, request.path_params["thread"])
        if after := request.query_params.get("after"):
            await self._wait_for_change(request, chat, after)
        run = await chat.current_run()
        version = await chat.version(run)  # It comes first, so that a change during the read is not missed.
        sent = {shown_id(message): message.text for message in await unanswered_messages(chat)}
        conversation = await (chat.read_during(run, patience=_INPUT_SECONDS) if run else chat.read())
        running_turn = conversation.turn(None) if run and conversation.has_begun(run) else None
        waiting = [*conversation.questions.reviews, *conversation.set_aside]
        body = {
            **self._protocol.show(conversation, running_turn),
            "running": run is not None,
            "queued": [{"id": id, "text": text} for id, text in sent.items() if not conversation.turn(id)],
            "waitingForReview": [
                {"id": each.id, "name": each.name, "args": plain(each.args)} for each in waiting
            ],
            "version": version,
        }
        return Response(to_json(body), media_type="application/json", headers=_NO_STORE)

    async def _wait_for_change(self, request: Request, chat: Chat, version: str) -> None:
        """Wait until the thread changes, the client leaves, the server shuts down, or the time is up."""
        self._site.reserve_stream(chat.caller)
        change = asyncio.create_task(chat.wait_for_change(version, lambda: self._site.is_draining))
        leaving = asyncio.create_task(wait_for_disconnect(request.receive))
        try:
            await asyncio.wait(
                [change, leaving], timeout=_LONG_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if change.done():
                change.result()
        finally:
            change.cancel()
            leaving.cancel()

    def _chat(self, request: Request, caller: Caller, name: str) -> Chat:
        served = self._site.find(request.path_params.get("agent"))
        chat = Chat(served, caller, Thread(caller.user, checked_name(name)))
        if not chat.takes_messages:
            message = f'The graph {served.name} has no "messages" in its state, so it cannot chat.'
            raise Failure(400, "unsupported", message)
        return chat

    def _stream(self, chat: Chat, plan: Plan, encoder: Encoder) -> Response:
        frames = Follower(chat, plan, encoder).frames()
        return self._site.event_stream(chat.caller, frames, self._protocol.headers)
