"""Video between frames and packets: any size, any rate, and nothing damaged or oversize."""

from dataclasses import replace

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.frames import AMPLE, coded_clip, panning
from tests.clips import clip
from upsight_common.errors import MalformedError, NoKeyFrameError
from upsight_common.images import psnr
from upsight_common.media import adaptive, codecs
from upsight_common.media.adaptive import AdaptiveEncoder, Budget
from upsight_common.media.bitstream import read_unit
from upsight_common.media.codecs import FrameDecoder
from upsight_common.media.ffmpeg import to_av
from upsight_common.media.frame import Colour, Layout, VideoFrame
from upsight_common.media.history import Cursor, LazyDecoder, OvertakenError, PacketHistory
from upsight_common.media.packet import Packet
from upsight_common.media.shrinking import shrunk
from upsight_common.media.video import VideoDecoder, VideoEncoder

CLIP = coded_clip(40, gop=10)


@pytest.mark.parametrize("colour", [Colour(), Colour("bt709"), Colour("bt601", True), Colour("bt2020")])
def test_yuv_means_what_ffmpeg_takes_it_for(colour):
    orange = np.full((16, 16, 3), (30, 120, 220), np.uint8)
    frame = VideoFrame.of(orange).to_planar(colour)
    np.testing.assert_allclose(frame.to_image(), orange, atol=1)
    np.testing.assert_allclose(to_av(frame).to_ndarray(format="bgr24"), orange, atol=3)


@pytest.mark.parametrize("codec", ["h264", "h265"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 700), (45, 63), (45, 63, 3), (48, 64, 3)])
def test_any_size_comes_back_at_once_and_almost_unchanged(codec, shape):
    encoder, decoder = AdaptiveEncoder(codec, codecs.FINEST_LR_QP, True), VideoDecoder()
    for number in range(6):
        encoder.key_wanted = number == 3
        packet = encoder.encode(VideoFrame.of(panning(number, shape)), AMPLE)
        assert packet.key == (number in (0, 3))
        image = decoder.decode(packet).to_image()
        assert image.shape == shape
        assert psnr(image, panning(number, shape)) > (45 if len(shape) == 2 else 38)


def sizes_at(encoder, bitrate, numbers, scene=lambda number: panning(number // 2, (180, 320))):
    budget = Budget(bitrate, bitrate * 0.35, 1 / 15)
    return [encoder.encode(VideoFrame.of(scene(number)), budget) for number in numbers]


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_the_bitrate_is_followed_without_a_key_frame(codec):
    noise = np.random.default_rng(0).integers(0, 24, (200, 96, 128), np.uint8)
    encoder = AdaptiveEncoder(codec, 10, may_shrink=False)
    for start, bitrate in (0, 3e5), (60, 1e5), (120, 4e5):
        packets = sizes_at(
            encoder, bitrate, range(start, start + 60), lambda n: panning(n, (96, 128)) // 2 + noise[n]
        )
        assert 8 * 15 * np.mean([len(each.data) for each in packets[30:]]) == pytest.approx(bitrate, rel=0.25)
        assert not any(each.key for each in packets[1:])


def broadcast(encoder, scenes, bitrate=2e5):
    """As the sink encodes for players."""
    packets = []
    for number, scene in enumerate(scenes):
        encoder.key_wanted = number % 30 == 0
        packets.append(encoder.encode(VideoFrame.of(scene), Budget(bitrate, bitrate, 1 / 15, is_quick=True)))
    return packets


def noisy_pan(numbers, spread=24):
    noise = np.random.default_rng(0).integers(spread, size=(max(numbers) + 1, 180, 320), dtype=np.uint8)
    return [panning(number, (180, 320)) // 2 + noise[number] for number in numbers]


@pytest.mark.parametrize(("spread", "least"), [(10, 0.7), (24, 0.2)])
def test_a_constant_qp_keeps_to_the_bitrate_and_to_its_parameter_sets(spread, least):
    """Of strong white noise, one step of QP may let through four times the bits."""
    encoder, decoder, scenes = (
        AdaptiveEncoder("h264", 10, False),
        VideoDecoder(),
        noisy_pan(range(360), spread),
    )
    packets = broadcast(encoder, scenes)
    assert np.mean([*map(psnr, (decoder.decode(each).to_image() for each in packets), scenes)]) > 28
    assert least < np.mean([8 * 15 * len(each.data) for each in packets[210:] if not each.key]) / 2e5 < 1.3
    assert sum(each.key for each in packets[210:]) <= 5 + 1
    first, *others = (read_unit(each.data, "h264").parameter_sets for each in packets if each.key)
    assert all(each == first for each in others)


def test_a_constant_qp_gives_way_before_a_scene_that_wakes_up_floods_the_link():
    packets = broadcast(AdaptiveEncoder("h264", 16, False), noisy_pan([0] * 63 + [*range(27)]))
    assert any(each.key for each in packets[63:])
    assert sum(8 * len(each.data) for each in packets[63:]) < 2e5 * (27 / 15 + 3)


def test_a_constant_qp_ends_when_a_consumer_needs_finer_control():
    encoder = AdaptiveEncoder("h264", 16, False)
    broadcast(encoder, noisy_pan(range(5)))
    packets = sizes_at(encoder, 1e5, range(40))
    assert [each.key for each in packets] == [True] + [False] * 39


def test_the_size_gives_way_on_a_thin_link_and_comes_back_in_place():
    encoder, decoder = AdaptiveEncoder("h264", 16, may_shrink=True), VideoDecoder()
    shape, shrinks = (181, 323), []
    for start, bitrate in (0, 2e6), (10, 1.2e4), (50, 2e6):
        packets = sizes_at(
            encoder, bitrate, range(start, start + 40), lambda n: panning(n, shape, seed=n // 3)
        )
        shrinks.append(packets[-1].layout.shrink)
        assert {decoder.decode(packet).unshrunk().to_image().shape for packet in packets} == {shape}
    assert shrinks == [1, 2, 1]
    ramp = VideoFrame.of(np.add.outer(np.arange(90) * 2, np.arange(71)).astype(np.uint8))
    np.testing.assert_allclose(
        shrunk(ramp, 4).unshrunk().to_image()[8:-8, 8:-8], ramp.to_image()[8:-8, 8:-8], atol=1
    )


def test_a_fixed_camera_keeps_its_sharp_background_when_the_link_drops():
    def scene(number):
        image = panning(0, (180, 320)).copy()
        image[:48, :48] = panning(0, (48, 48), seed=number)
        return image

    encoder, decoder = AdaptiveEncoder("h264", 16, may_shrink=True), VideoDecoder()
    packets = sizes_at(encoder, 2e6, range(10), scene) + sizes_at(encoder, 8e3, range(10, 160), scene)
    shown = [decoder.decode(packet) for packet in packets][-1]
    assert [packet.key for packet in packets].count(True) == 1
    assert psnr(shown.to_image()[64:], scene(0)[64:]) > 38
    assert 8 * 15 * np.mean([len(each.data) for each in packets[40:]]) < 1e4


def test_a_quiet_scene_that_suddenly_changes_does_not_flood_the_link():
    packets = sizes_at(
        AdaptiveEncoder("h264", 10, False), 1e5, range(90), lambda n: panning(0, (180, 320), seed=n // 80)
    )
    assert max(8 * len(each.data) for each in packets) < 2 * 0.35 * 1e5


def test_a_board_that_cannot_keep_up_gets_a_quicker_preset(monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(adaptive, "MOST_LOAD", 0)
    sizes_at(AdaptiveEncoder("h264", 16, False), 1e4, range(70), panning)
    assert [record.args[0] for record in caplog.records] == ["faster", "veryfast"]


def test_software_takes_over_from_a_hardware_encoder_that_fails(monkeypatch, caplog):
    class Mute(VideoEncoder):
        def encode(self, frame, key):
            return b""

    monkeypatch.setattr(adaptive, "open_hardware_encoder", lambda settings: Mute())
    packets = sizes_at(AdaptiveEncoder("h264", 16, True), 1e6, range(2), panning)
    assert [packet.key for packet in packets] == [True, False]
    assert caplog.text.count("software takes over") == 1


def foreign(tmp_path, options, size="64x48"):
    path = clip(tmp_path / "a.ts", options, scene=f"testsrc2=size={size}:rate=10:duration=0.5")
    with av.open(path) as file:
        return [bytes(packet) for packet in file.demux(video=0) if packet.size]


X264, X265 = "-c:v libx264 -bf 0", "-c:v libx265 -x265-params log-level=none:bframes=0"


@pytest.mark.parametrize(
    ("options", "size", "words"),
    [
        (f"{X264} -preset ultrafast", "2000x2000", "no h264 frame of 64x48"),
        (
            f"{X264} -preset ultrafast -x264-params crop-rect=0,0,1936,1952",
            "2000x2000",
            "no h264 frame of 64x48",
        ),
        (X265, "320x240", "no h265 frame of 64x48"),
        (f"{X264} -pix_fmt yuv444p", "64x48", "4:2:0"),
        (f"{X265} -pix_fmt yuv420p10le", "64x48", "8 bits"),
        (f"{X264} -flags +ildct", "64x48", "progressive"),
    ],
)
def test_a_decoder_is_given_nothing_but_what_was_declared(tmp_path, options, size, words):
    packet = Packet(foreign(tmp_path, options, size)[0], f"h{options[9:12]}", Layout(64, 48, "yuv420p"))
    with pytest.raises(MalformedError, match=words):
        codecs.check(packet)


def test_packets_that_are_not_what_they_claim_are_refused():
    key, delta = (frame.packets["low"] for frame in CLIP[:2])
    for packet, words in [
        (replace(delta, key=True), "must be an IDR frame"),
        (replace(delta, data=delta.data * 3), "one frame, not 3"),
        (replace(delta, data=b"\0\0\1\x0c\xff" * 2000 + delta.data), "NAL units"),
        (replace(key, data=key.data[:9] + key.data), "cut short|range|4:2:0"),
    ]:
        with pytest.raises(MalformedError, match=words):
            codecs.check(packet)


def test_b_frames_are_refused_and_never_shown_out_of_order(tmp_path):
    data = foreign(tmp_path, "-c:v libx264 -bf 2")[0]
    with pytest.raises(MalformedError, match="B-frames"):
        VideoDecoder().decode(Packet(data, "h264", Layout(64, 48, "yuv420p")))


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.sets(st.integers(0, 39), max_size=6), st.sets(st.integers(0, 39), max_size=3))
def test_whatever_is_lost_or_cut_no_damaged_frame_is_shown_and_the_next_key_frame_mends_it(lost, cut):
    decoder, is_whole = FrameDecoder(), False
    for frame in CLIP:
        is_whole = (is_whole or frame.is_key) and frame.sequence not in lost | cut
        packet = frame.packets["low"]
        if frame.sequence in cut:
            frame = replace(
                frame, packets={"low": replace(packet, data=packet.data[: len(packet.data) * 2 // 3])}
            )
        if is_whole:
            assert psnr(decoder.decode(frame).image, panning(frame.sequence)) > 38
        elif frame.sequence not in lost:
            with pytest.raises(MalformedError):
                decoder.decode(frame)


def test_a_history_gives_a_decoder_no_more_than_it_needs():
    history = PacketHistory(100, 1 << 20)
    for frame in CLIP:
        history.add(frame)
    cursor = Cursor(history)
    steps = [[each.sequence for each in cursor.advance(CLIP[number])] for number in (22, 22, 24, 31)]
    assert steps == [[20, 21, 22], [22], [23, 24], [30, 31]]
    decoder = LazyDecoder(history)
    assert psnr(decoder.decode(CLIP[35]).image, panning(35)) > 38
    with pytest.raises(OvertakenError):
        decoder.decode(CLIP[34])
    assert psnr(decoder.decode(CLIP[39]).image, panning(39)) > 38


def test_a_history_is_bounded_and_a_decoder_that_keeps_up_needs_no_key_frame():
    history, frames = PacketHistory(8, 1 << 20), coded_clip(30)
    keen, idle = LazyDecoder(history), LazyDecoder(history)
    for frame in frames:
        history.add(frame)
        keen.keep_up()
    assert psnr(keen.decode(frames[-1]).image, panning(29)) > 38
    with pytest.raises(NoKeyFrameError):
        idle.decode(frames[-1])


@pytest.mark.parametrize("shape", [(257, 5, 3), (256, 6, 3), (130, 1, 3)])
def test_colour_that_is_converted_in_bands_has_no_seams(shape, monkeypatch):
    frame = VideoFrame.of(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)).to_planar()
    banded = frame.to_image()
    monkeypatch.setattr("upsight_common.media.frame._BAND_ROWS", 1000)
    np.testing.assert_array_equal(banded, frame.to_image())
