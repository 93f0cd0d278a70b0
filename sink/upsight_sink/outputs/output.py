"""The interface of everything that takes frames out of the sink."""

from collections.abc import Mapping

from upsight_common.frames import CodedFrame, FrameInfo, Role
from upsight_common.media.frame import Layout
from upsight_sink.pipeline.handle import FrameHandle
from upsight_sink.statistics import Stream


class Output:
    """Override what you need. Every call comes on the loop's thread and must return at once.

    So keep the frame, in a `FrameQueue` for instance, and have `Encoders` make of it what you need: that
    happens off the loop, and once for all outputs.
    """

    def open(self) -> None:
        """The sink is starting. Until now, an output only checks its settings."""

    def wants(self, stream: str) -> bool:
        """Whether it has a use for that stream's enhanced frames. While no output has, none are made."""
        return False

    def arrived(self, frame: FrameHandle) -> None:
        """A frame as its node sent it."""

    def arrived_late(self, frame: CodedFrame) -> None:
        """A still that a stall has held up. Only a recording has a use for it."""

    def finished(self, frame: FrameHandle) -> None:
        """A frame with its `enhanced` track, beside the tracks that went into it.

        A frame that has no LR track needs no work, and comes here as it arrived.
        """

    def unwatched(self, frame: FrameInfo, layouts: Mapping[Role, Layout]) -> None:
        """In place of `finished`, for a frame that no output wanted. It would have had these layouts."""

    def changed(self, stream: Stream) -> None:
        """It began or ceased to deliver frames, or has another problem."""

    def tick(self, now: float) -> None:
        """A few times a second."""

    def close(self) -> None:
        """The sink is stopping."""
