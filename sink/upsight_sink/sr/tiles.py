"""Images too large to restore at once: tiles of whole rows, so that memory follows input and output alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import get_args

import numpy as np

from upsight_common.images import Image
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.arrays import Flow
from upsight_sink.sr.formats import crop, enlarged
from upsight_sink.sr.method import Guidance, Method, Observation
from upsight_sink.sr.reference import Reference

MOST_AT_ONCE = 1 << 25
"""In output pixels. Whatever a stream can carry stays whole, and keeps its history."""
OVERLAP = 32
"""In LR rows: further than any network and filter reaches together, so there is no seam."""


def needs_tiles(low: VideoFrame, scale: int) -> bool:
    return low.layout.width * low.layout.height * scale**2 > MOST_AT_ONCE


class Tiling:
    def __init__(self, observation: Observation) -> None:
        self._whole, self._scale = observation, observation.degradation.scale
        width, self._height = observation.low.layout.size
        # Whole blocks of JPEG, and of 4:2:0 chroma.
        self._step = max(MOST_AT_ONCE // (2 * width * self._scale**2) // 16 * 16, OVERLAP)
        self._references = [
            _cutter(each, (self._height, width), self._scale) for each in observation.references
        ]

    def middle(self) -> Observation:
        return self._tile(self._height // self._step // 2 * self._step)[0]

    def restore(self, method: Method, settled: Observation) -> tuple[VideoFrame, Image | None]:
        """The frame under the camera of `settled`, and its `reference_use`.

        `method` is left with the most guidance that a tile got.
        """
        low, scale, guidances = self._whole.low, self._scale, []
        planes = [np.empty((len(p) * scale, p.shape[1] * scale, *p.shape[2:]), p.dtype) for p in low.planes]
        high, use = enlarged(low, scale, planes), None
        for start in range(0, self._height, self._step):
            tile, skipped = self._tile(start)
            method.reset()
            restored = method.restore(
                replace(tile, degradation=settled.degradation, sharpening=settled.sharpening)
            )
            size = self._step * scale, high.layout.width
            source, target = crop(restored, skipped * scale, 0, *size), crop(high, start * scale, 0, *size)
            for own, whole in zip(source.planes, target.planes, strict=True):
                whole[:] = own
            guidances.append(method.guidance)
            if (used := method.reference_use()) is not None:
                use = np.zeros(low.planes[0].shape[:2], np.uint8) if use is None else use
                use[start : start + self._step] = used[skipped : skipped + self._step]
        method.reset()
        method.guidance = max(guidances, key=get_args(Guidance).index)
        return high, use

    def _tile(self, start: int) -> tuple[Observation, int]:
        """The tile that gives the rows from `start`, and how many rows it has above them."""
        top, bottom = max(start - OVERLAP, 0), min(start + self._step + OVERLAP, self._height)

        def rows_of(frame: VideoFrame, scale: int = 1) -> VideoFrame:
            return crop(frame, top * scale, 0, (bottom - top) * scale, frame.layout.width)

        references = tuple(cut(slice(top, bottom)) for cut in self._references)
        low, snapshot = rows_of(self._whole.low), self._whole.snapshot
        if snapshot:
            snapshot = replace(
                snapshot, frame=rows_of(snapshot.frame, self._scale), baseline=rows_of(snapshot.baseline)
            )
        return replace(self._whole, low=low, references=references, snapshot=snapshot), start - top


@dataclass(frozen=True, kw_only=True)
class _PlacedRows(Reference):
    """Some rows of a reference, with the geometry that was worked out for the whole."""

    own_flow: Flow
    own_depths: Callable[[], tuple[Image, Image]]

    @property
    def has_geometry(self) -> bool:
        return True

    def flow(self, low_shape: tuple[int, int], scale: int) -> Flow:
        return self.own_flow

    def depths(self, low_shape: tuple[int, int], scale: int) -> tuple[Image, Image]:
        return self.own_depths()


def _cutter(reference: Reference, low_shape: tuple[int, int], scale: int) -> Callable[[slice], Reference]:
    """From rows of the LR frame to the part of `reference` that shows them."""
    pixels = reference.pixels

    def same_rows(rows: slice) -> Reference:
        # As for a whole frame, it is taken to show the same width of view, about the same centre.
        zoom = pixels.shape[1] / low_shape[1]
        ends = len(pixels) / 2 + (np.array([rows.start, rows.stop]) - low_shape[0] / 2) * zoom
        return Reference(_rows(pixels, *ends)[0])

    if not reference.has_geometry:
        return same_rows
    flow, depths = reference.flow(low_shape, scale), cache(partial(reference.depths, low_shape, scale))

    def placed_rows(rows: slice) -> Reference:
        own = flow[:, rows].copy()
        places = own[1] + np.arange(rows.start, rows.stop, dtype=np.float32)[:, None] * scale
        if not (known := places[np.isfinite(places)]).size:
            return same_rows(rows)
        part, first = _rows(pixels, known.min(), known.max() + scale)
        own[1] += rows.start * scale - first
        return _PlacedRows(
            part,
            cameras=reference.cameras,
            own_flow=own,
            own_depths=lambda: (depths()[0][rows], depths()[1][rows]),
        )

    return placed_rows


def _rows(image: Image, top: float, bottom: float) -> tuple[Image, int]:
    """At least one row, and the number of the first."""
    first = int(np.clip(round(top), 0, len(image) - 1))
    return image[first : max(round(bottom), first + 1)], first
