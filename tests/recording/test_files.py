import json
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer
from mcap_protobuf.decoder import DecoderFactory

from harness.frames import coded_clip, panning, still
from harness.images import decoded, noise_image
from tests.recording.footage import CAPTURED_AT, millimetres, ramp, rig, save
from upsight_common.errors import InputError
from upsight_common.frames import CodedFrame
from upsight_common.images import psnr
from upsight_common.media.codecs import FrameDecoder
from upsight_common.recording import is_recording, messages
from upsight_common.recording.reader import Recording
from upsight_common.recording.writer import RecordingWriter


def heavy(count):
    """Each frame fills a chunk of its own."""
    for number in range(count):
        low = still(noise_image(number, (600, 600, 3)), "raw")
        yield CodedFrame("door", "run", number, CAPTURED_AT, time.monotonic(), {"low": low})


def sequences(path, stream="door"):
    return [frame.sequence for frame in Recording(path).frames([stream])]


@pytest.fixture(params=["version-1.mcap", "version-2.mcap", None])
def recorded(request, tmp_path):
    return (
        Path(__file__).with_name(request.param) if request.param else save(tmp_path / "new.mcap", rig(3))[0]
    )


def test_everything_comes_back(recorded):
    recording = Recording(recorded)
    assert (recording.counts["left"], recording.counts["right"]) == (3, 3)
    assert recording.rate("left") == pytest.approx(10, rel=1e-3)
    frames = list(recording.frames(["left", "right"]))
    for number, (left, right) in enumerate(zip(frames[::2], frames[1::2], strict=True)):
        assert (left.stream, left.run, left.sequence, left.blur, left.scale) == (
            "left",
            "run-a",
            10 + number,
            1.25,
            3,
        )
        assert (left.captured_at, right.captured_at) == (CAPTURED_AT + 0.1 * number, left.captured_at + 3600)
        assert [left.moment, right.moment] == pytest.approx([0.1 * number, 0.1 * number + 0.005], abs=1e-5)
        left, right = FrameDecoder().decode(left), FrameDecoder().decode(right)
        assert (left.image == ramp(number, (12, 16, 3))).all()
        assert (left.depth.values == millimetres(number)).all()
        assert (left.depth.unit, left.depth.step) == ("mm", 0.5)
        assert (right.image == 50 + number).all()
        assert 1 / right.depth.numbers()[1] == pytest.approx(ramp(number, (4, 4))[1] / 510)


def test_the_schemas_are_foxgloves_and_the_descriptions_strict_json(recorded):
    with recorded.open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        low, depth = (next(reader.iter_decoded_messages([f"/left/{role}"])) for role in ("low", "low_depth"))
        descriptions = [message.data for _, _, message in reader.iter_messages(["/right/frame"])]
    assert (low.schema.name, depth.schema.name) == ("foxglove.CompressedImage", "foxglove.RawImage")
    low, logged, depth = low.decoded_message, low.message.log_time, depth.decoded_message
    assert (low.format, low.frame_id, low.timestamp.ToNanoseconds()) == ("png", "left", logged)
    assert (decoded(low.data) == ramp(0, (12, 16, 3))).all()
    assert (depth.encoding, depth.width, depth.height, depth.step) == ("16UC1", 8, 6, 16)
    assert depth.data == millimetres(0).astype("<u2").tobytes()
    assert [json.loads(each, parse_constant=pytest.fail)["sequence"] for each in descriptions] == [0, 1, 2]


@pytest.mark.parametrize("place", ["footage", "footage/incident.mcap"])
def test_files_rotate_stand_alone_and_read_as_one(place, tmp_path):
    paths = save(tmp_path / place, (frame for frame in rig(12) if frame.stream == "left"), rotate=1)
    assert [sequences(path, "left") for path in paths] == [[number] for number in range(10, 22)]
    assert sequences(tmp_path / "footage", "left") == list(range(10, 22))
    assert is_recording(tmp_path / "footage")
    (tmp_path / "footage/1.png").touch()
    assert not is_recording(tmp_path / "footage")


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "a-2.mcap").write_text("mine")
    assert [path.name for path in save(tmp_path / "a.mcap", rig(1), rotate=1)] == ["a.mcap", "a-3.mcap"]
    with pytest.raises(InputError, match="exists, and is left alone"):
        RecordingWriter(tmp_path / "a-2.mcap", 1)
    assert (tmp_path / "a-2.mcap").read_text() == "mine"


def test_a_video_name_does_not_become_a_folder(tmp_path):
    with pytest.raises(InputError, match="upsight export"):
        RecordingWriter(tmp_path / "door.mp4", 1)
    assert not list(tmp_path.iterdir())


def test_long_breaks_are_shortened_and_time_never_leaps_back(tmp_path):
    first = next(rig(1))
    offsets = 0, 1, -20, 5000, 5001, -9000, -8999
    (path,) = save(tmp_path, (replace(first, moment=first.moment + offset) for offset in offsets))
    moments = [frame.moment for frame in Recording(path).frames(["left"])]
    assert moments == pytest.approx([0, 1, -20, 11, 12, 12, 13], abs=1e-4)


def test_a_cut_or_a_flipped_bit_costs_only_the_frames_there(tmp_path, caplog):
    (path,) = save(tmp_path, heavy(5))
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) * 7 // 10])
    assert sequences(path) == [0, 1, 2]
    assert "was cut short" in caplog.text
    middle = len(whole) * 7 // 10
    path.write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])
    assert sequences(path) == [0, 1, 2, 4]
    assert "damaged stretch" in caplog.text


def test_any_damage_gives_frames_or_a_message(tmp_path):
    (path,) = save(tmp_path, rig(2))
    whole, dice, outcomes = path.read_bytes(), np.random.default_rng(0), set()
    for place in [*range(120), *dice.integers(len(whole), size=300)]:
        for data in whole[:place], whole[:place] + dice.bytes(3) + whole[place + 3 :]:
            path.write_bytes(data)
            try:
                outcomes.add(len(sequences(path, "left")))
            except InputError as error:
                outcomes.add(str(error).startswith(str(path)) and "refused")
    assert {2, "refused"} <= outcomes <= {0, 2, "refused"}


def test_other_files_are_refused_with_the_reason(tmp_path, monkeypatch):
    (tmp_path / "text.mcap").write_text("not what it says")
    foreign = Writer(str(tmp_path / "foreign.mcap"))
    foreign.start()
    foreign.add_message(foreign.register_channel("/left/frame", "json", 0), 0, b"{}", 0)
    foreign.finish()
    with monkeypatch.context() as patch:
        patch.setattr(messages, "VERSION", 3)
        save(tmp_path / "later.mcap", rig(1))
    reasons = {
        "text": "not an MCAP",
        "foreign": "no frames of upsight's",
        "later": "update upsight",
        "no": "No such",
    }
    for name, words in reasons.items():
        with pytest.raises(InputError, match=f"{name}.mcap.*{words}"):
            Recording(tmp_path / f"{name}.mcap")


def video(start=None, gop=5):
    return coded_clip(12, gop=gop, start=time.monotonic() if start is None else start)


def test_video_is_stored_as_it_came_and_every_file_begins_with_key_frames(tmp_path):
    door, yard = video(), [replace(each, stream="yard") for each in video(gop=7)]
    paths = save(tmp_path, (frame for pair in zip(door, yard, strict=True) for frame in pair), rotate=1)
    for sent in door, yard:
        found = list(Recording(tmp_path).frames([sent[0].stream]))
        assert [each.packets["low"].data for each in found] == [each.packets["low"].data for each in sent]
        assert psnr(FrameDecoder().decode(*found).image, panning(11)) > 35
    assert len(paths) == 5
    for path in paths:
        (stream,) = Recording(path).counts
        assert next(Recording(path).frames([stream])).is_key
    with paths[0].open("rb") as file:
        first = next(
            make_reader(file, decoder_factories=[DecoderFactory()]).iter_decoded_messages(["/door/low"])
        )
    assert (first.schema.name, first.decoded_message.format) == ("foxglove.CompressedVideo", "h264")
    assert first.decoded_message.data == door[0].packets["low"].data


def test_video_between_key_frames_is_described_briefly_and_comes_back_whole(tmp_path):
    sent = [replace(each, blur=1.5) for each in video()]
    sent[8:] = [replace(each, sequence=each.sequence + 2) for each in sent[8:]]
    sent[8] = replace(sent[8], skipped={"slow_uplink": 2})
    (path,) = save(tmp_path, sent)
    for found, own in zip(Recording(path).frames(["door"]), sent, strict=True):
        assert found.info() == own.info() | {
            "moment": ANY,
            "captured_at": pytest.approx(own.captured_at, abs=1e-6),
        }
        assert vars(found.packets["low"]) == vars(own.packets["low"])
    with path.open("rb") as file:
        descriptions = [
            json.loads(each.data) for _, _, each in make_reader(file).iter_messages(["/door/frame"])
        ]
    assert [each["sequence"] for each in descriptions if "parts" in each] == [0, 5, 10, 12]


def test_a_full_file_asks_for_a_key_frame_and_video_without_one_is_refused(tmp_path):
    frames, writer = video(), RecordingWriter(tmp_path, 1)
    assert (writer.write(frames[1]), writer.keys_wanted) == (False, {"door"})
    assert (writer.write(frames[5]), writer.keys_wanted) == (True, set())
    assert (writer.write(frames[6]), writer.keys_wanted) == (True, {"door"})
    writer.close()


@pytest.mark.parametrize("one_recorder", [True, False])
def test_a_folder_is_read_in_order_past_a_zeroed_file_and_a_clock_that_was_set_back(
    tmp_path, one_recorder, caplog
):
    frames = [replace(each, moment=each.moment - 30 * (each.sequence >= 5)) for each in video()]
    if one_recorder:
        frames = [replace(each, run=f"run{each.sequence // 5}") for each in frames]
    parts = [frames] if one_recorder else [frames[:5], frames[5:10], frames[10:]]
    paths = [path for part in parts for path in save(tmp_path, part, rotate=1)]
    for path, name in zip(paths, "cab", strict=True):
        path.rename(tmp_path / f"{name}.mcap")
    (tmp_path / "0.mcap").write_bytes(bytes(1000))
    found = list(Recording(tmp_path).frames(["door"]))
    assert [each.sequence for each in found] == list(range(12))
    assert all(0 < later.moment - earlier.moment < 0.2 for earlier, later in pairwise(found))
    assert "0.mcap: not an MCAP file" in caplog.text


def test_the_first_of_several_files_says_that_there_are_more(tmp_path, caplog):
    save(tmp_path / "incident.mcap", video(), rotate=1)
    assert sequences(tmp_path / "incident.mcap") == list(range(5))
    assert "goes on in incident-2.mcap" in caplog.text
