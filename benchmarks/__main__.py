"""The full benchmark. It writes docs/benchmark.md, and needs a machine with nothing else to do."""

import argparse
import logging
import sys
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import Run
from benchmarks.page import Page
from benchmarks.sections import SECTIONS
from benchmarks.sources import Sources

PAGE = Path(__file__).parents[1] / "docs" / "benchmark.md"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"replace only these: {', '.join(SECTIONS)}")
    parser.add_argument("--quick", action="store_true", help="check that it works, and write no page")
    parser.add_argument("--page", type=Path, help="write here instead, even with --quick")
    parser.add_argument(
        "--clip", type=Path, action="append", default=[], help="footage of 1280x720 or more; may be repeated"
    )
    parser.add_argument("--crop", type=Path, help="for quality: write a before-and-after crop to this image")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the cameras' videos for the next run")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}; they are {', '.join(SECTIONS)}")
    if missing := [file for file in options.clip if not file.is_file()]:
        parser.error(f"there is no file {missing[0]}")
    path = options.page or (None if options.quick else PAGE)
    page = Page(path.read_text("utf-8") if path and path.exists() else "")
    if page.is_from_another_machine:
        if options.sections:
            parser.error(f"{path} is from another machine or other versions: run it all, or give --page")
        page = Page()

    logging.basicConfig(level=logging.ERROR)  # Sinks are killed on purpose, and their clients would say so.
    sections = {name: import_module(f"benchmarks.sections.{name}") for name in SECTIONS}
    with TemporaryDirectory() as folder:
        sources = Sources((options.keep or Path(folder)).absolute(), options.clip)
        for name in options.sections or SECTIONS:
            start = time.monotonic()
            tables = sections[name].measure(Run(sources, options.quick, options.crop))
            print(*tables, sep="\n\n", flush=True)
            print(f"{name} took {time.monotonic() - start:.0f} s\n", file=sys.stderr, flush=True)
            page.add(sections[name], tables, sources.names)
            if path:  # After each section, so that a run that is cut short loses only the rest.
                path.write_text(page.text(list(sections.values())), "utf-8")


if __name__ == "__main__":
    main()
