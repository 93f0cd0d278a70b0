"""The one model that every calibration file is read into."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from upsight_common.errors import InputError
from upsight_common.geometry.camera import Camera
from upsight_common.geometry.pair import CameraPair

LengthUnit: TypeAlias = Literal["m", "cm", "mm"]
METRES: dict[LengthUnit, float] = {"m": 1.0, "cm": 0.01, "mm": 0.001}


@dataclass(frozen=True, eq=False)
class Rig:
    """Cameras in one world."""

    cameras: tuple[Camera, ...]
    unit: LengthUnit | None = None
    """Of positions. Where the files state none, metres are assumed."""
    rectified: tuple[Camera, ...] = ()
    """The same cameras, as they appear after rectification, where the files describe that."""
    usually_rectified: bool = False
    """Whether the images that go with this kind of file are the rectified ones."""
    world_depth: bool = False
    """See `CameraPair.world_depth`."""
    doubt: str | None = None
    """What the files leave open, if anything. Such a rig can be shown but not used."""

    def __post_init__(self) -> None:
        names = [camera.name for camera in self.cameras]
        if not names:
            raise InputError("there is no camera")
        if len(set(names)) < len(names):
            raise InputError(f"two cameras have the same name: {', '.join(names)}")

    def camera(self, text: str) -> Camera:
        """Find a camera by name, the last part of its name, or position; `:raw` or `:rect` may follow."""
        name, _, form = text.strip().rpartition(":")
        if form not in ("raw", "rect"):
            name, form = text.strip(), "rect" if self.usually_rectified else "raw"
        names = [camera.name for camera in self.cameras]
        found = [index for index, full in enumerate(names) if full == name]
        found = found or [index for index, full in enumerate(names) if full.endswith(f"/{name}")]
        if not found and name.isdecimal():
            numbered = all(full.isdecimal() for full in names)
            numbers = map(int, names) if numbered else range(len(names))
            found = [index for index, number in enumerate(numbers) if number == int(name)]
        if len(found) != 1:
            raise InputError(f"the calibration has no camera {name!r}; it has {', '.join(names)}")
        if form == "rect" and not self.rectified:
            raise InputError(f"the calibration describes no rectified form of camera {name!r}")
        return (self.rectified if form == "rect" else self.cameras)[found[0]]

    def remarks(self) -> list[str]:
        """What looks wrong or missing, as far as the files alone can tell."""
        remarks = [self.doubt] if self.doubt else []
        sides = {side: [c for c in self.cameras if side in c.name.lower()] for side in ("left", "right")}
        if len(sides["left"]) == len(sides["right"]) == 1:
            (left,), (right,) = sides.values()
            if (left.rotation @ right.position + left.translation)[0] < -1e-9:
                remarks.append(f"the cameras look swapped: {right.name} stands to the left of {left.name}")
        if len(self.cameras) > 1 and not any(camera.position.any() for camera in self.cameras):
            remarks.append("all cameras stand at one point: the extrinsics are missing")
        return remarks

    def pair(self, low: str, reference: str) -> CameraPair:
        if self.doubt:
            raise InputError(self.doubt)
        pair = CameraPair(
            self.camera(low), self.camera(reference), METRES[self.unit or "m"], self.world_depth
        )
        if pair.low.name == pair.reference.name:
            raise InputError(f"the low-resolution frame and the reference are both camera {pair.low.name}")
        if not pair.baseline and (pair.low.rotation == pair.reference.rotation).all():
            raise InputError(
                f"the calibration does not say where camera {pair.reference.name} stands against camera "
                f"{pair.low.name}: give the file with the extrinsics too"
            )
        return pair
