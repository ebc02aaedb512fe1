"""Times a streamed reply through an adapter and through its SDK alone, and prints a table.

usage: adapters.py [openai] [gemini]

The reply comes from memory, so no network hides the cost. OpenAI's SDK is timed as people use it, with typed
events, and as the adapter does, with plain dicts. Its figures are the least CPU time of many interleaved
runs, and Gemini's the median. Every run's text is checked.
"""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any, Literal

import httpx2

CHUNKS = 1000
OPENAI_RUNS = 60
GEMINI_RUNS = 41
WORD = "word "
Api = Literal["chat", "responses"]


def openai_events(api: Api) -> list[dict[str, Any]]:
    """The events of one streamed reply."""
    if api == "chat":
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        choice = {"index": 0, "delta": {"content": WORD}, "logprobs": None, "finish_reason": None}
        last = {**choice, "delta": {}, "finish_reason": "stop"}
        return [{**head, "choices": [each]} for each in [choice] * CHUNKS + [last]]
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0, "logprobs": []}
    delta = {"type": "response.output_text.delta", "delta": WORD, "sequence_number": 1, **place}
    return [delta] * CHUNKS + [{"type": "response.completed", "response": {"output": []}}]


def openai_readers(api: Api) -> list[Callable[[], str]]:
    """Three ways to read the same reply: typed events, plain dicts, and the adapter."""
    import openai

    from agentcore_openai import OpenAIModel

    lines = [f"data: {json.dumps(event)}\n\n".encode() for event in openai_events(api)]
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


def gemini_reply(request: httpx2.Request) -> httpx2.Response:
    def event(**ending: str) -> str:
        candidate = {"content": {"role": "model", "parts": [{"text": WORD}]}, **ending}
        usage = {"promptTokenCount": 10, "candidatesTokenCount": CHUNKS}
        return f"data: {json.dumps({'candidates': [candidate], 'usageMetadata': usage})}\r\n\r\n"

    return httpx2.Response(200, text=event() * (CHUNKS - 1) + event(finishReason="STOP"))


def gemini_readers() -> dict[str, list[Callable[[], str]]]:
    """The SDK and the adapter, for each kind of call."""
    from google import genai

    from agentcore_gemini import GeminiModel

    transport = httpx2.MockTransport(gemini_reply)
    options = genai.types.HttpOptions(
        httpx_client=httpx2.Client(transport=transport),
        httpx_async_client=httpx2.AsyncClient(transport=transport),
    )
    client = genai.Client(vertexai=False, api_key="unused", http_options=options)
    model = GeminiModel("gemini-3.8-flash", client=client)
    config = genai.types.GenerateContentConfig(
        automatic_function_calling=genai.types.AutomaticFunctionCallingConfig(disable=True),
        automatic_continuation=False,
    )
    asked: dict[str, Any] = {"model": model.name, "contents": "Hi", "config": config}

    def text_of(event: Any) -> Any:
        return event.candidates[0].content.parts[0].text  # The SDK's `text` would add to its time.

    def sdk() -> str:
        return "".join(map(text_of, client.models.generate_content_stream(**asked)))

    def adapter() -> str:
        return "".join(chunk for chunk in model.stream("Hi") if isinstance(chunk, str))

    async def async_sdk() -> str:
        return "".join(
            [text_of(each) async for each in await client.aio.models.generate_content_stream(**asked)]
        )

    async def async_adapter() -> str:
        return "".join([chunk async for chunk in model.astream("Hi") if isinstance(chunk, str)])

    return {
        "sync": [sdk, adapter],
        "async": [lambda: asyncio.run(async_sdk()), lambda: asyncio.run(async_adapter())],
    }


def milliseconds(read: Callable[[], str]) -> float:
    """The CPU time of reading one reply, whose text is checked."""
    start = time.process_time()
    text = read()
    elapsed = time.process_time() - start
    assert text == WORD * CHUNKS
    return elapsed * 1000


def time_openai() -> None:
    print(
        "| API | SDK, typed events, ms | SDK, plain dicts, ms | Adapter, ms | Against typed | Against plain |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for api in ("chat", "responses"):
        ways = openai_readers(api)
        runs = [[milliseconds(read) for read in ways] for _ in range(OPENAI_RUNS)]
        typed, plain, ours = map(min, zip(*runs, strict=True))
        added = f"{ours / typed - 1:+.0%} | {ours / plain - 1:+.0%}"
        print(f"| {api} | {typed:.1f} | {plain:.1f} | {ours:.1f} | {added} |")


def time_gemini() -> None:
    print("| Call | SDK, ms | The adapter adds |")
    print("|---|--:|--:|")
    for call, ways in gemini_readers().items():
        runs = [[milliseconds(read) for read in ways] for _ in range(GEMINI_RUNS)]
        added = median(ours / theirs - 1 for theirs, ours in runs)
        print(f"| {call} | {median(theirs for theirs, _ in runs):.0f} | {added:+.1%} |")


def main() -> None:
    timers = {"openai": time_openai, "gemini": time_gemini}
    names = sys.argv[1:] or list(timers)
    if any(name not in timers for name in names):
        sys.exit(__doc__)
    for name in names:
        timers[name]()
        print()


if __name__ == "__main__":
    main()
