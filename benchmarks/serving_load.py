"""The chats that the benchmark of the server holds, with or without a server."""

import asyncio
import random
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

WORDS = [f" word{number}" for number in range(40)]
ANSWER = "".join(WORDS)


@dataclass(frozen=True)
class Load:
    """Some users, each of whom sends their next message as soon as they have an answer."""

    chats: int
    turns: int
    arrival_seconds: float
    """Each chat starts at a random moment within this time."""


WARM_UP = Load(chats=10, turns=2, arrival_seconds=0)
COST_LOAD = Load(chats=100, turns=5, arrival_seconds=1)


@dataclass
class Chat:
    """One user's thread."""

    user: str = field(default_factory=lambda: uuid.uuid4().hex)
    thread: str = field(default_factory=lambda: str(uuid.uuid4()))
    turn: int = 0

    @property
    def question(self) -> str:
        return question_of(self.turn)


def question_of(turn: int) -> str:
    return f"Where is order {turn}?"


async def hold_chats(load: Load, take_turn: Callable[[Chat], Awaitable[str]]) -> None:
    """Take all of the load's turns, and check each answer."""
    arrivals = random.Random(0)

    async def hold(chat: Chat) -> None:
        await asyncio.sleep(arrivals.uniform(0, load.arrival_seconds))
        for chat.turn in range(load.turns):
            if (answer := await take_turn(chat)) != ANSWER:
                raise AssertionError(f"Expected {ANSWER!r}, and got {answer!r}.")

    await asyncio.gather(*(hold(Chat()) for _ in range(load.chats)))
