"""The same crop of every method's result, side by side."""

from collections.abc import Sequence
from typing import TypeAlias

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from upsight_common.degradation import Degradation
from upsight_common.images import Image, grey_level, quantize
from upsight_sink.offline.evaluation.protocol import Trial
from upsight_sink.sr.bicubic import bicubic

Crops: TypeAlias = dict[str, Image]
"""8-bit crops by the name of their column."""

MOST_ROWS = 40
_CROP, _ZOOM, _GAP, _CAPTION = 96, 2, 8, 20


def cut_crops(trial: Trial, restored: dict[str, Image], degradation: Degradation) -> Crops:
    """Crop where the camera loses the most detail: a choice that no method's result sways."""
    truth = trial.truth.astype(np.float32)
    lost = np.square(truth - bicubic(degradation.sample(truth), degradation.scale))
    height, width = (min(_CROP, size) for size in truth.shape[:2])
    totals = cv2.blur(np.atleast_3d(lost).sum(2), (width, height), anchor=(0, 0))
    fitting = totals[: len(totals) - height + 1, : totals.shape[1] - width + 1]
    top, left = np.unravel_index(fitting.argmax(), fitting.shape)
    blocks = trial.low.repeat(degradation.scale, 0).repeat(degradation.scale, 1)
    return {
        name: quantize(image[top : top + height, left : left + width] / grey_level(image))
        for name, image in {"truth": trial.truth, "input": blocks, **restored}.items()
    }


def draw_sheet(rows: Sequence[tuple[str, Crops, dict[str, float]]]) -> Image:
    """One row for each (title, crops, PSNR by method)."""
    side = _CROP * _ZOOM
    across, down = side + _GAP, side + 2 * _CAPTION + _GAP
    sheet = Pillow.new("RGB", (len(rows[0][1]) * across + _GAP, len(rows) * down + _GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for row, (title, crops, scores) in enumerate(rows):
        top = _GAP + row * down
        pen.text((_GAP, top), title, "black", font)
        for column, (name, crop) in enumerate(crops.items()):
            left = _GAP + column * across
            zoomed = crop.repeat(_ZOOM, 0).repeat(_ZOOM, 1)
            sheet.paste(
                Pillow.fromarray(zoomed[..., ::-1] if crop.ndim == 3 else zoomed), (left, top + _CAPTION)
            )
            caption = f"{name}  {scores[name]:.2f} dB" if name in scores else name
            pen.text((left, top + _CAPTION + len(zoomed) + 2), caption, "dimgrey", font)
    return cv2.cvtColor(np.asarray(sheet), cv2.COLOR_RGB2BGR)
