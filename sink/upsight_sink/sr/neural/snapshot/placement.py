"""The layers as the camera sees them now. While it stays where it is, they are prepared only once."""

from upsight_sink.sr.arrays import Flow, Planes
from upsight_sink.sr.method import Observation
from upsight_sink.sr.neural.colour import split
from upsight_sink.sr.neural.linear import upscaler_taps
from upsight_sink.sr.neural.planes import Scratch
from upsight_sink.sr.neural.snapshot.comparison import Placed, place
from upsight_sink.sr.neural.snapshot.layer import Layer
from upsight_sink.sr.neural.snapshot.likeness import Likeness, likeness_of
from upsight_sink.sr.neural.snapshot.memory import is_in_place
from upsight_sink.sr.neural.snapshot.tracking import Tracker, camera_motion
from upsight_sink.sr.runtime.workers import Workers

# Unless this share of the frame has changed, camera and light are taken to have stayed, for so many frames.
_MOSTLY, _MOST_UNCHECKED = 0.6, 3
# Part of a view may move rigidly, as traffic or the near side of a road does, while the rest stands still.
# So tracking is tried this many frames after a snapshot, if less than this share of the frame matches.
_TRIAL_AGE, _NEARLY_ALL = 4, 0.85
_RETRIAL = 150
# At scale 2 it would triple the cost of a fixed camera, whose frames are large and have less to gain.
_LEAST_TRIAL_SCALE = 3
# It triples a frame's cost. So it starts only if it matches this much more, and goes on down to the second.
_WORTH_STARTING, _WORTH_KEEPING = 0.2, 0.12
# The last flow is kept until it matches this much less than it did.
_WORTH_RENEWING = 0.03


class Placement:
    def __init__(self, workers: Workers) -> None:
        self._workers, self._scratch, self._layer_scratches = workers, Scratch(), (Scratch(), Scratch())
        self._layers: list[Layer] = []
        self._trackers: list[Tracker] = []
        self.placed: list[Placed] = []
        self.likenesses: list[Likeness] = []
        """Of the frame to each that is placed."""
        self._is_warped, self._until_trial, self._until_check, self._matched_when_tracked = False, 0, 0, 0.0

    def begin(self, layers: list[Layer], observation: Observation) -> None:
        self._layers, self.placed = layers, []
        self._trackers = [Tracker(layer, observation.degradation, self._workers) for layer in layers]
        self._until_trial = 0 if self._is_warped else max(self._until_trial, _TRIAL_AGE)
        self._until_check = 0

    def follow(self, observation: Observation, changed: float) -> bool:
        """Whether they had to be placed anew. `changed` is the share of the frame that has."""
        self._until_trial -= 1
        self._until_check -= 1
        if self._until_check >= 0 and changed < _MOSTLY and not self._is_warped:
            return False
        self._until_check, noise = _MOST_UNCHECKED, observation.noise.luma
        frame = split(observation.low, self._scratch, observation.level)
        still = [likeness_of(frame, layer.baseline, noise) for layer in self._layers]
        best, was_warped = max(still, key=lambda each: each.matched), self._is_warped
        is_fixed = is_in_place(best, scale := self._layers[0].scale)
        is_due = scale >= _LEAST_TRIAL_SCALE and (was_warped or self._until_trial <= 0)
        may_gain = is_due and best.matched < _NEARLY_ALL
        if may_gain or not is_fixed:
            if was_warped and self.placed and self._has_stayed(frame, noise):
                return False
            least = -1 if not is_fixed else best.matched + (_WORTH_KEEPING if was_warped else _WORTH_STARTING)
            if self._track(observation, frame, is_fixed, least):
                return True
            self._until_trial = _RETRIAL
        self.likenesses, self._is_warped = still, False
        if self.placed and not was_warped:
            return False
        self.placed = [self._place(observation, *each, None) for each in enumerate(self._layers)]
        return True

    def _has_stayed(self, frame: Planes, noise: float) -> bool:
        self.likenesses = [likeness_of(frame, each.layer.baseline, noise) for each in self.placed]
        newest = self.likenesses[0]
        is_as_good = newest.matched > self._matched_when_tracked - _WORTH_RENEWING
        return is_as_good and is_in_place(newest, self._layers[0].scale)

    def _track(self, observation: Observation, frame: Planes, is_fixed: bool, least: float) -> bool:
        """The newest layer follows each thing, and the background the camera. It must match `least`."""
        noise, (newest, *older), scratches = observation.noise.luma, self._trackers, self._layer_scratches
        flow = newest.track(frame[:1], noise, self._scratch)
        layer = newest.warped(flow, scratches[0])
        if (likeness := likeness_of(frame, layer.baseline, noise)).matched < least:
            return False
        placed = [self._place(observation, 0, layer, flow)]
        if older:
            kept = self.placed[1:]
            if kept and is_in_place(likeness_of(frame, kept[0].layer.baseline, noise), layer.scale):
                placed += kept
            elif is_fixed:
                placed.append(self._place(observation, 1, self._layers[1], None))
            else:
                motion = camera_motion(frame, flow, self._scratch)
                placed.append(self._place(observation, 1, older[0].warped(motion, scratches[1]), motion))
        self.placed, self._is_warped, self._matched_when_tracked = placed, True, likeness.matched
        self.likenesses = [likeness, *(likeness_of(frame, each.layer.baseline, noise) for each in placed[1:])]
        return True

    def _place(self, observation: Observation, index: int, layer: Layer, flow: Flow | None) -> Placed:
        taps = upscaler_taps(observation.degradation, observation.noise.as_white)
        return place(layer, flow, observation.degradation, taps, self._layer_scratches[index], self._workers)
