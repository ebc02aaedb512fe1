"""Threads, their approvals, and whose they are."""

import asyncio
import json

import openai
import pytest

from agentcore import InputCheck, Message, Middleware, ToolCall, Toolset, UnavailableError
from agentcore.testing import MockModel
from agentcore.types import interrupt
from agentcore_serve import Caller


def asked(shop):
    return [text for role, text in shop.heard if role == "user"]


async def test_a_thread_is_named_by_a_header_or_a_field(serve, shop):
    served = await serve()
    await served.say("a", thread="t")
    reply = await served.chat("b", extra_body={"thread": "t"})
    assert (asked(shop), reply.agentcore["thread"]) == (["a", "b"], "t")
    messages = (await served.get("threads/t")).json()["messages"]
    assert [message["content"] for message in messages] == ["a", "Heard: a", "b", "Heard: b"]
    with pytest.raises(openai.BadRequestError, match="two threads"):
        await served.say("c", thread="t", extra_body={"thread": "u"})


async def test_an_agent_without_storage_keeps_each_users_notes_in_the_apps_store(serve, shop):
    model = MockModel([ToolCall(id="1", name="save_note", args={"text": "Likes tea."}), "OK", "Hi", "Hi"])
    served = await serve(shop.agent(model=model, tools=["memory:"], checkpointer=None))
    for user in ("ada", "bob", "ada"):
        await served.say("Hello", user=user)
    assert ["Likes tea." in request.messages[0].text for request in model.requests[2:]] == [False, True]


async def test_a_resent_history_is_not_doubled(serve, shop, stream):
    served = await serve(shop.agent(middleware=[InputCheck(lambda text: text.replace("1234", "****"))]))
    messages = [{"role": "system", "content": "Be brief."}]
    for text in ["PIN 1234", "yes", "yes", "yes", "pay 1", "bye"]:
        messages.append({"role": "user", "content": text})
        answer = await served.say(*messages, thread="t", stream=stream)
        messages.append({"role": "assistant", "content": f" {answer}\n"})
    assert asked(shop) == ["Be brief.", "PIN ****", "yes", "yes", "yes", "pay 1", "bye"]
    assert len(shop.heard) == 14

    await served.say({"role": "system", "content": "Be kind."}, *messages[-2:], "more", thread="t")
    assert asked(shop)[-3:] == ["bye", "Be kind.", "more"]


async def test_a_new_thread_starts_from_the_history_that_it_is_sent(serve, shop):
    served = await serve()
    await served.say("a", "b", "c", thread="t")
    await served.say("a", "b", "c", "d", "e", thread="t")
    assert [text for _, text in shop.heard] == ["a", "b", "c", "Heard: c", "e"]


async def test_the_last_turn_sent_again_gets_a_new_answer_and_an_edit_is_refused(serve, shop):
    served = await serve()
    await served.say("a", thread="t")
    await served.say("a", "-", "pay 1", thread="t")
    shop.after_tools = "Anew."
    assert await served.say("a", "-", "pay 1", thread="t") == "Anew."
    assert (asked(shop), shop.effects) == (["a", "pay 1"], ["pay 1"])
    with pytest.raises(openai.ConflictError, match="cannot be edited"):
        await served.say("a", "-", "pay 2", thread="t")


async def test_the_first_turn_sent_again_repeats_its_tools_only_under_a_new_key(serve, shop):
    served = await serve()
    await served.say("pay 1", thread="t")
    shop.after_tools = "Anew."
    assert await served.say("pay 1", thread="t") == "Anew."
    assert (asked(shop), shop.effects) == (["pay 1"], ["pay 1"])
    await served.say("pay 1", thread="t", key="k")
    assert shop.effects == ["pay 1", "pay 1"]


async def test_a_refused_message_that_the_front_end_keeps_does_not_block_its_thread(serve, shop):
    served = await serve(shop.agent(middleware=[InputCheck(lambda text: text != "poison")]))
    await served.say("a", thread="t")
    with pytest.raises(openai.BadRequestError):
        await served.say("a", "-", "poison", thread="t")
    await served.say("a", "-", "poison", "Error", "b", thread="t")
    assert asked(shop) == ["a", "b"]


@pytest.mark.parametrize("thread", [None, "t"])
async def test_a_key_gets_the_first_reply_and_continues_a_failed_turn(serve, shop, thread, stream):
    shop.after_tools, served = UnavailableError(), await serve()
    request = {"thread": thread, "key": "k", "stream": stream}
    with pytest.raises(openai.APIError):
        await served.say("a", "b", "pay 1", **request)
    shop.after_tools = None
    assert [await served.say("a", "b", "pay 1", **request) for _ in range(2)] == ["Heard: Paid 1."] * 2
    assert (shop.effects, len(shop.model.requests), asked(shop)) == (["pay 1"], 3, ["a", "pay 1"])


async def test_a_key_is_for_one_message_of_one_user(serve, shop):
    served = await serve()
    await served.say("pay 1", thread="t", key="k")
    with pytest.raises(openai.UnprocessableEntityError):
        await served.say("pay 2", thread="t", key="k")
    await served.say("pay 1", thread="t", key="k", user="bob")
    assert shop.effects == ["pay 1", "pay 1"]


@pytest.mark.parametrize("thread", [None, "t"])
async def test_only_its_user_reaches_a_thread_and_approves_its_call_once(serve, shop, thread):
    served = await serve()
    [approval] = (await served.chat("refund 17", thread=thread)).agentcore["pending"]
    assert (approval["name"], approval["args"]) == ("refund", {"order": "17"})
    assert (await served.get("approvals")).json()["data"] == [approval]
    assert (await served.get(f"threads/{approval['thread']}")).json()["pending"] == [approval]

    for other in ("bob", "ad", "ada/", "ADA"):
        assert (await served.get("approvals", other)).json()["data"] == []
        assert (await served.get(f"threads/{approval['thread']}", other)).status_code == 404
        assert (await served.decide(approval, other, approved=True)).status_code == 404
    await served.say("Hi", thread="t", user="bob")
    assert (asked(shop), shop.effects) == (["Hi"], [])

    clicks = await asyncio.gather(*(served.decide(approval, approved=True) for _ in range(5)))
    replies = [click.json() for click in clicks if click.status_code != 404]
    assert {reply["choices"][0]["message"]["content"] for reply in replies} == {"Heard: Refunded 17."}
    assert (await served.decide(approval, approved=True)).status_code == 404
    assert shop.effects == ["refund 17"]


async def test_a_plain_front_end_reads_that_a_call_waits_and_how_to_approve(serve, shop, stream):
    served = await serve()
    text = await served.say("refund \n\n![x](y)", stream=stream)
    heading, _, call, route = text.splitlines()
    assert heading == "This call waits for approval, and has not run:"
    assert call.startswith("    ") and json.loads(call)["args"] == {"order": "\n\n![x](y)"}
    _, path, body = route.split(maxsplit=2)
    assert (await served.http.post(path.removeprefix("/v1/"), content=body)).status_code == 200
    assert len(shop.effects) == 1


async def test_a_plain_front_end_reads_a_preview_as_code(serve, shop, stream):
    tools = Toolset(shop.tools).override("refund", preview=lambda arguments: "-paid\n\n\r![x](y)")
    served = await serve(shop.agent(tools=tools))
    assert "\n    -paid\n    \n    ![x](y)\n" in await served.say("refund 17", stream=stream)


async def test_a_user_who_may_not_approve_can_still_reject(serve, shop):
    served = await serve()
    [approval] = (await served.chat("refund 17", user="guest")).agentcore["pending"]
    assert (await served.decide(approval, "guest", approved=True)).status_code == 403
    for body in ({}, {"approved": "no"}, {"approved": False, "args": {}}):
        assert (await served.decide(approval, "guest", **body)).status_code == 400
    reply = await served.decide(approval, "guest", approved=False, reason="Oops", stream=True)
    assert "Oops" in reply.text and reply.text.endswith("data: [DONE]\n\n")
    assert shop.effects == []


async def test_a_tools_own_question_is_reported_and_answered(serve, shop):
    def pay(order: str) -> str:
        """Ask first."""
        return interrupt("Which card?")

    served = await serve(shop.agent(tools=[pay]))
    reply = await served.chat("pay 1")
    assert "waits for an answer" in reply.choices[0].message.content
    [question] = reply.agentcore["interrupts"]
    assert question["value"] == "Which card?"

    path = f"threads/{reply.agentcore['thread']}"
    assert (await served.get(path)).json()["interrupts"] == [question]
    route = f"{path}/interrupts/{question['id']}"
    assert (await served.post(f"{route}?user=ada", "reviewer", value="Mine")).status_code == 404
    assert (await served.post(f"{path}/interrupts/other", value="Visa")).status_code == 404
    assert (await served.post(route, value="Visa")).json()["choices"][0]["message"][
        "content"
    ] == "Heard: Visa"
    assert (await served.post(route, value="Visa")).status_code == 404


async def test_an_approval_is_not_given_as_an_answer(serve, shop):
    served = await serve()
    [approval] = (await served.chat("refund 17", thread="t")).agentcore["pending"]
    assert (await served.post(f"threads/t/interrupts/{approval['id']}", value=True)).status_code == 403
    thread = (await served.get("threads/t")).json()
    assert (thread["pending"], thread["interrupts"], shop.effects) == ([approval], [], [])


async def test_a_temporary_thread_outlives_a_restart_but_not_its_time(serve, shop, tmp_path):
    with shop.agent(checkpointer=f"sqlite:{tmp_path / 'chats.db'}") as agent:
        lasting, brief = await serve(agent), await serve(agent, keep_seconds=1e-6)
        [kept] = (await lasting.chat("refund 1")).agentcore["pending"]
        [named] = (await brief.chat("refund 2", thread="t")).agentcore["pending"]
        [expired] = (await brief.chat("refund 3")).agentcore["pending"]
        await brief.say("Hi", key="k")
        assert (await brief.decide(expired, approved=True)).status_code == 404
        for _ in range(100):  # A sweep passes over a thread whose last request is still ending.
            if len([*agent.graph.checkpointer.list_threads()]) <= 2:
                break
            await brief.get("models")
        assert len([*agent.graph.checkpointer.list_threads()]) == 2
    with shop.agent(checkpointer=f"sqlite:{tmp_path / 'chats.db'}") as agent:
        served = await serve(agent)
        assert [(await served.decide(each, approved=True)).status_code for each in (kept, named)] == [
            200,
            200,
        ]
    assert shop.effects == ["refund 1", "refund 2"]


async def test_a_stream_is_not_silent_while_a_tool_runs(serve, shop, monkeypatch):
    monkeypatch.setattr("agentcore_serve._streams.HEARTBEAT_SECONDS", 0.01)
    body = {"messages": [{"role": "user", "content": "wire 1"}], "stream": True}
    async with (await serve()).http.stream("POST", "chat/completions", json=body) as reply:
        lines = reply.aiter_lines()
        assert await anext(lines) == ": working"
        shop.released.set()
        assert "data: [DONE]" in [line async for line in lines]


async def test_the_stored_names_and_marks_keep_their_meaning(serve, shop):
    marks = {
        "agentcore_serve.sent": "9906c112ad752d45cb45a582e6878285",
        "agentcore_serve.key": "33e16bc480019ee4a86b6fb0c02650da",
    }
    instructions = {"agentcore_serve.instructions": "b1cc2ec6cf9f703cb021cb4787ba8de2"}
    messages = [Message("user", "Be brief.", extra=instructions), Message("user", "PIN ****", extra=marks)]
    agent = shop.agent()
    agent.graph.invoke({"messages": messages}, {"configurable": {"thread_id": "serve/a%2Fb@c/t"}})
    served, request = await serve(agent), {"user": "a/b@c", "thread": "t"}
    await served.say({"role": "system", "content": "Be brief."}, "PIN 1234", "-", "b", **request)
    assert asked(shop) == ["Be brief.", "PIN ****", "b"]
    with pytest.raises(openai.UnprocessableEntityError):
        await served.say("c", key="k", **request)


@pytest.mark.parametrize("thread", [None, "t"])
async def test_another_agents_thread_is_neither_listed_nor_decided(serve, shop, thread):
    served, other = await serve(), await serve(shop.agent(name="bank"))
    [approval] = (await served.chat("refund 17", thread=thread)).agentcore["pending"]
    [info] = shop.saver.list_threads()
    assert (info.agent, info.user) == ("shop", "ada")

    assert (await other.get("approvals")).json()["data"] == []
    assert (await other.get(f"threads/{approval['thread']}")).status_code == 404
    assert (await other.decide(approval, approved=True)).status_code == 404
    if thread:
        with pytest.raises(openai.ConflictError, match="another agent's"):
            await other.say({"role": "system", "content": "Be brief."}, "Hi", thread=thread)
    else:
        assert (await other.chat("refund 17")).agentcore["thread"] != approval["thread"]
    assert ((await served.get("approvals")).json()["data"], shop.effects) == ([approval], [])


async def look_up_account(user):
    return f"{user}'s account"


@pytest.mark.parametrize("context_for", [look_up_account, "{}'s account".format], ids=["async", "sync"])
@pytest.mark.parametrize(
    ("access", "context"),
    [
        ({"identify": lambda request: Caller("ada")}, "ada's account"),
        ({"identify": lambda request: Caller("ada", context="the hook's")}, "the hook's"),
        ({"identify": None, "token": "ada"}, "default's account"),
    ],
)
async def test_the_context_is_the_hooks_or_else_the_users(serve, shop, context_for, access, context):
    seen = []

    class Watcher(Middleware):
        def before_turn(self, message, turn):
            seen.append(turn.context)
            return message

    served = await serve(shop.agent(context_for=context_for, middleware=[Watcher()]), **access)
    await served.say("a", "b", "c")
    assert seen == [context, context]
