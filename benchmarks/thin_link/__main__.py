"""Video over thin, long and lossy links, in network namespaces.

    sudo python -m benchmarks.thin_link [SCENARIO ...] [--clip FILE]

Delay runs from `Publisher.send`, or from the node's receipt of a frame, to the subscriber's decoded image.
PSNR is of the luma of the frames that arrived. A sender's rate counts every header and retransmission.
Packets are lost at random, each way. Each stream's first 5 s are left out.
"""

import argparse
import json
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.tables import heading, row
from benchmarks.thin_link.scenarios import SCENARIOS
from benchmarks.thin_link.testbed import QUEUES, Options
from harness.namespaces import UNAVAILABLE


def size(text: str) -> tuple[int, int]:
    width, height = map(int, text.split("x"))
    return width, height


def setting(text: str) -> tuple[str, object]:
    name, value = text.split("=")
    with suppress(json.JSONDecodeError):
        return name, json.loads(value)
    return name, value


def main() -> None:
    listing = "\n".join(f"{name}: {scenario.__doc__}" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help="by default all")
    add("--clip", type=Path, metavar="FILE", help="a video; by default photographs with moving things")
    add("--size", type=size, metavar="WxH", help="instead of the scenario's own")
    add("--seconds", type=float, default=30, help="that a row measures (30)")
    add("--method", default="live", help="the sink's (live)")
    add("--congestion", default="cubic", help="TCP's congestion control (cubic, as on the boards)")
    add("--queue", choices=QUEUES, default="deep", help="the bottleneck's: 50 ms, or 1 s (deep)")
    add("--loss", type=float, action="append", metavar="PERCENT", help="instead of the scenario's own")
    add("--set", type=setting, action="append", default=[], metavar="NAME=VALUE", help="for Publisher")
    add("--trace", action="store_true", help="a line for each second, on standard error")
    add("--logs", action="store_true", help="what the processes logged, on standard error")
    flags = vars(parser.parse_args())
    names, publisher = flags.pop("scenarios") or list(SCENARIOS), {"scale": 1} | dict(flags.pop("set"))
    if unknown := set(names) - set(SCENARIOS):
        parser.error(f"there is no scenario {', '.join(unknown)}")
    if UNAVAILABLE:
        parser.error(UNAVAILABLE)
    with TemporaryDirectory() as folder:
        options = Options(Path(folder), publisher=publisher, **flags)
        for name in names:
            print(f"\n## {name}\n\n{SCENARIOS[name].__doc__}")
            print(f"Method {options.method}, {options.congestion}, a {options.queue} queue.\n", flush=True)
            for number, cells in enumerate(SCENARIOS[name](options)):
                if number == 0:
                    heading(*cells)
                row(*cells.values())


if __name__ == "__main__":
    main()
