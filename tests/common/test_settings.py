import logging
from datetime import datetime

import numpy as np
import pytest

import upsight
from upsight_common.logs import PlainFormatter, redact
from upsight_node.settings import NodeSettings
from upsight_sink.settings import SinkSettings


@pytest.fixture
def read(tmp_path):
    def read(kind, text, **flags):
        path = tmp_path / "settings.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return kind.read(path, flags)

    return read


def test_flags_beat_the_file_and_a_stream_beats_both(read, tmp_path):
    text = "scale = 2\nnoise = 5\n[streams.door]\nscale = 4\ncalibration = 'rig.yaml'\ncameras = [0, 'right']"
    settings = read(SinkSettings, text, scale=3, method=None)
    door, other = settings.for_stream("door"), settings.for_stream("other")
    assert (door.scale, door.noise, other.scale, other.method) == (4, 5.0, 3, "live")
    assert (door.calibration, door.cameras) == ((tmp_path / "rig.yaml",), ("0", "right"))


def test_a_pair_may_be_written_as_in_its_flag(read):
    settings = read(NodeSettings, 'size = "640x480"\nlow_size = "320 x 240"\ndepth_range = "0.5, 10"')
    assert (settings.size, settings.low_size, settings.depth_range) == ((640, 480), (320, 240), (0.5, 10))


def test_a_file_from_windows_reads_like_a_clean_one(read):
    clean = read(NodeSettings, 'name = "tür"\nsource = "1"\nrate = 15.0\n')
    assert read(NodeSettings, '\ufeff# Door\r\nname = "tür"\r\nsource = 1\r\nrate = 15  # fps\r\n') == clean


@pytest.mark.parametrize(
    ("kind", "text", "complaint"),
    [
        (SinkSettings, "scael = 2", "settings.toml: unknown key 'scael'; did you mean scale?"),
        (SinkSettings, "[streams.door]\nreference = 'a'", "streams.door: unknown key 'reference'"),
        (
            SinkSettings,
            "[streams.door]\nscale = 5",
            "streams.door.scale: Input should be less than or equal to 4",
        ),
        (SinkSettings, "[streams.door]\ncameras = [0, 1]", "cameras needs calibration"),
        (SinkSettings, "[streams.'a b']", "cannot be a name"),
        (SinkSettings, "[streams.cam.1]\nscale = 3", 'needs quotes, as in [streams."cam.1"]'),
        (SinkSettings, "[stream.door]", "did you mean streams?"),
        (SinkSettings, "method = 'magic'", "method: must be one of"),
        (SinkSettings, "listen = '5551'", "listen: '5551' is no address"),
        (SinkSettings, "scale = 2\nblur = 2", "blur can be at most 1.8 at scale 2"),
        (SinkSettings, "noise = 41", "noise: "),
        (SinkSettings, "noise = nan", "noise: "),
        (SinkSettings, "version = 2", "version: "),
        (SinkSettings, "\nmethod = live\n", "line 2"),
        (SinkSettings, "scale = 2".encode("utf-16"), "save it as UTF-8"),
        (SinkSettings, "a = " + "[" * 5000, "nested"),
        (SinkSettings, "#" * (2 << 20), "too large"),
        (NodeSettings, "view = 'both'", "needs shrink"),
        (NodeSettings, "size = [640]", "size"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_is_named(read, kind, text, complaint):
    with pytest.raises(upsight.InputError) as error:
        read(kind, text)
    assert complaint in str(error.value)


def test_the_home_of_nobody_is_just_a_missing_file(network, read, tmp_path):
    node = network.node("door", "~nouser/x")
    assert node.popen.wait() == 1
    assert node.log.startswith("upsight: there is no file or folder '~nouser/x'")
    assert read(NodeSettings, "key = '~nouser/x'").key == tmp_path / "~nouser/x"


def test_a_wrong_flag_is_named_as_a_flag():
    with pytest.raises(upsight.InputError, match=r"^--scale: "):
        SinkSettings.read(None, {"scale": 7})


@pytest.mark.parametrize(
    ("text", "cause"), [("rate = true", "rate: takes a number"), ("name = 1.10", "quotes")]
)
def test_a_value_of_another_type_is_not_bent_to_fit(read, text, cause):
    with pytest.raises(upsight.InputError, match=cause):
        read(NodeSettings, text)


def test_passwords_reach_no_error_and_no_log(read):
    address = "rtsp://admin:p@ss/hunter2@camera.invalid/live?token=hunter2"
    assert "hunter2" not in repr(read(NodeSettings, f"source = '{address}'"))
    for text in (
        f"source = ['{address}']",
        f"sink = '{address}'",
        f"name = '{address}'",
        f"sorce = '{address}'",
    ):
        with pytest.raises(upsight.InputError) as error:
            read(NodeSettings, text)
        assert "hunter2" not in str(error.value)
    record = logging.makeLogRecord({"msg": "lost", "exc_info": (OSError, OSError(address), None)})
    assert "camera.invalid" in PlainFormatter().format(record)
    assert "hunter2" not in PlainFormatter().format(record)
    assert "hunter2" not in redact('rtsp://camera.invalid/user=a_password=hunter2.sdp user-pw="a hunter2"')


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"low": None}, "needs an image"),
        ({"low": np.zeros((4, 4), np.float32)}, "must be uint8"),
        ({"low": np.zeros((4, 4, 4), np.uint8)}, "grey"),
        ({"low": np.zeros((1, 20000), np.uint8)}, "past the limit"),
        ({"depth": np.zeros((4, 4), np.uint8)}, "NEAR,FAR"),
        ({"captured_at": float("nan")}, "Unix seconds"),
        ({"captured_at": datetime(2030, 1, 1)}, r"timestamp\(\), not datetime"),
        ({"captured_at": "noon"}, "Unix seconds"),
        ({"captured_at": 1.8e12}, "Unix seconds"),
        ({"captured_at": 1.8e18}, "Unix seconds"),
    ],
)
def test_a_publisher_names_what_it_cannot_send(network, arguments, complaint):
    camera = network.publisher()
    with pytest.raises(upsight.InputError, match=complaint):
        camera.send(**{"low": np.zeros((4, 4), np.uint8)} | arguments)
    assert camera.captured == 0
