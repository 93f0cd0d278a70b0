"""Markdown tables, printed a row at a time."""

from benchmarks.report import line


def row(*cells: object, digits: int = 2) -> None:
    print(line(*(f"{c:.{digits}f}" if isinstance(c, float) else c for c in cells)), flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")
