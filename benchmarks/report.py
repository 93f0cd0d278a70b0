"""What a section hands back: tables, and its verdicts on the bounds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum

ABSENT = "\N{EM DASH}"


class Bound(Enum):
    """In the order of the last table. The text is the row's key when a single section is run again."""

    TIME_PER_PIXEL = "1a. Time per pixel at ten times the usual size is within 1.3x of the usual"
    MEMORY = "1b. Memory grows no faster than the image: bytes per pixel, give or take 5%"
    TWO_WORKERS = "2. Two workers give at least 1.7x one worker on a single stream"
    OWN_WORK = "3a. The sink's own work is under 1 ms a frame"
    IDLE = "3b. An idle sink uses under 1% of a core"
    NODE_CPU = "4a. A node costs at most 1.1x bare pyzmq plus JPEG"
    NODE_MEMORY = "4b. A node stays under 120 MB"
    HELP = "5a. `upsight --help` answers in 0.3 s"
    SMALL_IMAGE = "5b. A warm `upsight enhance` of a small image takes at most 2 s"


@dataclass
class Verdict:
    """One bound, judged on every case that was measured."""

    bound: Bound
    least: float = float("-inf")
    most: float = float("inf")
    style: str = "{:.2f}x"
    values: dict[str, float] = field(default_factory=dict)

    def judge(self, case: object, value: float) -> str:
        self.values[str(case)] = value
        return self.style.format(value)

    def row(self) -> str:
        values = self.values.values()
        span = " to ".join(dict.fromkeys(map(self.style.format, (min(values), max(values)))))
        missed = [case for case, value in self.values.items() if not self.least <= value <= self.most]
        if 0 < len(missed) < len(values):
            met = f"in {len(values) - len(missed)} of {len(values)} cases; **not** for {'; '.join(missed)}"
        else:
            met = "**no**" if missed else "yes"
        return line(self.bound.value, span, met)


@dataclass
class Report:
    tables: list[str]
    verdicts: Sequence[Verdict] = ()


def line(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join([line(*heading), "|---" * len(heading) + "|", *(line(*cells) for cells in rows)])


def milliseconds(seconds: float) -> str:
    """To about three digits."""
    return f"{1000 * seconds:.{2 if seconds < 0.00995 else 1 if seconds < 0.09995 else 0}f}"
