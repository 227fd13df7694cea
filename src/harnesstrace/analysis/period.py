"""The stretch of time that `--since` and `--until` name."""

import re
from datetime import UTC, datetime, timedelta
from typing import Final, NamedTuple

from harnesstrace.settings.settings_file import SettingsError

_AGO: Final = re.compile(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])")
_UNITS: Final = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)

Moment = str | datetime | None


class Period(NamedTuple):
    """Of runs' starts, in nanoseconds."""

    since: int | None = None
    until: int | None = None

    def holds(self, start: int) -> bool:
        return (self.since is None or start >= self.since) and (self.until is None or start < self.until)


ALL_TIME: Final = Period()


def period_of(since: Moment, until: Moment = None) -> Period:
    """Parse two times, dates or ages such as `2h`. The default zone is UTC, and `until` includes its date."""
    return Period(nanoseconds_of(since, "since"), nanoseconds_of(until, "until"))


def nanoseconds_of(given: Moment, name: str) -> int | None:
    """Parse the value of the option that is called `name`."""
    if given is None:
        return None
    try:
        moment = given if isinstance(given, datetime) else _parsed(given.strip(), is_an_end=name == "until")
    except (ValueError, OverflowError):
        raise SettingsError(
            f"{name}: write a time as 2026-03-01 or 2026-03-01T14:30, or an age as 30m, 12h or 7d"
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000


def _parsed(text: str, is_an_end: bool) -> datetime:
    if ago := _AGO.fullmatch(text):
        return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: float(ago[1])})
    is_a_date = len(text) <= len("2026-03-01")
    return datetime.fromisoformat(text.removesuffix(" UTC")) + timedelta(days=is_a_date and is_an_end)
