import threading
from fractions import Fraction

import cv2
import numpy as np
import pytest

from harness.network import PATIENCE
from tests import clips
from upsight_common.errors import InputError
from upsight_common.media.frame import Layout
from upsight_common.media.packet import Packet
from upsight_node.sources import Capture, SourceError, SourceOptions, live, open_source


def everything(text, **options):
    captures = []
    with open_source(str(text), SourceOptions(**options)) as source:
        while True:
            try:
                captures.append(source.read())
            except EOFError:
                return captures


def write(path, value, dtype=np.uint8):
    path.parent.mkdir(exist_ok=True)
    cv2.imencode(path.suffix.lower(), np.full((16, 24), value, dtype))[1].tofile(path)


@pytest.fixture
def clip(tmp_path):
    path = tmp_path / "clip.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 12.5, (24, 16))
    for level in (40, 80, 120):
        writer.write(np.full((16, 24, 3), level, np.uint8))
    writer.release()
    return path


def test_a_folder_plays_in_natural_order_past_stray_files(tmp_path):
    write(tmp_path / "frame10.PNG", 10 * 257, np.uint16)
    write(tmp_path / "Frame2.png", 2)
    (tmp_path / "._frame1.png").write_text("resource fork")
    (tmp_path / "notes.txt").write_text("stray")
    images = [capture.image for capture in everything(tmp_path)]
    assert [(image[0, 0], image.dtype) for image in images] == [(2, np.uint8), (10, np.uint8)]


@pytest.mark.parametrize("depth_folder", ["depth", "."])
def test_each_image_gets_its_own_depth_map(tmp_path, depth_folder):
    for number in (9, 10):
        write(tmp_path / f"{number}.color.png", number)
        write(tmp_path / depth_folder / f"{number}.depth.png", number * 5000, np.uint16)
    captures = everything(tmp_path, depth=tmp_path / depth_folder, depth_step=0.2)
    found = [(capture.image[0, 0], capture.depth.numbers()[0, 0]) for capture in captures]
    np.testing.assert_allclose(found, [(9, 9), (10, 10)], rtol=1e-6)


def test_damaged_files_cost_only_their_own_frames(tmp_path, caplog):
    for number in range(1, 5):
        write(tmp_path / f"{number}.png", number)
        write(tmp_path / f"depth/{number}.png", 1000 * number, np.uint16)
    for name in "1.png", "depth/3.png":
        (tmp_path / name).write_bytes(b"cut short")
    with open_source(str(tmp_path), SourceOptions(loop=True, depth=tmp_path / "depth")) as source:
        captures = [source.read() for _ in range(6)]
    found = [(each.image[0, 0], each.depth and each.depth.values[0, 0]) for each in captures]
    assert found == [(2, 2000), (3, None), (4, 4000)] * 2
    assert [caplog.text.count(name) for name in ("1.png", "3.png")] == [1, 1]


def test_a_folder_of_nothing_but_damaged_images_is_an_error(tmp_path):
    for name in "1.png", "2.png":
        (tmp_path / name).write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        everything(tmp_path, loop=True)


def test_a_video_states_its_rate_and_loops(clip):
    with open_source(str(clip), SourceOptions(loop=True)) as source:
        levels = [source.read().image.mean() for _ in range(5)]
        assert (source.rate, source.live) == (12.5, False)
        assert [source.read().interval for _ in range(3)] == [0.08, None, 0.08]
    np.testing.assert_allclose(levels, [40, 80, 120, 40, 80], atol=3)


def test_one_depth_map_serves_a_whole_video_and_too_few_are_refused(clip, tmp_path):
    write(tmp_path / "depth/1.png", 1500, np.uint16)
    assert [e.depth.numbers()[0, 0] for e in everything(clip, depth=tmp_path / "depth")] == pytest.approx(
        [1.5] * 3
    )
    write(tmp_path / "depth/2.png", 1500, np.uint16)
    with pytest.raises(InputError, match="more frames than the 2 maps"):
        everything(clip, depth=tmp_path / "depth")


@pytest.mark.parametrize(
    ("name", "cause"), [("absent.mp4", "no file or folder"), ("text.mp4", "not a video"), (".", "holds no")]
)
def test_unusable_files_are_named(tmp_path, name, cause):
    (tmp_path / "text.mp4").write_text("no video")
    with pytest.raises(InputError, match=cause):
        open_source(str(tmp_path / name))


def test_a_camera_keeps_only_its_newest_capture():
    sent, finish = threading.Event(), threading.Event()

    def capture():
        yield from (Capture(np.zeros((1, 1), np.uint8), number) for number in range(5))
        sent.set()
        finish.wait(60)

    with live.LiveCamera("camera", capture) as camera:
        assert sent.wait(60)
        assert (camera.read().captured_at, camera.dropped) == (4, 4)
        with pytest.raises(TimeoutError):
            camera.read(timeout=0)
        finish.set()


def test_packets_wait_in_order_and_an_overflow_costs_all_up_to_a_key_frame(monkeypatch):
    monkeypatch.setattr(live, "MOST_PACKETS", 4)
    queue, layout = live.CaptureQueue(), Layout(16, 16, "yuv420p")

    def put(numbers):
        return sum(queue.put(Capture(Packet(b"", "h264", layout, n % 8 == 0, n), n)) for n in numbers)

    assert put(range(4)) == 0
    assert queue.take().frame.number == 0
    assert put(range(4, 10)) == 7
    assert [capture.frame.number for capture in iter(queue.take, None)] == [8, 9]


def test_a_damaged_video_plays_to_its_end_and_then_says_so(clip):
    clip.write_bytes(clip.read_bytes()[: clip.read_bytes().rindex(b"\xff\xda")])
    with open_source(str(clip)) as source:
        np.testing.assert_allclose([source.read().image.mean() for _ in range(2)], [40, 80], atol=3)
        with pytest.raises(InputError, match="is damaged at"):
            source.read()


def test_a_lost_camera_is_reopened_with_growing_pauses(monkeypatch, caplog):
    attempts, pauses = iter([True, False, False, False, False, False, True]), []
    recovered, wait = threading.Event(), threading.Event.wait

    def capture():
        if next(attempts, False):
            yield Capture(np.zeros((1, 1), np.uint8), 0)
            if pauses:
                recovered.set()
        raise SourceError("unplugged")

    def no_pause(event, timeout=None):
        if threading.current_thread().name != "upsight-camera":
            return wait(event, timeout)
        pauses.append(timeout)
        return wait(event, 0.001)

    monkeypatch.setattr(threading.Event, "wait", no_pause)
    with live.LiveCamera("camera", capture) as camera:
        assert recovered.wait(60)
    assert pauses[:6] == [0.25, 0.5, 1, 2, 4, 5]
    assert camera.reopened == 1
    assert caplog.text.count("unplugged") <= 2


@pytest.mark.parametrize(
    "encoder", [clips.PLAIN_H264, "-c:v libx264 -pix_fmt yuv420p"], ids=["passed", "decoded"]
)
def test_a_videos_colour_and_shape_reach_a_subscriber(network, tmp_path, encoder):
    red = "color=0xC82828:size=96x64:duration=0.4,format=rgb24,scale=out_color_matrix=bt709,format=yuv420p"
    network.sink()
    network.node(
        "door",
        clips.clip(tmp_path / "a.mp4", encoder, "-colorspace bt709 -vf setsar=4/3", scene=red),
        "--loop",
    )
    frame = network.subscriber("door", codec="h264").receive(PATIENCE)
    np.testing.assert_allclose(frame.image[9, 9], (40, 40, 200), atol=4)
    assert frame.tracks["enhanced"].layout.aspect == Fraction(4, 3)
