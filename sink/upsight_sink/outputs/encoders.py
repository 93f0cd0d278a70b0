"""The threads that encode for all outputs, so that the loop never waits for a codec."""

import logging
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from upsight_common.errors import NoKeyFrameError, UpsightError
from upsight_common.frames import Frame, Role
from upsight_common.logs import RateLimitedLog
from upsight_common.media.history import OvertakenError
from upsight_common.media.packet import Codec, Packet
from upsight_common.transport.drops import DroppedError
from upsight_sink.pipeline.handle import FrameHandle, Made, VideoEncoders, Work
from upsight_sink.sr.runtime.workers import usable_cores

log = logging.getLogger(__name__)


class Encoders:
    """Not the pool's threads: there, a finished frame would queue behind whole frames of other streams."""

    def __init__(self, remote: bool = False) -> None:
        """With `remote`, the threads mostly wait for other machines, so there are many."""
        self._threads = ThreadPoolExecutor(64 if remote else max(2, usable_cores()), "upsight-encoder")
        self._lock = threading.Lock()
        self._warnings = RateLimitedLog(log)

    def submit(self, frame: FrameHandle, work: Work[Made]) -> Future[Made]:
        return self._threads.submit(self._run, frame, work)

    def run(self, work: Callable[[], Made]) -> Future[Made]:
        """For work that needs no frame."""
        return self._threads.submit(work)

    def once(self, frame: FrameHandle, name: Hashable, work: Work[Made]) -> Future[Made]:
        """All who ask for `name` of this frame share one result. Safe from any thread."""
        with self._lock:
            if name not in frame.stills:
                frame.stills[name] = self.submit(frame, work)
            return frame.stills[name]

    def still(self, frame: FrameHandle, role: Role, codec: Codec) -> Future[Packet]:
        """A node's own packet passes untouched if it is in `codec`, and depth always does."""
        if (packet := frame.packets.get(role)) and (packet.codec == codec or packet.layout.depth):
            (ready := Future[Packet]()).set_result(packet)
            return ready
        codec = "lossless" if frame.layouts[role].depth else codec
        return self.once(frame, (role, codec), partial(_encode_still, role, codec))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _run(self, frame: FrameHandle, work: Work[Made]) -> Made:
        try:
            return frame.apply(work)
        except OvertakenError as error:
            raise DroppedError("slow_downlink", str(error)) from None
        except NoKeyFrameError:
            raise
        except Exception as error:
            unexpected = None if isinstance(error, UpsightError) else error
            with self._lock:
                self._warnings.warn(
                    type(error).__name__,
                    f"a frame of {frame.stream} could not be encoded: {error}",
                    unexpected,
                )
            raise


def _encode_still(role: Role, codec: Codec, frame: Frame, encoders: VideoEncoders) -> Packet:
    return encoders.still(role, frame.tracks[role], codec)
