"""`--device` reaches the networks from every command."""

import cv2
import pytest

from harness.images import noise_image
from harness.network import PATIENCE

# `upsight`, which says on which device each method is made.
TELLING = """
from upsight.__main__ import main
from upsight_sink.sr import enhancer

create = enhancer.create_method
enhancer.create_method = lambda *arguments: print("made on", arguments[-1]) or create(*arguments)
main()
"""


@pytest.fixture
def commands(network):
    cv2.imwrite(str(source := network.folder / "in.png"), noise_image(shape=(48, 48, 3)))
    ports = "--listen", network.listen, "--publish", network.publish, "--http", "off"
    return {
        "enhance": ("enhance", source, "-o", network.folder / "out.png"),
        "evaluate": ("evaluate", source),
        "sink": ("sink", *ports),
    }


@pytest.mark.parametrize("name", ["enhance", "evaluate", "sink"])
def test_a_device_is_used_or_refused_at_the_start(network, commands, name):
    pytest.importorskip("torch", reason="needs the extra gpu")
    refused = network.command(*commands[name], "--device", "cuda:99")
    assert refused.popen.wait(PATIENCE) == 1
    assert "the device 'cuda:99' cannot be used" in refused.log

    process = network.script(TELLING, *commands[name], "--method", "bicubic", "--device", "cpu:0")
    if name == "sink":
        process.wait_for("ready:")
        network.camera()
        assert network.subscriber("door").receive(PATIENCE).treatment
    else:
        assert process.popen.wait(PATIENCE) == 0, process.log
    assert "made on cpu:0" in process.log
    assert "made on cpu\n" not in process.log
