"""A manager's `exclude-newer` setting, which may be a span of time such as `7 days`."""

import re
from datetime import UTC, datetime, timedelta

from abisolve.index.sources import Option

_UNITS = {
    "weeks": "w|wks?|weeks?",
    "days": "d|days?",
    "hours": "h|hrs?|hours?",
    "minutes": "m|mins?|minutes?",
    "seconds": "s|secs?|seconds?",
}
_NUMBER = r"\d{1,9}(?:\.\d+)?"
_WORDS = "".join(rf"(?:(?P<{unit}>{_NUMBER}) *(?:{names})(?![a-z]),? *)?" for unit, names in _UNITS.items())
_CLOCK = rf"(?:(?P<days>\d+) *d(?:ays?)?,? *)?(?P<hours>\d+):(?P<minutes>\d\d):(?P<seconds>{_NUMBER})"
_WEEKS, _DAYS, _HOURS, _MINUTES, _SECONDS = (rf"(?:(?P<{unit}>{_NUMBER}){unit[0]})?" for unit in _UNITS)
_ISO = f"p{_WEEKS}{_DAYS}(?:t{_HOURS}{_MINUTES}{_SECONDS})?"


def cutoff_option(value: object, scope: str = "") -> Option:
    """A date, a time, a span before now, or false, as an option. Raise ValueError for anything else.

    `scope` is the index or the project that it is for, if not all.
    """
    text = str(value).strip()
    if value is False or re.match(r"\d{4}-", text):
        return Option("--exclude-newer", "false" if value is False else text, scope=scope)
    for form in (_WORDS, _ISO, _CLOCK):
        match = re.fullmatch(rf"[+-]?{form}(?: *ago)?", text.lower() if form is _ISO else text)
        if match and (parts := {unit: float(number) for unit, number in match.groupdict().items() if number}):
            try:
                return Option("--exclude-newer", (datetime.now(UTC) - timedelta(**parts)).isoformat(), scope=scope)
            except OverflowError:
                break
    raise ValueError(f"{text} is not a date, a time, or a span of weeks, days or less such as `7 days`")
