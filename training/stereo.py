"""Pairs of views to learn detail transfer from, with the faults of real rigs."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from training.cameras import compress
from training.images import Images, list_files
from upsight_common.images import Image, quantize
from upsight_sink.sr.reference import Reference

_HEIGHT, _WIDTH = 288, 408


@dataclass(frozen=True)
class Scene:
    truth: Image
    other: Image
    disparity: Image


class Scenes:
    def __init__(self, data: Path, held_out: bool = False) -> None:
        self._images, self._scenes = Images(data, held_out), []
        for folder in list_files(data, "stereo_third/*", held_out):
            self._scenes += [_read(folder, 1, 5, 1 / 3, 1), _read(folder, 5, 1, -1 / 3, 1)]
            if (full := data / "stereo_full" / folder.name).exists():
                self._scenes += [_read(full, 1, 5, 1, factor) for factor in (0.35, 0.4, 0.45, 0.5, 0.7)]

    def draw(self, rng: np.random.Generator, with_depth: bool) -> tuple[Image, Reference]:
        """A true float32 view and its reference."""
        scene = self._photographed(rng) if rng.random() < 0.72 else self._layered(rng)
        truth, other = scene.truth, _spoil(rng, scene.other)
        if rng.random() < 0.5:
            truth, other = _as_footage(rng, truth, other)
        other = compress(quantize(other), int(rng.integers(70, 97)) if rng.random() < 0.3 else None)
        return truth, Reference(other, _measure(rng, scene.disparity) if with_depth else None)

    def _photographed(self, rng: np.random.Generator) -> Scene:
        scene = self._scenes[rng.integers(len(self._scenes))]
        top, left = rng.integers(np.subtract(scene.disparity.shape, (_HEIGHT - 1, _WIDTH - 1)))
        down, across = rng.choice((1, -1), 2)
        # Any mix of the colours is another grey scene, and more contrast stands in for harsher light.
        mix = (rng.dirichlet((1, 3, 2)) * rng.uniform(0.8, 1.5)).astype(np.float32)[None]
        truth, other, disparity = (
            np.ascontiguousarray(plane[top : top + _HEIGHT, left : left + _WIDTH][::down, ::across])
            for plane in (scene.truth, scene.other, scene.disparity)
        )
        truth, other = cv2.transform(truth, mix), cv2.transform(other, mix)
        offset = max(float(truth.mean()) - rng.uniform(90, 140), 0)
        return Scene(np.clip(truth - offset, 0, 255), np.clip(other - offset, 0, 255), disparity * across)

    def _layered(self, rng: np.random.Generator) -> Scene:
        """Slanted cut-outs of photographs in front of each other: every kind of texture, and thin things."""
        truth, other, disparity = np.zeros((3, _HEIGHT, _WIDTH), np.float32)
        rows, columns = np.indices(truth.shape, np.float32)
        # Cameras that stand far apart see one surface at quite different widths.
        steepness = 0.02 if rng.random() < 0.65 else 0.1
        for layer, nearness in enumerate(np.sort(rng.uniform(0, 50, 5)) * rng.choice((1, -1))):
            image = self._images.draw(rng, _HEIGHT, _WIDTH, colour=False)
            cover = _cut_out(rng) if layer else np.ones_like(image)
            slant_x, slant_y = rng.normal(0, steepness, 2)
            offset = nearness - slant_x * _WIDTH / 2 - slant_y * _HEIGHT / 2
            warp = np.array([[1 - slant_x, -slant_y, -offset], [0, 1, rng.normal(0, 0.15)]])
            moved, moved_cover = (
                cv2.warpAffine(plane, warp, (_WIDTH, _HEIGHT), flags=flags, borderMode=cv2.BORDER_REFLECT)
                for plane, flags in ((image, cv2.INTER_CUBIC), (cover, cv2.INTER_LINEAR))
            )
            truth += cover * (image - truth)
            other += moved_cover * (moved * rng.normal(1, 0.03) - other)
            np.copyto(disparity, slant_x * columns + slant_y * rows + offset, where=cover > 0.5)
        return Scene(
            truth, other + rng.uniform(0.5, 3) * rng.standard_normal(other.shape, np.float32), disparity
        )


def _read(folder: Path, own: int, other: int, unit: float, factor: float) -> Scene:
    def shrunk(name: str, flags: int, interpolation: int) -> Image:
        image = cv2.imread(str(folder / name), flags).astype(np.float32)
        return cv2.resize(image, None, fx=factor, fy=factor, interpolation=interpolation)

    views = (shrunk(f"view{view}.png", cv2.IMREAD_COLOR, cv2.INTER_AREA) for view in (own, other))
    disparity = shrunk(f"disp{own}.png", cv2.IMREAD_GRAYSCALE, cv2.INTER_NEAREST)
    # The files hold whole numbers; this smooths their steps and keeps the edges of objects.
    smooth = cv2.bilateralFilter(disparity, 7, 1.5, 2.5)
    return Scene(*views, np.where(disparity > 0, smooth * np.float32(unit * factor), np.float32("nan")))


def _cut_out(rng: np.random.Generator) -> Image:
    cover, centre = np.zeros((_HEIGHT, _WIDTH), np.uint8), rng.uniform((0, 0), (_WIDTH, _HEIGHT))
    corners = (centre + rng.normal(0, 70, (9, 2))).astype(np.int32)
    cv2.fillPoly(cover, [corners[:5]], 255, cv2.LINE_AA)
    cv2.polylines(cover, [corners[5:]], False, 255, int(rng.integers(2, 12)), cv2.LINE_AA)
    return cover / np.float32(255)


def _waves(rng: np.random.Generator, count: int) -> Image:
    return cv2.resize(
        rng.standard_normal((count, count), np.float32), (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC
    )


def _spoil(rng: np.random.Generator, view: Image) -> Image:
    """Another camera's exposure, focus, noise and aim."""
    if rng.random() < 0.3:
        light = np.exp(rng.normal(0, 0.3) + rng.uniform(0, 0.08) * _waves(rng, 4))
        view = np.minimum(128 * (np.maximum(view, 0) / 128) ** rng.uniform(0.8, 1.25) * light, 255)
    if rng.random() < 0.1:
        view = cv2.GaussianBlur(view, (0, 0), rng.uniform(0.4, 1.3))
    if rng.random() < 0.12:
        view = view + rng.uniform(1, 10) * rng.standard_normal(view.shape, np.float32)
    if rng.random() < 0.08:
        view = np.where(_waves(rng, 5) > 0.7, view[::-1], view)
    if rng.random() < 0.25:
        rows, columns = np.indices(view.shape, np.float32)
        rows += rng.normal(0, 0.4) + 0.12 * _waves(rng, 3)
        view = cv2.remap(view, columns, rows, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
    return view


def _as_footage(rng: np.random.Generator, *views: Image) -> Iterator[Image]:
    """Real video is soft, and much of its finest detail is noise and compression that no view shares."""
    softness, level = rng.uniform(0.1, 1.5), rng.uniform(0.3, 3.5)
    quality = int(rng.integers(75, 98)) if rng.random() < 0.5 else None
    for view in views:
        across, down = softness * rng.uniform(0.75, 1.3, 2)
        grain = cv2.GaussianBlur(rng.standard_normal(view.shape, np.float32), (0, 0), rng.uniform(0.2, 0.9))
        soft = cv2.GaussianBlur(view, (0, 0), across, sigmaY=down) + grain * (level / grain.std())
        yield compress(quantize(soft), quality).astype(np.float32)


def _measure(rng: np.random.Generator, disparity: Image) -> Image:
    """What a depth sensor and a calibration make of the true disparity."""
    disparity = disparity + rng.normal(0, 0.5) + rng.uniform(0, 0.15) * _waves(rng, 4)
    if rng.random() < 0.25:
        disparity = cv2.resize(disparity[1::4, 1::4], (_WIDTH, _HEIGHT), interpolation=cv2.INTER_NEAREST)
        disparity += rng.uniform(0, 0.7) * _waves(rng, int(rng.integers(10, 150)))
        disparity[_waves(rng, 30) > rng.uniform(0.8, 2.5)] = np.nan
    return disparity
