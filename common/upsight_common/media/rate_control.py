"""Choosing each frame's quantizer (QP), for a bitrate that may change with every frame."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from upsight_common.images import Image

COARSEST_QP = 51
# Steps of QP that halve the bits of a predicted frame, and of a key frame.
_INTER_OCTAVE, _INTRA_OCTAVE = 6.0, 7.0
# Before any predicted frame is seen, they are taken to cost this share of a key frame at the same QP.
_INTER_SHARE = 1 / 8
_MEMORY = 0.92
_KEY_ATTEMPTS = 3
_MOST_RISE, _LEAST_FALL = 3.0, 0.3
_MOST_GROUP_RISE, _MOST_GROUP_FALL, _GROUP_RETURN = 15.0, 4.0, 0.25
# A busy scene needs a QP this much coarser than an ordinary one. Until it is known, a scene may be busy.
_BUSY_QP = 8
# Grey levels by which a block of 8x8 must change to be worth coding again, whatever the sensor's noise.
_CHANGE = 4
_GOOD_QP = 40
# Frames in a row that are too large even at the coarsest QP. After so many, the size has to give way.
_MOST_OVERRUNS = 4


class BitModel:
    """How many bits the frames of one scene take at each QP, learned from those that have been coded."""

    def __init__(self, pixels: int, finest_qp: int) -> None:
        self.finest, self.samples = finest_qp, 0
        # Complexities are bits at QP 0. This first guess suits an ordinary scene.
        self._intra = 9.0 * pixels
        self._inter = self._intra * _INTER_SHARE

    def steady_qp(self, frame_bits: float) -> float:
        """At which predicted frames, as they have been lately, take `frame_bits`. It is not clipped."""
        return _INTER_OCTAVE * math.log2(self._inter / frame_bits)

    def intra_bits(self, qp: float) -> float:
        return float(self._intra * 2 ** (-qp / _INTRA_OCTAVE))

    def clip(self, qp: float) -> int:
        return min(max(round(qp), self.finest), COARSEST_QP)

    def fit_key(self, encode: Callable[[int], tuple[bytes, int]], most_bits: float) -> tuple[bytes, int]:
        """A key frame as fine as `most_bits` allows, since all that stands still keeps this quality.

        `encode` is given a QP, and returns the frame and the QP that it took instead. So does this.
        """
        for _ in range(_KEY_ATTEMPTS):
            data, qp = encode(self._key_qp(most_bits))
            self._intra = 8 * len(data) * 2 ** (qp / _INTRA_OCTAVE)
            if not self.samples:
                self._inter = self.intra_bits(30) * _INTER_SHARE * 2 ** (30 / _INTER_OCTAVE)
            if -1 <= qp - self._key_qp(most_bits) <= 2:
                break
        return data, qp

    def inter_took(self, bits: int, qp: int) -> None:
        self.samples += 1
        weight = max(1 / (self.samples + 1), 1 - _MEMORY)
        self._inter += (bits * 2 ** (qp / _INTER_OCTAVE) - self._inter) * weight

    def _key_qp(self, most_bits: float) -> int:
        return self.clip(math.ceil(_INTRA_OCTAVE * math.log2(self._intra / min(most_bits, 1 << 40))))


class GroupRateControl:
    """One QP for the predicted frames of a group of pictures. If they take too much, it ends early.

    Just where the QP begins to let noise through, the bits rise far faster than the model says. So it falls
    in small steps, and returns only slowly to where it has failed.
    """

    def __init__(self, model: BitModel) -> None:
        self._model = model
        self.qp = 0
        """Of the present group."""
        self._excess, self._excess_frames = 0.0, 0
        self._least = self._least_later = 0.0

    def accepts(self, bits: int, frame_bits: float, most_excess: float) -> bool:
        """Of a predicted frame. If not, a key frame takes its place."""
        self._model.inter_took(bits, self.qp)
        self._excess = max(0, self._excess + bits - frame_bits)
        self._excess_frames = self._excess_frames + 1 if self._excess else 0
        if self._excess < most_excess or self.qp == COARSEST_QP:
            return True
        rise = _INTER_OCTAVE * math.log2(1 + self._excess / (self._excess_frames * frame_bits))
        self._least, self._least_later = self.qp + min(rise, _MOST_GROUP_RISE), self.qp + _MOST_RISE
        return False

    def next_qp(self, key_qp: int, frame_bits: float) -> int:
        """Finer than the key frame, the next frame would code all of the image again."""
        steady = self._model.steady_qp(frame_bits)
        fallen = max((steady + self.qp - 1) / 2, self.qp - _MOST_GROUP_FALL)
        wanted = max(steady, fallen) if self._model.samples else steady + _BUSY_QP
        return self._model.clip(max(wanted, key_qp, self._least))

    def key_took(self) -> None:
        self._excess, self._excess_frames = 0, 0
        self._least, self._least_later = self._least_later, self._least_later - _GROUP_RETURN


class RateControl:
    """The QP is nearly constant, which is the most efficient, and drifts towards the bits that it is given.

    A quiet scene would so end at a very fine QP, and flood the link when something moves. Therefore each
    frame is compared with the one before, and what is new in it is priced as a key frame would be.
    """

    def __init__(self, model: BitModel) -> None:
        self._model, self._qp = model, float(model.finest)
        self._blocks: Image | None = None
        self._overruns = 0
        # Each block as it was when it last changed, and its finest QP since.
        self._kept: Image = np.zeros((1, 1), np.uint8)
        self._kept_qps: Image = np.full((1, 1), COARSEST_QP, np.float32)
        self._changed = self._usually_changed = 0.0

    def look_at(self, luma: Image) -> None:
        """Call it once for every frame, first."""
        blocks = luma[: len(luma) // 8 * 8, : luma.shape[1] // 8 * 8]
        for _ in range(3):  # OpenCV halves three times in a sixth of the time that it takes for an eighth.
            blocks = cv2.resize(blocks, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        earlier, self._blocks = self._blocks, blocks
        self._changed = 0 if earlier is None else float(np.mean(cv2.absdiff(blocks, earlier) > _CHANGE))

    def key_took(self, qp: int, frame_bits: float) -> None:
        self._keep(qp, is_key=True)
        self._qp = self._model.clip(max(qp, self._model.steady_qp(frame_bits)))

    def inter_qp(self, frame_bits: float, most_bits: float) -> int:
        model = self._model
        # A finer QP codes again what was coded coarsely, so it falls only as fast as that can be paid for.
        fall = max(_INTRA_OCTAVE * math.log2(1 + frame_bits / model.intra_bits(self._qp)), _LEAST_FALL)
        wanted = model.steady_qp(frame_bits)
        qp = max(self._qp - fall, min(wanted, max(self._qp + _MOST_RISE, wanted - _MOST_RISE)))
        novelty = max(0, self._changed - self._usually_changed)
        while qp < COARSEST_QP and novelty * model.intra_bits(qp) > most_bits:
            qp += 1
        self._qp = min(max(qp, model.finest), COARSEST_QP)
        return round(self._qp)

    def inter_took(self, bits: int, qp: int, frame_bits: float) -> None:
        self._overruns = self._overruns + 1 if qp == COARSEST_QP and bits > frame_bits else 0
        self._keep(qp, is_key=False)
        self._model.inter_took(bits, qp)
        weight = max(1 / self._model.samples, 1 - _MEMORY)
        self._usually_changed += (self._changed - self._usually_changed) * weight

    def keeps_detail(self) -> bool:
        """Whether the image as a whole is still good, since what stands still keeps its finest QP."""
        shown_qp = 3 * math.log2(np.mean(np.exp2(self._kept_qps / 3)))
        return shown_qp <= _GOOD_QP and self._overruns < _MOST_OVERRUNS

    def _keep(self, qp: int, is_key: bool) -> None:
        assert self._blocks is not None
        if is_key:
            self._kept, self._kept_qps = self._blocks.copy(), np.full(self._blocks.shape, qp, np.float32)
        is_new = (cv2.absdiff(self._blocks, self._kept) > _CHANGE) | (self._kept_qps > qp)
        np.copyto(self._kept, self._blocks, where=is_new)
        np.copyto(self._kept_qps, qp, where=is_new)
