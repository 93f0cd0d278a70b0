import shutil
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import av
import numpy as np
import pytest
from typer.testing import CliRunner

from harness.frames import AMPLE, coded_clip, panning, still
from tests.recording.footage import save
from upsight.__main__ import app
from upsight_common.errors import InputError
from upsight_common.frames import Frame
from upsight_common.images import psnr
from upsight_common.media.codecs import FrameDecoder, FrameEncoder
from upsight_common.media.frame import VideoFrame
from upsight_common.media.shrinking import shrunk
from upsight_common.recording import stretch, writer
from upsight_common.recording.reader import Recording
from upsight_common.recording.times import Span
from upsight_sink.sr.bicubic import bicubic

KEPT = Path(__file__).parent


def export(source, output, *flags):
    arguments = ["export", *map(str, (source, "-o", output, *flags))]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def shown(path):
    with av.open(path) as video:
        assert video.streams.video[0].codec_context.name == "h264"
        frames = list(video.decode(video=0))
        return [frame.time for frame in frames], [frame.to_ndarray(format="bgr24") for frame in frames]


def clip(count=40, **options):
    """With a break of two seconds before frame 20."""
    frames = coded_clip(count, start=time.monotonic(), **options)
    return [replace(each, moment=each.moment + 2 * (each.sequence >= 20)) for each in frames]


def assert_shows(path, numbers, expected=panning, least=30):
    times, images = shown(path)
    true = np.array([number / 10 + 2 * (number >= 20) for number in numbers])
    assert times == pytest.approx(true - true[0], abs=2e-3)
    assert min(psnr(image, expected(number)) for image, number in zip(images, numbers, strict=True)) > least


@pytest.mark.parametrize("is_finished", [True, False])
def test_h264_is_copied_from_the_very_frame_across_files(tmp_path, is_finished, monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_BYTES", 3000)
    frames = clip(gop=8)
    paths = save(tmp_path / "all", frames, rotate=6000)
    assert len(paths) > 1
    for path in () if is_finished else paths:
        path.write_bytes(path.read_bytes()[:-100])
    said = export(tmp_path / "all", tmp_path / "a.mp4", "--from", "+1.25", "--duration", "3.7s")
    assert "17 frames of door" in said
    assert "copied" in said
    assert_shows(tmp_path / "a.mp4", range(13, 30))
    with av.open(tmp_path / "a.mp4") as video:
        assert video.duration / 1e6 == pytest.approx(3.7, abs=0.01)
        luma = next(video.decode(video=0)).to_ndarray()[:48]
    assert (luma == FrameDecoder().decode(*frames[:14]).tracks["low"].planes[0]).all()


def test_a_stretch_long_after_its_key_frame_hides_no_earlier_footage(tmp_path):
    (path,) = save(tmp_path, clip())
    assert "long after a key frame" in export(path, tmp_path / "a.mp4", "--from", "4.95")
    assert_shows(tmp_path / "a.mp4", range(30, 40))
    with av.open(tmp_path / "a.mp4") as video:
        assert video.streams.video[0].frames == 10


def test_changes_of_codec_and_size_are_encoded_at_the_cameras_size(tmp_path):
    frames, encoder = clip(), FrameEncoder("h264")
    frames[10:20] = clip(codec="h265", gop=10)[10:20]
    frames[10:20] = [replace(each, moment=frames[0].moment + each.sequence / 10) for each in frames[10:20]]
    frames[20:30] = [
        replace(each, packets={"low": still(panning(each.sequence), "png")}) for each in frames[20:30]
    ]
    frames[30:] = [
        encoder.encode(
            Frame(
                **each.info(), tracks={"low": shrunk(VideoFrame.of(panning(each.sequence)).to_planar(), 2)}
            ),
            AMPLE,
        )
        for each in frames[30:]
    ]
    save(tmp_path / "all", frames)
    assert "its size or codec changes" in export(tmp_path / "all", tmp_path / "a.mp4", "--from", "0.45")
    assert_shows(tmp_path / "a.mp4", range(5, 40), least=27)


def test_enhanced_begins_between_key_frames_and_a_night_is_shortened(tmp_path):
    frames = clip(gop=16)
    save(tmp_path / "all", frames)
    flags = "--from", "0.95", "--to", "4.45", "--enhanced", "--method", "bicubic"
    assert "enhanced x2 by bicubic" in export(tmp_path / "all", tmp_path / "a.mp4", *flags)
    assert_shows(tmp_path / "a.mp4", range(10, 25), lambda number: bicubic(panning(number), 2))
    save(tmp_path / "night", [frames[0], frames[1], replace(frames[2], moment=frames[1].moment + 50_000)])
    export(tmp_path / "night", tmp_path / "b.mp4")
    assert shown(tmp_path / "b.mp4")[0] == pytest.approx([0, 0.1, 10.1], abs=2e-3)


def test_kept_recordings_of_every_version_export(tmp_path):
    export(KEPT / "version-1.mcap", tmp_path / "1.mp4", "--stream", "right", "--from", "0.05")
    times, images = shown(tmp_path / "1.mp4")
    assert times == pytest.approx([0, 0.1], abs=2e-3)
    assert [image.mean() for image in images] == pytest.approx([51, 52], abs=1.5)
    assert "copied" in export(KEPT / "version-2.mcap", tmp_path / "2.mp4", "--stream", "door")
    assert_shows(tmp_path / "2.mp4", range(4))


def test_only_the_chunks_of_the_stretch_are_read_and_two_recorders_count_once(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_BYTES", 1)
    frames, read = clip(200, gop=10), []
    (path,) = save(tmp_path / "all", frames)
    shutil.copy(path, tmp_path / "all/copy.mcap")
    recording, read_chunk = Recording(tmp_path / "all"), stretch.read_chunk
    monkeypatch.setattr(stretch, "read_chunk", lambda *place: read.append(place[1]) or read_chunk(*place))
    first = recording.indexes[path].start / 1e9
    found = stretch.Stretch(recording, first + 12.45, first + 12.75).frames(["door"])
    assert [frame.sequence for frame in found] == list(range(100, 108))
    assert len({place.offset for place in read}) == 9


def test_what_cannot_be_exported_is_explained_and_leaves_nothing(tmp_path):
    (path,) = save(tmp_path / "a.mcap", clip())
    (tmp_path / "link.mp4").symlink_to(path)
    before = path.read_bytes()
    for output, flags, words in [
        ("link.mp4", [], "is an input"),
        ("a.mcap", [], "ends in .mp4"),
        ("b.mp4", ["--from", "2.5", "--to", "3"], "has no frame of door from"),
        ("b.mp4", ["--from", "2.5", "--to", "3", "--enhanced"], "has no frame of door from"),
        ("b.mp4", ["--from", "1h"], "the recording runs from"),
        ("b.mp4", ["--stream", "yard"], "give --stream one of door"),
        ("b.mp4", ["--scale", "3"], "need --enhanced"),
    ]:
        with pytest.raises(InputError, match=words):
            export(path, tmp_path / output, *flags)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.mcap", "link.mp4"]
    assert path.read_bytes() == before


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def span(monkeypatch):
    """A day and two hours in Berlin, in which the clocks are put back."""
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield Span(at("2026-10-24 10:00:20+02:00"), at("2026-10-25 11:00+01:00"))
    time.tzset()


@pytest.mark.parametrize(
    ("flags", "start", "seconds"),
    [
        (("14:30", "14:35:30", None), "2026-10-24 14:30+02:00", 330),
        (("2:30 PM", None, "1h 30m"), "2026-10-24 14:30+02:00", 5400),
        (("23:50", "0:10", None), "2026-10-24 23:50+02:00", 1200),
        (("14:30Z", None, "1:30"), "2026-10-24 14:30+00:00", 90),
        (("2026-10-25 02:30+01:00", None, "5"), "2026-10-25 02:30+01:00", 5),
        (("2026-10-24T12-00-00Z", "2026/10/24 9:00 UTC-5", None), "2026-10-24 12:00+00:00", 7200),
        (("2026-10-25", None, "5min"), "2026-10-25 00:00+02:00", 300),
        (("+1:30", "2min", None), "2026-10-24 10:01:50+02:00", 30),
        (("-5min", "-60s", None), "2026-10-25 10:55+01:00", 240),
        ((None, "15:00", "10s"), "2026-10-24 14:59:50+02:00", 10),
    ],
)
def test_times_are_read_as_people_mean_them(span, flags, start, seconds):
    assert span.choose(*flags) == (at(start), at(start) + seconds)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("10:30", None, None), '"2026-10-24 10:30:00.02:00" or "2026-10-25 10:30:00.01:00"'),
        (("2026-10-25 2:30", None, None), "02:30:00.02:00.* or .*02:30:00.01:00"),
        (("2026-03-29 2:30", None, None), "put forward"),
        (("10/11/2026 14:30", None, None), "either way round"),
        (("2026-02-30", None, None), "no such date"),
        (("25:00", None, None), "no such date or time"),
        (("14:30", "+30s", None), "give --duration"),
        (("14:30", "14:00", None), "give its date too"),
        (("14:30", "2026-10-25", None), "start or the end of that day"),
        (("20s", "10s", None), "must be later"),
        (("teatime", None, None), "takes a time such as"),
        (("14:30", None, "long"), "takes a length"),
        (("2026-10-26 8:00", None, None), "the recording runs from 2026-10-24 10:00:20"),
    ],
)
def test_a_time_that_is_ambiguous_or_wrong_gets_a_message(span, flags, words):
    with pytest.raises(InputError, match=words):
        span.choose(*flags)


def test_yesterday_and_ago_count_from_now(span, monkeypatch):
    now = time.time()
    today = Span(now - 3 * 86400, now)
    assert today.choose("2 hours ago", None, None)[0] == pytest.approx(now - 7200, abs=60)
    start = datetime.fromtimestamp(today.choose("Yesterday 12:05", None, None)[0])
    assert (start.toordinal() + 1, f"{start:%H:%M}") == (datetime.now().toordinal(), "12:05")
