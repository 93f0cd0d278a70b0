"""The way of one frame through `live` and `best`."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

from upsight_common.degradation import Degradation
from upsight_common.images import Image, quantize
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.method import Method, Observation
from upsight_sink.sr.neural import colour, features
from upsight_sink.sr.neural.estimation import Estimator
from upsight_sink.sr.neural.focus import Focus
from upsight_sink.sr.neural.guide import Advice, Guide
from upsight_sink.sr.neural.history import LEAST_NOISE, History, load_kernels
from upsight_sink.sr.neural.linear import upscaler_taps
from upsight_sink.sr.neural.network import arranged_layers, conditions, tuned_network
from upsight_sink.sr.neural.painting import Brush, Painter, View, use_of
from upsight_sink.sr.neural.planes import Scratch, interior
from upsight_sink.sr.neural.rendering import Rendering, render
from upsight_sink.sr.neural.transfer import CANDIDATES, blend, groups_per_candidate
from upsight_sink.sr.noise import Noise
from upsight_sink.sr.runtime.workers import Workers

_FOCUS_ROUNDS = 3


@dataclass(frozen=True)
class Effort:
    still: Brush
    video: Brush
    """For a frame that was merged with earlier ones."""
    mixed: Brush
    patchy: float
    """Where nothing matches, a small mixed network is weaker than a single-view one. If the references
    explain less than this share of the texture, both run."""
    thorough_matching: bool


class Neural(Method):
    def __init__(self, effort: Effort, scale: int, workers: Workers, device: str) -> None:
        super().__init__(scale, workers, device)
        self._effort, self._scratch, self._painter = effort, Scratch(), Painter(scale, workers, device)
        self._estimator, self._history = Estimator(scale, workers), History(workers)
        self._guides: dict[int, Guide] = defaultdict(partial(Guide, workers, effort.thorough_matching))
        self._chroma_scratch = Scratch()
        self._mixed: Image | None = None
        self._focus: Focus | None = None
        # Now, or the first frame with history or a reference would wait for a file.
        for brush in effort.still, effort.video, effort.mixed:
            arranged_layers(brush.network, scale)

    def estimate(self, low: VideoFrame, level: float) -> tuple[float, Noise]:
        return self._estimator.estimate(low, level)

    def measure_blur(self, observation: Observation) -> float:
        if not observation.references:
            return observation.degradation.blur
        self._focus = self._focus or self._first_focus(observation)
        # A reference that is out of focus measures too little.
        return max(observation.degradation.blur, self._focus.blur)

    def reset(self) -> None:
        self._estimator.reset()
        self._history, self._focus = History(self.workers), None
        for guide in self._guides.values():
            guide.reset()

    def restore(self, observation: Observation) -> VideoFrame:
        workers = self.workers
        view = workers.beside(partial(self._observe, observation), self._estimator.catch_up)
        chroma = [self._chroma_rendering(view, observation)] if len(view.planes) == 3 else []
        consult = partial(self._consult, observation, view.luma, view.noise.luma, view.taps, self._focus)
        # Matching begins on images too small to share, so chroma takes the other threads meanwhile.
        advice = workers.beside(consult, partial(render, chroma, workers)) if chroma else consult()
        luma = self._paint_luma(view, advice)
        return colour.join(
            luma, chroma[0].outputs if chroma else None, observation.low, observation.level, workers
        )

    def reference_use(self) -> Image | None:
        return None if self._mixed is None else quantize(use_of(self._mixed) * 255)

    def reference_flow(self) -> Image | None:
        flow = None if self._mixed is None else self._guides[0].flow
        return None if flow is None else interior(flow).copy()

    def _first_focus(self, observation: Observation) -> Focus:
        """It matches the frame until the blur settles. After that, each frame's match serves the next."""
        luma, degradation = (
            colour.split(observation.low, self._scratch, observation.level)[:1],
            observation.degradation,
        )
        for _ in range(_FOCUS_ROUNDS):
            focus, taps = Focus(), upscaler_taps(degradation, observation.noise.as_white)
            self._consult(
                replace(observation, degradation=degradation), luma, observation.noise.luma, taps, focus
            )
            if focus.blur < 1.1 * degradation.blur:
                break
            degradation = Degradation(self.scale, focus.blur)
        return focus

    def _observe(self, observation: Observation) -> View:
        if observation.noise.luma >= LEAST_NOISE:
            load_kernels()
        frame = colour.split(observation.low, self._scratch, observation.level)
        planes, doubt, noise = self._history.merge(frame, observation.noise)
        room = CANDIDATES * groups_per_candidate(self.scale) if observation.references else 0
        groups = features.describe(planes, doubt, self._scratch, self.workers, room)
        # The luma networks have only ever seen grey cameras.
        told = conditions(observation.degradation, replace(noise, chroma=0.0, chroma_grain=0.0))
        return View(
            planes, doubt, noise, groups, upscaler_taps(observation.degradation, noise.as_white), told
        )

    def _consult(
        self, observation: Observation, luma: Image, noise: float, taps: Image, focus: Focus | None
    ) -> list[Advice]:
        """A reference that shows something else is left out, so that it can do no harm."""
        answers = (
            self._guides[index].consult(luma, reference, observation.degradation, noise, taps)
            for index, reference in enumerate(observation.references)
        )
        advice = [answer for answer in answers if answer.is_related]
        if advice and focus:
            closest = max(advice, key=lambda each: each.agreement)
            focus.observe(luma, closest.candidates[-1].seen, observation.degradation, noise)
        self.guidance = (
            "depth" if any(each.by_depth for each in advice) else "matched" if advice else "single"
        )
        return advice

    def _chroma_rendering(self, view: View, observation: Observation) -> Rendering:
        planes, groups, noise, degradation = view.planes, view.groups, view.noise, observation.degradation
        scratch = self._chroma_scratch
        if observation.low.layout.format == "yuv420p":
            planes, noise, degradation = (
                colour.halve(planes, "halved", scratch),
                noise.halved(),
                degradation.halved(),
            )
            doubt = colour.halve(view.doubt, "doubt", scratch)
            doubt[0] *= noise.luma / max(view.noise.luma, 1e-3)
            groups = features.describe(planes, doubt, scratch, self.workers)
        network = tuned_network("chroma", self.scale, conditions(degradation, noise), self.device)
        taps = upscaler_taps(degradation, noise.chroma_as_white)
        return Rendering(network, groups[features.COLOUR], planes[1:], taps, (), scratch)

    def _paint_luma(self, view: View, advice: list[Advice]) -> Image:
        effort, painter, self._mixed = self._effort, self._painter, None
        single = effort.video if self._history.has_merged else effort.still
        if not advice:
            return painter.paint(single, view, ())
        kinds = zip(*(each.candidates for each in advice), strict=True)
        self._mixed = painter.paint(effort.mixed, view, [blend(view.luma, kind) for kind in kinds])
        # JPEG lowers a good reference's share, and leaves the single-view network little to add.
        if sum(each.agreement for each in advice) < effort.patchy * (1 - view.noise.compression):
            painter.fall_back(self._mixed, painter.paint(single, view, ()))
        return self._mixed[: self.scale**2]


_LIVE = Effort(Brush("live-luma"), Brush("live-video"), Brush("live-mixed"), 0.5, thorough_matching=False)
_LARGE = Brush("best-luma", ((0, 1),))
_BEST = Effort(_LARGE, _LARGE, Brush("best-mixed", ((0, 1),)), 0.0, thorough_matching=True)

live, best = partial(Neural, _LIVE), partial(Neural, _BEST)
