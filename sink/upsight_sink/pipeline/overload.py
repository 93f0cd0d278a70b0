"""When quality gives way, so that the frame rate need not, and when it comes back.

Whether full quality fits again is not predicted, since it hangs on the scenes, the encoders and all else that
the machine does. It is tried: in a trial, frames are restored in full, and yet the cheap result goes out. So
a trial that fails shows in no frame. It leaves out enough frames to pay for the cheap results, or a sink that
has just enough time for full quality would never return to it.
"""

import math
from collections import deque
from statistics import fmean
from typing import Literal, TypeAlias

Quality: TypeAlias = Literal["full", "cheap", "trial"]
CHEAP_METHOD = "bicubic"

LOSSES, LOSS_SECONDS, SOUND_SECONDS = 8, 0.3, 2.0
"""A stream is behind after so many losses of frames, this far apart, with no sound spell that long between.

A start, a key frame or any other single hold-up therefore never counts.
"""
LIGHT = 0.25
"""A stream that takes less than this part of an equal share of the threads has little to give."""
SETTLE_SECONDS, TRIAL_SECONDS = 1.0, 3.0
"""A trial's first frames can reuse little, so it is judged only once it has settled."""
TRIAL_BACKLOG = 0.3
"""Seconds. It is less than frames may wait, so a trial ends before it costs any, but outlasts key frames."""
FIRST_PAUSE, LONGEST_PAUSE, LOSSY_PAUSE = 2.0, 8.0, 30.0
"""Between trials. The last is for frames so slow that even one costs others."""
RELAPSE_SECONDS, FIRST_HOLD, LONGEST_HOLD = 30.0, 10.0, 300.0
"""After a return that did not last, no trial is made for a while."""


class Load:
    """What one stream asks of the pool, and whether it gets it."""

    def __init__(self, may_degrade: bool) -> None:
        self.may_degrade, self.is_degraded = may_degrade, False
        self.shares = deque[float](maxlen=15)
        """Of a thread, for its last frames at full quality."""
        self.tried = -math.inf
        """When the last frame of a trial was finished."""
        self.overpaid = 0.0
        """What the cheap results of a trial have taken, less the frames that it has left out for them."""
        self.losses, self._lost = 0, -math.inf

    @property
    def share(self) -> float:
        return fmean(self.shares or [math.inf])

    @property
    def is_behind(self) -> bool:
        return self.losses >= LOSSES

    def note(self, has_lost: bool, now: float) -> None:
        if has_lost and now - self._lost > LOSS_SECONDS:
            self.losses, self._lost = self.losses + 1, now
        elif not has_lost and now - self._lost > SOUND_SECONDS:
            self.losses = 0


class Overload:
    """Of the streams that share `threads`. All that are worth it give way together, and return together."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._loads: set[Load] = set()
        self._trial, self._has_trial_lost = math.inf, False
        """When the next trial begins, or this one began."""
        self._pause, self._hold = FIRST_PAUSE, 0.0
        self._returned = self._held_until = -math.inf

    def leave(self, load: Load, now: float) -> None:
        """The stream is unwatched or offline."""
        if load in self._loads:
            self._loads.remove(load)
            load.is_degraded, load.losses = False, 0
            is_on = any(each.is_degraded for each in self._loads)
            self._trial = min(self._trial, max(now, self._held_until)) if is_on else math.inf

    def quality(self, load: Load, backlog: float, now: float) -> Quality:
        """For a frame that has waited `backlog` seconds, with the next one behind it."""
        if load not in self._loads:
            self._loads.add(load)
            load.is_degraded = self._trial < math.inf and self._is_worth_degrading(load)
        if backlog > TRIAL_BACKLOG and load.may_degrade:
            self._fail_trial(now)
        elif now > self._trial + TRIAL_SECONDS:
            self._return_if_tried(now)
        if not load.is_degraded:
            return "full"
        if now < self._trial or backlog > TRIAL_BACKLOG:
            return "cheap"
        if load.overpaid < load.share:
            return "trial"
        load.overpaid -= load.share
        return "cheap"

    def finished(self, load: Load, full: float | None, cheap: float, has_lost: bool, now: float) -> None:
        """What each of its results took, over the stream's frame period."""
        # A stream that is as quick in full must still have some frames tried.
        load.overpaid = load.overpaid + min(cheap, load.share / 2) if now >= self._trial else 0.0
        if full is not None:
            load.shares.append(full)
            load.tried = now
        load.note(has_lost, now)
        if load.may_degrade and has_lost and load in self._loads:
            self._has_trial_lost |= now >= self._trial
            self._fail_trial(now)
            if load.is_behind:
                self._degrade(now)

    def _is_worth_degrading(self, load: Load, margin: float = 1.0) -> bool:
        equal_share = min(1.0, self._threads / len(self._loads))
        return load.may_degrade and load.share * margin >= LIGHT * equal_share

    def _degrade(self, now: float) -> None:
        shares = [load.share for load in self._loads if load.shares]
        if sum(shares) < LIGHT * self._threads and max(shares, default=0) < 1 - LIGHT:
            return  # An encoder or a link is too slow, and would be so with cheap frames too.
        heavy = [load for load in self._loads if self._is_worth_degrading(load) and not load.is_degraded]
        if not heavy:
            return
        if self._trial == math.inf:
            is_relapse = now - self._returned < RELAPSE_SECONDS + self._hold
            self._hold = min(max(2 * self._hold, FIRST_HOLD), LONGEST_HOLD) if is_relapse else 0.0
            self._pause, self._held_until = FIRST_PAUSE, now + self._hold
            self._trial, self._has_trial_lost = max(now + FIRST_PAUSE, self._held_until), False
        for load in self._loads:
            load.is_degraded, load.losses = load.is_degraded or load in heavy, 0

    def _fail_trial(self, now: float) -> None:
        if now < self._trial + SETTLE_SECONDS:
            return
        self._pause = min(2 * self._pause, LOSSY_PAUSE if self._has_trial_lost else LONGEST_PAUSE)
        for load in self._loads:  # One that has gone quiet need not wait for the others.
            load.is_degraded &= self._is_worth_degrading(load, margin=2)
        is_on = any(load.is_degraded for load in self._loads)
        self._trial, self._has_trial_lost = now + self._pause if is_on else math.inf, False

    def _return_if_tried(self, now: float) -> None:
        if all(load.tried > self._trial + SETTLE_SECONDS for load in self._loads if load.is_degraded):
            self._trial, self._returned = math.inf, now
            for load in self._loads:
                load.is_degraded, load.losses = False, 0
