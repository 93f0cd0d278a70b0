"""`upsight demo`"""

import json
import logging
import math
import signal
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from upsight_common.errors import InputError


def demo(
    seconds: Annotated[
        float, typer.Option(min=0, help="Counted from the first enhanced frame. 0 runs until Ctrl-C.")
    ] = 30,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the results, alone on standard output.")
    ] = False,
    method: Annotated[str, typer.Option(help="live, best, paper or bicubic.")] = "live",
    output: Annotated[
        Path, typer.Option("--output", "-o", help="Where to save a side-by-side image.")
    ] = Path("upsight-demo.png"),
) -> None:
    """Run four simulated cameras, a sink and a subscriber on this machine, and score the result.

    upsight demo --seconds 10

    The cameras pan over Middlebury's Motorcycle stereo pair. The stream right is a sharp reference, left is
    restored with it at scale 2, and noisy alone at scale 3. PSNR is over all channels, at the subscriber;
    bicubic gets the camera's frame uncompressed.
    """
    from upsight.demo.network import Network

    if output.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"--output must be a .png or .jpg file, not {output}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.basicConfig(level=logging.ERROR)  # The show says in its own words what it waits for.
    with closing(Network(method)) as network:
        # Imported here, so that they load while the other processes do.
        from rich.console import Console

        from upsight.demo.show import Show

        console = Console(stderr=as_json, highlight=False, soft_wrap=True)
        console.print(
            "Started a sink and four cameras: right (sharp), left (small, with depth), noisy, "
            "and door (tiny, with a snapshot every 2 s)."
        )
        show = Show(network, console)
        show.run(seconds or math.inf)
    if as_json:
        typer.echo(json.dumps(show.results()))
    if show.results():
        show.save(output)
        console.print(f"Saved {output}: bicubic, upsight and the truth, side by side.", markup=False)
