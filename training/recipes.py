"""One recipe for each weight file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from training import losses
from training.blind import (
    coded_example,
    coded_pair_example,
    deblocking_example,
    still_example,
    still_or_coded_example,
)
from training.dataset import Maker
from training.distillation import taught
from training.examples import (
    CROP,
    Example,
    camera_example,
    chroma_example,
    gate_example,
    luma_example,
    mixed_example,
    optics_example,
)
from training.footage import Footage
from training.images import Images
from training.snapshots import snapshot_example
from training.stereo import Scenes
from upsight_common.degradation import SCALES
from upsight_sink.sr.neural.degradation.estimator import (
    CAMERA_VALUES,
    TILE,
    VALUES,
)
from upsight_sink.sr.neural.degradation.sharpening import TERMS
from upsight_sink.sr.neural.network.torch_network import CONDITIONS
from upsight_sink.sr.neural.reference.transfer import CANDIDATES, groups_per_candidate
from upsight_sink.sr.neural.snapshot.comparison import GROUPS
from upsight_sink.sr.neural.snapshot.fusion import WEIGHTS


@dataclass(frozen=True)
class Recipe:
    ends: Mapping[int, tuple[int, int]]
    source: Callable[[Path, bool], Any]
    """Reads the data folder: the images to train on, or those held out."""
    example: Callable[[np.random.Generator, Any, int], Example]
    loss: Callable[[Tensor, Tensor, Tensor], Tensor]
    """Of the answer, the target and the details."""
    shares: Mapping[int, float]
    """How often each scale is drawn."""
    width: int
    depth: int
    reuse: int
    """Crops that are drawn for each example that is made."""
    steps: int
    rate: float
    batch: int = 128
    crop: int = CROP
    conditions: int = CONDITIONS
    density: float = 1.0
    """The share of the taps that are not pruned."""
    teacher: str | None = None
    """The weight file whose answers it learns, in place of the truth."""
    rounds_per_draw: int = 1
    """Large examples are few, so more rounds share a draw of them."""

    def examples(self, data: Path, held_out: bool) -> Maker:
        source = self.source(data, held_out)

        def make(rng: np.random.Generator, scale: int) -> Example:
            example = self.example(rng, source, scale)
            return taught(example, self.teacher, scale) if self.teacher and not held_out else example

        return make


_EVEN, _MOSTLY_TWO = {2: 0.33, 3: 0.45, 4: 0.22}, {2: 0.7, 3: 0.13, 4: 0.17}

_LUMA_ENDS = {s: (8, s**2) for s in SCALES}

_luma = partial(Recipe, _LUMA_ENDS, Images, loss=losses.single_loss, shares=_EVEN)
_luma_with_photos = partial(
    Recipe,
    _LUMA_ENDS,
    partial(Images, photos=True),
    loss=losses.single_loss,
    shares={2: 0.42, 3: 0.4, 4: 0.18},
)
_blind = partial(
    Recipe,
    loss=losses.cautious_loss,
    conditions=CONDITIONS + 2 * TERMS + 3,
    rounds_per_draw=20,
)
_blind_still = partial(_blind, _LUMA_ENDS, Footage, still_example, shares={2: 0.35, 3: 0.23, 4: 0.42})
_blind_coded = partial(_blind, {2: (8, 4)}, Footage, coded_example, shares={2: 1.0})
_deep_coded = partial(_blind, {3: (8, 9), 4: (8, 16)}, Footage, coded_example, shares={3: 0.35, 4: 0.65})
_blind_either = partial(
    _blind, _LUMA_ENDS, Footage, still_or_coded_example, shares={2: 0.42, 3: 0.16, 4: 0.42}
)
_deblock = partial(_blind, {2: (8, 1)}, Footage, deblocking_example, shares={2: 1.0})
_chroma = partial(
    Recipe, {s: (12, 2 * s**2) for s in SCALES}, Images, chroma_example, losses.single_loss, _EVEN
)
_camera = partial(
    Recipe, dict.fromkeys(SCALES, (12, CAMERA_VALUES + 2)), Images, camera_example, losses.camera_loss, _EVEN
)
_optics = partial(
    Recipe, dict.fromkeys(SCALES, (12, VALUES + 2)), Footage, optics_example, losses.optics_loss, _EVEN
)
_snapshot = partial(
    Recipe,
    dict.fromkeys(SCALES, (4 * GROUPS, WEIGHTS)),
    Footage,
    snapshot_example,
    losses.snapshot_loss,
    {2: 0.4, 3: 0.2, 4: 0.4},
)
_gate = partial(Recipe, {2: (8, 1)}, Images, gate_example, losses.gate_loss, {2: 1.0})
_MIXED_ENDS = {s: (8 + 4 * CANDIDATES * groups_per_candidate(s), (1 + CANDIDATES) * s**2) for s in SCALES}
_mixed = partial(Recipe, _MIXED_ENDS, Scenes, mixed_example, losses.mixed_loss, _MOSTLY_TWO)
_coded_mixed = partial(
    _blind, _MIXED_ENDS, Scenes, coded_pair_example, loss=losses.mixed_loss, shares={2: 0.55, 3: 0.1, 4: 0.35}
)

_still, _either, _video = (partial(luma_example, video=share) for share in (0, 0.2, 1))

RECIPES = {
    "live-luma": _luma(_still, width=16, depth=13, reuse=6, steps=36_000, rate=2e-3),
    "live-video": _luma_with_photos(
        _video, width=16, depth=9, reuse=32, steps=40_000, rate=2e-3, density=0.7, teacher="best-luma"
    ),
    "live-blind": _blind_still(width=16, depth=13, reuse=40, steps=16_000, rate=5e-4, batch=16),
    "live-coded": _blind_coded(
        width=16, depth=6, reuse=150, steps=20_000, rate=1.2e-3, batch=32, crop=32, density=0.67
    ),
    "live-coded-deep": _deep_coded(width=16, depth=13, reuse=55, steps=18_000, rate=7e-4, batch=16),
    "best-luma": _luma(_either, width=64, depth=16, reuse=6, steps=92_000, rate=1.3e-3),
    "best-blind": _blind_either(width=64, depth=16, reuse=18, steps=14_000, rate=2e-4, batch=8),
    "live-coded-mixed": _coded_mixed(
        width=16, depth=9, reuse=130, steps=20_000, rate=1e-3, batch=16, density=0.67
    ),
    "live-mixed": _mixed(
        width=16, depth=6, reuse=96, steps=40_000, rate=2e-3, density=0.67, teacher="best-mixed"
    ),
    "best-mixed": _mixed(width=48, depth=12, reuse=48, steps=40_000, rate=1.2e-3, batch=64),
    "deblock": _deblock(width=12, depth=3, reuse=110, steps=12_000, rate=3e-3, batch=16, crop=32),
    "chroma": _chroma(width=16, depth=3, reuse=16, steps=24_000, rate=2e-3, density=0.67, teacher="chroma"),
    "snapshot": _snapshot(
        width=8, depth=2, reuse=55, steps=6_000, rate=5e-3, batch=24, crop=32, rounds_per_draw=6
    ),
    "gate": _gate(width=8, depth=3, reuse=16, steps=24_000, rate=2e-3, batch=8),
    "optics": _optics(width=24, depth=5, reuse=2, steps=5_000, rate=1.5e-3, batch=12, crop=TILE),
    "camera": _camera(width=24, depth=5, reuse=3, steps=14_000, rate=2e-3, batch=32, crop=TILE),
}
