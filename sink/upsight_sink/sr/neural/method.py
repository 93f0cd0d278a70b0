"""The `live` and `best` methods, as the table of methods creates them."""

from functools import partial

from upsight_sink.sr.method import Method
from upsight_sink.sr.neural.cleaning import Cleaning
from upsight_sink.sr.neural.pipeline import Neural
from upsight_sink.sr.neural.preset import BEST, LIVE, Preset
from upsight_sink.sr.runtime.workers import Workers


def _create(preset: Preset, scale: int, workers: Workers, device: str) -> Method:
    return Cleaning(preset, workers, device) if scale == 1 else Neural(preset, scale, workers, device)


live, best = partial(_create, LIVE), partial(_create, BEST)
