"""A large frame goes through in windows of whole rows, which share their working memory."""

from dataclasses import dataclass, replace

import numpy as np

from upsight_sink.sr.formats import crop
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.region import REACH, Region

_MOST_PIXELS = 420_000
_LEAST_ROWS = 6 * REACH


@dataclass(frozen=True)
class Window:
    top: int
    observation: Observation
    region: Region
    """It leaves out the rows that are only there for their neighbours' sake."""


def windows(observation: Observation, region: Region) -> list[Window]:
    """All have one size, and begin on a row of 4:2:0 chroma."""
    width, height = observation.low.layout.size
    count = -(-(height - 2 * REACH) // max(_MOST_PIXELS // width - 2 * REACH, _LEAST_ROWS))
    if count <= 1:
        return [Window(0, observation, region)]
    step = -(-(height - 2 * REACH) // count // 2) * 2
    rows, made = step + 2 * REACH + height % 2, []
    for index in range(count):
        top = min(index * step, height - rows)
        start, stop = (
            index and index * step + REACH,
            height if index == count - 1 else (index + 1) * step + REACH,
        )
        wanted = np.zeros_like(region.wanted[:rows])
        wanted[start - top : stop - top] = region.wanted[start:stop]
        low = crop(observation.low, top, 0, rows, width)
        made.append(Window(top, replace(observation, low=low), replace(region, wanted=wanted)))
    return made
