"""The video encoders that boards have, driven through GStreamer.

FFmpeg's h264_v4l2m2m cannot stand in: it returns before the Pi has finished a frame, and has no way to
change the bitrate.
"""

import logging
import time
from abc import abstractmethod
from fractions import Fraction
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from upsight_common.errors import UpsightError
from upsight_common.media.bitstream import read_unit
from upsight_common.media.ffmpeg import coded_colour
from upsight_common.media.frame import VideoFrame
from upsight_common.media.i420 import to_gstreamer
from upsight_common.media.video import EncoderSettings, VideoEncoder

log = logging.getLogger(__name__)

DEVICE_TREE = Path("/proc/device-tree/compatible")
INSTALL = (
    "sudo apt install python3-gi gir1.2-gstreamer-1.0 gstreamer1.0-plugins-good, "
    "and make the environment with --system-site-packages"
)
START_SECONDS, FRAME_SECONDS = 5.0, 1.0
"""How long the first frame, which opens the device, and any other may take."""

_PI_CHIPS = {"brcm,bcm2835", "brcm,bcm2836", "brcm,bcm2837", "brcm,bcm2711"}
_ORIN_NANOS = {"nvidia,p3767-0003", "nvidia,p3767-0004", "nvidia,p3767-0005"}
_NEVER = 1 << 30
"""Frames between key frames."""
_BUFFER_SECONDS = 0.4


def open_hardware_encoder(settings: EncoderSettings) -> VideoEncoder | None:
    """None if this machine has none for these settings."""
    kind = _board_encoder()
    if kind is None or not kind.accepts(settings):
        return None
    gst = _gstreamer_with(kind.ELEMENT.format(settings.codec))
    try:
        return kind(gst, settings) if gst else None
    except (
        RuntimeError
    ) as error:  # GLib's: this release of the board's system lacks an element or a property.
        log.warning("encoding in software: %s", error)
        return None


class GstreamerEncoder(VideoEncoder):
    """A pipeline that holds one frame at a time."""

    ELEMENT: str
    """The encoder's name, with a place for the codec."""
    OUTPUT_CAPS = ""

    def __init__(self, gst: Any, settings: EncoderSettings) -> None:
        self._gst, self._codec, self._frames = gst, settings.codec, 0
        self._name, layout = self.ELEMENT.format(settings.codec), settings.layout
        rate = Fraction(settings.frame_rate).limit_denominator(1001)
        self._period = round(gst.SECOND / rate)
        # Any other tag may fail to negotiate. A packet's layout has the true range.
        colour = "colorimetry=bt709" if coded_colour(layout).matrix == "bt709" else "colorimetry=bt601"
        self._pipeline = gst.parse_launch(
            "appsrc name=frames is-live=true format=time caps=video/x-raw,format=I420,"
            f"width={layout.width},height={layout.height},framerate={rate.numerator}/{rate.denominator},"
            f"interlace-mode=progressive,{colour} ! {self._elements(settings, colour)} ! "
            f"video/x-{settings.codec},stream-format=byte-stream,alignment=au{self.OUTPUT_CAPS} ! "
            "appsink name=packets sync=false"
        )
        self._input, self._encoder, self._output = map(
            self._pipeline.get_by_name, ("frames", "encoder", "packets")
        )
        self._pipeline.set_state(gst.State.PLAYING)

    @staticmethod
    @abstractmethod
    def accepts(settings: EncoderSettings) -> bool: ...

    @abstractmethod
    def _elements(self, settings: EncoderSettings, colour: str) -> str:
        """The middle of the pipeline, with one element named `encoder`."""

    @abstractmethod
    def _request_key_frame(self) -> None: ...

    def encode(self, frame: VideoFrame, key: bool) -> bytes:
        is_first = self._frames == 0
        if key and not is_first:
            self._request_key_frame()
        buffer = self._gst.Buffer.new_wrapped(to_gstreamer(frame))
        buffer.pts, buffer.duration = self._frames * self._period, self._period
        self._frames += 1
        self._input.emit("push-buffer", buffer)
        data = self._pull(START_SECONDS if is_first else FRAME_SECONDS)
        unit = read_unit(data, self._codec)
        if unit.frames != 1:
            raise UpsightError(f"{self._name} made {unit.frames} frames of one")
        if (key or is_first) and not (unit.is_key and unit.sequences):
            raise UpsightError(f"{self._name} made no key frame when it was asked to")
        return data

    def close(self) -> None:
        self._pipeline.set_state(self._gst.State.NULL)

    def _pull(self, seconds: float) -> bytes:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if error := self._pipeline.get_bus().pop_filtered(self._gst.MessageType.ERROR):
                raise UpsightError(f"{self._name} failed: {error.parse_error()[0].message}")
            if sample := self._output.emit("try-pull-sample", 50 * self._gst.MSECOND):
                buffer = sample.get_buffer()
                return bytes(buffer.extract_dup(0, buffer.get_size()))
        raise UpsightError(f"{self._name} did not return a frame in {seconds:g} s")


class PiEncoder(GstreamerEncoder):
    """The bcm2835-codec driver of the Pi 4 and earlier, whose settings are V4L2 controls."""

    ELEMENT = "v4l2{}enc"
    # Left to itself, GStreamer negotiates level 1, which the firmware refuses for all but tiny frames.
    OUTPUT_CAPS = ",profile=high,level=(string)4.2"
    _BITRATE_STEP, _HIGHEST_BITRATE = 25_000, 25_000_000

    @staticmethod
    def accepts(settings: EncoderSettings) -> bool:
        short, long = sorted(settings.layout.size)
        return settings.codec == "h264" and short >= 32 and long <= 1920 and short * long <= 1920 * 1088

    def set_bitrate(self, bitrate: float) -> bool:
        self._control(self._bitrate_control(bitrate))
        return True

    def _elements(self, settings: EncoderSettings, colour: str) -> str:
        return (
            f'v4l2h264enc name=encoder extra-controls="controls,{self._bitrate_control(settings.bitrate)},'
            f"h264_minimum_qp_value={settings.finest_qp},h264_i_frame_period={_NEVER},"
            'repeat_sequence_header=1,sequence_header_mode=1"'
        )

    def _request_key_frame(self) -> None:
        # Older releases of the element ignore the usual force-key-unit event.
        self._control("force_key_frame=1")

    def _bitrate_control(self, bitrate: float) -> str:
        # The driver would round to the nearest step, and so past the ceiling.
        steps = max(1, int(min(bitrate, self._HIGHEST_BITRATE) // self._BITRATE_STEP))
        return f"video_bitrate={steps * self._BITRATE_STEP}"

    def _control(self, control: str) -> None:
        self._gst.util_set_object_arg(self._encoder, "extra-controls", f"controls,{control}")


class JetsonEncoder(GstreamerEncoder):
    """NVENC, which takes frames only in the GPU's memory."""

    ELEMENT = "nvv4l2{}enc"

    @staticmethod
    def accepts(settings: EncoderSettings) -> bool:
        return all(160 <= side <= 4096 for side in settings.layout.size)

    def set_bitrate(self, bitrate: float) -> bool:
        self._encoder.set_property("bitrate", round(bitrate))
        return True

    def _elements(self, settings: EncoderSettings, colour: str) -> str:
        # Profile 4 is High. POC type 2 tells a decoder that frames come in the order in which they are shown.
        h264 = "profile=4 poc-type=2" if settings.codec == "h264" else ""
        qp_range = ":".join([f"{settings.finest_qp},51"] * 3)
        return (
            f"nvvidconv ! video/x-raw(memory:NVMM),format=NV12,{colour} ! {self._name} name=encoder "
            f"bitrate={settings.bitrate:.0f} vbv-size={settings.bitrate * _BUFFER_SECONDS:.0f} "
            f'qp-range="{qp_range}" iframeinterval={_NEVER} idrinterval={_NEVER} '
            f"insert-sps-pps=true insert-vui=true maxperf-enable=true {h264}"
        )

    def _request_key_frame(self) -> None:
        self._encoder.emit("force-IDR")


def _board_encoder() -> type[GstreamerEncoder] | None:
    try:
        names = set(DEVICE_TREE.read_text().split("\0"))
    except OSError:
        return None
    if names & _PI_CHIPS:
        return PiEncoder
    # An Orin Nano has the elements, but no NVENC behind them.
    if any(name.startswith("nvidia,tegra") for name in names) and not names & _ORIN_NANOS:
        return JetsonEncoder
    return None


@cache
def _gstreamer_with(element: str) -> Any:
    """GStreamer's module, or None after one warning."""
    try:
        import_module("gi").require_version("Gst", "1.0")
        gst = import_module("gi.repository.Gst")
    except (ImportError, ValueError):
        log.warning("encoding in software; to use this board's encoder: %s", INSTALL)
        return None
    gst.init([])
    if not gst.ElementFactory.find(element):
        log.warning("encoding in software: GStreamer has no %s. Is this user in the group video?", element)
        return None
    return gst
