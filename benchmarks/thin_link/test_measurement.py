"""The times of recovery, on arrivals that are made up."""

from math import inf

import numpy as np
import pytest

from benchmarks.thin_link.clip import Clip
from benchmarks.thin_link.measurement import Arrival, Span
from benchmarks.thin_link.scenarios import until_as_good


def span(delay=lambda second: 0.1, psnr=lambda sequence: 30.0, is_lost=lambda second: False):
    times = {sequence: sequence / 10 for sequence in range(100) if not is_lost(sequence / 10)}
    arrivals = [Arrival("a", number, at - delay(at), at, 0, psnr(number)) for number, at in times.items()]
    return Span(0, 10, arrivals, [], "a")


def test_delay_is_back_only_after_the_last_late_frame_or_stall():
    assert span().until_prompt(0.5) == 0
    assert span(delay=lambda second: 0.6 if second in (1, 4) else 0.1).until_prompt(0.5) == 4
    assert span(is_lost=lambda second: 2 < second < 3).until_prompt(0.5) == 3
    assert span(is_lost=lambda second: second > 2).until_prompt(0.5) == inf
    assert span(delay=lambda second: 0.6).until_prompt(0.5) == inf


def test_quality_is_compared_with_that_of_the_same_frames(tmp_path):
    np.save(tmp_path / "frames.npy", np.zeros((21, 2, 2, 3), np.uint8))
    clip = Clip(tmp_path, 10)
    assert [clip.index(sequence) for sequence in (0, 19, 20, 21, 39, 40, 41)] == [0, 19, 20, 19, 1, 0, 1]
    fast = span(psnr=clip.index)
    recovering = span(psnr=lambda sequence: clip.index(sequence) - 10 * (sequence < 45))
    assert until_as_good(recovering, fast, clip) == pytest.approx(4.5)
    assert until_as_good(span(psnr=lambda sequence: clip.index(sequence) - 0.6), fast, clip) == inf
