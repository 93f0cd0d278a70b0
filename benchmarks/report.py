"""Figures as Markdown."""

from collections.abc import Iterable, Sequence

ABSENT = "\N{EM DASH}"


def line(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join([line(*heading), "|---" * len(heading) + "|", *(line(*cells) for cells in rows)])


def milliseconds(seconds: float) -> str:
    """To about three digits."""
    return f"{1000 * seconds:.{2 if seconds < 0.00995 else 1 if seconds < 0.09995 else 0}f}"
