"""The way of one frame through `live` and `best`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from upsight_common.images import Image, quantize
from upsight_common.optics import Optics
from upsight_sink.sr.method import Method, Shot
from upsight_sink.sr.neural import colour, features
from upsight_sink.sr.neural.estimation import Estimator
from upsight_sink.sr.neural.guide import Advice, Guide
from upsight_sink.sr.neural.history import LEAST_NOISE, History, load_kernels
from upsight_sink.sr.neural.linear import upscaler_taps
from upsight_sink.sr.neural.network import Conditions, conditions, tuned_network
from upsight_sink.sr.neural.planes import Scratch, interior
from upsight_sink.sr.neural.rendering import Rendering, mirror, render
from upsight_sink.sr.neural.transfer import (
    CANDIDATES,
    WEIGHT_UNIT,
    Candidate,
    blend,
    groups_per_candidate,
    with_candidates,
)
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.workers import Workers

# Where nothing matches, the mixed network is weaker than the single one. So if the references explain less
# than this share of the texture, both run, and the mixed one counts only where it used them.
_PATCHY, _USE_GAIN = 0.5, 2.0


@dataclass(frozen=True)
class Effort:
    luma_network: str
    mixed_network: str
    thorough_matching: bool
    mirrorings: tuple[tuple[int, ...], ...]
    """The frame is also restored flipped along each of these sets of axes, and the results are averaged."""


@dataclass(frozen=True)
class _View:
    """A frame as the networks meet it, merged with those before it."""

    planes: Image
    doubt: Image
    noise: Noise
    groups: Image
    """With room for the candidates', if the frame has references."""
    taps: Image
    told: Conditions

    @property
    def luma(self) -> Image:
        return self.planes[:1]


class Neural(Method):
    def __init__(self, effort: Effort, scale: int, workers: Workers, device: str) -> None:
        super().__init__(scale, workers, device)
        self._effort, self._scratch, self._mirror_scratch = effort, Scratch(), Scratch()
        self._estimator, self._history = Estimator(scale, workers), History(workers)
        self._guides: dict[int, Guide] = defaultdict(partial(Guide, workers, effort.thorough_matching))
        self._weights: Image = np.empty(0)

    def estimate(self, low: Image, level: float) -> tuple[float, Noise]:
        return self._estimator.estimate(low, level)

    def forget(self) -> None:
        self._estimator.forget()
        self._history = History(self.workers)
        for guide in self._guides.values():
            guide.forget()

    def restore(self, shot: Shot) -> Image:
        view, workers = (
            self.workers.beside(partial(self._observe, shot), self._estimator.catch_up),
            self.workers,
        )
        chroma = [self._chroma_rendering(view, shot.optics)] if len(view.planes) == 3 else []
        if shot.references and chroma:
            advice, waiting = (
                workers.beside(partial(self._consult, shot, view), partial(render, chroma, workers)),
                [],
            )
        else:
            advice, waiting = self._consult(shot, view), chroma
        candidates = [
            blend(view.luma, kind) for kind in zip(*(each.candidates for each in advice), strict=True)
        ]
        outputs = self._render_luma(view, candidates, *waiting)
        luma, self._weights = outputs[: self.scale**2], outputs[self.scale**2 :]
        if advice and sum(each.agreement for each in advice) < _PATCHY:
            alone = self._render_luma(view, ())
            luma -= alone
            interior(luma)[:] *= np.clip(cv2.blur(self._use(), (5, 5)) * _USE_GAIN, 0, 1)
            luma += alone
        return colour.join(luma, chroma[0].outputs if chroma else None, shot.low, shot.level, workers)

    def reference_use(self) -> Image | None:
        return quantize(self._use() * 255) if len(self._weights) else None

    def _use(self) -> Image:
        """The weight that the last frame gave its candidates together, at each low pixel."""
        return np.asarray(interior(self._weights).sum(0) * (WEIGHT_UNIT / self.scale**2))

    def _observe(self, shot: Shot) -> _View:
        if shot.noise.luma >= LEAST_NOISE:
            load_kernels()
        planes, doubt, noise = self._history.merge(
            colour.split(shot.low, self._scratch, shot.level), shot.noise
        )
        room = CANDIDATES * groups_per_candidate(self.scale) if shot.references else 0
        groups = features.describe(planes, doubt, self._scratch, self.workers, room)
        # The luma networks have only ever seen grey cameras.
        told = conditions(shot.optics, replace(noise, chroma=0.0, chroma_grain=0.0))
        return _View(planes, doubt, noise, groups, upscaler_taps(shot.optics, noise.as_white), told)

    def _consult(self, shot: Shot, view: _View) -> list[Advice]:
        """A reference that shows something else is left out, so that it can do no harm."""
        answers = (
            self._guides[index].consult(view.luma, reference, shot.optics, view.noise.luma, view.taps)
            for index, reference in enumerate(shot.references)
        )
        advice = [answer for answer in answers if answer.is_related]
        self.guidance = (
            "depth" if any(each.by_depth for each in advice) else "matched" if advice else "single"
        )
        return advice

    def _chroma_rendering(self, view: _View, optics: Optics) -> Rendering:
        network = tuned_network("chroma", self.scale, conditions(optics, view.noise), self.device)
        taps = upscaler_taps(optics, view.noise.chroma_as_white)
        return Rendering(network, view.groups[features.COLOUR], view.planes[1:], taps, (), self._scratch)

    def _render_luma(self, view: _View, candidates: Sequence[Candidate], *others: Rendering) -> Image:
        """The outputs of the luma's `Rendering`. `others` are filled on the way."""
        scale, workers, effort = self.scale, self.workers, self._effort
        name = effort.mixed_network if candidates else effort.luma_network
        network = tuned_network(name, scale, view.told, self.device)

        def run(luma: Image, groups: Image, candidates: Sequence[Candidate], *others: Rendering) -> Image:
            groups = with_candidates(groups, luma, candidates, workers)[features.LUMA]
            rendering = Rendering(network, groups, luma, view.taps, candidates, self._scratch)
            return render([rendering, *others], workers)[0]

        outputs = run(view.luma, view.groups, candidates, *others)
        if not effort.mirrorings:
            return outputs
        total, room = outputs.copy(), len(view.groups) - features.FRAME_GROUPS
        for axes in effort.mirrorings:
            luma = mirror(view.luma, axes)
            flipped = [Candidate(mirror(c.detail, axes, scale), mirror(c.seen, axes)) for c in candidates]
            groups = features.describe(luma, mirror(view.doubt, axes), self._mirror_scratch, workers, room)
            total += mirror(run(luma, groups, flipped), axes, scale)
        total /= 1 + len(effort.mirrorings)
        return total


live = partial(Neural, Effort("live-luma", "mixed", thorough_matching=False, mirrorings=()))
best = partial(Neural, Effort("best-luma", "mixed", thorough_matching=True, mirrorings=((0,), (1,), (0, 1))))
