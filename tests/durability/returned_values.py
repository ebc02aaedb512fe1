"""What real nodes return, and a report on them from a process that has made none of them."""

import collections
import dataclasses
import json
import sys
import warnings

import pydantic

from agentcore.checkpoint.sqlite import SqliteSaver

KEY = "sk-never-stored"


class City(pydantic.BaseModel):
    name: str


class OrderId(str):
    def number(self):
        return int(self[1:])


class Cents(int):
    def __new__(cls, euros):
        return super().__new__(cls, euros * 100)


class Row(dict):
    def __init__(self, **fields):
        super().__init__(fields)
        self.__dict__ = self


class Page(list):
    cursor = None


class Recent(collections.OrderedDict):
    def __setitem__(self, key, value):
        super().__setitem__(key, [value])


class Tally(collections.defaultdict):
    pass


class Window(collections.deque):
    pass


def local_classes():
    class Grade(pydantic.BaseModel):
        name: str

    @dataclasses.dataclass
    class Plan:
        steps: list

    return Grade, Plan


def client_of(sdk, status, body):
    """One of an SDK's clients, whose every request gets this answer."""
    http = sys.modules[sdk.DefaultHttpxClient.__base__.__module__.partition(".")[0]]
    transport = http.MockTransport(lambda request: http.Response(status, json=body))
    make = getattr(sdk, "OpenAI", None) or sdk.Anthropic
    return make(api_key=KEY, max_retries=0, http_client=http.Client(transport=transport))


def from_sdks():
    import anthropic
    import openai

    answer = '{"name": "Paris"}'
    ask = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": answer}}
    chat = client_of(openai, 200, {"id": "c", "choices": [choice], "provider": {"region": "eu"}}).chat
    part = {"type": "output_text", "text": answer, "annotations": []}
    output = [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]}]
    responses = client_of(openai, 200, {"id": "r", "output": output, "tools": []}).responses
    blocks = [{"type": "text", "text": answer}, {"type": "tool_use", "id": "t", "name": "f", "input": {}}]
    message = {"id": "m", "role": "assistant", "content": blocks, "usage": {"input_tokens": 1}, "new": 1}
    claude = client_of(anthropic, 200, message)
    return {
        "a completion with an extra field": chat.completions.create(**ask),
        "a parsed completion": chat.completions.parse(**ask, response_format=City),
        "a response": responses.create(model="m", input="Hi"),
        "a parsed response": responses.parse(model="m", input="Hi", text_format=City),
        "Claude's message": claude.messages.create(**ask, max_tokens=9),
        "Claude's parsed message": claude.messages.parse(**ask, max_tokens=9, output_format=City),
        "Claude's beta message": claude.beta.messages.create(**ask, max_tokens=9),
    }


def from_langchain():
    from langchain_core import agents, documents, messages, outputs, prompt_values

    reply = messages.AIMessage("Paris")
    document = documents.Document(reply.text, metadata={"url": pydantic.HttpUrl("https://a.example/b")})
    call = {"name": "f", "args": '{"a', "id": "1", "index": 0}
    return {
        "a message's text": reply.text,
        "an artifact": messages.ToolMessage("Found", tool_call_id="1", artifact=[(document, 0.5)]),
        "a chunk": messages.AIMessageChunk("Pa", tool_call_chunks=[call]) + messages.AIMessageChunk("ris"),
        "an action": agents.AgentAction("search", "Paris", ""),
        "a result": outputs.LLMResult(generations=[[outputs.ChatGeneration(message=reply)]]),
        "a prompt": prompt_values.ChatPromptValue(messages=[reply]),
    }


def of_a_program():
    import numpy
    from pydantic import v1

    page = Page([1, 2])
    page.cursor = "next"
    return {
        "subclasses": [OrderId("A17"), Cents(2), Row(id=1), page, Recent(a=1), Tally(int), Window([1], 3)],
        "NumPy's values": [
            numpy.str_("a"),
            numpy.uint64(1),
            numpy.datetime64("2026-01-02"),
            numpy.complex64(1),
        ],
        "a model of pydantic 1": v1.create_model("Old", __module__=__name__, id=(int, ...))(id=1),
        "a function's classes": [local_classes()[0](name="good"), local_classes()[1](["pack"])],
    }


def describe(value):
    """Its classes and contents as text, and its bytes as the journal would save them again."""
    from agentcore._journal.values.codec import encode

    return [type(value).__qualname__, repr(value).replace("local_classes.<locals>.", ""), encode(value).hex()]


def report(path):
    import anthropic  # noqa: F401
    import openai  # noqa: F401
    from pydantic import v1

    made_at_start = v1.create_model("Old", __module__=__name__, id=(int, ...))  # noqa: F841
    warnings.simplefilter("ignore")
    with SqliteSaver(path) as saver:
        values = saver.get({"configurable": {"thread_id": "t"}})["channel_values"]
    print(json.dumps({name: describe(value) for name, value in values.items()}))
