import os
import platform
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from upsight_sink.sr.runtime.vectors import LANES, gather, ints, load, store


@numba.njit
def copy(source, target, start, to):
    store(target, (to,), load(source, (start,)))


@numba.njit
def pick(source, offset, target):
    store(target, (0,), gather(source, ints(offset)))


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


PROCESSORS = {"generic": ("generic", "")}
if platform.machine() == "x86_64":
    PROCESSORS["avx2"] = ("haswell", "+avx,+avx2,+fma")


@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_byte_kernels_are_exact_on_plainer_processors(processor):
    name, features = PROCESSORS[processor]
    tests = Path(__file__).with_name("neural") / "test_kernels.py"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        tests,
        "-k",
        "convolution or saturate or warping",
    ]
    environment = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
