"""libx264 and libx265, with every quantizer chosen by us.

Their own rate control cannot change its buffer while it runs, and with a buffer short enough for live video
it needs half as many bits again. FFmpeg passes no QP for a frame, but does pass offsets for its regions. So
the encoder runs at one fixed QP, and every frame is a region of interest.
"""

from dataclasses import replace

import av

from upsight_common.media.ffmpeg import to_av
from upsight_common.media.frame import VideoFrame
from upsight_common.media.rate_control import COARSEST_QP, RateControl
from upsight_common.media.video import EncoderSettings, FfmpegEncoder

PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "medium")

REFINE_FRAMES, REFINE_QP = 15, 8
"""A band of each frame is coded this much finer, and sweeps the image in this many frames.

Later frames inherit its quality for as long as they can predict from it. Giving that to one whole frame in
15 saves as many bits, but each such frame would hold up the link for most of a second.
"""

_FIXED_QP, _MACROBLOCK, _KEY_ATTEMPTS = 30, 16, 3
# Regions need adaptive quantization to be on. The psychovisual modes are off, because they put in grain of
# their own, which the sink would enlarge.
_COMMON = "scenecut=0:qcomp=1:ipratio=1:aq-mode=1:aq-strength=0.001"


def _x264_parameters(settings: EncoderSettings) -> str:
    # Weights serve only fades. Subpixel motion takes a quarter of the time, for about 0.05 dB.
    return "keyint=infinite:psy=0" + ":weightp=0:subme=0" * (PRESETS[settings.effort] == "superfast")


def _x265_parameters(settings: EncoderSettings) -> str:
    """At low rates, small blocks with their own QP and filter cost more bits than they save.

    So do wavefronts, which only threads need.
    """
    block = max(side for side in (16, 32, 64) if side <= min(settings.layout.size))
    threads = f"pools={settings.threads}:wpp={int(settings.threads > 1)}"
    return f"keyint=-1:open-gop=0:psy-rd=0:info=0:log-level=none:ctu={block}:qg-size={block}:sao=0:{threads}"


_LIBRARIES = {"h264": ("x264", _x264_parameters), "h265": ("x265", _x265_parameters)}


class SoftwareEncoder(FfmpegEncoder):
    def __init__(self, settings: EncoderSettings) -> None:
        library, parameters = _LIBRARIES[settings.codec]
        options = {
            "preset": PRESETS[settings.effort],
            "tune": "zerolatency",
            "crf": str(_FIXED_QP),
            "forced-idr": "1",
            f"{library}-params": f"{_COMMON}:{parameters(settings)}",
        }
        super().__init__(replace(settings, bitrate=0), f"lib{library}", options)
        self._rate = RateControl(settings.layout.width * settings.layout.height, settings.finest_qp)
        self._band = -1
        self.set_bitrate(settings.bitrate)

    def set_bitrate(self, bitrate: float) -> bool:
        self._frame_bits = bitrate / self.settings.frame_rate
        self.qp = self._rate.steady_qp(self._frame_bits)
        return True

    def keeps_detail(self) -> bool:
        return self._rate.keeps_detail()

    def encode(self, frame: VideoFrame, key: bool) -> bytes:
        source, rate = to_av(frame), self._rate
        rate.look_at(frame.planes[0])
        if not key and self._band >= 0:
            qp = rate.inter_qp(self._frame_bits, self.most_frame_bits)
            data = self._encode(source, qp, key=False)
            rate.inter_took(8 * len(data), qp, self._frame_bits)
            # A frame that is far too large can still be taken back, by one that depends on nothing.
            if 8 * len(data) < 2 * self.most_frame_bits or qp == COARSEST_QP:
                return data
        return self._encode_key(source)

    def _encode_key(self, source: av.VideoFrame) -> bytes:
        """As fine as the limit on a frame allows, since all that stands still keeps this quality."""
        rate, most = self._rate, min(self.most_frame_bits, 1 << 40)
        for _ in range(_KEY_ATTEMPTS):
            qp = rate.key_qp(most)
            data = self._encode(source, qp, key=True)
            rate.key_took(8 * len(data), qp, self._frame_bits)
            if -1 <= qp - rate.key_qp(most) <= 2:
                break
        self._band, self.qp = 0, rate.steady_qp(self._frame_bits)
        return data

    def _encode(self, source: av.VideoFrame, qp: int, key: bool) -> bytes:
        regions = [(0, source.height, qp)]
        if not key:
            rows, band = -(-source.height // _MACROBLOCK), self._band % REFINE_FRAMES
            top, bottom = (rows * edge // REFINE_FRAMES * _MACROBLOCK for edge in (band, band + 1))
            regions.insert(0, (top, bottom, max(qp - REFINE_QP, self.settings.finest_qp)))
            self._band += 1
        return b"".join(map(bytes, self._submit(_with_regions(source, regions), key)))


def _with_regions(frame: av.VideoFrame, regions: list[tuple[int, int, int]]) -> av.VideoFrame:
    """Each is a top, a bottom and a QP. Where they overlap, the first counts."""
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt="yuv420p",
        time_base="1",
        colorspace=str(frame.colorspace),
        range=str(frame.color_range),
    )
    marks = [
        graph.add(
            "addroi", y=str(top), w="iw", h=str(bottom - top), qoffset=f"{qp - _FIXED_QP}/{COARSEST_QP}"
        )
        for top, bottom, qp in regions
        if bottom > top
    ]
    graph.link_nodes(source, *marks, graph.add("buffersink")).configure()
    graph.push(frame)
    marked = graph.pull()
    assert isinstance(marked, av.VideoFrame)
    return marked
