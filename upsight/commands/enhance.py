"""`upsight enhance`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from upsight.commands._flags import Device, Ray
from upsight.commands._terminal import progress_bar, two_numbers
from upsight_common.errors import InputError

if TYPE_CHECKING:
    from upsight_common.geometry.pair import CameraPair
    from upsight_sink.offline.job import Job
    from upsight_sink.offline.recording import RecordingJob
    from upsight_sink.offline.runner import Runner

GUIDANCE = {
    "single": "no reference used",
    "matched": "matched reference",
    "depth": "reference placed by depth",
}


def _rig_option(help: str, metavar: str = "FILE") -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="With a reference from another camera")


def enhance(
    source: Annotated[
        Path, typer.Argument(metavar="IN", help="An image, a folder of images, a video or a recording.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="An image, a folder, or an .mp4 or .webm.")],
    scale: Annotated[
        int | None, typer.Option(min=1, max=4, help="By default 2, or what the reference's size implies.")
    ] = None,
    method: Annotated[str, typer.Option(help="live, best, paper or bicubic.")] = "live",
    blur: Annotated[
        float | None, typer.Option(min=0, help="The camera's blur in output pixels; estimated if left out.")
    ] = None,
    noise: Annotated[
        float | None, typer.Option(min=0, help="The noise in 8-bit grey levels; estimated if left out.")
    ] = None,
    separate: Annotated[
        bool, typer.Option("--separate", help="A folder's images are not successive frames of one camera.")
    ] = False,
    rate: Annotated[
        float | None,
        typer.Option(min=0.01, max=1000, help="Frames a second of images (30), or of a video without times."),
    ] = None,
    stream: Annotated[str | None, typer.Option(help="Which, if a recording has several.")] = None,
    device: Device = None,
    ray: Ray = None,
    reference: Annotated[
        list[Path] | None,
        _rig_option("An image, folder, video, or stream of IN. Repeat it for two."),
    ] = None,
    disparity: Annotated[
        list[Path] | None, _rig_option("Of IN, in output pixels: x in the reference = x - disparity.")
    ] = None,
    calibration: Annotated[
        list[Path] | None, _rig_option("The rig. Repeat it if it is spread over several files.")
    ] = None,
    cameras: Annotated[
        str | None, _rig_option("Their names or numbers in the rig; by default 0,1.", "LOW,REF")
    ] = None,
    depth: Annotated[Path | None, _rig_option("The depth of IN: PNG, PFM or NPY, or a folder.")] = None,
    reference_depth: Annotated[list[Path] | None, _rig_option("The depth of the reference.")] = None,
    depth_range: Annotated[
        str | None, _rig_option("The ends of 8-bit inverse depth, in the rig's unit.", "NEAR,FAR")
    ] = None,
    depth_unit: Annotated[
        str | None,
        _rig_option("mm, m, disparity or inverse; by default 16 bits are mm and floats m.", "UNIT"),
    ] = None,
    depth_step: Annotated[
        float, _rig_option("What a stored depth or disparity of 1 stands for, in its unit.", "FACTOR")
    ] = 1.0,
    calibration_unit: Annotated[
        str | None, _rig_option("m, cm or mm, for a rig whose files do not say.", "UNIT")
    ] = None,
) -> None:
    """Enhance an image, a folder of images, a video file or a recording.

    upsight enhance door.mp4 -o sharp.mp4 --scale 3

    upsight enhance left.png -o sharp.png --reference right.png --calibration rig.yaml --depth left-depth.png

    upsight enhance incident.mcap -o incident.mp4 --method best --stream left --reference right

    upsight enhance night.mp4 -o sharp.mp4 --method best --ray head.lan:6379

    An image becomes an image. A folder becomes a folder with the same names, or a video. A video or a
    recording becomes a video, or a folder of 000001.png and so on, which must hold no numbered frames yet.

    A reference or a depth map is one file for all frames, or has a frame for each, in order. With two
    references, --cameras takes three names, and --disparity and --reference-depth are given twice.
    """
    from upsight_common.recording import is_recording
    from upsight_sink.offline.footage import open_footage
    from upsight_sink.offline.job import Flags, Job
    from upsight_sink.offline.references import DepthMaps, ReferenceFootage
    from upsight_sink.sr.runtime.device import CPU

    views, device = reference or [], device or CPU
    runner = _runner(ray, device)
    flags: dict[str, object] = {
        "method": method,
        "scale": scale,
        "blur": blur,
        "noise": noise,
        "device": device,
    }
    if is_recording(source):
        from upsight_common.recording.reader import Recording
        from upsight_sink.offline.recording import plan

        if disparity or depth or reference_depth:
            raise InputError("a recording brings its own depth: leave out --disparity and the depth flags")
        flags |= {
            "references": [str(view) for view in views],
            "calibration": calibration,
            "calibration_unit": calibration_unit,
            "cameras": cameras and cameras.split(","),
        }
        _follow(plan(Recording(source), stream, flags, output), runner, source.name)
        return
    if stream:
        raise InputError(f"--stream picks a stream of a recording, which {source} is not")
    if not views and (disparity or calibration or depth or reference_depth):
        raise InputError(
            "--disparity, --calibration and the depth flags place a --reference, but none is given"
        )
    if disparity and depth:
        raise InputError("--disparity takes the place of --depth: give one of them")
    if cameras and not calibration:
        raise InputError("--cameras needs --calibration")
    for flag, paths in (("--disparity", disparity), ("--reference-depth", reference_depth)):
        if paths and len(paths) != len(views):
            raise InputError(f"{flag} must be given once for each --reference")

    limits = two_numbers(depth_range, "--depth-range", "0.5,10") if depth_range else None

    def maps(path: Path | None, unit: Any) -> DepthMaps | None:
        return DepthMaps(path, unit, limits, depth_step) if path else None

    footage = open_footage(source, rate)
    pairs = _camera_pairs(calibration, calibration_unit, cameras, len(views)) if calibration else None
    references = [
        ReferenceFootage(
            footage,
            open_footage(view),
            pairs[index] if pairs else None,
            maps(disparity[index], "disparity") if disparity else maps(depth, depth_unit),
            maps(reference_depth[index], depth_unit or (disparity and "disparity"))
            if reference_depth
            else None,
        )
        for index, view in enumerate(views)
    ]
    _follow(
        Job(footage, output, Flags.read(None, flags), separate, references, calibration or (), rate),
        runner,
        source.name,
    )


def _runner(ray: str | None, device: str) -> "Runner":
    if ray is None:
        from upsight_sink.offline.runner import LocalRunner
        from upsight_sink.sr.runtime.device import check_device

        check_device(device)
        return LocalRunner()

    from upsight_sink.cluster.runner import RayRunner
    from upsight_sink.settings import SinkSettings

    return RayRunner(str(SinkSettings.read(None, {"ray": ray}).ray), device)


def _follow(job: "Job | RecordingJob", runner: "Runner", title: str) -> None:
    with progress_bar() as progress:
        task = progress.add_task(title, total=job.count)
        done = 0
        for done, _ in enumerate(job.run(runner), 1):
            progress.update(task, completed=done)
        progress.update(task, total=done)
    report = job.report
    assert report is not None
    print(
        f"{job.output}: {done} frame{'s' * (done != 1)}, x{report.scale}, {report.method}, "
        f"blur {report.blur:.2f}, noise {report.noise:.1f}, {GUIDANCE[report.guidance]}"
    )


def _camera_pairs(files: list[Path], unit: Any, cameras: str | None, references: int) -> list["CameraPair"]:
    from upsight_common.calibration import read_rig

    rig = read_rig(files, unit)
    names = [camera.name for camera in rig.cameras]
    low, *others = cameras.split(",") if cameras else names
    if len(others) != references:
        raise InputError(
            f"name the camera of IN and of each reference, as in --cameras {'LOW' + ',REF' * references}; "
            f"the calibration has {', '.join(names)}"
        )
    return [rig.pair(low, other) for other in others]
