import signal
import subprocess
import sys
import time
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

NTSC = Fraction(30000, 1001)
ORANGE = (30, 120, 220)


def command(*arguments):
    return [sys.executable, "-m", "upsight", "enhance", "--method", "bicubic", *map(str, arguments)]


def enhance(*arguments):
    return subprocess.run(command(*arguments), capture_output=True, text=True)


def picture(number, size=(64, 48)):
    """Orange, with a grey corner that tells the frame's number."""
    image = np.full((size[1], size[0], 3), ORANGE, np.uint8)
    image[:16, :16] = 20 + 10 * (number % 20)
    return image


def record(path, codec="libx264", sound=None, size=(64, 48), ticks=range(15), rotation=0, **options):
    with av.open(str(path), "w", container_options=options) as file:
        video = file.add_stream(codec, NTSC, {"qmax": "3"} if codec == "mpeg4" else {})
        (video.width, video.height), video.pix_fmt = size, "yuv444p" if size[0] % 2 else "yuv420p"
        if rotation:
            video.set_display_rotation(rotation)
        track = sound and file.add_stream(sound, 44100, layout="mono")
        for number, tick in enumerate(ticks):
            frame = av.VideoFrame.from_ndarray(picture(number, size), "bgr24")
            frame.pts, frame.time_base = tick, 1 / NTSC
            file.mux(video.encode(frame))
        file.mux(video.encode())
        if track:
            tone = np.sin(2 * np.pi * 440 * np.arange(22050) / 44100, dtype=np.float32)[None] / 2
            frame = av.AudioFrame.from_ndarray(tone, "flt", "mono")
            frame.sample_rate, frame.pts, frame.time_base = 44100, 0, Fraction(1, 44100)
            file.mux(track.encode(frame) + track.encode())
    return path


def played(path):
    with av.open(str(path)) as file:
        frames = list(file.decode(video=0))
        return [frame.to_ndarray(format="bgr24") for frame in frames], [frame.time for frame in frames]


def numbers(images):
    return [round((image[4:20, 4:20].mean() - 20) / 10) for image in images]


@pytest.mark.parametrize(
    ("source", "codec", "sound", "output", "codecs"),
    [
        ("in.mp4", "libx264", "aac", "out.mp4", ["h264", "aac"]),
        ("12:30 Tür.AVI", "mpeg4", "pcm_s16le", "out.MP4", ["h264", "aac"]),
        ("in.ts", "libx264", "mp2", "out.webm", ["vp9", "opus"]),
    ],
)
def test_every_frame_its_time_its_colour_and_the_sound_survive(
    tmp_path, source, codec, sound, output, codecs
):
    result = enhance(record(tmp_path / source, codec, sound), "-o", tmp_path / output)
    assert "15 frames" in result.stdout, result.stderr
    images, times = played(tmp_path / output)
    assert numbers(images) == list(range(15))
    assert images[0].shape == (96, 128, 3)
    np.testing.assert_allclose(images[7][60, 90], ORANGE, atol=7)
    np.testing.assert_allclose(np.diff(times), float(1 / NTSC), atol=0.001)
    with av.open(str(tmp_path / output)) as file:
        assert [stream.codec_context.codec.canonical_name for stream in file.streams] == codecs
        assert file.streams.video[0].format.name == "yuv420p"
        pieces = list(file.decode(audio=0))
    tone, rate = np.hstack([piece.to_ndarray()[0] for piece in pieces]), pieces[0].sample_rate
    assert len(tone) / rate == pytest.approx(0.5, abs=0.07)
    assert abs(np.fft.rfft(tone)).argmax() * rate / len(tone) == pytest.approx(440, abs=3)
    assert abs(pieces[0].time - times[0]) < 0.05


def test_a_phones_video_comes_out_upright_at_its_uneven_times_and_ready_to_stream(tmp_path):
    ticks = [0, 1, 2, 5, 6, 12, 13]
    enhance(record(tmp_path / "in.mov", ticks=ticks, rotation=-90), "-o", tmp_path / "out.mp4")
    images, times = played(tmp_path / "out.mp4")
    assert images[0].shape == (128, 96, 3)
    assert numbers(np.rot90(image) for image in images) == list(range(7))
    np.testing.assert_allclose(times, np.divide(ticks, float(NTSC)), atol=0.001)
    content = (tmp_path / "out.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_an_odd_size_gains_a_line_for_h264(tmp_path):
    result = enhance(
        record(tmp_path / "in.mkv", "ffv1", size=(33, 21)), "-o", tmp_path / "out.mp4", "--scale", 3
    )
    assert "even sizes" in result.stderr
    assert played(tmp_path / "out.mp4")[0][0].shape == (64, 100, 3)


def test_pictures_become_a_video_in_natural_order_and_back(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(12):
        cv2.imwrite(str(tmp_path / f"in/frame{number}.png"), picture(number))
    enhance(tmp_path / "in", "-o", tmp_path / "out.mp4", "--rate", "12.5")
    np.testing.assert_allclose(played(tmp_path / "out.mp4")[1], np.arange(12) / 12.5)
    enhance(tmp_path / "out.mp4", "-o", tmp_path / "frames")
    assert numbers(cv2.imread(str(path)) for path in sorted(tmp_path.glob("frames/*"))) == list(range(12))
    assert "would be mixed" in enhance(tmp_path / "out.mp4", "-o", tmp_path / "frames").stderr


def test_a_failure_halfway_leaves_the_earlier_output_alone(tmp_path):
    source, output = record(tmp_path / "in.mp4", "mpeg4"), tmp_path / "out/video.mp4"
    reference = record(tmp_path / "reference.mp4", size=(128, 96), ticks=range(9))
    output.parent.mkdir()
    output.write_text("earlier")
    result = enhance(source, "-o", output, "--reference", reference)
    assert (result.returncode, "fewer frames" in result.stderr) == (1, True), result.stderr
    assert [path.read_text() for path in output.parent.iterdir()] == ["earlier"]


def test_a_cut_video_yields_what_is_left_and_status_1(tmp_path):
    source = record(tmp_path / "in.mp4", "mpeg4", movflags="+faststart")
    source.write_bytes(source.read_bytes()[:-100])
    result = enhance(source, "-o", tmp_path / "out.mp4")
    assert (result.returncode, "in.mp4 is damaged at 0.4 s" in result.stderr) == (1, True), result.stderr
    assert numbers(played(tmp_path / "out.mp4")[0]) == list(range(12))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interruption_leaves_nothing_behind(tmp_path, stop):
    source = record(tmp_path / "in.avi", "mpeg4", size=(320, 240), ticks=range(300))
    arguments = command(source, "-o", tmp_path / "out/video.webm", "--scale", 4)
    with subprocess.Popen(arguments, preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL)) as process:
        while not list(tmp_path.glob("out/.*/*")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
    assert process.returncode != 0
    assert list((tmp_path / "out").iterdir()) == []
