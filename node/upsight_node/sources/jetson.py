"""A CSI camera on an NVIDIA Jetson."""

import logging
import math
import re

from upsight_common.media.frame import Size
from upsight_node.sources import gstreamer
from upsight_node.sources.live import LiveCamera
from upsight_node.sources.sensor import sensor_rate
from upsight_node.sources.source import Captures, Source, SourceError, SourceOptions, camera_number

log = logging.getLogger(__name__)

DEFAULT_SIZE = 1280, 720
TOO_FAST = "Frame Rate specified is greater than supported"
# The element has no other way to tell the sensor's modes than to print them.
MODE = re.compile(r"GST_ARGUS: (\d+) x (\d+) FR = ([\d.]+) fps")


def open_source(address: str, options: SourceOptions) -> Source:
    sensor = camera_number("jetson", address)
    name = f"Jetson camera {sensor}"
    gstreamer.require_launcher(name)
    return LiveCamera(name, lambda: capture(name, sensor, options))


def capture(name: str, sensor: int, options: SourceOptions) -> Captures:
    size = options.size or DEFAULT_SIZE
    try:
        # Argus rounds a rate down to a whole number.
        yield from gstreamer.capture(name, _pipeline(sensor, size, math.ceil(sensor_rate(options.rate))))
    except gstreamer.PipelineError as error:
        if TOO_FAST not in error.output:
            raise
        rate = _fastest_rate(name, error.output, size)
        if options.rate:
            log.warning("%s gives only %d frames a second at %dx%d", name, rate, *size)
        yield from gstreamer.capture(name, _pipeline(sensor, size, rate))


def _fastest_rate(name: str, output: str, size: Size) -> int:
    modes = [(int(width), int(height), float(rate)) for width, height, rate in MODE.findall(output)]
    if rates := [rate for width, height, rate in modes if width >= size[0] and height >= size[1]]:
        return max(1, math.floor(max(rates)))
    known = ", ".join(dict.fromkeys(f"{width}x{height}" for width, height, _ in modes))
    raise SourceError(f"{name} has no mode as large as {size[0]}x{size[1]}; it has {known}")


def _pipeline(sensor: int, size: Size, rate: int) -> list[str]:
    # Argus makes BT.601 at every size, and does not say so.
    return (
        f"nvarguscamerasrc sensor-id={sensor} ! "
        f"video/x-raw(memory:NVMM),width={size[0]},height={size[1]},framerate={rate}/1 ! "
        "nvvidconv ! video/x-raw,format=I420 ! capssetter caps=video/x-raw,colorimetry=bt601"
    ).split()
