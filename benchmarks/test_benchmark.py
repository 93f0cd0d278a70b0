"""The full benchmark's page. What it measures is not judged here."""

import re
import sys
from importlib import import_module

import av
import numpy as np
import pytest

from benchmarks import soak
from benchmarks.footage import Case
from benchmarks.page import UNMEASURED, Page
from benchmarks.report import table
from benchmarks.sections import SECTIONS
from harness.network import ROOT

MODULES = {name: import_module(f"benchmarks.sections.{name}") for name in SECTIONS}


def test_a_section_replaces_only_its_own_figures():
    def write(earlier, name, figure):
        page = Page(earlier)
        page.add(MODULES[name], [table(["a"], [[figure]])] * 2, ["door"])
        return page.text(list(MODULES.values()))

    both = write(write("", "cameras", 0.25), "transport", 0.75)
    assert both.count(UNMEASURED) == len(SECTIONS) - 2
    assert write(both, "cameras", 0.35) == both.replace("0.25", "0.35")
    assert not Page(both).is_from_another_machine
    assert Page(both.replace(" cores (", "0 cores (")).is_from_another_machine


def test_the_page_states_the_current_method():
    text = (ROOT / "docs/benchmark.md").read_text("utf-8")
    assert Page(text).text(list(MODULES.values())) == text, "run the changed section again"


def test_disparities_reach_a_quarter_of_the_width_and_lead_to_the_reference():
    (sample,) = Case(256, 192, 2, colour=False, guidance="disparity").samples(1)
    y, x = np.nonzero(np.isfinite(sample.disparity) & (sample.disparity < np.arange(512)))
    there = sample.reference[y, np.rint(x - sample.disparity[y, x]).astype(int)]
    assert sample.disparity[np.isfinite(sample.disparity)].max() == pytest.approx(512 / 4, rel=0.04)
    assert np.median(abs(there.astype(int) - sample.truth[y, x])) < 5


def test_the_soak_passes_sound_video_and_catches_a_lost_packet_or_a_wrong_number():
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = *soak.SIZE, "yuv420p"
    encoder.options = {"tune": "zerolatency", "crf": "26"}
    scenes = (soak.scene("cam3", number % soak.FRAMES) for number in range(soak.FRAMES + 3))
    packets = [encoder.encode(av.VideoFrame.from_ndarray(scene, "bgr24"))[0] for scene in scenes]

    def verdicts(lost=None, shift=0):
        decoder = av.CodecContext.create("h264", "r")
        return [
            soak.is_sound(frame.to_ndarray(format="bgr24"), "cam3", number + shift)
            for number, packet in enumerate(packets)
            if number != lost
            for frame in decoder.decode(packet)
        ]

    assert verdicts() == [True] * len(packets)
    assert not any(verdicts(shift=1))
    assert verdicts(lost=5)[:15] == [True] * 5 + [False] * 10


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_command_measures_a_section(network):
    page = network.folder / "page.md"
    run = network.start(sys.executable, "-m", "benchmarks", "--quick", "--page", page, "cameras")
    assert run.popen.wait() == 0, run.log
    text = page.read_text("utf-8")
    assert float(re.search(r"^\| watched: slowest .* \| (\S+) fps \|", text, re.MULTILINE)[1]) > 0
    assert text.count(UNMEASURED) == len(SECTIONS) - 1
