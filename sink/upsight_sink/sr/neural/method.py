"""The way of one frame through `live` and `best`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from upsight_common.images import Image, quantize
from upsight_sink.sr.method import Method, Shot
from upsight_sink.sr.neural import colour, features
from upsight_sink.sr.neural.estimation import Estimator
from upsight_sink.sr.neural.guide import Advice, Guide
from upsight_sink.sr.neural.history import LEAST_NOISE, History, load_kernels
from upsight_sink.sr.neural.linear import upscaler_taps
from upsight_sink.sr.neural.network import Conditions, conditions, tuned_network
from upsight_sink.sr.neural.planes import Scratch, interior
from upsight_sink.sr.neural.rendering import Rendering, describe, mirror, render
from upsight_sink.sr.neural.transfer import WEIGHT_UNIT, Candidate, blend
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.workers import Workers

# Where nothing matches, the mixed network is weaker than the single one. So if the references explain less
# than this share of the texture, both run, and the mixed one counts only where it used them.
_PATCHY, _USE_GAIN = 0.5, 2.0


@dataclass(frozen=True)
class Effort:
    luma_network: str
    thorough_matching: bool
    mirrorings: tuple[tuple[int, ...], ...]
    """The frame is also restored flipped along each of these sets of axes, and the results are averaged."""


@dataclass(frozen=True)
class _View:
    """A frame's luma as the networks meet it."""

    luma: Image
    doubt: Image
    taps: Image
    told: Conditions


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
        optics, scratch, workers = shot.optics, self._scratch, self.workers
        if shot.noise.luma >= LEAST_NOISE:
            load_kernels()
        frame, doubt, noise = self._history.merge(colour.split(shot.low, scratch, shot.level), shot.noise)
        # The luma networks have only ever seen grey cameras.
        told = conditions(optics, replace(noise, chroma=0.0, chroma_grain=0.0))
        view = _View(frame[:1], doubt, upscaler_taps(optics, noise.as_white), told)
        advice = self._consult(shot, view, noise.luma)
        candidates = [
            blend(view.luma, kind) for kind in zip(*(each.candidates for each in advice), strict=True)
        ]
        groups = describe(frame, doubt, candidates, self.scale, scratch, workers)

        renderings = [self._luma_rendering(view, groups, candidates)]
        if len(frame) == 3:
            network = tuned_network("chroma", self.scale, conditions(optics, noise), self.device)
            taps = upscaler_taps(optics, noise.chroma_as_white)
            renderings.append(Rendering(network, groups[features.COLOUR], frame[1:], taps, (), scratch))
        outputs, *chroma = render(renderings, workers)
        outputs = self._with_mirrorings(outputs, view, candidates)
        luma, self._weights = outputs[: self.scale**2], outputs[self.scale**2 :]
        if advice and sum(each.agreement for each in advice) < _PATCHY:
            (alone,) = render([self._luma_rendering(view, groups[: features.FRAME_GROUPS], ())], workers)
            alone = self._with_mirrorings(alone, view, ())
            luma -= alone
            interior(luma)[:] *= np.clip(cv2.blur(self._use(), (5, 5)) * _USE_GAIN, 0, 1)
            luma += alone
        return colour.join(luma, chroma[0] if chroma else None, shot.low, shot.level, workers)

    def reference_use(self) -> Image | None:
        return quantize(self._use() * 255) if len(self._weights) else None

    def _use(self) -> Image:
        """The weight that the last frame gave its candidates together, at each low pixel."""
        return np.asarray(interior(self._weights).sum(0) * (WEIGHT_UNIT / self.scale**2))

    def _consult(self, shot: Shot, view: _View, noise: float) -> list[Advice]:
        """A reference that shows something else is left out, so that it can do no harm."""
        answers = (
            self._guides[index].consult(view.luma, reference, shot.optics, noise, view.taps)
            for index, reference in enumerate(shot.references)
        )
        advice = [answer for answer in answers if answer.is_related]
        self.guidance = (
            "depth" if any(each.by_depth for each in advice) else "matched" if advice else "single"
        )
        return advice

    def _luma_rendering(self, view: _View, groups: Image, candidates: Sequence[Candidate]) -> Rendering:
        name = "mixed" if candidates else self._effort.luma_network
        network = tuned_network(name, self.scale, view.told, self.device)
        return Rendering(network, groups[features.LUMA], view.luma, view.taps, candidates, self._scratch)

    def _with_mirrorings(self, outputs: Image, view: _View, candidates: Sequence[Candidate]) -> Image:
        scale, workers = self.scale, self.workers
        if not self._effort.mirrorings:
            return outputs
        total = outputs.copy()
        for axes in self._effort.mirrorings:
            turned = replace(view, luma=mirror(view.luma, axes), doubt=mirror(view.doubt, axes))
            flipped = [Candidate(mirror(c.detail, axes, scale), mirror(c.seen, axes)) for c in candidates]
            groups = describe(turned.luma, turned.doubt, flipped, scale, self._mirror_scratch, workers)
            (outputs,) = render([self._luma_rendering(turned, groups, flipped)], workers)
            total += mirror(outputs, axes, scale)
        total /= 1 + len(self._effort.mirrorings)
        return total


live = partial(Neural, Effort("live-luma", thorough_matching=False, mirrorings=()))
best = partial(Neural, Effort("best-luma", thorough_matching=True, mirrorings=((0,), (1,), (0, 1))))
