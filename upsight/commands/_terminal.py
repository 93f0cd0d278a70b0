"""What the commands that work on files share: a progress bar, and flags that hold several values."""

import logging
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from upsight_common.errors import InputError
from upsight_common.logs import redact

if TYPE_CHECKING:
    from rich.progress import Progress


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """A bar on standard error, with warnings above it. SIGTERM unwinds as Ctrl-C does, leaving no drafts."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            console.print(f"upsight: {redact(record.getMessage())}")

    logging.basicConfig(handlers=[Handler()])
    for stop in signal.Signals:
        # A closed terminal sends SIGHUP, which must stay ignored under nohup.
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, lambda number, frame: sys.exit(128 + number))
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, console=console, redirect_stdout=False) as progress:
        yield progress


def two_numbers(text: str, flag: str, example: str) -> tuple[float, float]:
    try:
        first, second = map(float, re.split("[,xX\u00d7]", text))
    except ValueError:
        raise InputError(f"{flag} takes two numbers, as in {example}, not {text!r}") from None
    return first, second


def two_counts(text: str, flag: str, example: str) -> tuple[int, int]:
    first, second = two_numbers(text, flag, example)
    if not all(number.is_integer() and number > 0 for number in (first, second)):
        raise InputError(f"{flag} takes two whole numbers, as in {example}, not {text!r}")
    return int(first), int(second)
