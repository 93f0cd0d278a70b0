"""`upsight evaluate`"""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from upsight.commands._flags import Device
from upsight.commands._terminal import progress_bar
from upsight_common.errors import InputError

USUAL_CRF = 25


def _protocol_option(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, **settings, rich_help_panel="Protocol")


def evaluate(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="Sharp images, videos, stereo scenes, or folders of them."),
    ],
    method: Annotated[
        list[str] | None, typer.Option(help="Repeat it, or list several as a,b. By default all.")
    ] = None,
    scale: Annotated[
        int, _protocol_option(min=2, max=4, help="How many times smaller the low-resolution frame is.")
    ] = 2,
    papers: Annotated[
        bool,
        _protocol_option("--papers", help="The papers' camera: a known Gaussian blur, and no video codec."),
    ] = False,
    blur: Annotated[
        float | None, _protocol_option(help="Implies --papers. In true pixels; by default half the scale.")
    ] = None,
    noise: Annotated[float, _protocol_option(help="White noise in 8-bit grey levels.")] = 0,
    jpeg: Annotated[
        int | None, _protocol_option(min=1, max=100, help="Compress the small image at this quality.")
    ] = None,
    crf: Annotated[
        int | None,
        _protocol_option(min=0, max=51, help=f"Code video as H.264 of this quality; by default {USUAL_CRF}."),
    ] = None,
    luma: Annotated[
        bool, _protocol_option("--luma", help="Implies --papers. Use BT.601 luma alone.")
    ] = False,
    blind: Annotated[
        bool,
        _protocol_option("--blind", help="With --papers, too, make the methods estimate blur and noise."),
    ] = False,
    no_depth: Annotated[
        bool, _protocol_option("--no-depth", help="Withhold a stereo scene's disparity.")
    ] = False,
    seed: Annotated[int, _protocol_option(min=0, help="Of the noise.")] = 0,
    sequence: Annotated[
        bool, typer.Option("--sequence", help="A folder's images are successive frames of one camera.")
    ] = False,
    frames: Annotated[int, typer.Option(min=1, help="How many frames of a video or sequence to use.")] = 10,
    device: Device = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save crops of the results, side by side.")
    ] = None,
) -> None:
    """Degrade true images, restore them, and compare the methods by PSNR, SSIM and time.

    upsight evaluate photos/ --scale 3 --noise 10 --sheet crops.png

    Noise and blur in the originals count as truth. A stereo scene is a folder with left, right and perhaps
    disparity (each a file or a folder of frames), or a Middlebury folder; left is degraded, and right is its
    reference. A scene that cannot be read, or has a side under 24 pixels, is left out, and the exit status
    is then 1.

    By default, each block of pixels is averaged, noise is added, video is coded by x264 (veryfast, 15 fps, a
    GOP of 2 s), and the methods are told nothing. With --papers, a Gaussian blur is sampled at each block's
    centre, and the methods are told the blur and the noise.

    PSNR and SSIM (an 11x11 Gaussian window) cover all channels, without a border of --scale pixels. Time is
    wall-clock, on all cores. Every scene counts the same in the mean.

    The JSON holds the protocol; the mean, with psnr (null if exact), ssim and milliseconds for each method;
    and the scenes, each with path, frames, guidance and methods. The sheet shows, for up to 40 scenes, the
    place that loses the most detail.
    """
    from rich.console import Console

    from upsight_common.files import IMAGE_SUFFIXES, refuse_overwriting, save_image
    from upsight_common.image_files.file_image import FileImage
    from upsight_common.media.frame import VideoFrame
    from upsight_sink.offline.evaluation import report
    from upsight_sink.offline.evaluation.protocol import Protocol
    from upsight_sink.offline.evaluation.run import Evaluator
    from upsight_sink.offline.evaluation.scenes import find_scenes
    from upsight_sink.sr.method import METHODS
    from upsight_sink.sr.runtime.device import CPU

    if papers or luma or blur is not None:
        blur = scale / 2 if blur is None else blur
    else:
        blind, crf = True, USUAL_CRF if crf is None and jpeg is None else crf
    protocol = Protocol(scale, blur, noise, jpeg, luma, blind, not no_depth, seed, crf)
    methods = [name.strip() for names in method or METHODS for name in names.split(",")]
    evaluator = Evaluator(protocol, methods, device or CPU)
    scenes = [scene for path in paths for scene in find_scenes(path, sequence)]
    if sheet:
        if sheet.suffix.lower() not in IMAGE_SUFFIXES:
            raise InputError(f"--sheet must name an image, such as crops.png, not {sheet}")
        refuse_overwriting([sheet], [file for scene in scenes for file in scene.files])

    results = []
    with progress_bar() as progress:
        task = progress.add_task("compiling", total=len(scenes))
        evaluator.warm_up()
        for scene in scenes:
            progress.update(task, description=scene.path.name)
            try:
                results.append(evaluator.run(scene, frames))
            except InputError as error:
                logging.getLogger(__name__).warning("%s", error)
            progress.advance(task)
    if not results:
        raise InputError("nothing could be scored")
    if as_json:
        print(json.dumps(report.as_json(protocol, results), indent=2))
    else:
        print(protocol)
        Console().print(report.as_table(results))
    if sheet:
        save_image(FileImage(VideoFrame.of(report.as_sheet(results))), sheet)
    if len(results) < len(scenes):
        raise InputError(f"{len(scenes) - len(results)} of {len(scenes)} scenes could not be scored")
