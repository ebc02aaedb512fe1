"""A Runner's cron expression in the words of a Temporal Schedule.

Where Temporal has no word for a day, its Schedule ticks on more days, and the inbox lets those ticks pass.
"""

from __future__ import annotations

import re
from datetime import datetime, timezone

from temporalio.client import ScheduleSpec

from ._inbox_workflows import Calendar

_LAST_DAYS = "26-31"
"""A month's last day, and its last weekday, are among these."""


def spec_of(calendar: Calendar) -> ScheduleSpec:
    """Return the spec of a Schedule that ticks whenever the calendar does."""
    until = calendar.until
    return ScheduleSpec(
        cron_expressions=_expressions_for(calendar.cron),
        time_zone_name=calendar.timezone,
        end_at=None if until is None else datetime.fromtimestamp(until, timezone.utc),
    )


def _expressions_for(cron: str) -> list[str]:
    """Return expressions of Temporal's seven fields, from the seconds to the year."""
    *time_of_day, day, month, weekday = cron.upper().split()
    clock = " ".join(time_of_day if len(time_of_day) == 3 else ["0", *time_of_day])
    # With both restricted, cron ticks on the days that fit either, and Temporal on those that fit both.
    needs_both = day.startswith("*") or weekday.startswith("*")
    day = re.sub(r"LW?", _LAST_DAYS, day)
    weekday = re.sub(r"L|#\d", "", weekday)
    pairs = [(day, weekday)] if needs_both else [(day, "*"), ("*", weekday)]
    return [f"{clock} {days} {month} {weekdays} *" for days, weekdays in pairs]
