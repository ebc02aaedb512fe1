"""Every route of the app, as called by someone who knows the ids of another user's things."""

import json
import re

import pytest

from agentcore import OutcomeUnknownError
from agentcore.types import interrupt
from agentcore_serve import Caller, create_app

SECRET = "only-for-ada"
THREAD = "0199c5e0-0000-7000-8000-000000000001"
HEALTH = ("/health", "/ok")
HI = {"role": "user", "content": "Hi"}


def identify(request):
    user = request.headers.get("authorization", "").removeprefix("Bearer ")
    return Caller(user, may_approve=True, is_reviewer=user.startswith("reviewer")) if user else None


def routes_of(app):
    return [(method, route.path) for route in app.app.routes for method in sorted(route.methods - {"HEAD"})]


class Ada:
    """A user who has one of everything, each with the secret in it."""

    def __init__(self, served):
        self.served = served

    async def call(self, method, path, user="ada", **request):
        headers = {"authorization": f"Bearer {user}"}
        return await self.served.http.request(method, self.served.url + path, headers=headers, **request)

    async def read(self, method, path, **request):
        return (await self.call(method, path, **request)).raise_for_status().json()

    async def fill(self, waits_for):
        """Leave the thread with an unknown call, and paused for an approval or else for a question."""
        [unknown] = (await self.served.chat(f"pay {SECRET}", thread=THREAD)).agentcore["unknown"]
        paused = (await self.served.chat(f"{waits_for} {SECRET}", thread=THREAD)).agentcore
        [question] = paused["pending"] or paused["interrupts"]
        later = {"assistant_id": "shop", "input": {"messages": [HI]}, "metadata": {"note": SECRET}}
        run = await self.read("POST", f"/threads/{THREAD}/runs", json=later | {"after_seconds": 3600})
        cron = await self.read(
            "POST", f"/threads/{THREAD}/runs/crons", json=later | {"schedule": "0 0 1 6 *"}
        )
        await self.call("PUT", "/store/items", json={"namespace": ["n"], "key": "k", "value": {"a": SECRET}})
        state = await self.read("GET", f"/threads/{THREAD}/state")
        self.unknown = unknown["id"]
        self.parameters = {
            **dict.fromkeys(["thread", "thread_id"], THREAD),
            **dict.fromkeys(["agent", "assistant_id", "model"], "shop"),
            "id": question["id"],
            "run_id": run["run_id"],
            "cron_id": cron["cron_id"],
            "checkpoint_id": state["checkpoint"]["checkpoint_id"],
            "namespace": "tools",
        }

    async def belongings(self):
        return [
            await self.read("GET", f"/v1/threads/{THREAD}"),
            await self.read("GET", f"/threads/{THREAD}"),
            await self.read("POST", "/runs/crons/search", json={}),
            await self.read("POST", "/store/items/search", json={"namespace_prefix": []}),
        ]

    async def try_as(self, user, method, path):
        """Call a route with her ids, and with a body that the route accepts."""
        parameters = self.parameters | ({"id": self.unknown} if "/unknown/" in path else {})
        url = re.sub(r"{(\w+).*?}", lambda found: parameters[found[1]], path)
        query = {"user": "ada", "namespace": "n", "key": "k"}
        body = None if method == "GET" else self.body_for(f"{method} {path}")
        return await self.call(method, url, user, params=query, json=body)

    def body_for(self, route):
        run = {"assistant_id": "shop", "input": {"messages": [HI]}}
        page_message = {"id": "m", **HI, "parts": [{"type": "text", "text": "Hi"}]}
        bodies = {
            "/chat/completions$": {"messages": [HI], "thread": THREAD, "user": "ada"},
            "/approvals/": {"approved": True},
            "/interrupts/": {"value": "Visa"},
            "/unknown/": {"done": True},
            "/ag-ui$": {"threadId": THREAD, "runId": "r", "messages": [page_message]},
            "/api/chat$": {"id": THREAD, "messages": [page_message]},
            "/crons$": run | {"schedule": "0 0 1 6 *"},
            "/runs(/stream|/wait)?$": run | {"if_not_exists": "create"},
            "DELETE /store/items$": {"namespace": ["n"], "key": "k"},
            "PUT /store/items$": {"namespace": ["n"], "key": "k", "value": {"a": "mine"}},
            "/store/items/search$": {"namespace_prefix": []},
            "POST /threads$": {"thread_id": THREAD, "if_exists": "do_nothing"},
            "PATCH /threads/{thread_id}$": {"metadata": {"a": "mine"}},
            "/state$": {"values": {"messages": [HI]}},
        }
        return next((body for pattern, body in bodies.items() if re.search(pattern, route)), {})


@pytest.fixture
def app(shop):
    def pay(order: str) -> str:
        """Pay through a bank that hangs up."""
        raise OutcomeUnknownError

    def wire(order: str) -> str:
        """Ask first."""
        return interrupt(f"Which card for {order}?")

    return create_app(shop.agent(tools=[shop.tools[0], pay, wire]), identify=identify, drain_seconds=0)


@pytest.mark.parametrize("waits_for", ["refund", "wire"])
@pytest.mark.parametrize("role", ["stranger", "reviewer"])
async def test_no_route_shows_or_changes_another_users_things(serve, shop, app, role, waits_for):
    ada = Ada(await serve(app=app))
    await ada.fill(waits_for)
    before = await ada.belongings()
    requests_before = len(shop.model.requests)

    for number, (method, path) in enumerate(routes_of(app)):
        is_for_reviewers = re.match(r"/v1/(approvals|unknown|threads/(?!.*/interrupts/))", path)
        if role == "reviewer" and is_for_reviewers:
            continue
        reply = await ada.try_as(f"{role}{number}", method, path)
        # A request that was refused for its form would prove nothing, unless the route does nothing at all.
        is_lacking = "does not support" in reply.text and "the field" not in reply.text
        assert reply.status_code in (200, 204, 404) or is_lacking, (method, path, reply.text)
        assert SECRET not in reply.text, (method, path)
        assert ada.parameters["run_id"] not in reply.text or reply.is_error, (method, path)

    assert (await ada.belongings(), shop.effects) == (before, [])
    assert not any(SECRET in str(request.messages) for request in shop.model.requests[requests_before:])


async def test_the_same_requests_do_reach_the_things_of_their_own_user(serve, app):
    ada = Ada(await serve(app=app))
    await ada.fill("refund")
    reading = [
        (method, path)
        for method, path in routes_of(app)
        if (method == "GET" or path.endswith(("/search", "/history")))
        and not path.endswith(("/stream", "/join"))
    ]
    replies = {path: await ada.try_as("ada", method, path) for method, path in reading}
    personal = [path for path in replies if re.search("thread|approvals|unknown|crons|store", path)]
    assert [path for path in personal if SECRET not in json.dumps(replies[path].json())] == []


async def test_only_the_health_routes_answer_without_a_caller(serve, app):
    served = await serve(app=app)
    for method, path in routes_of(app):
        reply = await served.http.request(method, served.url + path, headers={"authorization": ""})
        assert reply.status_code == (200 if path in HEALTH else 401), (method, path)
