"""`agentcore usage`: what the model calls in a database have used and cost."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING

from agentcore import Usage, default_registry
from agentcore.commands import checkpointer_spec
from agentcore_cli._input import DB_HELP, non_empty
from agentcore_cli._output import notify
from agentcore_cli._stored import escaped

if TYPE_CHECKING:
    from agentcore.checkpoint.base import UsageTotal

_KEYS = ("user", "model", "agent", "thread", "day")
_COLUMNS = ("calls", "input", "cached", "output", "cost")
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}


def usage(arguments: list[str]) -> None:
    """Sum up the tokens and the cost of the model calls in a database."""
    options = _parser().parse_args(arguments)
    keys = list(dict.fromkeys(key for given in options.by for key in given))
    with default_registry.checkpointers.build(checkpointer_spec(options.db)) as saver:
        totals = saver.read_usage(by=keys, user=options.user, since=options.since, until=options.until)
    if options.json:
        for total in totals:
            print(json.dumps(_as_data(total)))
    else:
        print("\n".join(_table(keys, totals)))
    for note in _notes(keys, totals):
        notify(note)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="agentcore usage", description=usage.__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--db", metavar="PATH", type=non_empty, help=DB_HELP)
    add(
        "--by",
        metavar="KEY",
        type=_keys,
        action="append",
        default=[],
        help=f"group by {', '.join(_KEYS)} or a key of the threads' metadata; repeatable",
    )
    add("--user", help="count only this user's calls")
    add("--since", metavar="WHEN", type=_moment, help="from this time on: 2027-01-31, 2027-01-31T09:00 or 7d")
    add("--until", metavar="WHEN", type=_moment, help="before this time; without a zone, both are in UTC")
    add("--json", action="store_true", help="print a JSON object for each group, one a line")
    return parser


def _keys(argument: str) -> list[str]:
    keys = [non_empty(key.strip()) for key in argument.split(",")]
    return [key.lower() if key.lower() in _KEYS else key for key in keys]


def _moment(argument: str) -> datetime:
    """Read a time in ISO 8601, a month, or a number of hours, days or weeks ago."""
    text = argument.strip()
    if ago := re.fullmatch(r"(\d{1,4}) ?([hdw])", text.lower()):
        return datetime.now(timezone.utc) - int(ago[1]) * _UNITS[ago[2]]
    if re.fullmatch(r"\d{4}-\d{2}", text):
        text += "-01"
    try:
        return datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
    except ValueError:
        raise argparse.ArgumentTypeError(
            "write the year first, as in 2027-01, 2027-01-31 or 2027-01-31T09:00+01:00, "
            "or how long ago, as in 12h, 7d or 4w"
        ) from None


def _as_data(total: UsageTotal) -> dict[str, object]:
    return {
        "group": total.group,
        "calls": total.calls,
        **asdict(total.usage),
        "cached_share": total.cached_share,
        "cost": total.cost,
        "known_cost": total.known_cost,
        "unpriced_models": total.unpriced_models,
        "estimated_calls": total.estimated_calls,
    }


def _table(keys: Sequence[str], totals: Sequence[UsageTotal]) -> Iterator[str]:
    """The lines of a table with a row for each group, and then one for them all."""
    from rich.cells import cell_len

    rows = [[*map(escaped, keys), *_COLUMNS]]
    for total in totals:
        names = ["(none)" if value is None else escaped(str(value)) for value in total.group.values()]
        rows.append([*names, *_figures([total])])
    if keys:
        rows.append(["total", *[""] * (len(keys) - 1), *_figures(totals)])
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = enumerate(zip(row, gaps, strict=True))
        yield "  ".join(cell + gap if index < len(keys) else gap + cell for index, (cell, gap) in cells)


def _figures(totals: Sequence[UsageTotal]) -> list[str]:
    """The cells of `_COLUMNS`, for these groups together."""
    tokens = sum((total.usage for total in totals), Usage())
    known_cost = sum(total.known_cost for total in totals)
    cost = f"{known_cost:,.4f}"
    if any(total.unpriced_models for total in totals):
        cost = f"{cost} + unknown" if known_cost else "unknown"
    return [
        f"{sum(total.calls for total in totals):,}",
        f"{tokens.input_tokens:,}",
        f"{tokens.cached_tokens / (tokens.input_tokens or 1):.0%}",
        f"{tokens.output_tokens:,}",
        cost,
    ]


def _notes(keys: Sequence[str], totals: Sequence[UsageTotal]) -> Iterator[str]:
    """What the figures leave out, or only estimate."""
    if unpriced := sorted({model for total in totals for model in total.unpriced_models}):
        yield f"No price was known for {', '.join(unpriced)}. To price later calls, use Budget(prices=)."
    if estimated := sum(total.estimated_calls for total in totals):
        yield f"Calls whose tokens the provider did not report in full, as after a stop: {estimated:,}."
    for key in keys:
        if key not in _KEYS and totals and all(total.group[key] is None for total in totals):
            yield f"No thread has the metadata {key!r}. --by also takes {', '.join(_KEYS)}."
