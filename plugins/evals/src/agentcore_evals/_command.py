"""`agentcore test`: its flags, and the files that it reads and writes."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentcore.commands import key_value, load, printable

if TYPE_CHECKING:
    from agentcore import ChatAgent
    from agentcore_evals._cases import Case
    from agentcore_evals._results import Report

_STATUSES = ("finished", "paused", "failed", "stopped", "crashed")
_THREAD_FLAGS = ("thread", "user", "metadata", "status", "limit", "save")
_REGRESSED = 1
_BAD_INPUT = 2
_UNWRAPPED = 10_000
"""The width of a table that goes to a file or a pipe, where each case should stay on one line."""


def test(arguments: list[str]) -> int:
    """Test an agent on written cases and stored threads, without running its tools."""
    from agentcore import AgentCoreError

    flags = _parse(arguments)
    try:
        return _test(flags)
    except (AgentCoreError, OSError) as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        return _BAD_INPUT


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="agentcore test", description=test.__doc__, allow_abbrev=False)
    add: Callable[..., object] = parser.add_argument
    add("agent", metavar="MODULE:ATTRIBUTE", help="a ChatAgent")
    add("cases", metavar="CASES", nargs="*", help="YAML files of cases")
    add("-m", "--model", metavar="SPEC", help="try this model in place of the agent's")
    add("-k", "--only", metavar="TEXT", help="run only the cases whose name has this text")
    add("--repeats", metavar="N", type=_count, default=1, help="how often each case runs (default: 1)")
    add("--concurrency", metavar="N", type=_count, default=4, help="how many run at once (default: 4)")
    add("--context-from", metavar="MODULE:ATTRIBUTE", help="the context= of cases with no context or user")

    add = parser.add_argument_group("stored threads").add_argument
    add("--from-db", metavar="DB", help="a SQLite file or a checkpointer's spec, which is only read")
    add("--thread", metavar="ID", action="append", default=[], help="only this thread; repeatable")
    add("--user", help="only this user's")
    add("--metadata", metavar="KEY=VALUE", type=key_value, action="append", default=[], help="repeatable")
    add("--status", type=str.lower, choices=_STATUSES)
    add("--limit", metavar="N", type=_count, help="only the latest N (default: 50)")
    add("--save", metavar="FILE", help="write them to a new file of cases, and run nothing")

    add = parser.add_argument_group("wording").add_argument
    add("--judge", metavar="SPEC", help="the model that judges rubrics and reworded answers")
    add("--exact", action="store_true", help="fail an answer in other words than the record's")
    add(
        "--free-text",
        metavar="TOOL.ARGUMENT",
        action="append",
        default=[],
        help="may be reworded; repeatable",
    )

    add = parser.add_argument_group("reports").add_argument
    add("--json", metavar="FILE", help="write the report as JSON, or print it for -")
    add("--junit", metavar="FILE", help="write the report as JUnit XML")
    add("--baseline", metavar="FILE", help="compare with what --json has written earlier")

    flags = parser.parse_intermixed_args(arguments)
    if flags.from_db is None:
        if not flags.cases:
            parser.error("give a file of cases, or --from-db DB")
        for name in _THREAD_FLAGS:
            if getattr(flags, name):
                parser.error(f"--{name} goes with --from-db")
    inputs = {Path(path).resolve() for path in (*flags.cases, flags.from_db) if path}
    for path in (flags.json, flags.junit):
        if path and Path(path).resolve() in inputs:
            parser.error(f"the report would replace {path}. Give it a file of its own")
    if any("." not in path for path in flags.free_text):
        parser.error("--free-text takes TOOL.ARGUMENT or output.FIELD, as in refund.reason")
    return flags


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError("give a whole number from 1 up")
    return int(text)


def _test(flags: argparse.Namespace) -> int:
    # These import pydantic, rich and the runtime, which --help can spare.
    from agentcore import ChatAgent, SettingError, default_registry
    from agentcore_evals._case_files import save_cases
    from agentcore_evals._results import Report
    from agentcore_evals._running import as_cases

    agent = load(flags.agent)
    if not isinstance(agent, ChatAgent):
        raise SettingError(f"{flags.agent} is a {type(agent).__name__}. Name a ChatAgent.")
    cases = as_cases(_cases(agent, flags))
    if flags.save:
        save_cases(cases, flags.save)
        print(printable(f"Cases saved in {flags.save}: {len(cases)}."))
        return 0
    # What can go wrong with the files must do so before any model is paid.
    baseline = Report.load(flags.baseline) if flags.baseline else None
    for path in {flags.json, flags.junit} - {None, "-"}:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).open("a").close()
    if flags.model:
        agent = agent.variant(model=default_registry.models.build(flags.model))
    report = _run(agent, cases, flags)
    if baseline:
        report = report.compared_with(baseline)
    _publish(report, flags)
    return _REGRESSED if report.regressions else 0


def _cases(agent: ChatAgent[Any, Any], flags: argparse.Namespace) -> list[Case]:
    from agentcore_evals._case_files import load_cases

    cases = [case for path in flags.cases for case in load_cases(path, agent)]
    if flags.from_db is not None:
        cases += _stored_cases(agent, flags)
    if flags.context_from:
        load(flags.context_from)
    return [_with_flags(case, agent, flags) for case in cases if (flags.only or "") in case.name]


def _stored_cases(agent: ChatAgent[Any, Any], flags: argparse.Namespace) -> list[Case]:
    from agentcore import SettingError
    from agentcore_evals._stored_threads import DEFAULT_LIMIT, cases_from_threads

    cases = cases_from_threads(
        agent,
        flags.from_db,
        threads=flags.thread,
        user=flags.user,
        metadata=dict(flags.metadata),
        status=flags.status,
        limit=flags.limit or DEFAULT_LIMIT,
    )
    if not cases:
        raise SettingError(f"The database has no chat of the agent {agent.name!r} that fits the choice.")
    if len(cases) == DEFAULT_LIMIT and not flags.limit:
        print(f"These are the latest {DEFAULT_LIMIT} threads. --limit takes more.", file=sys.stderr)
    return cases


def _with_flags(case: Case, agent: ChatAgent[Any, Any], flags: argparse.Namespace) -> Case:
    changes: dict[str, object] = {}
    if flags.free_text:
        changes["free_text"] = [*case.free_text, *flags.free_text]
    if flags.context_from and not (case.context_from or (case.user and agent.context_for)):
        changes["context_from"] = flags.context_from
    return case.model_copy(update=changes)


def _run(agent: ChatAgent[Any, Any], cases: list[Case], flags: argparse.Namespace) -> Report:
    """Run the cases under a progress bar. What the agent's code prints goes to stderr, as the bar does."""
    from contextlib import redirect_stdout

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from agentcore_evals._running import run_cases

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with redirect_stdout(sys.stderr), progress:
        bar = progress.add_task("Cases", total=len(cases) * flags.repeats)
        return run_cases(
            agent,
            cases,
            judge=flags.judge,
            exact=flags.exact,
            repeats=flags.repeats,
            concurrency=flags.concurrency,
            on_attempt=lambda case, attempt: progress.advance(bar),
        )


def _publish(report: Report, flags: argparse.Namespace) -> None:
    from rich.console import Console

    from agentcore_evals._reports import junit_xml, print_table

    if flags.junit:
        Path(flags.junit).write_bytes(junit_xml(report))
    if flags.json == "-":
        sys.stdout.write(report.to_json())
        return
    if flags.json:
        Path(flags.json).write_text(report.to_json(), encoding="utf-8")
    print_table(report, Console(width=None if sys.stdout.isatty() else _UNWRAPPED))
