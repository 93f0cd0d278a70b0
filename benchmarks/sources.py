"""The benchmark's cameras: H.264 files such as an IP camera sends, and FFmpeg's way with them."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.thin_link import x264
from benchmarks.thin_link.clip import Clip, Size

FPS, FULL_SIZE = 15, (1280, 720)


class Sources:
    """Each is made when it is first needed, and kept in `folder`."""

    def __init__(self, folder: Path, files: Sequence[Path]) -> None:
        self._folder, self._files = folder, {file.stem: file for file in files}
        self.names = list(self._files) or ["drawn scene"]

    def clip(self, name: str) -> Clip:
        (self._folder / name).mkdir(parents=True, exist_ok=True)
        return Clip.prepare(self._folder / name, self._files.get(name), FULL_SIZE, FPS)

    def video(self, size: Size, number: int = 0, *, is_quiet: bool = False) -> Path:
        """Of the clips in turn. It plays there and back, so that it loops without a cut."""
        clip = self.clip(self.names[number % len(self.names)])
        file = clip.folder / f"{size[0]}x{size[1]}{'-quiet' * is_quiet}.mp4"
        if not file.exists():
            x264.record(_quiet(clip) if is_quiet else clip, size, 2 * len(clip.frames) - 2, file)
        return file


def _quiet(clip: Clip) -> Clip:
    """Its first frame, with the sensor's noise and no other change."""
    quiet, dice = Clip(clip.folder / "quiet", clip.fps), np.random.default_rng(0)
    if not quiet.folder.exists():
        quiet.folder.mkdir()
        still = np.asarray(clip.frames[0])
        noise = dice.normal(0, 1.5, still.shape).round().astype(np.int16)
        frames = [cv2.add(still, dice.permutation(noise), dtype=cv2.CV_8U) for _ in range(FPS)]
        np.save(quiet.folder / "frames.npy", frames)
    return quiet


def paced(count: int) -> Iterator[int]:
    """Counts at a camera's rate."""
    start = time.monotonic()
    for number in range(count):
        time.sleep(max(0.0, start + number / FPS - time.monotonic()))
        yield number


def ffmpeg_cpu_seconds(file: Path, preset: str, crf: int, most_frames: int) -> float:
    """To decode a frame, enlarge it by Lanczos and encode it: FFmpeg's libraries, on one thread."""
    with av.open(str(file)) as video:
        stream, encoder = video.streams.video[0], av.CodecContext.create("libx264", "w")
        size = encoder.width, encoder.height = 2 * stream.width, 2 * stream.height
        stream.thread_count = encoder.thread_count = 1
        encoder.pix_fmt, encoder.framerate, encoder.gop_size = "yuv420p", stream.guessed_rate, 2 * FPS
        encoder.options = {"preset": preset, "tune": "zerolatency", "crf": str(crf)}
        scaler, start = av.video.reformatter.VideoReformatter(), time.process_time()
        packets = [
            encoder.encode(scaler.reformat(frame, *size, interpolation="LANCZOS", threads=1))
            for frame in islice(video.decode(stream), most_frames)
        ]
        return (time.process_time() - start) / len(packets)
