import itertools
import resource
import signal
import time
from collections import Counter
from contextlib import closing

import av
import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from harness.frames import coded_clip, panning, still
from harness.images import noise_image
from harness.network import PATIENCE, Network, receive_until, wait_until
from tests.recording.footage import millimetres, ramp, read, rig, save
from upsight.__main__ import app
from upsight_common.errors import InputError
from upsight_common.frames import CodedFrame
from upsight_common.images import psnr
from upsight_common.media import stills
from upsight_common.media.codecs import FrameDecoder
from upsight_common.media.frame import VideoFrame
from upsight_common.recording.reader import LONGEST_PAUSE, Recording
from upsight_common.recording.spool import FRAME_OVERHEAD, Spool
from upsight_common.recording.writer import SYNC_SECONDS, RecordingWriter
from upsight_sink.offline.recording import _decoded
from upsight_sink.sr.bicubic import bicubic
from upsight_sink.sr.method import METHODS


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with closing(Network(tmp_path_factory.mktemp("sink"))) as network:
        network.sink("--http", "off", settings='pair_wait = 2\n[streams.left]\nreferences = ["right"]')
        yield network


@pytest.fixture
def network(network, shared):
    network.listen, network.publish = shared.listen, shared.publish
    return network


def record(network, *arguments, **options):
    return network.command("record", *arguments, "--sink", network.publish, **options)


def test_raw_keeps_the_nodes_bytes_and_enhanced_the_sinks_pixels(network, tmp_path):
    network.camera("door", blur=0.8, codec="jpeg")
    sent = network.subscriber("door", raw=True).receive(PATIENCE)
    raw = record(network, "door", "-o", tmp_path / "raw.mcap", "--seconds", "0.3")
    enhanced = record(network, "door", "-o", tmp_path / "enhanced", "--enhanced", "--lossless")
    frame = wait_until(lambda: read(tmp_path / "enhanced", "door"))[0]
    frame = FrameDecoder().decode(frame)
    assert (frame.image == bicubic(sent.image, 2)).all()
    assert frame.treatment.method == "bicubic"
    assert enhanced.stop(signal.SIGINT) == raw.popen.wait(PATIENCE) == 0
    frames = read(tmp_path / "raw.mcap", "door")
    assert f"stopped: {len(frames)} frames in 1 file" in raw.log
    assert {(each.packets["low"].data, each.blur) for each in frames} == {
        (stills.encode(VideoFrame.of(noise_image()), "jpeg", stills.LOW_JPEG).data, 0.8)
    }

    replayed = network.subscriber("again")
    network.node("again", tmp_path / "enhanced", "--loop")
    assert (replayed.receive(PATIENCE).image == frame.image).all()


def test_a_killed_recorder_leaves_every_frame_that_had_time_to_settle(network, tmp_path):
    camera, path = network.publisher("killed"), tmp_path / "killed.mcap"
    recorder = record(network, "killed", "-o", path)
    stop = network.pump(lambda: camera.send(noise_image(), captured_at=0))
    recorder.wait_for("recording to")
    stop()
    last = camera.send(noise_image())
    wait_until(lambda: last in [frame.sequence for frame in read(path, "killed")], "the last frame")
    recorder.stop(signal.SIGKILL)
    *_, misdated, final = read(path, "killed")
    assert (misdated.captured_at, final.sequence) == (0, last)
    assert final.moment - misdated.moment < LONGEST_PAUSE


def test_no_frame_stays_in_memory_for_a_second(tmp_path, monkeypatch):
    clock, writer = [100.0], RecordingWriter(tmp_path / "a.mcap", 10**9)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    with closing(writer):
        for number, frame in enumerate(each for each in rig(30) if each.stream == "left"):
            writer.write(frame)
            writer.sync()
            assert len(read(tmp_path / "a.mcap", "left")) >= number - 10 * SYNC_SECONDS - 1
            clock[0] += 0.1


def test_a_stalled_disk_loses_nothing_until_the_spool_is_full():
    dropped, frames = Counter(), [each for each in rig(9) if each.stream == "right"]
    spool = Spool(5 * FRAME_OVERHEAD, dropped)
    for frame in frames[:8]:
        spool.put(frame)
    assert [frame.sequence for frame in iter(lambda: spool.take(0), None)] == [0, 1, 2, 3, 4]
    spool.put(frames[8])
    assert spool.take(0).skipped == dropped == {"slow_reader": spool.overflowed} == {"slow_reader": 3}


def test_a_key_frame_that_is_on_its_way_is_not_asked_for_again(tmp_path):
    spool, asked = Spool(1 << 20, Counter()), []
    with closing(RecordingWriter(tmp_path, 1)) as writer:
        for frame in coded_clip(4):
            spool.put(frame)
            spool.write_next(writer)
            asked.append(spool.key_to_ask_for())
    assert asked == [None, "door", None, None]


def test_a_disk_that_takes_no_more_ends_with_a_message_and_a_readable_file(network, tmp_path):
    camera, seeds, limit = network.publisher("full"), itertools.count(), 100_000
    network.pump(lambda: camera.send(noise_image(next(seeds))))
    recorder = record(network, "full", "-o", tmp_path / "full.mcap")
    resource.prlimit(recorder.popen.pid, resource.RLIMIT_FSIZE, (limit, limit))
    assert recorder.popen.wait(PATIENCE) == 1
    assert "full.mcap: File too large. What was recorded until now can be read" in recorder.log
    assert "Traceback" not in recorder.log
    assert sum(len(frame.packets["low"].data) for frame in read(tmp_path / "full.mcap", "full")) > limit / 2


def test_a_recorder_that_got_nothing_says_why_and_leaves_no_file(network, tmp_path):
    recorder = record(network, "absent", "-o", tmp_path / "absent.mcap").wait_for("waiting for")
    assert recorder.stop(signal.SIGTERM) == 1
    assert "nothing was recorded" in recorder.log
    assert not (tmp_path / "absent.mcap").exists()


def test_a_rig_replays_in_step_with_its_depth_and_blur(network, tmp_path):
    (path,) = save(tmp_path / "rig.mcap", rig(4))
    enhanced, raw = network.subscriber("left"), network.subscriber("left", raw=True)
    node = network.command("node", "--source", path, "--sink", network.listen, "--loop")
    frame = receive_until(enhanced, lambda frame: frame.treatment.references and frame.sequence > 4)
    assert (frame.treatment.references, frame.treatment.scale, frame.treatment.blur) == (("right",), 3, 1.25)
    frame = raw.receive(PATIENCE)
    assert (frame.image == ramp(frame.sequence % 4, (12, 16, 3))).all()
    assert (frame.depth.values == millimetres(frame.sequence % 4)).all()
    assert node.stop(signal.SIGTERM) == 0


def test_a_node_makes_new_views_from_one_stream(network, tmp_path):
    (path,) = save(tmp_path / "rig.mcap", rig(2))
    frames = network.subscriber("right", raw=True)
    network.node("right", path, "--shrink", "3", "--loop")
    assert receive_until(frames, lambda frame: "low" in frame.tracks).image.shape == (12, 16)
    with pytest.raises(InputError, match="no such stream as door: give --name one of left, right"):
        CliRunner().invoke(app, ["node", "--name", "door", "--source", str(path)], catch_exceptions=False)


def enhance(*arguments):
    arguments = ["enhance", "--method", "bicubic", *map(str, arguments)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_enhance_takes_every_frame_with_its_reference_and_time(tmp_path, monkeypatch):
    (path,) = save(tmp_path / "rig.mcap", rig(5, period=0.2))
    assert "5 frames, x3, bicubic, blur 1.25" in enhance(path, "-o", tmp_path / "frames")
    for number in range(5):
        saved = cv2.imread(str(tmp_path / f"frames/{number + 1:06}.png"))
        assert (saved == bicubic(ramp(number, (12, 16, 3)), 3)).all()
    monkeypatch.setitem(METHODS, "borrower", "tests.borrower:Borrower")
    flags = "--reference", "right", "--method", "borrower"
    assert "matched reference" in enhance(path, "-o", tmp_path / "a.mp4", *flags)
    with av.open(tmp_path / "a.mp4") as video:
        assert [frame.time for frame in video.decode()] == pytest.approx(0.2 * np.arange(5), abs=1e-3)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-o", "a.png"], "needs a folder or video"),
        (["-o", "a", "--stream", "right"], "give --stream one of left"),
        (["-o", "a", "--reference", "right.png"], "give --reference one of right"),
        (["-o", "a", "--depth", "depth.png"], "brings its own depth"),
        (["-o", "a", "--cameras", "0,1"], "cameras needs calibration"),
    ],
)
def test_enhance_explains_what_does_not_fit(flags, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=words):
        enhance(*save(tmp_path / "rig.mcap", rig(1)), *flags)


def test_references_are_paired_by_capture_however_late_they_came(tmp_path):
    start, image = time.monotonic(), still(noise_image())
    arrivals = [
        (number / 10 + delay, CodedFrame(stream, "run", number, 0, start + number / 10, {role: image}))
        for stream, role, delay in (("left", "low", 0.7), ("early", "high", 0), ("late", "high", 1.5))
        for number in range(60)
        if (stream, number) != ("late", 30)
    ]
    (path,) = save(tmp_path, (frame for _, frame in sorted(arrivals, key=lambda arrival: arrival[0])))
    pairs = _decoded(Recording(path), "left", ["early", "late"])
    found = [[frame and frame.sequence for frame in (low, *others)] for low, others in pairs]
    assert found == [[number, number, None if number == 30 else number] for number in range(60)]


def test_video_is_recorded_from_a_key_frame_rotated_enhanced_and_replayed(network, tmp_path):
    camera, numbers = network.publisher("video"), itertools.count()
    network.pump(lambda: camera.send(panning(next(numbers))), rate=15)
    network.subscriber("video").receive(PATIENCE)
    recorder = record(network, "video", "-o", tmp_path / "all", "--rotate", 0.002).wait_for("recording to", 3)
    assert recorder.stop(signal.SIGINT) == 0
    frames = read(tmp_path / "all", "video")
    assert {frame.packets["low"].codec for frame in frames} == {"h264"}
    assert all(read(path, "video")[0].is_key for path in (tmp_path / "all").glob("*.mcap"))
    assert all(b.sequence - a.sequence - 1 == sum(b.skipped.values()) for a, b in itertools.pairwise(frames))

    assert f"{len(frames)} frames" in enhance(tmp_path / "all", "-o", tmp_path / "out")
    last = cv2.imread(str(tmp_path / f"out/{len(frames):06}.png"))
    assert psnr(last, bicubic(panning(frames[-1].sequence), 2)) > 33

    again = network.subscriber("video-again", raw=True)
    network.node("video-again", tmp_path / "all", "--loop")
    frame = again.receive(PATIENCE)
    assert psnr(frame.image, panning(frames[frame.sequence % len(frames)].sequence)) > 33
