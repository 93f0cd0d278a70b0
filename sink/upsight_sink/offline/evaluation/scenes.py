"""Finding true images, clips and stereo scenes on disk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from natsort import natsorted

from upsight_common.errors import InputError
from upsight_common.files import IMAGE_SUFFIXES, MAP_SUFFIXES, naming
from upsight_common.images import Image
from upsight_sink.offline.footage import Footage, open_footage
from upsight_sink.offline.outputs import VIDEO_SUFFIXES
from upsight_sink.offline.references import DepthMaps, ReferenceFootage
from upsight_sink.sr.reference import Reference

CLIP_SUFFIXES = ".avi", *VIDEO_SUFFIXES

# The true view, its reference, and the names that the true view's disparity goes by. Middlebury's older
# scenes (view1) store theirs times a factor that no file states, so it is left unread.
_STEREO_NAMES = (
    ("left", "right", ("disparity",)),
    ("im0", "im1", ("disp0gt", "disp0")),
    ("view1", "view5", ()),
)


@dataclass(frozen=True)
class Scene:
    """An image or the successive frames of one camera, with any second view of them."""

    path: Path
    truth: Path
    reference: Path | None = None
    disparity: Path | None = None

    @property
    def is_video(self) -> bool:
        return self.truth.is_dir() or self.truth.suffix.lower() not in IMAGE_SUFFIXES

    @property
    def files(self) -> list[Path]:
        footage, references = self._open()
        return footage.files + (references.files if references else [])

    def frames(self, most: int) -> Iterator[tuple[Image, Reference | None]]:
        footage, references = self._open()
        for frame in islice(footage.frames, most):
            reference: Callable[[], Reference | None] = references.advance() if references else lambda: None
            yield frame.load().opaque().image, reference()
        if footage.damage:
            raise InputError(footage.damage)

    def _open(self) -> tuple[Footage, ReferenceFootage | None]:
        footage = open_footage(self.truth)
        if self.reference is None:
            return footage, None
        disparity = DepthMaps(self.disparity, "disparity") if self.disparity else None
        return footage, ReferenceFootage(footage, open_footage(self.reference), low_depth=disparity)


def find_scenes(path: Path, sequence: bool = False) -> list[Scene]:
    """The scenes at or below `path`. A folder's images are one scene if `sequence`, else one each."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder")
    scenes = _search(path, sequence, set()) if path.is_dir() else [Scene(path, path)]
    if not scenes:
        raise InputError(f"{path} holds no images, videos or stereo scenes")
    return scenes


def _search(folder: Path, sequence: bool, visited: set[Path]) -> list[Scene]:
    if folder.resolve() in visited:
        return []
    visited.add(folder.resolve())
    with naming(folder):
        entries = natsorted(path for path in folder.iterdir() if not path.name.startswith("."))

    def named(stems: tuple[str, ...], suffixes: tuple[str, ...]) -> Path | None:
        usable = [path for path in entries if path.is_dir() or path.suffix.lower() in suffixes]
        return next((path for stem in stems for path in usable if path.stem.lower() == stem), None)

    for own, other, disparities in _STEREO_NAMES:
        truth, reference = (named((stem,), IMAGE_SUFFIXES + CLIP_SUFFIXES) for stem in (own, other))
        if truth and reference:
            return [Scene(folder, truth, reference, named(disparities, MAP_SUFFIXES))]

    scenes = []
    for path in entries:
        if path.is_dir():
            scenes += _search(path, sequence, visited)
        elif path.suffix.lower() in CLIP_SUFFIXES:
            scenes.append(Scene(path, path))
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            scenes.append(Scene(folder, folder) if sequence else Scene(path, path))
    return list(dict.fromkeys(scenes))
