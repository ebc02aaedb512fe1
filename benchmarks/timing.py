"""How every comparison is timed."""

import time
from collections.abc import Callable


def best(run: Callable[[], object], expected: object, seconds: float = 0.3) -> float:
    """Microseconds of the fastest run, which is the one least moved by a busy machine. Each is checked."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        answer = run()
        times.append(time.perf_counter() - start)
        if answer != expected:
            raise AssertionError(f"Expected {expected!r}, and got {answer!r}.")
    return min(times) * 1e6
