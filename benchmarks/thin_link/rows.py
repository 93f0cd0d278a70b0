"""Figures as text: the cells of a table, and the trace."""

import sys
from math import inf

from benchmarks.thin_link.measurement import Span
from benchmarks.thin_link.testbed import Options

Row = dict[str, str]


def figures(span: Span) -> Row:
    return {
        "fps": f"{span.fps:.1f}",
        "median delay": milliseconds(span.delay()),
        "95% within": milliseconds(span.delay(95)),
        "sent": kilobits(span.rate),
        "CPU busy": f"{span.cpu:.0%}",
        "PSNR": f"{span.psnr:.2f} dB",
    }


def trace(options: Options, *spans: Span) -> None:
    for second in range(int(spans[0].seconds) if options.trace else 0):
        parts = [span.part(second, second + 1) for span in spans]
        cells = (
            f"{part.fps:3.0f} fps {1000 * part.delay():5.0f} ms (worst {1000 * part.delay(100):5.0f}) "
            f"{part.rate / 1000:5.0f} kbit/s {part.psnr:5.2f} dB"
            for part in parts
        )
        print(f"{second:3} s", *cells, f"CPU {parts[0].cpu:4.0%}", sep="  ", file=sys.stderr)


def kilobits(rate: float) -> str:
    return f"{rate / 1000:.0f} kbit/s"


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:.0f} ms"


def after(seconds: float) -> str:
    return "never" if seconds == inf else f"{seconds:.1f} s"
