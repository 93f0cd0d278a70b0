"""libx264 and libx265, with every quantizer chosen by us.

Their own rate control cannot change its buffer while it runs, and with a buffer short enough for live video
it needs half as many bits again.
"""

from collections.abc import Mapping
from functools import partial

import av

from upsight_common.media.ffmpeg import to_av
from upsight_common.media.frame import VideoFrame
from upsight_common.media.rate_control import COARSEST_QP, BitModel, GroupRateControl, RateControl
from upsight_common.media.video import EncoderSettings, FfmpegEncoder, VideoEncoder

PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "medium")

REFINE_FRAMES, REFINE_QP = 15, 8
"""A band of each frame is coded this much finer, and sweeps the image in this many frames.

Later frames inherit its quality for as long as they can predict from it. Giving that to one whole frame in
15 saves as many bits, but each such frame would hold up the link for most of a second.
"""

_FIXED_QP, _MACROBLOCK = 30, 16
# Regions need adaptive quantization to be on.
_FOR_REGIONS = "qcomp=1:ipratio=1:aq-mode=1:aq-strength=0.001"


def _x264_parameters(settings: EncoderSettings) -> str:
    """The psychovisual modes are off, because they put in grain of their own, which the sink would enlarge.

    Weights serve only fades. Subpixel motion takes a quarter of the time, for about 0.05 dB.
    """
    return "keyint=infinite:psy=0" + ":weightp=0:subme=0" * (PRESETS[settings.effort] == "superfast")


def _x265_parameters(settings: EncoderSettings) -> str:
    """At low rates, small blocks with their own QP and filter cost more bits than they save.

    So do wavefronts, which only threads need.
    """
    block = max(side for side in (16, 32, 64) if side <= min(settings.layout.size))
    threads = f"pools={settings.threads}:wpp={int(settings.threads > 1)}"
    return f"keyint=-1:open-gop=0:psy-rd=0:info=0:log-level=none:ctu={block}:qg-size={block}:sao=0:{threads}"


_LIBRARIES = {"h264": ("x264", _x264_parameters), "h265": ("x265", _x265_parameters)}


def _open(settings: EncoderSettings, quality: Mapping[str, str], parameters: str) -> FfmpegEncoder:
    library, own_parameters = _LIBRARIES[settings.codec]
    options = {
        "preset": PRESETS[settings.effort],
        "tune": "zerolatency",
        "forced-idr": "1",
        f"{library}-params": f"scenecut=0:{parameters}:{own_parameters(settings)}",
        **quality,
    }
    return FfmpegEncoder(settings, f"lib{library}", options)


class SoftwareEncoder(VideoEncoder):
    def __init__(self, settings: EncoderSettings) -> None:
        self._settings = settings
        self._model = BitModel(settings.layout.width * settings.layout.height, settings.finest_qp)
        self.set_bitrate(settings.bitrate)

    def set_bitrate(self, bitrate: float) -> bool:
        self._frame_bits = bitrate / self._settings.frame_rate
        self.qp = self._model.steady_qp(self._frame_bits)
        return True


class ConstantQpEncoder(SoftwareEncoder):
    """H.264 at one QP from key frame to key frame, which spares x264 its analysis: a quarter of its time.

    Another QP takes another run of x264. So it suits a steady bitrate with regular key frames.
    """

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__(settings)
        self._x264: FfmpegEncoder | None = None
        self._key_qp, self._rate = 0, GroupRateControl(self._model)

    def encode(self, frame: VideoFrame, key: bool) -> bytes:
        source, rate, most = to_av(frame), self._rate, self.most_frame_bits
        if self._x264 and not key:
            data = self._x264.encode(source, key=False)
            if rate.accepts(8 * len(data), self._frame_bits, most):
                return data
        data = self._model.fit_key(partial(self._encode_key, source), most)[0]
        rate.key_took()
        return data

    def _encode_key(self, source: av.VideoFrame, qp: int) -> tuple[bytes, int]:
        inter_qp = self._rate.next_qp(qp, self._frame_bits)
        if not (self._x264 and 0 <= self._key_qp - qp <= 1 and self._rate.qp == inter_qp):
            self._x264 = None  # Its memory goes before the next one takes any.
            # Stitchable parameter sets stay the same from run to run, as an MP4 recorder needs them to.
            parameters = f"stitchable=1:ipratio={2 ** ((inter_qp - qp) / 6)}"
            self._x264 = _open(self._settings, {"qp": str(inter_qp)}, parameters)
            self._key_qp, self._rate.qp = qp, inter_qp
        return self._x264.encode(source, key=True), self._key_qp


class VariableQpEncoder(SoftwareEncoder):
    """It follows the bitrate from frame to frame.

    FFmpeg passes no QP for a frame, but does pass offsets for its regions. So the library runs at one fixed
    QP, and every frame is a region of interest.
    """

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__(settings)
        self._library = _open(settings, {"crf": str(_FIXED_QP)}, _FOR_REGIONS)
        self._rate, self._band = RateControl(self._model), -1

    def keeps_detail(self) -> bool:
        return self._rate.keeps_detail()

    def encode(self, frame: VideoFrame, key: bool) -> bytes:
        source, rate, most = to_av(frame), self._rate, self.most_frame_bits
        rate.look_at(frame.planes[0])
        if not key and self._band >= 0:
            qp = rate.inter_qp(self._frame_bits, most)
            data = self._encode(source, qp, key=False)
            rate.inter_took(8 * len(data), qp, self._frame_bits)
            # A frame that is far too large can still be taken back, by one that depends on nothing.
            if 8 * len(data) < 2 * most or qp == COARSEST_QP:
                return data
        data, qp = self._model.fit_key(lambda qp: (self._encode(source, qp, key=True), qp), most)
        rate.key_took(qp, self._frame_bits)
        self._band, self.qp = 0, self._model.steady_qp(self._frame_bits)
        return data

    def _encode(self, source: av.VideoFrame, qp: int, key: bool) -> bytes:
        regions = [(0, source.height, qp)]
        if not key:
            rows, band = -(-source.height // _MACROBLOCK), self._band % REFINE_FRAMES
            top, bottom = (rows * edge // REFINE_FRAMES * _MACROBLOCK for edge in (band, band + 1))
            regions.insert(0, (top, bottom, max(qp - REFINE_QP, self._settings.finest_qp)))
            self._band += 1
        return self._library.encode(_with_regions(source, regions), key)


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
