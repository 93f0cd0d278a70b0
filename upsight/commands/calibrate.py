"""`upsight calibrate`"""

import glob
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from upsight.commands._terminal import progress_bar, two_counts
from upsight.commands.calibration import print_rig
from upsight_common.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress

    from upsight_common.calibration.sightings import Sightings
    from upsight_common.images import Image


def calibrate(
    cameras: Annotated[
        list[str],
        typer.Argument(
            metavar="CAMERA...",
            help="For each camera a folder, a quoted pattern, a video or a live source; "
            "or one folder that holds left01.jpg, right01.jpg and so on.",
        ),
    ],
    square: Annotated[float, typer.Option(metavar="MM", help="The side of a printed square, as measured.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The rig file to write.")] = Path("rig.yaml"),
    board: Annotated[
        str, typer.Option(metavar="NxM", help="Inner corners: one fewer than the squares each way.")
    ] = "9x6",
    charuco: Annotated[
        str | None, typer.Option(metavar="DICTIONARY", help="The markers of a ChArUco board, such as 4X4_50.")
    ] = None,
    marker: Annotated[
        float | None, typer.Option(metavar="MM", help="The side of a marker; by default 3/4 of a square.")
    ] = None,
    fisheye: Annotated[
        bool, typer.Option("--fisheye", help="For lenses wider than about 120 degrees.")
    ] = False,
    names: Annotated[str | None, typer.Option(metavar="A,B", help="What to call the cameras.")] = None,
    views: Annotated[
        int, typer.Option(min=5, help="How many views to take from videos or live cameras.")
    ] = 15,
    size: Annotated[
        list[str] | None,
        typer.Option(metavar="WxH", help="The mode of live cameras: once, or once for each."),
    ] = None,
    sink: Annotated[
        str | None, typer.Option(metavar="ADDR", help="Take CAMERA... as streams that this sink publishes.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the rig file if it exists.")] = False,
) -> None:
    """Make a rig file from views of a chessboard or ChArUco board.

    upsight calibrate images/left images/right --board 9x6 --square 25

    upsight calibrate 0 2 --names door,yard --square 25

    Fix the board to something flat. Live cameras and videos give a view whenever all of them see the board
    standing still in a new pose, so tilt it, and bring it to the edges of the image. Images are paired in
    order, or by the last number in their names if the counts differ. The cameras may differ in resolution.

    A ChArUco board may be partly hidden, and needs OpenCV 4.8. If a camera hangs upside down, use a
    chessboard with one odd and one even side.

    No rig is written from fewer than 5 views, from a board that was never tilted by 15 degrees, or with a
    reprojection error above 0.3% of the image's longer side (at least 2 pixels).
    """
    from upsight_common.calibration import native
    from upsight_common.calibration.board import Board
    from upsight_common.calibration.sightings import Sightings, split_by_camera
    from upsight_common.calibration.solve import solve
    from upsight_common.files import refuse_overwriting

    if output.exists() and not force:
        raise InputError(f"{output} exists: choose another --output, or add --force")
    pattern = Board(two_counts(board, "--board", "9x6"), square / 1000, charuco, marker and marker / 1000)
    files = [] if sink else [found for text in cameras if (found := _images(text))]
    if files and len(files) < len(cameras):
        raise InputError("give images for every camera, or videos and live sources for every camera")
    usual = cameras if sink else [f"cam{index}" for index in range(len(cameras))]
    if len(files) == 1:
        groups = split_by_camera(files[0])
        usual, files = list(groups), list(groups.values())
    elif len({Path(text).name for text in cameras if Path(text).is_dir()}) == len(cameras):
        usual = [Path(text).resolve().name for text in cameras]
    chosen = [name.strip() for name in names.split(",")] if names else usual
    if len(set(chosen)) != len(usual) or len(chosen) != len(usual):
        raise InputError(f"--names must give {len(usual)} different names, one for each camera")
    refuse_overwriting([output], [*map(Path, cameras), *(file for found in files for file in found)])

    sightings = Sightings(pattern, chosen)
    with progress_bar() as progress, ExitStack() as stack:
        if files:
            _search_images(sightings, files, progress)
        else:
            feeds = _streams(cameras, sink, stack) if sink else _sources(cameras, size or [], stack)
            _watch(sightings, feeds, views, progress)
    rig, fits = solve(sightings, fisheye)
    native.write(rig, output)
    print_rig(rig)
    for fit in fits:
        print(f"{fit.subject}: reprojection error {fit.error:.2f} pixels over {fit.views} views")
    print(f"Wrote {output}")


def _images(text: str) -> list[Path]:
    """The images of a folder or pattern; none if `text` is some other source."""
    from natsort import natsorted

    from upsight_common.files import IMAGE_SUFFIXES, list_images

    if not text.isdecimal() and Path(text).is_dir():
        return list_images(Path(text))
    if Path(text).is_file() and Path(text).suffix.lower() in IMAGE_SUFFIXES:
        raise InputError(f"{text} is one image: give a folder, or a pattern in quotes such as 'left*.jpg'")
    found = natsorted(map(Path, glob.glob(text)))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    return [path for path in found if path.suffix.lower() in IMAGE_SUFFIXES]


def _search_images(sightings: "Sightings", files: list[list[Path]], progress: "Progress") -> None:
    from upsight_common.calibration.sightings import pair_files
    from upsight_common.files import read_image

    for instant in progress.track(pair_files(files), description="Finding the board"):
        sightings.add([read_image(file) if file else None for file in instant])


def _sources(texts: list[str], sizes: list[str], stack: ExitStack) -> list[Callable[[], "Image"]]:
    from upsight_node.sources import SourceOptions, open_source

    if len(sizes) not in (0, 1, len(texts)):
        raise InputError("--size must be given once, or once for each camera")

    def feed(index: int) -> Callable[[], "Image"]:
        size = two_counts(sizes[index % len(sizes)], "--size", "1280x720") if sizes else None
        source = stack.enter_context(open_source(texts[index], SourceOptions(size=size)))
        return lambda: source.read(timeout=1).image

    return [feed(index) for index in range(len(texts))]


def _streams(names: list[str], sink: str, stack: ExitStack) -> list[Callable[[], "Image"]]:
    from upsight import Subscriber

    def feed(name: str) -> Callable[[], "Image"]:
        frames = stack.enter_context(Subscriber(sink, name))
        return lambda: frames.receive(timeout=1).image

    return [feed(name) for name in names]


def _watch(
    sightings: "Sightings", feeds: Sequence[Callable[[], "Image"]], views: int, progress: "Progress"
) -> None:
    task = progress.add_task("", total=views)
    while len(sightings.views) < views:
        images: list[Image] = []
        try:
            images.extend(feed() for feed in feeds)
            advice = sightings.offer(images)
        except TimeoutError:
            advice = f"waiting for {sightings.names[len(images)]}"
        except EOFError:
            return
        progress.update(task, completed=len(sightings.views), description=f"{advice:40}")
