"""Times within a recording, as people type them."""

import math
import re
import time
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone, tzinfo

from upsight_common.errors import InputError

EXAMPLES = '14:30, "2027-01-02 14:30:05", "yesterday 2:30pm", 14:30Z, +90s, -5min or "1h ago"'
EARLY_SECONDS = 3600
"""A time of day may lie this long before a recording's first frame."""
LONGEST_BY_CLOCK = 12 * 3600
"""An end that is only a time of day follows its start within this. Any later, it is taken for a slip."""

_NUMBER = r"\d{1,9}(?:\.\d+)?"
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_TERM = re.compile(rf"({_NUMBER}) ?(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?")
_CLOCK = re.compile(
    r"(?:(?P<day>today|yesterday|(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<date>\d\d?))[ t_]?)?"
    r"(?:(?P<hour>\d\d?)(?:[:-](?P<minute>\d\d)(?:[:-](?P<second>[0-5]\d(?:[.,]\d+)?))?)? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>[0-5]\d)?)?)?"
)


def show_time(seconds: float) -> str:
    """In local time, as it may be typed again."""
    return datetime.fromtimestamp(seconds).astimezone().isoformat(" ", "seconds")


def read_duration(text: str) -> float | None:
    """Seconds, from 90, 90s, 1h30m or 1:30."""
    text = text.strip().lower()
    if re.fullmatch(rf"(?:\d{{1,9}}:){{0,2}}{_NUMBER}", text):
        return sum(float(part) * 60.0**power for power, part in enumerate(reversed(text.split(":"))))
    if not text or _TERM.sub("", text):
        return None
    return sum(float(number) * _UNITS[unit[0]] for number, unit in _TERM.findall(text))


@dataclass(frozen=True)
class Span:
    """A recording's first and last moments, in Unix seconds."""

    first: float
    last: float

    def __str__(self) -> str:
        return f"the recording runs from {show_time(self.first)} to {show_time(self.last)}"

    def choose(self, start: str | None, end: str | None, duration: str | None) -> tuple[float, float]:
        """From the flags --from, --to and --duration."""
        seconds = None if duration is None else read_duration(duration)
        if duration is not None and not seconds:
            raise InputError(f"--duration takes a length such as 30s, 5min or 1h30m, not {duration!r:.40}")
        if None not in (start, end, duration):
            raise InputError("give two of --from, --to and --duration")
        begin = -math.inf if start is None else self._read(start, "--from")
        if start and end and _is_from_first(end) and not _is_from_first(start):
            raise InputError(
                f"--to {end} could count from the start of the recording or from --from: "
                "give --duration instead"
            )
        finish = math.inf if end is None else self._read(end, "--to", None if start is None else begin)
        if seconds and end is None:
            finish = (self.first if start is None else begin) + seconds
        elif seconds:
            begin = finish - seconds
        if finish <= begin:
            raise InputError(f"--to, {show_time(finish)}, must be later than --from, {show_time(begin)}")
        if begin > self.last or finish <= self.first:
            raise InputError(f"nothing was recorded then: {self}")
        return begin, finish

    def _read(self, given: str, flag: str, after: float | None = None) -> float:
        text = " ".join(given.lower().split())
        if text == "now":
            return time.time()
        if text.endswith(" ago") and (seconds := read_duration(text.removesuffix(" ago"))) is not None:
            return max(time.time() - seconds, 0)
        if text.startswith("-") and (seconds := read_duration(text[1:])) is not None:
            return max(self.last - seconds, 0)
        if _is_from_first(text):
            return min(self.first + (read_duration(text.removeprefix("+")) or 0), self.last + 1)
        clock = _CLOCK.fullmatch(text)
        try:
            if clock and (clock["day"] or clock["minute"] or clock["half"]):
                return self._by_clock(clock, f"{flag} {given}", after)
        except InputError:
            raise
        except (ValueError, OverflowError):
            raise InputError(f"{flag} {given}: there is no such date or time") from None
        if re.match(r"\d\d?[-/.]\d\d?[-/.]\d", text):
            raise InputError(f"{flag} {given}: day and month could be either way round; write year-month-day")
        raise InputError(f"{flag} takes a time such as {EXAMPLES}, not {given!r:.60}")

    def _by_clock(self, clock: re.Match[str], name: str, after: float | None) -> float:
        zone = _zone(clock)
        if clock["day"] and not clock["hour"] and name.startswith("--to"):
            raise InputError(f"{name} could be the start or the end of that day: add a time, such as 00:00")
        found = sorted({each for day in self._days(clock, zone) for each in _moments(day, clock, zone)})
        if not found:
            raise InputError(f"{name}: the clocks were put forward past that time")
        inside = [each for each in found if self.first <= each <= self.last]
        if clock["day"]:
            found = inside or found
        elif after is not None:
            found = [each for each in found if after < each <= after + LONGEST_BY_CLOCK]
            if not found:
                raise InputError(f"{name} is not within 12 hours after --from: give its date too")
        else:
            margin = EARLY_SECONDS
            found = inside or [each for each in found if self.first - margin < each < self.last + margin]
        if not found:
            raise InputError(f"{name}: {self}. For an offset from its start, put + in front")
        if len(found) > 1:
            choices = " or ".join(f'"{show_time(each)}"' for each in found[-3:])
            raise InputError(f"{name} is ambiguous, since that time comes more than once: write {choices}")
        return found[0]

    def _days(self, clock: re.Match[str], zone: tzinfo | None) -> list[date]:
        if clock["year"]:
            return [date(int(clock["year"]), int(clock["month"]), int(clock["date"]))]
        if clock["day"]:
            return [datetime.now(zone).date() - timedelta(clock["day"] == "yesterday")]
        first, last = (datetime.fromtimestamp(each, zone).toordinal() for each in (self.first, self.last))
        return [date.fromordinal(day) for day in range(first - 1, last + 2)]


def _is_from_first(text: str) -> bool:
    """Without its plus, 1:30 is a time of day."""
    text = text.strip()
    return (text.startswith("+") or ":" not in text) and read_duration(text.removeprefix("+")) is not None


def _zone(clock: re.Match[str]) -> tzinfo | None:
    if not (clock["zone"] or clock["sign"]):
        return None
    offset = timedelta(hours=int(clock["hours"] or 0), minutes=int(clock["minutes"] or 0))
    return timezone(-offset if clock["sign"] == "-" else offset)


def _moments(day: date, clock: re.Match[str], zone: tzinfo | None) -> set[float]:
    """Two where the clocks were put back, and none where they were put forward."""
    hour = int(clock["hour"] or 0)
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + 12 * (clock["half"] == "pm")
    stated = datetime(day.year, day.month, day.day, hour, int(clock["minute"] or 0), tzinfo=zone)
    readings = {stated.replace(fold=fold).timestamp() for fold in (0, 1)}
    seconds = float((clock["second"] or "0").replace(",", "."))
    return {each + seconds for each in readings if datetime.fromtimestamp(each, zone) == stated}
