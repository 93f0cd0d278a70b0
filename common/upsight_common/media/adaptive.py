"""One track's video encoder, at the size and the preset that its bitrate and this machine allow."""

import logging
import math
import os
import platform
import time
from dataclasses import dataclass, replace

from upsight_common.media import bitstream
from upsight_common.media.frame import Layout, VideoFrame
from upsight_common.media.hardware import open_hardware_encoder
from upsight_common.media.packet import Packet, VideoCodec
from upsight_common.media.shrinking import shrunk
from upsight_common.media.software import PRESETS, ConstantQpEncoder, SoftwareEncoder, VariableQpEncoder
from upsight_common.media.video import EncoderSettings, VideoEncoder

log = logging.getLogger(__name__)

SHRINK_QP, ENLARGE_QP = 42, 31
"""Above the first, half the size looks better once it is restored. It needs a QP that is about 9 lower."""
QUARTER_SHRINK_QP, QUARTER_ENLARGE_QP = 50, 35
"""The same between half the size and a quarter, which loses so much that it is only the last resort."""
H265_QP = 5
"""H.265's larger blocks keep a frame worth its size for this much longer."""
URGENT_QP = 7
"""This far past either, the size changes at once, and not only when that has lasted."""
SETTLE_SECONDS = 2.0
MOST_SHRINK, LEAST_SHRUNK_SIDE = 4, 90
MOST_LOAD = 0.7
"""The share of the time that encoding may take."""

_LEAST_SIDE = 16
_QUICKER, _QUICK = PRESETS.index("superfast"), PRESETS.index("veryfast")


@dataclass(frozen=True)
class Budget:
    bitrate: float
    most_frame_bits: float
    period: float
    """Seconds from frame to frame."""
    is_quick: bool = False
    """Whether time is scarcer than bits, and key frames are regular. Then no finer control pays."""

    def share(self, part: float) -> "Budget":
        return replace(self, bitrate=self.bitrate * part, most_frame_bits=self.most_frame_bits * part)


class AdaptiveEncoder:
    """A change of size, of preset or of the frames' layout opens a new encoder, and so costs a key frame."""

    def __init__(self, codec: VideoCodec, finest_qp: int, may_shrink: bool) -> None:
        self._codec, self._finest_qp, self._may_shrink = codec, finest_qp, may_shrink
        self.key_wanted = False
        self._encoder: VideoEncoder | None = None
        self._layout: Layout | None = None
        self._shrink, self._number = 1, -1
        self._most_effort, self._tries_hardware = len(PRESETS) - 1, True

    def encode(self, frame: VideoFrame, budget: Budget) -> Packet:
        frame = frame.to_planar()
        is_first = frame.layout != self._layout
        if is_first:
            self._layout, self._shrink = frame.layout, 1
            self.close()
        elif self._encoder:
            self._adapt(self._encoder, budget)
        packet = self._encode(frame, budget)
        # Only a key frame shows how hard a new scene is to code.
        while is_first and self._qp(budget) > self._thresholds()[0] and self._can_shrink():
            self._resize(2 * self._shrink)
            packet = self._encode(frame, budget)
        self._number += 1
        return replace(packet, number=self._number)

    def close(self) -> None:
        encoder, self._encoder = self._encoder, None
        if encoder:
            encoder.close()

    def _adapt(self, encoder: VideoEncoder, budget: Budget) -> None:
        settings, bitrate = self._settings, self._nominal_bitrate(budget)
        is_tuned = encoder.set_bitrate(bitrate) or 0.85 < bitrate / settings.bitrate < 1.4
        qp, weight = self._qp(budget), min(1.0, budget.period / SETTLE_SECONDS)
        self._usual_qp += (qp - self._usual_qp) * weight
        self._seconds += budget.period
        is_settled = self._seconds > SETTLE_SECONDS
        coarse, fine = self._thresholds()
        is_coarse = qp > coarse + URGENT_QP or (is_settled and min(qp, self._usual_qp) > coarse)
        is_fine = qp < fine - URGENT_QP or (is_settled and max(qp, self._usual_qp) < fine)
        is_too_rigid = isinstance(encoder, ConstantQpEncoder) and not budget.is_quick
        # A new size would throw away a sharp background that costs nothing to keep.
        if is_coarse and self._can_shrink() and not encoder.keeps_detail():
            self._resize(2 * self._shrink)
        elif is_fine and self._shrink > 1 and self._seconds > SETTLE_SECONDS / 2:
            self._resize(self._shrink // 2)
        elif is_settled and self._load > MOST_LOAD and settings.effort and encoder.qp is not None:
            self._most_effort = settings.effort - 1
            log.info("encoding cannot keep up: going on with the preset %s", PRESETS[self._most_effort])
            self.close()
        elif is_too_rigid or (not is_tuned and (is_settled or bitrate < settings.bitrate / 2)):
            self.close()

    def _encode(self, frame: VideoFrame, budget: Budget) -> Packet:
        small = shrunk(frame, self._shrink)
        width, height = (max(side + side % 2, _LEAST_SIDE) for side in small.layout.size)
        padded, key = small.fitted((width, height)), self.key_wanted
        is_new = self._encoder is None
        encoder = self._encoder = self._encoder or self._open(padded.layout, budget)
        encoder.most_frame_bits = budget.most_frame_bits
        started = time.monotonic()
        try:
            data = encoder.encode(padded, key)
            is_key = bitstream.read_unit(data, self._codec).is_key
            bitstream.check(packet := Packet(data, self._codec, small.layout, is_key))
        except Exception as error:  # Each board's encoder has errors of its own.
            self.close()
            if isinstance(encoder, SoftwareEncoder):
                raise
            log.warning("the hardware encoder has failed, so software takes over: %s", error)
            self._tries_hardware = False
            return self._encode(frame, budget)
        if is_new:
            self._usual_qp, self._seconds, self._load = self._qp(budget), 0.0, 0.0
        elif not is_key:
            load = min((time.monotonic() - started) / budget.period, 2)
            self._load += (load - self._load) * min(1.0, budget.period / SETTLE_SECONDS)
        self.key_wanted = key and not is_key
        return packet

    def _open(self, layout: Layout, budget: Budget) -> VideoEncoder:
        pixel_rate = layout.width * layout.height / budget.period
        effort = min(_first_effort(self._codec, pixel_rate, budget.bitrate), self._most_effort)
        effort = min(effort, _QUICKER) if budget.is_quick else effort
        # Threads cut a frame into slices, which costs bits.
        needs_threads = effort <= _QUICK and (pixel_rate > 30e6 or self._most_effort <= _QUICK)
        threads = min(os.cpu_count() or 1, 4) if needs_threads else 1
        settings = self._settings = EncoderSettings(
            self._codec, layout, 1 / budget.period, budget.bitrate, self._finest_qp, effort, threads
        )
        # With less than a bit for each pixel, key frames are coarse, and later frames have to refine them.
        has_fine_keys = budget.most_frame_bits >= layout.width * layout.height
        is_constant = budget.is_quick and has_fine_keys and self._codec == "h264"
        software = ConstantQpEncoder if is_constant else VariableQpEncoder
        return (open_hardware_encoder(settings) if self._tries_hardware else None) or software(settings)

    def _nominal_bitrate(self, budget: Budget) -> float:
        """What gives each frame its bits at the frame rate with which the encoder was opened."""
        return budget.bitrate * budget.period * self._settings.frame_rate

    def _qp(self, budget: Budget) -> float:
        """Where the encoder cannot tell, that of an ordinary scene."""
        if self._encoder and self._encoder.qp is not None:
            return self._encoder.qp
        layout = self._settings.layout
        bits_a_pixel = budget.bitrate * budget.period / (layout.width * layout.height)
        return SHRINK_QP - 4.5 * math.log2(bits_a_pixel / 0.02)

    def _thresholds(self) -> tuple[float, float]:
        """The QPs at which to shrink and to enlarge."""
        offset = H265_QP * (self._codec == "h265")
        return (
            QUARTER_SHRINK_QP if self._shrink > 1 else SHRINK_QP + offset,
            QUARTER_ENLARGE_QP if self._shrink > 2 else ENLARGE_QP + offset,
        )

    def _can_shrink(self) -> bool:
        assert self._layout is not None
        shrink = 2 * self._shrink
        return (
            self._may_shrink
            and shrink <= MOST_SHRINK
            and min(self._layout.size) >= shrink * LEAST_SHRUNK_SIDE
        )

    def _resize(self, shrink: int) -> None:
        self._shrink = shrink
        self.close()


def _first_effort(codec: VideoCodec, pixel_rate: float, bitrate: float) -> int:
    """A slow preset saves bits, which is worth its time only where they are scarce."""
    effort = _QUICK if bitrate > 0.25 * pixel_rate else _QUICK + (pixel_rate < 15e6) + (pixel_rate < 5e6)
    effort = _QUICKER if bitrate > pixel_rate else effort
    is_board = platform.machine().startswith(("aarch", "armv"))
    return max(0, effort - (codec == "h265") - is_board)
