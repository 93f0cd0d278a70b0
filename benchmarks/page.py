"""The benchmark's page: written whole, or with some sections replaced."""

import platform
import re
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

import cv2

from upsight_sink.sr.runtime.workers import usable_cores

INTRODUCTION = """\
# Benchmark

```sh
make benchmark                  # under eight minutes on two cores; it writes this page
python -m benchmarks cameras    # one section again; --help lists them
```

It needs Linux, the `benchmark` extra and an idle machine. Every camera sends H.264 at 15 fps, made by
x264 at CRF 23 with a key frame every 2 s. It shows each `--clip FILE`, or else a scene drawn from
scikit-image's photographs. [Methods](methods.md#quality) credits the footage, which trained no network. Sizes
are the camera's, and the scale is 2.
"""
UNMEASURED = "Not measured yet."


def machine() -> str:
    facts = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", facts, re.MULTILINE)
    flags = {"avx2": "AVX2", "avx512_vnni": "AVX-512 VNNI", "hypervisor": "virtual"}
    traits = [name for flag, name in flags.items() if flag in facts]
    processor = ", ".join([model[1] if model else platform.machine(), *traits])
    libraries = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "Numba", "av"))
    return (
        f"{usable_cores()} cores ({processor}). Python {platform.python_version()}, {libraries}, "
        f"OpenCV {cv2.__version__}."
    )


class Page:
    def __init__(self, text: str = "") -> None:
        """It keeps the figures of `text`, an earlier page, until they are replaced."""
        self._bodies = dict(re.findall(r"^## (.*)\n\n((?:(?!## ).*\n)*)", text, re.MULTILINE))

    @property
    def is_from_another_machine(self) -> bool:
        return self._bodies.get("Machine", UNMEASURED).strip() not in (UNMEASURED, machine())

    def add(self, section: ModuleType, tables: list[str], footage: list[str]) -> None:
        self._bodies["Footage"] = f"{', '.join(footage)}."
        self._bodies["Machine"] = machine()
        self._bodies[_title(section)] = "\n\n".join(tables)

    def text(self, sections: list[ModuleType]) -> str:
        facts = (
            f"## {name}\n\n{self._bodies.get(name, UNMEASURED).strip()}\n" for name in ("Machine", "Footage")
        )
        parts = [INTRODUCTION, *facts]
        for section in sections:
            tables = re.search(r"^\|.*\|", self._bodies.get(_title(section), ""), re.MULTILINE | re.DOTALL)
            parts.append(f"## {section.__doc__}\n{tables[0] if tables else UNMEASURED}\n")
        return "\n".join(parts)


def _title(section: ModuleType) -> str:
    return str(section.__doc__).partition("\n")[0]
