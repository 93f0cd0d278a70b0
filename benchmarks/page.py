"""The benchmark's page: written whole, or with some sections replaced."""

import platform
import re
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

import cv2

from benchmarks.report import ABSENT, Bound, Report, line
from upsight_sink.sr.runtime.workers import usable_cores

INTRODUCTION = """\
# Benchmark

```sh
make benchmark                  # about nine minutes on two cores; it writes this page
python -m benchmarks streams    # one section again; --help lists them
python -m benchmarks --quick    # only checks that it works, and prints its figures
```

It needs Linux, the `benchmark` extra and a machine with nothing else to do. [The bounds](#bounds) are at the
end.

The inputs are images that scikit-image ships, and that no network was trained on. A camera pans over them by
three output pixels a frame, with a blur of half the scale. Sizes are those of its low-resolution frame:
1920x1080 x2 is 4K output. A lone camera sees a mosaic of four photographs, with noise 10. A camera with a
reference is clean, and sees Middlebury's Motorcycle pair, repeated to fill the view, and cut so that
disparities reach a quarter of the width. No method is told the blur or the noise. [Choosing a
method](methods.md) has quality on the usual test sets.
"""
UNMEASURED = "Not measured yet."


def machine() -> str:
    facts = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", facts, re.MULTILINE)
    flags = {"avx512_vnni": "AVX-512 VNNI", "hypervisor": "virtual"}
    traits = [name for flag, name in flags.items() if flag in facts]
    processor = ", ".join([model[1] if model else platform.machine(), *traits])
    libraries = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "Numba", "pyzmq"))
    return (
        f"{usable_cores()} cores ({processor}). Python {platform.python_version()}, {libraries}, "
        f"OpenCV {cv2.__version__}."
    )


class Page:
    def __init__(self, text: str = "") -> None:
        """It keeps the figures of `text`, an earlier page, until they are replaced."""
        self._bodies = dict(re.findall(r"^## (.*)\n\n((?:(?!## ).*\n)*)", text, re.MULTILINE))
        self._bounds = {bound: row for bound in Bound for row in text.splitlines() if bound.value in row}

    @property
    def is_from_another_machine(self) -> bool:
        return self._bodies.get("Machine", UNMEASURED).strip() not in (UNMEASURED, machine())

    def add(self, section: ModuleType, report: Report) -> None:
        self._bodies["Machine"] = machine()
        self._bodies[_title(section)] = "\n\n".join(report.tables)
        self._bounds |= {verdict.bound: verdict.row() for verdict in report.verdicts}

    def text(self, sections: list[ModuleType]) -> str:
        parts = [INTRODUCTION, f"## Machine\n\n{self._bodies.get('Machine', UNMEASURED).strip()}\n"]
        for section in sections:
            tables = re.search(r"^\|.*\|", self._bodies.get(_title(section), ""), re.MULTILINE | re.DOTALL)
            parts.append(f"## {section.__doc__}\n{tables[0] if tables else UNMEASURED}\n")
        rows = (self._bounds.get(bound, line(bound.value, ABSENT, ABSENT)) for bound in Bound)
        parts.append("\n".join(["## Bounds\n", "| bound | measured | met |", "|---|---|---|", *rows, ""]))
        return "\n".join(parts)


def _title(section: ModuleType) -> str:
    return str(section.__doc__).partition("\n")[0]
