"""A source and a target at one resolution, and the steps that improve a flow between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import cv2
import numpy as np

from upsight_sink.sr.arrays import Array, Flow, Planes
from upsight_sink.sr.neural.flow import kernels
from upsight_sink.sr.neural.flow.kernels import BORDER, SearchImage, with_border
from upsight_sink.sr.neural.planes import Scratch, interior, over_rows, size_of, to_planes
from upsight_sink.sr.runtime.workers import Workers


@dataclass(frozen=True)
class Proposal:
    """Flows to try: that of the pixel `shifts[n]` away in `flow`, plus `affines[n]`."""

    flow: Flow
    shifts: Array
    affines: Array
    favour: float = 1.0
    """Later proposals must bring the cost down to this share to be chosen."""


def neighbours(flow: Flow, *distances: int) -> Proposal:
    """Each pixel's own flow, and that of the four pixels at each of `distances`."""
    return Proposal(flow, *_cross(distances))


@cache
def _cross(distances: tuple[int, ...]) -> tuple[Array, Array]:
    shifts = [(0, 0), *((d * x, d * y) for d in distances for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1)))]
    return np.array(shifts), np.zeros((len(shifts), 2, 3), np.float32)


@dataclass(frozen=True)
class Level:
    """Each step writes its flow to the scratch planes of the `name` that it is given."""

    source: Planes
    target: SearchImage
    noise: float
    scratch: Scratch
    workers: Workers
    halvings: int = 0

    @cached_property
    def size(self) -> tuple[int, int]:
        return size_of(self.source)

    def planes(self, name: str, count: int = 2) -> Planes:
        return self.scratch.planes(f"{name} {self.halvings}", count, self.size)

    def with_gain(self, gain: float) -> "Level":
        return replace(self, target=self.target._replace(gain=float(gain)))

    def pyramid(self, most_pixels: int) -> list["Level"]:
        """This level and ever smaller ones, down to one of `most_pixels` or fewer."""
        own = cv2.convertScaleAbs(interior(self.source)[0])
        other = self.target.pixels[BORDER:-BORDER, BORDER:-BORDER]
        if self.target.ratio != 1:
            step = 1 / float(self.target.ratio)
            other = cv2.resize(other, None, fx=step, fy=step)
        levels = [self]
        while own.size > most_pixels:
            own, other = cv2.pyrDown(own), cv2.pyrDown(other)
            source = to_planes(own[None], self.scratch.planes(f"source {len(levels)}", 1, own.shape))
            target = SearchImage(with_border(other), 1.0, self.target.gain)
            levels.append(
                replace(self, source=source, target=target, noise=levels[-1].noise / 3, halvings=len(levels))
            )
        return levels

    def sweep(self, affine: Array, steps: Array) -> Proposal:
        """The flow `affine` plus each of `steps` (x, y)."""
        affines = np.repeat(affine[None].astype(np.float32), len(steps), 0)
        affines[:, :, 2] += steps
        return Proposal(self.planes("still"), np.zeros((len(steps), 2), int), affines)

    def choose(self, name: str, proposals: Sequence[Proposal], radius: int) -> Flow:
        """At each pixel, the proposal that fits best in a square of `radius`."""
        best = self.planes(name, 3)

        def choose_rows(start: int, stop: int) -> None:
            best[2, start:stop] = np.inf
            for p in proposals:
                kernels.propose_rows(
                    self.source, self.target, p.flow, p.shifts, p.affines, radius, best, start, stop
                )
                if p.favour != 1:
                    best[2, start:stop] *= p.favour

        over_rows(self.workers, best, 2.5 * sum(len(p.shifts) for p in proposals), choose_rows)
        return best[:2]

    def polish(self, name: str, proposals: Sequence[Proposal], choice_radius: int, step_radius: int) -> Flow:
        """Choose, refine and smooth. The result may take the place of a proposal's flow."""
        return self.smooth(
            name, self.refine("refined", self.choose("chosen", proposals, choice_radius), step_radius)
        )

    def refine(self, name: str, flow: Flow, radius: int) -> Flow:
        """A step of up to a pixel towards the best fit; shorter where noise could explain it."""
        out, damping = self.planes(name), 12.0 + 6 * self.noise**2
        descend = partial(kernels.descend_rows, self.source, self.target, flow, radius, damping, out)
        over_rows(self.workers, out, 2.5, descend)
        return out

    def smooth(self, name: str, flow: Flow) -> Flow:
        over_rows(self.workers, flow, 0.7, partial(kernels.median_rows, flow, out := self.planes(name)))
        return out

    def enlarge(self, name: str, coarse_flow: Flow) -> Flow:
        kernels.enlarge(coarse_flow, out := self.planes(name))
        return out

    def corrected(self, name: str, flow: Flow, affine: Array) -> Flow:
        kernels.add_affine(flow, affine, out := self.planes(name))
        return out
