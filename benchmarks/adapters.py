"""Times a streamed reply through the OpenAI adapter and through its SDK alone, and prints a table.

usage: adapters.py

The reply comes from memory, one event at a time, so no network hides the cost. The SDK is timed as people
use it, with typed events, and as the adapter does, with plain dicts. A figure is the least CPU time of
many interleaved runs. Every run's text is checked.
"""

import json
import time
from collections.abc import Callable
from typing import Any, Literal

import httpx2
import openai

from agentcore_openai import OpenAIModel

CHUNKS, RUNS, WORD = 1000, 60, "word "
Api = Literal["chat", "responses"]


def events(api: Api) -> list[dict[str, Any]]:
    if api == "chat":
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        choice = {"index": 0, "delta": {"content": WORD}, "logprobs": None, "finish_reason": None}
        last = {**choice, "delta": {}, "finish_reason": "stop"}
        return [{**head, "choices": [each]} for each in [*[choice] * CHUNKS, last]]
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0, "logprobs": []}
    delta = {"type": "response.output_text.delta", "delta": WORD, "sequence_number": 1, **place}
    return [*[delta] * CHUNKS, {"type": "response.completed", "response": {"output": []}}]


def readers(api: Api) -> list[Callable[[], str]]:
    """Three ways to read the same reply: typed events, plain dicts, and the adapter."""
    lines = [f"data: {json.dumps(event)}\n\n".encode() for event in events(api)]
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, content=iter(lines)))
    http_client = httpx2.Client(transport=transport, trust_env=False)
    client = openai.OpenAI(base_url="http://127.0.0.1:9/v1", api_key="none", http_client=http_client)
    model = OpenAIModel("m", api=api, client=client)

    def typed() -> str:
        if api == "chat":
            chunks = client.chat.completions.create(model="m", messages=[], stream=True)
            return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        stream = client.responses.create(model="m", input="Hi", stream=True)
        return "".join(event.delta for event in stream if event.type == "response.output_text.delta")

    def plain() -> str:
        stream: Any = client.post("/", body={}, cast_to=object, stream=True, stream_cls=openai.Stream[object])
        if api == "chat":
            return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in stream)
        return "".join(event.get("delta", "") for event in stream)

    return [typed, plain, lambda: "".join(chunk for chunk in model.stream("Hi") if isinstance(chunk, str))]


def milliseconds(read: Callable[[], str]) -> float:
    start = time.process_time()
    text = read()
    elapsed = time.process_time() - start
    assert text == WORD * CHUNKS
    return elapsed * 1000


def main() -> None:
    print(
        "| API | SDK, typed events, ms | SDK, plain dicts, ms | Adapter, ms | Against typed | Against plain |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for api in ("chat", "responses"):
        ways = readers(api)
        runs = [[milliseconds(read) for read in ways] for _ in range(RUNS)]
        typed, plain, ours = map(min, zip(*runs, strict=True))
        added = f"{ours / typed - 1:+.0%} | {ours / plain - 1:+.0%}"
        print(f"| {api} | {typed:.1f} | {plain:.1f} | {ours:.1f} | {added} |")


if __name__ == "__main__":
    main()
