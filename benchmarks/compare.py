"""Times AgentCore beside its peers, prints the tables, and draws a chart.

usage: compare.py [WORKLOAD...]

Each engine has an environment of its own, made on the first run, and one process. The processes take turns
at each workload, so that a busy machine slows them alike. The workload "chats" is that of chats.py.
"""

import subprocess
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import cache, partial
from pathlib import Path

from agents import Agents
from chart import draw
from databases import distant_postgres, postgres_programs, sqlite_file
from graphs import Graphs
from startup import Startup

CHECKOUT = Path(__file__).resolve().parent.parent
TOOLS = CHECKOUT / ".tools"
ROUNDS = 5
REQUIREMENTS: dict[str, list[str | Path]] = {
    "agentcore": [
        "--reinstall-package=agentcore-core",
        "--reinstall-package=agentcore-prompts",
        "--reinstall-package=agentcore-postgres",
        "--no-sources",
        CHECKOUT / "agentcore-core",
        CHECKOUT / "agentcore-prompts",
        CHECKOUT / "plugins" / "postgres",
    ],
    "agentcore-langgraph": [
        "--reinstall-package=agentcore-core",
        "--reinstall-package=agentcore-langgraph",
        "--no-sources",
        CHECKOUT / "agentcore-core",
        CHECKOUT / "plugins" / "langgraph",
        "langchain==1.7.1",
    ],
    "langgraph": [
        "langchain==1.7.1",
        "langgraph==1.3.6",
        "langgraph-checkpoint-sqlite",
        "langgraph-checkpoint-postgres",
        "psycopg[binary]",
    ],
    "agentcore-graph": ["agentcore-graph==0.1.13"],
    "pydantic-ai": ["pydantic-ai-slim==2.82.0"],
}
SUITES = {
    name: suite for suite in (Agents, Graphs, Startup) for name in vars(suite) if not name.startswith("_")
}
WORKLOADS = {
    "agentcore": set(SUITES) - {"create_agent"},
    "agentcore-langgraph": {"create_agent"},
    "langgraph": set(SUITES) - {"session", "saved_session"},
    "agentcore-graph": {"loop", "wide", "invoke", "fanout", "session"},
    "pydantic-ai": {"turn"},
}
CHARTED = (
    "saved_turn",
    "thread_turn",
    "turn",
    "create_agent",
    "chat",
    "sqlite",
    "memory",
    "stream",
    "subgraph",
    "invoke",
    "loop",
)
CHATS: dict[str, tuple[int, Callable[[], AbstractContextManager[str]]]] = {
    "1,000 chats on SQLite": (1000, sqlite_file),
    "400 chats on PostgreSQL, 2 ms away": (400, partial(distant_postgres, 2)),
    "400 chats on PostgreSQL, 10 ms away": (400, partial(distant_postgres, 10)),
}


@cache
def python_for(engine: str) -> Path:
    """Install an engine in its own environment, and return that interpreter."""
    uv = TOOLS / "bin" / "uv"
    folder = TOOLS / "bench" / engine
    subprocess.run(
        [uv, "venv", "--quiet", "--allow-existing", "--no-project", f"--python={sys.executable}", folder],
        check=True,
    )
    install: list[str | Path] = [uv, "pip", "install", "--quiet", "--compile-bytecode", f"--python={folder}"]
    subprocess.run([*install, *REQUIREMENTS[engine]], check=True)
    return folder / "bin" / "python"


def answer_requests(engine: str) -> None:
    """Be an engine's process: run the workload that each line of the input names, and print its figure."""
    warnings.simplefilter("ignore")
    for name in map(str.strip, sys.stdin):
        print(getattr(SUITES[name](engine), name)(), flush=True)


def measure(names: list[str]) -> dict[str, dict[str, float]]:
    """By workload and engine, the best figure of all rounds."""
    figures: dict[str, dict[str, float]] = {name: {} for name in names}
    with ExitStack() as stack:
        processes = {}
        for engine, known in WORKLOADS.items():
            if known.isdisjoint(names):
                continue
            command = [str(python_for(engine)), __file__, "--as", engine]
            processes[engine] = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            )
        for name in names * ROUNDS:
            for engine, process in processes.items():
                assert process.stdin and process.stdout
                if name in WORKLOADS[engine]:
                    print(name, file=process.stdin, flush=True)
                    line = process.stdout.readline()
                    if not line:
                        sys.exit(f"{engine} failed at {name}.")
                    figure = float(line)
                    column = "agentcore" if engine == "agentcore-langgraph" else engine
                    figures[name][column] = min(figure, figures[name].get(column, figure))
    return figures


def shown(figure: float | None) -> str:
    """A figure as the table shows it: three digits, or all of its whole ones."""
    if figure is None:
        return ""
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def compare_chats() -> dict[str, float]:
    """Print the table of many chats in one process, and return each row's ratio."""
    print("| Workload | Turns a second | On LangGraph | Ratio | Longest stall, ms | On LangGraph |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = {}
    for name, (chats, new_database) in CHATS.items():
        if "PostgreSQL" in name and not postgres_programs():
            print(f"| {name} | PostgreSQL's server is not installed | | | | |")
            continue
        figures = []
        for engine in ("agentcore", "langgraph"):
            with new_database() as database:
                command = [
                    python_for(engine),
                    Path(__file__).with_name("chats.py"),
                    engine,
                    str(chats),
                    database,
                ]
                figures.append(map(float, subprocess.check_output(command).split()))
        (rate, stall), (peer_rate, peer_stall) = figures
        ratios[name] = rate / peer_rate
        cells = map(shown, (rate, peer_rate, ratios[name], stall, peer_stall))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print()
    return ratios


def compare(names: list[str]) -> dict[str, float]:
    """Print the table of those workloads, and return the ratios of the charted ones by their units."""
    figures = measure(names)
    units = {name: getattr(SUITES[name], name).__doc__ for name in figures}
    ratios = {
        name: row["langgraph"] / row["agentcore"] for name, row in figures.items() if "langgraph" in row
    }
    print(
        "| Workload | Unit, in µs unless it says otherwise | AgentCore | LangGraph | Ratio | Another peer |"
    )
    print("|---|---|--:|--:|--:|---|")
    for name, row in figures.items():
        peers = [engine for engine in row if engine not in ("agentcore", "langgraph")]
        others = ", ".join(f"{engine} {shown(row[engine])}" for engine in peers)
        cells = (shown(row["agentcore"]), shown(row.get("langgraph")), shown(ratios.get(name)), others)
        print(f"| `{name}` | {units[name]} | {' | '.join(cells)} |")
    return {units[name]: ratios[name] for name in CHARTED if name in ratios}


def main(names: list[str]) -> None:
    """Compare those workloads. With none named, run all and draw the chart too."""
    known = ["chats", *SUITES]
    if unknown := set(names) - set(known):
        sys.exit(f"There is no workload {unknown.pop()!r}. Choose from: {', '.join(known)}.")
    chosen = names or known
    bars = compare_chats() if "chats" in chosen else {}
    if timed := [name for name in chosen if name in SUITES]:
        bars |= compare(timed)
    if not names:
        path = CHECKOUT / "docs" / "benchmarks.svg"
        path.write_text(draw("Times faster than LangGraph", bars), "utf-8")
        print(f"\nThe chart is in {path.relative_to(CHECKOUT)}.")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--as", engine]:
            answer_requests(engine)
        case names:
            main(names)
