"""A report for people, as a table, and for CI servers, as JUnit XML."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from xml.etree import ElementTree

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from agentcore.commands import printable
from agentcore_evals._results import CaseResult, Report, total_cost

_STATUS_COLORS = {"passed": "green", "reworded": "yellow", "failed": "red", "error": "red"}
_CHANGE_COLORS = {"worse": "red", "better": "green", "dearer": "yellow", "cheaper": "green", "new": ""}


def print_table(report: Report, console: Console) -> None:
    """Print a row for each case, and then the totals."""
    table = Table(Column("Case", overflow="fold"), Column("Result", no_wrap=True), box=None, pad_edge=False)
    table.add_column("Tokens", justify="right", no_wrap=True)
    table.add_column("Cost", justify="right", no_wrap=True)
    table.add_column("First difference", overflow="fold")
    for case in report.cases:
        difference = case.first_difference or ""
        table.add_row(
            _line(case.name), _result(case), f"{case.tokens:,.0f}", _cost(case.cost), _line(difference)
        )
    with console.capture() as captured:
        console.print(table)
    rows = [row.rstrip() for row in captured.get().splitlines()]
    print(*rows, "", *map(printable, _summary(report)), sep="\n", file=console.file)


def _line(text: str) -> Text:
    """Text in which rich reads no markup, and a terminal no command."""
    return Text(" ".join(printable(text).split()))


def _result(case: CaseResult) -> Text:
    result = Text(case.status, _STATUS_COLORS[case.status])
    if len(case.attempts) > 1:
        result.append(f" {case.passes}/{len(case.attempts)}")
    if any(attempt.verdicts for attempt in case.attempts):
        result.append("*")
    if case.change:
        result.append(f", {case.change}", _CHANGE_COLORS[case.change])
    return result


def _cost(cost: float | None) -> str:
    return "unknown" if cost is None else f"{cost:.6f}"


def _summary(report: Report) -> Iterator[str]:
    attempts = [attempt for case in report.cases for attempt in case.attempts]
    statuses = Counter(case.status for case in report.cases)
    counts = ", ".join(f"{statuses[status]} {status}" for status in _STATUS_COLORS if statuses[status])
    tokens = sum(attempt.tokens for attempt in attempts)
    yield f"{counts}. Tokens: {tokens:,}. Cost: {_cost(total_cost(attempt.cost for attempt in attempts))}."
    if verdicts := [verdict for attempt in attempts for verdict in attempt.verdicts]:
        judges = ", ".join(sorted({verdict.judge for verdict in verdicts}))
        tokens = sum(verdict.tokens for verdict in verdicts)
        cost = _cost(total_cost(verdict.cost for verdict in verdicts))
        yield f"* Model-labelled by {judges}, which may be wrong. Its tokens: {tokens:,}. Its cost: {cost}."
    if any(attempt.rewordings and not attempt.verdicts for attempt in attempts):
        yield "Nothing has checked what the reworded answers mean. Read them, or pass --judge MODEL."
    if report.has_baseline:
        changes = Counter(case.change for case in report.cases)
        counts = ", ".join(f"{changes[change]} {change}" for change in _CHANGE_COLORS)
        yield f"Against the baseline: {counts}, {len(report.missing)} not run."
    yield f"Regressions: {len(report.regressions)}."


def junit_xml(report: Report) -> bytes:
    """The report as one test suite, with a test for each case."""
    statuses = Counter(case.status for case in report.cases)
    root = ElementTree.Element("testsuites")
    counts = {"tests": len(report.cases), "failures": statuses["failed"], "errors": statuses["error"]}
    suite = ElementTree.SubElement(
        root, "testsuite", {key: str(count) for key, count in counts.items()}, name="agentcore"
    )
    for case in report.cases:
        test = ElementTree.SubElement(suite, "testcase", classname="agentcore", name=_xml_text(case.name))
        if not case.passed:
            tag = "error" if case.status == "error" else "failure"
            failure = ElementTree.SubElement(test, tag, message=_xml_text(case.first_difference or ""))
            failure.text = _xml_text(
                "\n".join(each for attempt in case.attempts for each in attempt.problems)
            )
        ElementTree.SubElement(test, "system-out").text = _xml_text("\n".join(_notes(case)))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document


def _notes(case: CaseResult) -> Iterator[str]:
    yield f"Passed {case.passes} of {len(case.attempts)}."
    yield f"Tokens: {case.tokens:,.0f}. Cost: {_cost(case.cost)}."
    if case.change:
        yield f"Against the baseline: {case.change}."
    for attempt in case.attempts:
        yield from (f"Turn {each.turn}: {each.describe()}" for each in attempt.rewordings)
        yield from (f"Turn {each.turn}: {each.describe()}" for each in attempt.verdicts)


def _xml_text(text: str) -> str:
    """The text without the characters that XML cannot hold, even escaped."""
    return printable(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")
