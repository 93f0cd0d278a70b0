"""The interface of everything that takes frames out of the sink."""

from upsight_common.frames import Frame


class Output:
    """Override what you need. Every call comes on the loop's thread and must return at once.

    So keep the frame, in a `Slot` for instance, and decode or write on a thread of your own.
    `Encoders` encodes an image off the loop, and once for all outputs. Nobody may change a frame's arrays.
    """

    def open(self) -> None:
        """The sink is starting. Until now, an output only checks its settings."""

    def arrived(self, frame: Frame) -> None:
        """A frame as its node sent it."""

    def awaits_jpeg(self, stream: str) -> bool:
        """Whether the stream's next enhanced image will be wanted as a JPEG at once. It is only a hint."""
        return False

    def finished(self, frame: Frame) -> None:
        """A frame with its `enhanced` image, beside the views and depth that went into it.

        A frame that has no LR frame needs no work, and comes here as it arrived.
        """

    def changed(self, stream: str, online: bool) -> None:
        """A stream began or ceased to deliver frames."""

    def tick(self, now: float) -> None:
        """A few times a second."""

    def close(self) -> None:
        """The sink is stopping."""
