"""What the adapter adds to the SDK's own time for a streamed reply of 1,000 chunks, served from memory."""

import asyncio
import json
import time
from collections.abc import Callable
from statistics import median

import httpx2
from google import genai

from agentcore_gemini import GeminiModel

NAME, CHUNKS, ROUNDS = "gemini-3.8-flash", 1000, 41


def respond(request: httpx2.Request) -> httpx2.Response:
    def event(**ending: str) -> str:
        candidate = {"content": {"role": "model", "parts": [{"text": "word "}]}, **ending}
        usage = {"promptTokenCount": 10, "candidatesTokenCount": CHUNKS}
        return f"data: {json.dumps({'candidates': [candidate], 'usageMetadata': usage})}\r\n\r\n"

    return httpx2.Response(200, text=event() * (CHUNKS - 1) + event(finishReason="STOP"))


def milliseconds(count_chunks: Callable[[], int]) -> float:
    start = time.process_time()
    assert count_chunks() >= CHUNKS
    return (time.process_time() - start) * 1000


def main() -> None:
    transport = httpx2.MockTransport(respond)
    options = genai.types.HttpOptions(
        httpx_client=httpx2.Client(transport=transport),
        httpx_async_client=httpx2.AsyncClient(transport=transport),
    )
    client = genai.Client(vertexai=False, api_key="unused", http_options=options)
    model = GeminiModel(NAME, client=client)
    config = genai.types.GenerateContentConfig(
        automatic_function_calling=genai.types.AutomaticFunctionCallingConfig(disable=True),
        automatic_continuation=False,
    )

    def sdk() -> int:
        return sum(1 for _ in client.models.generate_content_stream(model=NAME, contents="Hi", config=config))

    async def async_sdk() -> int:
        events = await client.aio.models.generate_content_stream(model=NAME, contents="Hi", config=config)
        return sum([1 async for _ in events])

    async def async_adapter() -> int:
        return sum([1 async for _ in model.astream("Hi")])

    pairs = {
        "sync": (sdk, lambda: sum(1 for _ in model.stream("Hi"))),
        "async": (lambda: asyncio.run(async_sdk()), lambda: asyncio.run(async_adapter())),
    }
    for label, (alone, adapted) in pairs.items():
        rounds = [(milliseconds(alone), milliseconds(adapted)) for _ in range(ROUNDS)]
        added = median(ours / theirs - 1 for theirs, ours in rounds)
        print(
            f"{label}: the SDK takes {median(t for t, _ in rounds):.0f} ms, and the adapter adds {added:.1%}"
        )


if __name__ == "__main__":
    main()
