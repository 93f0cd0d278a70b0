import os
import shutil
import time
from contextlib import closing
from dataclasses import replace

import pytest

from harness.frames import coded_clip, still
from harness.images import noise_image
from tests.recording.footage import save
from upsight_common.errors import InputError
from upsight_common.frames import CodedFrame
from upsight_common.recording import Limits
from upsight_common.recording.reader import Recording
from upsight_common.recording.settings import RecordFlags
from upsight_common.recording.writer import KEY_FRAMES, RecordingWriter
from upsight_node.cameras import NodeFile

LIMIT = 100_000


def stills(count):
    for number in range(count):
        yield CodedFrame(
            "door", "run", number, 0, time.monotonic(), {"low": still(noise_image(number), "png")}
        )


def used(folder):
    return sum(file.stat().st_size for file in folder.glob("*.mcap"))


def sequences(folder):
    return [frame.sequence for frame in Recording(folder).frames(["door"])]


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


@pytest.mark.parametrize("gop", [1, 7, 10_000])
def test_the_size_limit_holds_at_every_frame_and_keeps_the_newest(tmp_path, clock, gop):
    writer, peak = RecordingWriter(tmp_path, 500e6, Limits("a", size=LIMIT)), 0
    with closing(writer):
        for frame in coded_clip(400, gop=gop):
            clock[0] += 0.3
            writer.write(frame)
            writer.sync()
            peak = max(peak, used(tmp_path))
    assert 0.6 * LIMIT < peak <= LIMIT
    assert used(tmp_path) <= LIMIT
    if gop < 400:
        kept = sequences(tmp_path)
        assert kept == list(range(kept[0], 400))
        assert kept[0] > 0
    else:
        assert writer.keys_wanted == {"door"}


def test_only_its_own_files_are_deleted_and_only_under_a_limit(tmp_path):
    folder = tmp_path / "footage"
    earlier = save(folder, stills(40), 20_000, owner="a")
    assert used(folder) > LIMIT
    assert all(path.exists() for path in earlier)
    (folder / "notes.mcap").write_text("mine")
    (folder / "link.mcap").symlink_to(earlier[2])
    (foreign,) = save(tmp_path / "elsewhere", stills(1), owner="a")
    others = [
        folder / "notes.mcap",
        folder / "link.mcap",
        shutil.copy2(earlier[0], folder / "copy.mcap"),
        earlier.pop(1).rename(folder / "kept.mcap"),
        foreign.replace(earlier.pop()),
        *save(folder, stills(3), owner="b"),
        *save(folder / "incident.mcap", stills(3), owner="a"),
    ]
    with closing(RecordingWriter(folder, 1e9, Limits("a", size=LIMIT))) as writer:
        others += save(folder, stills(3), owner="a")  # Its twin, at the same time.
        inodes = {path: path.stat().st_mtime_ns for path in earlier}
        for frame in stills(60):
            writer.write(frame)
    assert all(os.path.lexists(path) for path in others)
    assert not any(path.exists() and path.stat().st_mtime_ns == inodes[path] for path in earlier)


def test_the_age_limit_holds_for_a_camera_that_sends_little_and_then_nothing(tmp_path, clock):
    old, recent = save(tmp_path, (replace(each, stream="yard") for each in stills(2)), 1, owner="a")
    os.utime(old, (0, time.time() - 1100))
    os.utime(recent, (0, time.time() - 500))
    with closing(RecordingWriter(tmp_path, 500e6, Limits("a", seconds=1000))) as writer:
        writer.sync()
        assert (old.exists(), recent.exists()) == (False, True)
        for frame in stills(60):
            writer.write(frame)
            clock[0] += 50
            writer.sync()
        assert 60 - 1100 / 50 <= min(sequences(tmp_path)) <= 60 - 1000 / 50
        recent.unlink()
        clock[0] += 1000
        writer.sync()
        assert used(tmp_path) == 0


def test_video_without_key_frames_of_its_own_is_asked_for_one_now_and_then(tmp_path):
    key, other = coded_clip(2)
    with closing(RecordingWriter(tmp_path, 1e9)) as writer:
        for frame in key, *[other] * (KEY_FRAMES - 1):
            writer.write(frame)
        assert not writer.keys_wanted
        writer.write(other)
        assert writer.keys_wanted == {"door"}


def test_limits_are_read_as_people_write_them(tmp_path):
    settings = RecordFlags.read(None, {"max_age": "7 Days", "max_size": "1.5GiB", "rotate": 20})
    assert (settings.max_age, settings.max_size, settings.rotate) == (7 * 86400, 1.5 * 2**30, 20e6)
    for key, given, words in [
        ("max_age", 7, "and its unit"),
        ("max_age", "6m", "minutes or months"),
        ("max_age", "0d", "positive"),
        ("max_size", "50", "and its unit"),
        ("max_size", "1,5GB", "1.5TB"),
        ("max_size", "50B", "at least"),
    ]:
        with pytest.raises(InputError, match=words):
            RecordFlags.read(None, {key: given})
    (path := tmp_path / "node.toml").write_text(
        '[record]\nmax_size = "10GB"\n[cameras.a]\nsource = "0"\n[cameras.b]\nsource = "1"'
    )
    shares = {(each.record.folder, each.record.max_size) for each in NodeFile.read(path).cameras.values()}
    assert shares == {(tmp_path / "recordings", 5e9)}
