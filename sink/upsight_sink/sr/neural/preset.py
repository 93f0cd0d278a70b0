"""What `live` and `best` each spend, and what they accept from a reference."""

from collections.abc import Mapping
from dataclasses import dataclass

from upsight_common.degradation import SCALES
from upsight_sink.sr.noise import Noise

_LEAST_COMPRESSION = 0.12

Axes = tuple[int, ...]
"""0 is up and down, 1 is sideways."""


@dataclass(frozen=True)
class Model:
    network: str
    flips: tuple[Axes, ...] = ()
    """Self-ensemble: the frame is also restored flipped along each of these, and the results are averaged."""


@dataclass(frozen=True)
class Thresholds:
    """Shares of the frame's texture that a reference explains: about 1% if it is unrelated, half if good."""

    related: float = 0.08
    """Below this, it is left out."""
    good: float = 0.25
    """Below this, another way to align it is tried as well."""
    depth_margin: float = 1.5
    """Depth is the safer way, so the images must explain this many times as much to overrule it."""
    patchy: float = 0.5
    """Where nothing matches, a small mixed network is weaker than a single-view one. Below this, both run."""
    slack: float = 90.0
    coded_slack: float = 4.0
    """Not shares: the mismatch, in squared grey levels, that never counts as a contradiction. A codec raises
    the usual mismatch, which is allowed for anyway, and hides changes, so there is less to spare."""

    def slack_for(self, noise: Noise) -> float:
        return self.coded_slack if noise.compression >= _LEAST_COMPRESSION else self.slack


@dataclass(frozen=True)
class Preset:
    still: Model
    video: Model
    """For a frame that was merged with earlier ones."""
    mixed: Model
    blind: Model
    """For an undeclared camera. Noise hides all but a Gaussian blur, and `still` has seen far more of it."""
    coded: Mapping[int, Model]
    """For the video of one that compresses, by scale. At 2 the LR pixels are many, and speed counts."""
    coded_mixed: Model
    thorough_matching: bool = False
    skips_smooth: bool = True
    """Whether the smooth parts of compressed video go without a network."""
    thresholds: Thresholds = Thresholds()

    def models(self, scale: int) -> set[Model]:
        return {self.still, self.video, self.mixed, self.blind, self.coded[scale], self.coded_mixed}

    def single(self, scale: int, is_merged: bool, is_blind: bool, is_coded: bool) -> Model:
        """The model for a frame that has no reference."""
        if is_coded:
            return self.coded[scale]
        return self.video if is_merged else self.blind if is_blind else self.still


LIVE = Preset(
    still=Model("live-luma"),
    video=Model("live-video"),
    mixed=Model("live-mixed"),
    blind=Model("live-blind"),
    coded={2: Model("live-coded"), 3: Model("live-coded-deep"), 4: Model("live-coded-deep")},
    coded_mixed=Model("live-coded-mixed"),
)

_LARGE, _LARGE_BLIND, _LARGE_MIXED = (Model(f"best-{kind}", ((0, 1),)) for kind in ("luma", "blind", "mixed"))
BEST = Preset(
    still=_LARGE,
    video=_LARGE,
    mixed=_LARGE_MIXED,
    blind=_LARGE_BLIND,
    coded=dict.fromkeys(SCALES, _LARGE_BLIND),
    coded_mixed=_LARGE_MIXED,
    thorough_matching=True,
    skips_smooth=False,
    thresholds=Thresholds(patchy=0),
)
