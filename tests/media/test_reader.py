"""The reader shows what a player shows."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.frame import PictureType

from tests.clips import PLAIN_H264, PLAIN_H265, SCENE, clip, ffmpeg, shown_luma
from upsight_common.errors import InputError
from upsight_common.media import bitstream
from upsight_common.media.frame import Colour, VideoFrame
from upsight_common.media.packet import Packet
from upsight_common.media.reader import VideoReader, open_video_file
from upsight_common.media.video import VideoDecoder

RED = (40, 40, 200)
EVERY_CODEC = ("h264", "h265", "jpeg")


def read(path, passthrough=(), rate=None):
    with open_video_file(path, rate) as reader:
        timed = list(filter(None, reader.read(passthrough)))
    return [each.frame for each in timed], [float(each.time) for each in timed], reader.damage


def kinds(frames):
    """K for a key packet, p for another, f for a decoded frame."""
    return "".join("f" if isinstance(frame, VideoFrame) else "pK"[frame.key] for frame in frames)


def as_the_sink_sees(frames):
    decoder = VideoDecoder()
    return [decoder.decode(each) if isinstance(each, Packet) else each for each in frames]


def luma(frames):
    return [frame.planes[0] for frame in as_the_sink_sees(frames)]


def red(size="96x64"):
    return f"color=0xC82828:size={size}:duration=0.08,format=rgb24"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return clip(tmp_path_factory.mktemp("plain") / "plain.mp4", PLAIN_H264)


@pytest.mark.parametrize(
    ("name", "encoder"),
    [
        ("a.mp4", PLAIN_H264),
        ("a.ts", PLAIN_H264),
        ("a.avi", PLAIN_H264),
        ("a.mkv", PLAIN_H265),
        ("a.hevc", PLAIN_H265),
    ],
)
def test_plain_video_passes_with_its_colour_and_shape(tmp_path, name, encoder):
    path = clip(tmp_path / name, encoder, "-vf setsar=4/3 -colorspace bt709 -color_range pc")
    packets, times, damage = read(path, EVERY_CODEC)
    assert (kinds(packets), bool(damage)) == ("Kpppp" * 4, False)
    assert {(p.layout.colour, p.layout.aspect) for p in packets} == {(Colour("bt709", True), Fraction(4, 3))}
    np.testing.assert_array_equal(luma(packets), luma(read(path)[0]))
    np.testing.assert_allclose(times, np.arange(20) / 10)


@pytest.mark.parametrize(
    "encoder",
    [
        "-c:v libx264 -pix_fmt yuv420p",
        "-c:v libx265 -x265-params log-level=none",
        f"{PLAIN_H264} -flags +ildct",
        f"{PLAIN_H264} -pix_fmt yuv422p",
        f"{PLAIN_H264} -pix_fmt yuv420p10",
        f"{PLAIN_H264} -color_trc smpte2084",
        "-c:v mpeg4",
    ],
)
def test_what_a_sink_would_show_wrongly_is_decoded(tmp_path, encoder):
    frames, _, damage = read(clip(tmp_path / "a.mp4", encoder), EVERY_CODEC)
    assert (kinds(frames), bool(damage)) == ("f" * 20, False)


def test_mjpeg_passes_and_takes_a_given_rate(tmp_path):
    packets, times, _ = read(clip(tmp_path / "a.mjpeg"), EVERY_CODEC, rate=5)
    assert {(p.codec, p.layout.format, p.layout.size) for p in packets} == {("jpeg", "bgr8", (96, 64))}
    np.testing.assert_allclose(times, np.arange(20) / 5)


def test_a_stream_without_further_idr_frames_is_decoded_with_no_frame_lost(tmp_path):
    path = clip(tmp_path / "a.ts", PLAIN_H264, "-intra-refresh 1")
    frames = read(path, EVERY_CODEC)[0]
    assert kinds(frames).endswith("f" * 10)
    np.testing.assert_array_equal(luma(frames), shown_luma(path, (96, 64)))


def test_b_frames_that_begin_late_and_a_new_size_are_followed(tmp_path):
    parts = PLAIN_H264, f"{PLAIN_H264} -s 128x96", "-c:v libx264 -pix_fmt yuv420p"
    path = tmp_path / "joined.ts"
    path.write_bytes(b"".join(clip(tmp_path / "part.ts", part).read_bytes() for part in parts))
    frames, times, _ = read(path, EVERY_CODEC)
    assert [frame.layout.width for frame in frames] == [96] * 20 + [128] * 20 + [96] * 20
    assert kinds(frames)[:15] + kinds(frames)[25:35] + kinds(frames)[40:] == "Kpppp" * 5 + "f" * 20
    np.testing.assert_allclose(times, np.arange(60) / 10)


def test_b_frames_that_nothing_announced_hand_over_to_the_decoder(tmp_path, plain):
    with av.open(str(plain)) as source, av.open(str(path := tmp_path / "a.h264"), "w") as output:
        stream = output.add_stream("libx264", 10, {"bf": "1", "b_strategy": "0"}, width=96, height=64)
        for number, frame in enumerate(source.decode()):
            frame.pict_type = PictureType.P if 0 < number < 12 else PictureType.NONE
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    whole = shown_luma(path, (96, 64))
    start, sequence, rest = path.read_bytes().split(b"\0\0\0\1", 2)
    # Cut the SPS off before its VUI, which is where x264 tells of reordering.
    bitstream._h264_sequence(bits := bitstream._Bits(sequence[1:]))
    unescaped = sequence.replace(b"\0\0\3", b"\0\0")
    cut = (int.from_bytes(unescaped, "big") >> bits._left << 2 | 1) << bits._left - 2
    path.write_bytes(b"\0\0\0\1".join([start, cut.to_bytes(len(unescaped), "big").rstrip(b"\0"), rest]))
    with VideoReader(str(path), live=True) as reader:
        frames = [timed.frame for timed in reader.read(EVERY_CODEC)]
    assert kinds(frames)[:12] + kinds(frames)[-3:] == "K" + "p" * 11 + "fff"
    # The P-frame that was sent ahead of the first B-frame cannot be told from others. A sink refuses it.
    del frames[12]
    numbers = [next(n for n in range(20) if (whole[n] == y).all()) for y in luma(frames)]
    assert numbers == sorted(set(numbers))
    assert numbers[-1] >= 18


def test_parameter_sets_that_came_only_once_reach_every_key_frame(tmp_path, plain):
    whole = ffmpeg("-i", plain, "-c copy -f h264 -")
    rest = ffmpeg("-i", plain, "-c copy -bsf:v h264_mp4toannexb,filter_units=remove_types=6-8 -f h264 -")
    (tmp_path / "a.h264").write_bytes(whole[: whole.index(b"\0\0\1\x65")] + rest)
    packets = read(tmp_path / "a.h264", EVERY_CODEC)[0]
    assert kinds(packets) == "Kpppp" * 4
    np.testing.assert_array_equal(luma(packets[10:]), shown_luma(plain, (96, 64))[10:])


def test_frames_that_an_edit_list_hides_stay_hidden(tmp_path, plain):
    ffmpeg("-ss 0.3 -i", plain, "-c copy", tmp_path / "a.mp4")
    frames, _, damage = read(tmp_path / "a.mp4", EVERY_CODEC)
    assert not damage
    np.testing.assert_array_equal(luma(frames), shown_luma(plain, (96, 64))[3:])


@pytest.mark.parametrize("encoder", [PLAIN_H264, PLAIN_H265])
@pytest.mark.parametrize("passthrough", [(), EVERY_CODEC])
def test_a_live_stream_shows_nothing_before_a_key_frame_or_after_a_loss(tmp_path, encoder, passthrough):
    path = clip(tmp_path / "a.ts", encoder)
    whole, data = shown_luma(path, (96, 64)), path.read_bytes()
    with av.open(str(path)) as file:
        starts = [packet.pos for packet in file.demux() if packet.size]
    path.write_bytes(data[: starts[0]] + data[starts[2] : starts[12]] + data[starts[13] :])
    with VideoReader(str(path), live=True) as reader:
        timed = list(reader.read(passthrough))
    shown = [each for each in timed if each]
    numbers = [next(n for n in range(20) if (whole[n] == y).all()) for y in luma([t.frame for t in shown])]
    assert len(timed) == 17
    assert numbers[:5] + numbers[-5:] == [*range(5, 10), *range(15, 20)]


@pytest.mark.parametrize(
    "encoder",
    [
        "-c:v libx264 -x264-params open-gop=1:keyint=6:scenecut=0:b-adapt=0",
        "-c:v libx265 -x265-params keyint=6:scenecut=0:b-adapt=0:log-level=none",
        "-c:v mpeg2video -bf 2 -g 6",
    ],
)
def test_an_open_gop_can_be_joined_late(tmp_path, encoder):
    path = clip(tmp_path / "a.ts", encoder, "-pix_fmt yuv420p")
    whole, data = luma(read(path)[0]), path.read_bytes()
    with av.open(str(path)) as file:
        starts = [packet.pos for packet in file.demux() if packet.size]
    path.write_bytes(data[: starts[0]] + data[starts[2] :])
    with VideoReader(str(path), live=True) as reader:
        shown = luma([timed.frame for timed in reader.read() if timed])
    np.testing.assert_array_equal(shown[:10], whole[6:16])


def test_cover_art_is_no_video(tmp_path, plain):
    cover = clip(tmp_path / "cover.png", "-frames 1 -s 200x200")
    ffmpeg("-i", cover, "-i", plain, "-map 0 -map 1 -c copy -disposition:0 attached_pic", tmp_path / "a.mp4")
    assert len(read(tmp_path / "a.mp4")[0]) == 20
    ffmpeg("-i", cover, "-f lavfi -i sine=duration=0.1 -map 0 -map 1 -c:v copy", tmp_path / "song.mp3")
    with pytest.raises(InputError, match="sound, but no video"):
        read(tmp_path / "song.mp3")


@pytest.mark.parametrize(
    "turn", [(-1, 0, 0, 1), (1, 0, 0, -1), (-1, 0, 0, -1), *((0, b, c, 0) for b in (1, -1) for c in (1, -1))]
)
def test_every_display_matrix_is_applied(tmp_path, plain, turn):
    def matrix(a, b, c, d):
        return struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)

    before, _, after = plain.read_bytes().rpartition(matrix(1, 0, 0, 1))
    (path := tmp_path / "a.mp4").write_bytes(before + matrix(*turn) + after)
    frames = read(path, EVERY_CODEC)[0]
    np.testing.assert_array_equal(luma(frames), shown_luma(path, (96, 64) if turn[0] else (64, 96)))


def test_interlaced_video_is_deinterlaced(tmp_path):
    path = clip(
        tmp_path / "a.mpg",
        "-vf interlace -c:v mpeg2video -q 2 -flags +ildct+ilme",
        scene="testsrc2=size=96x64:rate=50:duration=0.4",
    )
    expected = shown_luma(path, (96, 64), "-vf bwdif=send_frame").astype(int)
    error = abs(luma(read(path)[0]) - expected).mean()
    assert error < 0.1 * abs(shown_luma(path, (96, 64)) - expected).mean()


@pytest.mark.parametrize(
    ("size", "options", "tolerance"),
    [
        ("1280x720", "-vf scale=out_color_matrix=bt709,format=yuv420p", 2),
        ("96x64", "-vf format=yuv420p", 2),
        ("96x64", "-vf scale=out_color_matrix=bt709,format=yuv422p10 -colorspace bt709", 2),
        ("96x64", "-vf scale=out_color_matrix=smpte240m,format=yuv420p -colorspace smpte240m", 3),
        ("96x64", "-vf format=yuvj444p", 2),
        ("96x64", "-c:v libx264rgb", 2),
        *(
            (
                "96x64",
                f"-vf zscale=tin=bt709:pin=bt709:t={curve}:p=bt2020:m=bt2020nc:r=tv:npl=203,format=yuv420p10",
                11,
            )
            for curve in ("arib-std-b67", "smpte2084", "bt709")
        ),
    ],
)
def test_red_is_red(tmp_path, size, options, tolerance):
    frame = read(clip(tmp_path / "a.mp4", options, "-preset ultrafast -crf 4", scene=red(size)))[0][0]
    np.testing.assert_allclose(frame.to_image()[9, 9], RED, atol=tolerance)


def test_hdr_highlights_are_kept_apart(tmp_path):
    ramp = "color=size=256x16:duration=0.04,format=yuv420p,geq=16+X*219/255:128:128"
    row = read(clip(tmp_path / "a.mp4", "-color_trc arib-std-b67 -qp 0", scene=ramp))[0][0].to_image()[
        8, :, 1
    ]
    assert 225 < row[191] < row[215] < row[250]


@pytest.mark.parametrize("encoder", ["-c:v libx264", "-c:v mpeg4", "-c:v mjpeg"])
def test_frames_that_an_avi_dropped_leave_their_gap(tmp_path, encoder):
    path = clip(tmp_path / "a.avi", encoder, r"-vf select=not(between(n\,5\,9)) -fps_mode passthrough")
    _, times, damage = read(path)
    assert not damage
    np.testing.assert_allclose(times, np.array([*range(5), *range(10, 20)]) / 10)


def halved(data):
    return data[: len(data) // 2 | 1]


def with_a_tenth_zeroed(data):
    tenth = len(data) // 10
    return data[: 4 * tenth] + bytes(tenth) + data[5 * tenth :]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", PLAIN_H264),
        ("a.ts", PLAIN_H264),
        ("a.ts", PLAIN_H265),
        ("a.mp4", f"{PLAIN_H264} -movflags faststart"),
        ("a.avi", "-c:v mjpeg"),
    ],
)
def test_damage_is_named_and_costs_no_frame_that_decodes(tmp_path, name, options):
    path = clip(
        tmp_path / name, options, "-cluster_time_limit 400" * name.endswith("mkv"), scene=f"{SCENE}.9"
    )
    whole = path.read_bytes()
    for harm in halved, with_a_tenth_zeroed:
        path.write_bytes(harm(whole))
        frames, _, damage = read(path)
        assert str(damage).startswith("damaged")
        assert damage, harm
        assert len(frames) >= len(shown_luma(path, (96, 64), "-max_error_rate 1")) - 1


def test_an_mp4_without_its_index_is_refused_for_that(tmp_path, plain):
    (tmp_path / "a.mp4").write_bytes(halved(plain.read_bytes()))
    with pytest.raises(InputError, match="moov atom not found"):
        read(tmp_path / "a.mp4")
