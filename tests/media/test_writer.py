"""What a video holds beside its frames comes through a rewrite."""

from fractions import Fraction

import av
import numpy as np
import pytest

from tests.clips import PLAIN_H264, clip
from upsight_common.media.reader import open_video_file
from upsight_common.media.writer import writing_video

BEEP = r"-f lavfi -i aevalsrc=gte(t\,1.5)*sin(3000*t):sample_rate=16000:duration=2"
GAP = r"-af aselect=not(between(t\,0.4\,1.2))"


def rewritten(source, name):
    with (
        open_video_file(source) as reader,
        writing_video(source.with_name(name), reader.rate, reader) as writer,
    ):
        for timed in reader.read():
            writer.write(timed.frame, timed.time)
    assert not reader.damage
    return av.open(str(source.with_name(name)))


def beep_time(file):
    """For a player that closes any gap."""
    frames = list(file.decode(audio=0))
    samples = np.hstack([frame.to_ndarray()[0] for frame in frames])
    return frames[0].time + np.argmax(abs(samples) > 0.3) / frames[0].sample_rate


@pytest.mark.parametrize(
    ("sound", "output"),
    [
        (f"-c:a pcm_alaw {GAP}", "out.mp4"),
        (f"-c:a aac {GAP}", "out.mp4"),
        (f"-c:a libopus {GAP}", "out.webm"),
        (r"-c:a flac -af aselect=gt(t\,0.7)", "out.mkv"),
    ],
)
def test_sound_keeps_its_place_across_a_gap(tmp_path, sound, output):
    with rewritten(clip(tmp_path / "in.mkv", BEEP, PLAIN_H264, sound), output) as file:
        start = file.streams.video[0].start_time * file.streams.video[0].time_base
        assert beep_time(file) - start == pytest.approx(1.5, abs=0.04)


def test_recordings_joined_end_to_end_keep_their_sound_in_step(tmp_path):
    silent = clip(
        tmp_path / "a.ts", "-f lavfi -i aevalsrc=0|0:duration=2", PLAIN_H264, "-c:a aac"
    ).read_bytes()
    (tmp_path / "in.ts").write_bytes(
        silent + clip(tmp_path / "b.ts", BEEP, PLAIN_H264, "-c:a aac").read_bytes()
    )
    with (
        open_video_file(tmp_path / "in.ts") as reader,
        writing_video(tmp_path / "out.mp4", reader.rate, reader) as writer,
    ):
        for timed in reader.read():
            writer.write(timed.frame, timed.time)
    with av.open(str(tmp_path / "out.mp4")) as file:
        assert beep_time(file) == pytest.approx(float(timed.time) - 0.4, abs=0.15)


@pytest.mark.parametrize("output", ["out.mp4", "out.webm"])
def test_languages_the_default_track_the_date_and_the_shape_are_kept(tmp_path, output):
    tracks = "-map 0 -map 1 -map 1 -metadata:s:a:0 language=eng -metadata:s:a:1 language=deu"
    tags = "-disposition:a:0 0 -disposition:a:1 default -metadata creation_time=2021-06-05T14:30:00Z"
    source = clip(tmp_path / "in.mkv", BEEP, PLAIN_H264, "-c:a aac -vf setsar=4/3", tracks, tags)
    with rewritten(source, output) as file:
        found = [(track.language, bool(track.disposition.value & 1)) for track in file.streams.audio]
        assert found == [("eng", False), ("deu", True)]
        assert file.metadata["creation_time"].startswith("2021-06-05T14:30:00")
        video = file.streams.video[0]
        assert (video.sample_aspect_ratio or 1) * Fraction(video.width, video.height) == 2


def test_a_track_that_cannot_be_decoded_is_left_out(tmp_path, caplog):
    source = clip(
        tmp_path / "in.mov", BEEP, PLAIN_H264, "-map 0 -map 1 -map 1 -c:a:0 adpcm_ima_qt -c:a:1 aac"
    )
    source.write_bytes(source.read_bytes().replace(b"ima4", b"zzzz"))
    with rewritten(source, "out.mp4") as file:
        assert [track.codec_context.name for track in file.streams] == ["h264", "aac"]
    assert "audio track 1 is left out" in caplog.text


def test_frames_of_another_size_or_range_are_fitted_in(tmp_path):
    parts = (
        clip(tmp_path / "part.mjpeg", scene=f"color=0xC82828:size={size}:duration=0.2").read_bytes()
        for size in ("96x64", "32x32")
    )
    (tmp_path / "in.mjpeg").write_bytes(b"".join(parts))
    with rewritten(tmp_path / "in.mjpeg", "out.mp4") as file:
        images = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    red, black = (200, 40, 40), (0, 0, 0)
    np.testing.assert_allclose(
        [images[0][32, 8], *images[9][32, [8, 24, 72, 88]]], [red, black, red, red, black], atol=5
    )
