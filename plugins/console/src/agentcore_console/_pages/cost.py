"""What model calls have cost: over time, by model and by user."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from datetime import date, datetime, timedelta, timezone
from functools import partial, reduce

from agentcore import AgentCoreError
from agentcore.thread_index import CostTotal, ThreadIndex
from agentcore_console._web.chart import draw_chart
from agentcore_console._web.site import Site
from agentcore_console._web.views import Page, Visit

_PRESETS = (7, 30, 90, 365)
_DEFAULT_DAYS = 30
_MAX_DAYS = 3660
_MAX_DAILY_BARS = 92
_USERS = 25
_DAY = timedelta(days=1)


def add_to(site: Site, index: ThreadIndex) -> None:
    site.add_page("/cost", partial(_show, index), menu="Cost", version=partial(_version, index))


def _version(index: ThreadIndex, visit: Visit) -> Hashable:
    return index.version(), _today()


def _show(index: ThreadIndex, visit: Visit) -> Page:
    first, last = _period(visit)
    user = visit.query.get("user") or None
    days = [first + timedelta(n) for n in range((last - first).days + 1)]
    is_daily = len(days) <= _MAX_DAILY_BARS

    def name_of(day: date) -> str:
        return day.isoformat() if is_daily else day.isoformat()[:7]

    # By day or by month, and then by model.
    table: dict[str, dict[str, CostTotal]] = {name_of(day): defaultdict(CostTotal) for day in days}
    models: dict[str, CostTotal] = defaultdict(CostTotal)
    for (day, model), spent in index.spending_by_day(first, last + _DAY, user=user).items():
        table[name_of(day)][model] = table[name_of(day)][model].plus(spent)
        models[model] = models[model].plus(spent)
    dearest = sorted(models.items(), key=lambda item: (-item[1].known_cost, item[0]))
    users = index.spending_by_user(first, last + _DAY, user=user, limit=_USERS + 1)
    costs = {name: {model: spent.known_cost for model, spent in row.items()} for name, row in table.items()}
    values = {
        "first": first,
        "last": last,
        "user": user,
        "presets": _PRESETS,
        "preset": len(days) if last == _today() else None,
        "unit": "day" if is_daily else "month",
        "total": _sum(models.values()),
        "chart": draw_chart(costs, [model for model, spent in dearest if spent.known_cost > 0]),
        "times": [(name, _sum(row.values())) for name, row in table.items() if row],
        "models": dearest,
        "unpriced": [model for model, spent in dearest if spent.unpriced_calls],
        "users": list(users.items())[:_USERS],
        "has_more_users": len(users) > _USERS,
        "behind": index.behind,
    }
    return Page("cost.html", values)


def _period(visit: Visit) -> tuple[date, date]:
    """Return the first and the last day that the address asks for."""
    days = visit.number("days") or _DEFAULT_DAYS
    try:
        last = date.fromisoformat(visit.query.get("to") or _today().isoformat())
        first = (
            date.fromisoformat(visit.query["from"]) if visit.query.get("from") else last - (days - 1) * _DAY
        )
        length = (last + _DAY - first).days
    except (ValueError, OverflowError):
        raise AgentCoreError("A period's days are written as in 2027-01-31.") from None
    if not 1 <= length <= _MAX_DAYS:
        raise AgentCoreError("A period must not end before it begins, and may be up to ten years long.")
    return first, last


def _today() -> date:
    return datetime.now(timezone.utc).date()


def _sum(parts: Iterable[CostTotal]) -> CostTotal:
    return reduce(CostTotal.plus, parts, CostTotal())
