import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from upsight_sink.sr.runtime.instructions import X86
from upsight_sink.sr.runtime.vectors import (
    INSTRUCTIONS,
    LANES,
    dot4,
    gather,
    gather_pair,
    ints,
    load,
    pack_bytes,
    store,
)


@numba.njit
def copy(source, target, start, to):
    store(target, (to,), load(source, (start,)))


@numba.njit
def pick(source, offset, target):
    store(target, (0,), gather(source, ints(offset - 2), 2))


@pytest.mark.parametrize(("start", "to"), [(-1, 0), (2, 0), (0, -1), (0, 2)])
def test_loads_and_stores_are_checked(start, to):
    source, target = np.arange(LANES + 1, dtype=np.float32), np.zeros(LANES + 1, np.float32)
    copy(source, target, 1, 0)
    assert target[:LANES].tolist() == source[1:].tolist()
    with pytest.raises(IndexError):
        copy(source, target, start, to)


@pytest.mark.parametrize("offset", [-1, 5])
def test_gathers_are_checked(offset):
    source, target = np.arange(8, dtype=np.uint8), np.zeros(LANES, np.int32)
    pick(source, 4, target)
    assert target.tolist() == [0x07060504] * LANES
    with pytest.raises(IndexError):
        pick(source, offset, target)


@numba.njit
def pick_pair(source, offsets, start, target):
    for row, words in enumerate(gather_pair(source, load(offsets, (0,)), start)):
        store(target, (row, 0), words)


def test_a_pair_is_the_eight_bytes_at_each_offset():
    source, target = np.arange(3 * LANES + 8, dtype=np.uint8), np.zeros((2, LANES), np.int32)
    pick_pair(source, offsets := np.arange(0, 3 * LANES, 3, dtype=np.int32), 3, target)
    assert target.T.copy().view(np.uint8).tolist() == (offsets[:, None] + np.arange(3, 11)).tolist()
    with pytest.raises(IndexError):
        pick_pair(source, offsets, 4, target)


@numba.njit
def pack_and_multiply(words, weights, results):
    packed = pack_bytes(load(words, (0, 0)), load(words, (1, 0)), load(words, (2, 0)), load(words, (3, 0)))
    store(results, (0, 0), packed)
    store(results, (1, 0), dot4(ints(100_000), packed, load(weights, (0,))))


def test_work_on_bytes():
    rng, results = np.random.default_rng(0), np.zeros((2, LANES), np.int32)
    for _ in range(100):
        words = rng.choice(
            [-(2**31), -40_000, -1, 0, 1, 127, 128, 200, 255, 256, 40_000, 2**31 - 1], (4, LANES)
        )
        weights = rng.integers(-128, 128, (LANES, 4), np.int8).clip(-64, 64)
        pack_and_multiply(words.astype(np.int32), weights.ravel().view(np.int32), results)
        values = words.T.clip(0, 255)
        assert results[0].view(np.uint8).tolist() == values.ravel().tolist()
        assert results[1].tolist() == (100_000 + (values * weights).sum(1)).tolist()


# Each that differs from this machine's own, and that it can run.
PLAINER = {"generic": ""}
if isinstance(INSTRUCTIONS, X86):
    PLAINER["nehalem"] = "+ssse3"
    if INSTRUCTIONS.register_lanes > 8 or not INSTRUCTIONS.short_sums:
        PLAINER["haswell"] = "+avx,+avx2,+fma"


@pytest.mark.parametrize("processor", PLAINER)
def test_the_byte_kernels_are_exact_on_plainer_processors(processor):
    tests = f"{__file__}::test_work_on_bytes", Path(__file__).with_name("neural") / "test_convolution.py"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    environment = os.environ | {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": PLAINER[processor]}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
