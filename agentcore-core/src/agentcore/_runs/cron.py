"""The ticks of a cron expression in a time zone."""

from __future__ import annotations

from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from agentcore._contract.errors import SettingError


def next_tick(cron: str, timezone: str, after: float) -> float | None:
    """The time of the first tick after that one, or None if there is no more. Raises ValueError."""
    try:
        from cronsim import CronSim, CronSimError
    except ImportError:
        raise SettingError(
            "Schedules need the package cronsim. Install agentcore-core with its extra `schedules`."
        ) from None
    try:
        zone = ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{timezone!r} is not a time zone. Give a name such as 'Europe/Paris'.") from None
    try:
        ticks = CronSim(cron, datetime.fromtimestamp(after, zone))
    except CronSimError as error:
        raise ValueError(
            f"{cron!r} is not a cron expression: {str(error).lower()}. "
            "For 9:00 on weekdays, write '0 9 * * 1-5'."
        ) from None
    # When the clocks go back, an hour comes twice, so a later time of day may be an earlier moment.
    return next((moment for tick in ticks if (moment := tick.timestamp()) > after), None)
