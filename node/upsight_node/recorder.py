"""A node's recording on its own disk, which knows nothing of the link."""

import logging
import queue
import secrets
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from upsight_common.errors import UpsightError
from upsight_common.frames import CodedFrame, FrameInfo, Reason, Role
from upsight_common.logs import RateLimitedLog
from upsight_common.media import stills
from upsight_common.media.adaptive import AdaptiveEncoder, Budget
from upsight_common.media.frame import VideoFrame
from upsight_common.media.packet import Packet
from upsight_common.recording.settings import StorageSettings
from upsight_common.recording.spool import Spool
from upsight_common.recording.writer import RecordingWriter
from upsight_common.transport.drops import Ledger, Pace
from upsight_node.settings import NodeSettings
from upsight_node.sources import Capture

log = logging.getLogger(__name__)

QP, MOST_BITS_A_PIXEL = 20, 0.3
"""One quality throughout, unless noise would make it cost more than this."""
MOST_UNENCODED = 16
MOST_UNWRITTEN_BYTES = 32 << 20
RETRY_SECONDS = 5.0
CLOSE_SECONDS = 3.0


class NodeRecorder:
    """One thread encodes and another writes, so that neither the codec nor the disk holds up the camera."""

    def __init__(self, name: str, settings: NodeSettings, storage: StorageSettings) -> None:
        self._storage, self._name, self._run = storage, name, secrets.token_hex(8)
        self._roles: tuple[Role, Role] = (
            ("high", "high_depth") if settings.view == "high" else ("low", "low_depth")
        )
        # It keeps the camera's full size, so what the settings say of a smaller frame does not apply.
        is_shrunk = settings.shrink or settings.low_size
        self._blur = None if is_shrunk else settings.blur
        self._scale = 1 if is_shrunk else settings.scale
        self.dropped, self.frames = Counter[Reason](), 0
        self._captures = queue.SimpleQueue[tuple[FrameInfo, Capture] | None]()
        self._unencoded = Ledger(self.dropped)
        self._spool = Spool(MOST_UNWRITTEN_BYTES, self.dropped)
        self._encoded = threading.Event()
        self._warnings = RateLimitedLog(log)
        self._threads = [
            threading.Thread(target=target, name="upsight-recorder", daemon=True)
            for target in (self._encode_all, self._write_all)
        ]
        for thread in self._threads:
            thread.start()

    def put(self, capture: Capture, sequence: int, captured_at: float) -> None:
        moment = time.monotonic() - (time.time() - captured_at)
        info = FrameInfo(
            self._name, self._run, sequence, captured_at, moment, blur=self._blur, scale=self._scale
        )
        if isinstance(capture.frame, VideoFrame) and self._captures.qsize() >= MOST_UNENCODED:
            self._unencoded.drop(info, "slow_node")
            self._warnings.warn("slow", "the recording is losing frames: encoding cannot keep up")
        else:
            self._captures.put((self._unencoded.pass_on(info), replace(capture, low=None)))

    def close(self) -> None:
        self._captures.put(None)
        deadline = time.monotonic() + CLOSE_SECONDS
        for thread in self._threads:
            thread.join(deadline - time.monotonic())
        dropped = "".join(f", {count} dropped ({reason})" for reason, count in self.dropped.items())
        if self._threads[-1].is_alive():
            log.warning("the recording lacks its last frames: the disk or the encoder is too slow")
        log.info("recorded %d frames in %s%s", self.frames, self._storage.folder, dropped)

    def _encode_all(self) -> None:
        encoder, warnings = AdaptiveEncoder("h264", QP, may_shrink=False), RateLimitedLog(log)
        pace = Pace()
        for info, capture in iter(self._captures.get, None):
            pace.note(info.moment)
            try:
                self._spool.put(
                    CodedFrame(**info.info(), packets=self._packets(capture, encoder, pace.period))
                )
            except Exception as error:  # One frame must not cost the recording.
                encoder.close()
                self.dropped["failed"] += 1
                unexpected = None if isinstance(error, UpsightError) else error
                warnings.warn(type(error).__name__, f"the recording is losing frames: {error}", unexpected)
        encoder.close()
        self._encoded.set()

    def _packets(self, capture: Capture, encoder: AdaptiveEncoder, period: float) -> dict[Role, Packet]:
        (role, depth_role), frame = self._roles, capture.frame
        if isinstance(frame, Packet):
            encoder.close()  # Should the source go over to pixels, they begin with a key frame.
            packets = {role: frame}
        else:
            if self._spool.key_to_ask_for():
                encoder.key_wanted = True
            bits = MOST_BITS_A_PIXEL * frame.layout.width * frame.layout.height
            packets = {role: encoder.encode(frame, Budget(bits / period, 10 * bits, period))}
        if capture.depth:
            packets[depth_role] = stills.encode(VideoFrame.of_depth(capture.depth), "raw")
        return packets

    def _write_all(self) -> None:
        warnings = RateLimitedLog(log)
        while True:
            try:
                return self._write()
            except (OSError, UpsightError) as error:
                why = (
                    f"{self._storage.folder}: {error.strerror}" if isinstance(error, OSError) else str(error)
                )
                warnings.warn(why, f"cannot record: {why}. The live stream goes on; trying again")
            # Meanwhile frames wait in the spool, for as long as they fit.
            if self._encoded.wait(RETRY_SECONDS):
                return None

    def _write(self) -> None:
        storage = self._storage
        writer = RecordingWriter(storage.folder, storage.rotate, storage.limits(f"node {self._name}"))
        try:
            while not self._encoded.is_set():
                self._spool.write_next(writer)
            while self._spool.write_next(writer, 0):
                pass
            writer.close()
        finally:
            self.frames += writer.frames
            with suppress(OSError):
                writer.close(finish=False)
