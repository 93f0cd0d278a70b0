"""Reading video: from files, from network cameras and from FFmpeg's input devices."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import partial
from pathlib import Path
from time import monotonic, sleep
from typing import Any

import av

from upsight_common.errors import InputError
from upsight_common.files import naming
from upsight_common.media.damage import Damage, Tally, tells_of_loss
from upsight_common.media.ffmpeg import captured_log
from upsight_common.media.packet import Codec
from upsight_common.media.passthrough import JpegPassthrough, open_passthrough
from upsight_common.media.timeline import Timeline
from upsight_common.media.track import TimedFrame, TrackDecoder

DEFAULT_RATE = Fraction(25)
LIVE_OPTIONS = {"analyzeduration": "1", "fpsprobesize": "0"}
"""By default FFmpeg studies a stream for seconds. The decoder learns the same from the first key frame."""

_STILL = av.stream.Disposition.attached_pic | av.stream.Disposition.timed_thumbnails


class VideoReader:
    """The main video track of whatever FFmpeg opens, as a player shows it. Raises `av.FFmpegError`."""

    def __init__(
        self,
        address: str,
        format: str | None = None,
        options: Mapping[str, str] | None = None,
        *,
        live: bool = False,
        timeout: float | None = None,
        rate: Fraction | None = None,
    ) -> None:
        """`rate` is for bare streams, such as .h264 and .mjpeg, whose frames have no times."""
        # Making up missing times would hold packets back.
        settings = {"fflags": "-genpts", **(LIVE_OPTIONS if live else {}), **(options or {})}
        with captured_log() as self._opening_log:
            self.container = av.open(
                address, format=format, container_options=settings, timeout=timeout, metadata_errors="ignore"
            )
        try:
            self.stream = _main_track(self.container)
        except InputError:
            self.close()
            raise
        self.has_times = not (
            self._has(av.format.Flags.no_timestamps) or self.container.format.name.endswith("_pipe")
        )
        stated = self.stream.guessed_rate or self.stream.average_rate or DEFAULT_RATE
        self.rate = Fraction(stated if self.has_times else rate or stated)
        self.start = Fraction(self.container.start_time or 0, av.time_base)
        """The stream's own stamp for time 0."""
        self.damage = Damage()
        self.arrived = monotonic()
        """When the latest packet began to arrive."""
        self._live, self._timeline = live, self.new_timeline()
        self._decoder_delay: int | None = None

    @property
    def count(self) -> int | None:
        """Of the frames: an estimate, for showing progress."""
        return self.stream.frames or round((self.container.duration or 0) * self.rate / av.time_base) or None

    def new_timeline(self) -> Timeline:
        """For any one track."""
        return Timeline(self.start, may_jump=self._has(av.format.Flags.ts_discont))

    def read(self, passthrough: Collection[Codec] = ()) -> Iterator[TimedFrame | None]:
        """Every frame in turn; as the track's own packet, where `passthrough` allows and the track is fit.

        None stands for a frame that is lost in the wait for a key frame.
        """
        context, aspect = self.stream.codec_context, self.stream.sample_aspect_ratio
        decoder = TrackDecoder(
            context,
            self._place,
            self._report,
            live=self._live,
            passthrough=open_passthrough(self.stream, passthrough),
            aspect=aspect if aspect != context.sample_aspect_ratio else None,
        )
        # Over RTSP, FFmpeg learns that such a frame has ended only when the next begins.
        lags, released = self.container.format.name == "rtsp" and context.name in ("h264", "hevc"), None
        for coded in self.packets(self.stream):
            now = monotonic()
            self.arrived, released = released if lags and released else now, now
            for timed in decoder.take(coded):
                if timed is None and not self._live:
                    self._report("frames lack the key frame that they depend on")
                yield timed
        if not self._live:
            yield from decoder.flush()

    def packets(self, stream: Any) -> Iterator[Any]:
        """PyAV's packets of any one track. What a file lacks is noted in `damage`."""
        report = self._report if stream is self.stream else partial(self.damage.add, None)
        packets, tally, was_flagged = self.container.demux(stream), Tally(), False
        while True:
            try:
                with captured_log() as log:
                    coded = next(packets)
            except av.BlockingIOError:
                # AVFoundation does not wait for a frame.
                sleep(0.002)
                packets = self.container.demux(stream)
                continue
            except av.FFmpegError as error:
                if self._live:
                    raise
                report(f"the rest cannot be read: {error.strerror}")
                return
            except StopIteration:
                break
            if is_logged := tells_of_loss(log, self.container):
                report("data is missing")
            if coded.size:
                # A parser lags by a frame, so the demuxer's flag lands on the packet before the damaged one.
                was_flagged, coded.is_corrupt = coded.is_corrupt, coded.is_corrupt or was_flagged or is_logged
                tally.add(coded)
                yield coded
        if not self._live and stream is self.stream:
            if tally.is_cut_off(stream):
                report("it is cut off")
            elif tally.lacks_packets(stream) or tells_of_loss(self._opening_log, self.container):
                self.damage.add(None, "data is missing")

    def close(self) -> None:
        self.container.close()

    def __enter__(self) -> "VideoReader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _has(self, flag: Any) -> bool:
        return bool(self.container.format.flags & flag.value)

    def _place(self, item: Any) -> Fraction:
        ticks = item.pts if self.has_times else None
        if self.container.format.name == "avi":
            # AVI stamps packets in the order of decoding, and a decoder lags by its B-frames.
            if self._decoder_delay is None and item.dts is not None:
                self._decoder_delay = item.dts if self.stream.codec_context.has_b_frames else 0
            ticks = None if item.dts is None else item.dts - self._decoder_delay
        return self._timeline.place(None if ticks is None else ticks * self.stream.time_base, 1 / self.rate)

    def _report(self, cause: str) -> None:
        self.damage.add(self._timeline.end, cause)


def open_video_file(path: Path, rate: float | None = None) -> VideoReader:
    """A file that holds at least one frame, or an error that names it."""
    # FFmpeg would read a relative name such as "12:30.mp4" as a protocol.
    address, stated = str(path.absolute()), Fraction(rate).limit_denominator(1001) if rate else None
    with naming(path):
        try:
            with VideoReader(address) as trial:
                if not any(trial.read()):
                    raise InputError("holds no frame that can be decoded")
            return VideoReader(address, rate=stated)
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            cause = str(error.log[-1]).strip() if error.log else error.strerror
            raise InputError(f"not a video or an image, or a damaged one ({cause})") from error


def read_jpegs(images: Iterable[bytes], passthrough: Collection[Codec]) -> Iterator[TimedFrame | None]:
    """As `VideoReader.read`, for a camera whose JPEGs come one by one. Their times are those of arrival."""
    decoder = TrackDecoder(
        av.CodecContext.create("mjpeg", "r"),
        lambda item: Fraction(monotonic()),
        lambda cause: None,
        live=True,
        passthrough=JpegPassthrough() if "jpeg" in passthrough else None,
    )
    for image in images:
        yield from decoder.take(av.Packet(image))


def _main_track(container: Any) -> Any:
    # FFmpeg would offer one of its tiles.
    if container.metadata.get("major_brand") in ("heic", "heix", "mif1"):
        raise InputError("is a HEIF image, which is not read: save it as PNG, TIFF or JPEG")
    tracks = [track for track in container.streams.video if not track.disposition & _STILL]
    # FFmpeg would draw a text file as a terminal shows it.
    if not tracks or container.format.name == "tty":
        raise InputError(
            "holds sound, but no video" if container.streams.audio else "not a video or an image"
        )
    readable = [track for track in tracks if track.codec_context]
    if not readable:
        raise InputError("FFmpeg has no decoder for its video codec")
    default = av.stream.Disposition.default
    return max(readable, key=lambda track: (bool(track.disposition & default), track.width * track.height))
