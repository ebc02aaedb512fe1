"""What a turn costs as a chat with a context window grows to 2,000 turns, on SQLite and in memory."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from agentcore import ChatAgent, ContextWindow, Model, ModelRequest

TURNS = 2000
WINDOW = 8000


class Wordy(Model):
    """A model that costs nothing, and keeps its latest request."""

    latest: ModelRequest

    def generate(self, request: ModelRequest) -> Iterator[str]:
        self.latest = request
        yield "A reply of about a hundred tokens. " * 9


def measure(checkpointer: str, *, summarize: bool) -> str:
    """Run one long chat, and return the cells of its row."""
    model = Wordy()
    seconds = []
    largest = 0
    window = ContextWindow(WINDOW, summarize=summarize)
    with ChatAgent(model, prompt="Be helpful.", window=window, checkpointer=checkpointer) as agent:
        for turn in range(TURNS):
            start = time.perf_counter()
            agent.chat(f"This is question number {turn}. " * 5, thread="t", request_id=str(turn))
            seconds.append(time.perf_counter() - start)
            largest = max(largest, sum(map(model.count_tokens, model.latest.messages)))
    # Means, so that the turns which compress count too.
    early = statistics.mean(seconds[50:150]) * 1e6
    late = statistics.mean(seconds[-100:]) * 1e6
    return f"{early:.0f} | {late:.0f} | {late / early:.2f} | {largest}"


def main() -> None:
    print("| Checkpointer | Compression | Turns 51-150, µs | The last 100, µs | Ratio | Largest request |")
    print("|---|---|---|---|---|---|")
    for name in ("memory", "sqlite"):
        for summarize in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                spec = f"sqlite:{Path(folder, 'chats.db')}" if name == "sqlite" else "memory:"
                figures = measure(spec, summarize=summarize)
            print(f"| {name} | {'summary' if summarize else 'trim'} | {figures} |")


if __name__ == "__main__":
    main()
