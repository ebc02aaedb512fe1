"""Deferred tools leave the start of each request as it was, for Claude's cache and its signed thinking."""

import json
from itertools import pairwise

from agentcore import ChatAgent, Tool
from agentcore_skills import tool_search


def test_each_request_extends_the_one_before_also_after_a_search(claude, build):
    reports = [
        Tool(lambda n=n: f"News {n}.", name=f"report_{n}", description="Read one.") for n in range(500)
    ]
    claude.says("Hello.")
    ChatAgent(build(), tools=reports).chat("Read report 7")
    whole = len(json.dumps(claude.requests.pop().body))

    call = {**claude.call("call_tool", id="toolu_2"), "input": {"name": "report_7", "arguments": {}}}
    claude.says(claude.thinking("Search."), claude.call("search_tools", query="report 7"))
    claude.says(claude.thinking("Call."), call).says(claude.thinking("Tell."), "News.").says("Bye.")
    agent = ChatAgent(build(), tools=tool_search(reports))
    assert agent.chat("Read report 7", thread="t").messages[-2].text == "News 7."
    agent.chat("Thanks", thread="t")

    bodies = [request.body for request in claude.requests]
    assert max(len(json.dumps(body)) for body in bodies) < whole / 10
    for before, after in pairwise(bodies):
        assert json.dumps([after["tools"], after["system"]]) == json.dumps(
            [before["tools"], before["system"]]
        )
        assert after["messages"][: len(before["messages"])] == before["messages"]
    thinking, made = bodies[-1]["messages"][3]["content"]
    assert (thinking["thinking"], made["name"], made["input"]) == ("Call.", "call_tool", call["input"])
