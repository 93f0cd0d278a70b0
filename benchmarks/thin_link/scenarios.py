"""Each scenario yields the rows of its table. Its docstring is printed above that."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import ceil, inf
from statistics import mean, median

import cv2
import numpy as np

import upsight
from benchmarks.thin_link import x264
from benchmarks.thin_link.clip import Clip, luma
from benchmarks.thin_link.measurement import Span
from benchmarks.thin_link.rows import Row, after, figures, kilobits, milliseconds, trace
from benchmarks.thin_link.testbed import NODES, Options, Testbed, testbed
from harness.network import ROOT
from upsight_common.images import Image

HD, SMALL = (1280, 720), (640, 360)
SETTLING = 5
"""Seconds at a stream's start that are left out: there every encoder is still finding its rate."""
PROMPT = 0.5
"""Seconds of delay."""


def thin(options: Options) -> Iterator[Row]:
    """1280x720 at 15 fps, over 300 kbit/s with a round trip of 150 ms."""
    clip, rate = options.footage(HD, 15), 300_000
    for loss in options.losses(0, 1, 3):
        with testbed(options, ["camera"], rate, 0.15, loss) as bed:
            start = begin(bed, clip, codec="raw")
            bed.run(SETTLING + options.seconds)
            span = bed.span(start)
        trace(options, span)
        scored = range(SETTLING * clip.fps, round((SETTLING + options.seconds) * clip.fps), 3)
        rivals = x264.at_each_size(clip, rate, scored)
        full, best = rivals[0], max(rivals, key=lambda rival: rival.psnr)
        yield {
            "loss": f"{loss:g}%",
            **figures(span.part(SETTLING)),
            "x264": f"{full.psnr:.2f} dB, {kilobits(full.rate)}",
            "x264 at its best size": f"{best.psnr:.2f} dB, {kilobits(best.rate)}, {best.size}",
            "less the best": f"{span.part(SETTLING).psnr - best.psnr:+.2f} dB",
        }


def drop(options: Options) -> Iterator[Row]:
    """1280x720 at 15 fps. 2 Mbit/s drops to 200 kbit/s and returns; the round trip is 150 ms."""
    clip, fast, slow = options.footage(HD, 15), 2_000_000, 200_000
    # The last pass over the clip before the drop sets the quality to return to.
    one_pass = len(clip.frames) / clip.fps
    before = SETTLING + max(options.seconds, 2 * one_pass)
    for loss in options.losses(0, 1):
        with testbed(options, ["camera"], fast, 0.15, loss) as bed:
            start = begin(bed, clip, codec="raw")
            bed.run(before)
            bed.shape(slow)
            dropped = bed.run(0) - start
            bed.run(options.seconds)
            bed.shape(fast)
            returned = bed.run(0) - start
            bed.run(options.seconds)
            span = bed.span(start)
        trace(options, span)
        phases = span.part(SETTLING, dropped), span.part(dropped, returned), span.part(returned)
        yardstick = span.part(dropped - 2 * one_pass, dropped)
        for rate, phase in zip((fast, slow, fast), phases, strict=True):
            yield {
                "loss": f"{loss:g}%",
                "link": kilobits(rate),
                **figures(phase),
                "worst delay": milliseconds(phase.delay(100)),
                "under 500 ms for good after": after(phase.until_prompt(PROMPT)),
                "quality back after": after(until_as_good(phase, yardstick, clip))
                if phase is phases[2]
                else "",
            }


def share(options: Options) -> Iterator[Row]:
    """Four cameras of 640x360 at 15 fps start 3 s apart, and share 800 kbit/s with a round trip of 150 ms."""
    clip, names = options.footage(SMALL, 15), [f"camera{number}" for number in range(1, 5)]
    for loss in options.losses(0, 1):
        with testbed(options, names, 800_000, 0.15, loss) as bed:
            for name in names:
                bed.load_camera(name, clip)
            bed.start_sink()
            bed.start_subscriber(clip, codec="raw")
            start = bed.run(0)
            for name in names:
                bed.start_camera(name)
                bed.run(3)
            settled = bed.run(2 * SETTLING) - start
            bed.run(options.seconds)
            spans = [bed.span(start, name) for name in names]
        trace(options, *spans)
        rates = np.array([span.part(settled).rate for span in spans])
        fairness = rates.mean() ** 2 / np.square(rates).mean()
        for name, span in zip(names, spans, strict=True):
            row = {"loss": f"{loss:g}%", "node": name, **figures(span.part(settled))}
            yield row | {"Jain's index": f"{fairness:.3f}"}


def distant(options: Options) -> Iterator[Row]:
    """640x360 at 30 fps, over 50 Mbit/s with a round trip of 300 ms, on one hop or the other."""
    clip = options.footage(SMALL, 30)
    hops = (
        ("uplink", "camera", "camera", "raw"),
        ("downlink, by default", "subscriber", "sink", None),
        ("downlink, as H.264", "subscriber", "sink", "h264"),
    )
    for loss in options.losses(0):
        for hop, far_host, sender, codec in hops:
            with testbed(options, [far_host], 50_000_000, 0.3, loss) as bed:
                start = begin(bed, clip, codec=codec)
                bed.run(SETTLING + options.seconds)
                span = bed.span(start, sender=sender)
            trace(options, span)
            yield {"loss": f"{loss:g}%", "hop": hop, **figures(span.part(SETTLING))}


def partition(options: Options) -> Iterator[Row]:
    """1280x720 at 15 fps, over 300 kbit/s with a round trip of 150 ms, which is cut for 10 s."""
    clip = options.footage(HD, 15)
    for loss in options.losses(0, 1, 5):
        with testbed(options, ["camera"], 300_000, 0.15, loss) as bed:
            start = begin(bed, clip, codec="raw")
            cut = bed.run(2 * SETTLING) - start
            bed.hosts.cut("camera")
            bed.run(10)
            bed.hosts.heal()
            healed = bed.run(0) - start
            bed.run(options.seconds)
            span = bed.span(start)
        trace(options, span)
        errors = [abs(each.age - each.delay) for each in span.part(0, cut).arrivals]
        first = next(iter((since := span.part(healed)).arrivals), None)
        yield {
            "loss": f"{loss:g}%",
            "median error of `frame.age`": f"{1000 * median(errors):.1f} ms",
            "first frame after": after(first.received - since.start if first else inf),
            "its delay": milliseconds(first.delay) if first else "",
            "under 500 ms for good after": after(since.until_prompt(PROMPT)),
        }


def rtsp(options: Options) -> Iterator[Row]:
    """An IP camera's H.264, 640x360 at 15 fps, goes through `upsight node` and 4 Mbit/s, and is doubled."""
    clip, file = options.footage(HD, 15), options.folder / "camera.mp4"
    half = clip.size[0] // 2, clip.size[1] // 2
    x264.record(clip, half, round((3 * SETTLING + options.seconds) * clip.fps), file)
    images, sizes = zip(*x264.play(file), strict=True)
    for loss in options.losses(0):
        with testbed(options, ["camera"], 4_000_000, 0.05, loss) as bed:
            key, kept = bed.key("camera", NODES), bed.network.folder
            bed.start_sink("--scale", 2)
            bed.start_subscriber(clip, codec="raw", keep=str(kept))
            server = bed.hosts.start("camera", "/usr/bin/python3", ROOT / "harness/rtsp_camera.py", file)
            address = server.wait_for("/camera\n").log.split()[-1]
            bed.upsight("camera", "node", "--key", key, "--source", address)
            start = bed.wait_for_frames()
            # Whole groups of pictures, so that the link and the camera count as many key frames.
            bed.run(SETTLING + (seconds := 2 * ceil(options.seconds / 2)))
            span = bed.span(start)
            results = {each.sequence: np.load(kept / f"{each.sequence}.npy") for each in span.arrivals}
        trace(options, span)
        span, offset = span.part(SETTLING, SETTLING + seconds), offset_in(images, results)
        enhancer, scored = upsight.Enhancer(2, options.method), {each.sequence for each in span.arrivals}
        ours, direct = [], []
        for sequence, result in results.items():
            enhanced = enhancer.enhance(images[sequence + offset])
            if sequence in scored:
                ours.append(clip.psnr(result, sequence + offset))
                direct.append(clip.psnr(luma(enhanced), sequence + offset))
        own = 8 * sum(sizes[min(scored) + offset :][: seconds * clip.fps]) / seconds
        yield {
            "loss": f"{loss:g}%",
            **figures(span),
            "PSNR": f"{mean(ours):.2f} dB",
            "`Enhancer`": f"{mean(direct):.2f} dB",
            "the camera's H.264": kilobits(own),
            "sent, over that": f"{span.rate / own:.3f}x",
            "without TCP/IP's headers": f"{span.payload_rate / own:.3f}x",
        }


SCENARIOS: dict[str, Callable[[Options], Iterator[Row]]] = {
    scenario.__name__: scenario for scenario in (thin, drop, share, distant, partition, rtsp)
}


def begin(bed: Testbed, clip: Clip, codec: str | None) -> float:
    """Start one camera, the sink and a subscriber. Returns when the first frame that arrived was captured."""
    bed.load_camera("camera", clip)
    bed.start_sink()
    bed.start_subscriber(clip, codec=codec)
    bed.start_camera("camera")
    return bed.wait_for_frames()


def until_as_good(span: Span, yardstick: Span, clip: Clip) -> float:
    """Seconds until a second begins whose frames are within 0.5 dB of the same frames in `yardstick`."""
    scores = defaultdict[int, list[float]](list)
    for each in yardstick.arrivals:
        scores[clip.index(each.sequence)].append(each.psnr)
    for start in np.arange(0, span.seconds - 1, 0.1):
        second = [(each.psnr, clip.index(each.sequence)) for each in span.part(start, start + 1).arrivals]
        losses = [mean(scores[index]) - psnr for psnr, index in second if index in scores]
        if losses and mean(losses) < 0.5:
            return float(start)
    return inf


def offset_in(images: Sequence[Image], results: Mapping[int, Image]) -> int:
    """How many of the camera's frames had passed when the node began to count."""
    size = images[0].shape[1] // 2, images[0].shape[0] // 2
    shrunk = partial(cv2.resize, dsize=size, interpolation=cv2.INTER_AREA)
    theirs = [shrunk(luma(image)) for image in images]
    ours = {sequence: shrunk(result) for sequence, result in results.items()}
    return min(
        range(len(images) - max(results)),
        key=lambda offset: sum(cv2.norm(ours[sequence], theirs[sequence + offset]) for sequence in ours),
    )
