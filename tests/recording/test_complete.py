"""No frame is lost in silence: between the sink and a recorder, or between a node and its own disk."""

import itertools
import resource
import signal
import time
from contextlib import closing
from fractions import Fraction

import pytest

from harness.frames import coded_clip, panning
from harness.images import noise_image
from harness.network import PATIENCE, Network, receive_until
from harness.relay import Relay
from tests.recording.footage import read
from upsight_common.images import psnr
from upsight_common.media.codecs import FrameDecoder
from upsight_common.media.writer import copying_video

SMALL_QUEUE = (
    "from upsight.__main__ import main; from upsight_sink.outputs import complete; "
    "complete.MOST_BYTES = 2_000_000; main()"
)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with closing(Network(tmp_path_factory.mktemp("sink"))) as network:
        network.sink("--http", "off", program=("-c", SMALL_QUEUE))
        yield network


@pytest.fixture
def network(network, shared):
    network.listen, network.publish = shared.listen, shared.publish
    return network


def start(network, name, path, shape=(48, 64, 3), **options):
    """A camera that is being recorded, 100 ms away."""
    link, camera = network.keep(Relay(network.publish, round_trip=0.1)), network.publisher(name, **options)
    recorder = network.command("record", name, "-o", path, "--sink", link.address)
    images = itertools.cycle([noise_image(seed, shape) for seed in range(4)])
    stop = network.pump(lambda: camera.send(next(images)), rate=40)
    recorder.wait_for("recording to")
    return link, camera, recorder, stop


@pytest.mark.parametrize("codec", ["jpeg", "h264"])
def test_every_frame_arrives_from_afar_through_a_stall_and_at_the_end(network, tmp_path, codec):
    link, camera, recorder, stop = start(network, codec, tmp_path / "a.mcap", codec=codec)
    time.sleep(0.5)
    link.passing.clear()
    time.sleep(2.5)
    stop()
    camera.close()
    recorder.popen.send_signal(signal.SIGTERM)
    link.passing.set()
    assert recorder.popen.wait(PATIENCE) == 0, recorder.log
    frames = read(tmp_path / "a.mcap", codec)
    assert frames[-1].sequence == camera.captured - 1
    assert frames[-1].moment > 2.5
    assert {reason for frame in frames[1:] for reason in frame.skipped} <= set(camera.dropped)
    assert len(frames) >= camera.captured - frames[0].sequence - camera.dropped.total()


def test_a_recorder_that_falls_behind_says_so_at_once_and_fails(network, tmp_path):
    link, _, recorder, stop = start(network, "heavy", tmp_path / "a.mcap", (120, 160, 3), codec="png")
    link.rate = 8e6
    recorder.wait_for("the recording is losing frames: the recorder or its link is too slow")
    stop()
    link.rate = None
    assert recorder.stop(signal.SIGTERM) == 1
    assert "frames that the sink received" in recorder.log
    assert read(tmp_path / "a.mcap", "heavy")


def test_frames_that_a_broken_link_cost_are_counted(network, tmp_path):
    link, _, recorder, _ = start(network, "cut", tmp_path / "a.mcap", codec="jpeg")
    for each in link._sockets[1:]:
        each.shutdown(2)
    recorder.wait_for("frames of cut: the link to the sink was down")
    assert recorder.stop(signal.SIGTERM) == 1


def recording_node(network, tmp_path, name, *flags):
    frames = coded_clip(30, gop=10)
    with copying_video(tmp_path / "camera.mp4", Fraction(30)) as video:
        for number, frame in enumerate(frames):
            video.write(frame.packets["low"], Fraction(number, 30))
    (tmp_path / "node.toml").write_text('source = "camera.mp4"\n[record]\nfolder = "own"\nmax_size = "1GB"')
    return network.command("node", tmp_path / "node.toml", "--name", name, *flags), frames


@pytest.mark.parametrize("flags", [(), ("--shrink", "2", "--bitrate", "10k")])
def test_a_node_records_every_frame_without_a_sink(network, tmp_path, flags):
    node, sent = recording_node(network, tmp_path, "alone", "--sink", f"ipc://{tmp_path}/none", *flags)
    assert node.popen.wait(PATIENCE) == 0, node.log
    frames, decoder = read(tmp_path / "own", "alone"), FrameDecoder()
    assert [frame.sequence for frame in frames] == list(range(30))
    assert min(psnr(decoder.decode(frame).image, panning(frame.sequence)) for frame in frames) > 32
    is_own = frames[5].packets["low"].data.lstrip(b"\0") == sent[5].packets["low"].data.lstrip(b"\0")
    assert is_own == (not flags)


def test_a_full_disk_does_not_stop_a_nodes_live_stream(network, tmp_path):
    live = network.subscriber("full", raw=True)
    node, _ = recording_node(network, tmp_path, "full", "--sink", network.listen, "--loop")
    resource.prlimit(node.popen.pid, resource.RLIMIT_FSIZE, (30_000, 30_000))
    node.wait_for("File too large. The live stream goes on")
    failed = time.time()
    receive_until(live, lambda frame: frame.captured_at > failed + 0.2)
    node.wait_for("recording to", 2)  # Each new file has room again.
    assert node.stop(signal.SIGTERM) == 0
    assert "Traceback" not in node.log
    assert read(tmp_path / "own", "full")
