"""A RealSense camera: colour, with its depth registered to it."""

import logging
import time
from typing import Any

import cv2
import numpy as np

from upsight_common.geometry.depth import Depth
from upsight_common.media.frame import Colour, Layout, VideoFrame
from upsight_node.sources.live import STALL_SECONDS, LiveCamera
from upsight_node.sources.sensor import DEFAULT_RATE
from upsight_node.sources.source import Capture, Captures, Source, SourceError, SourceOptions, load_library

log = logging.getLogger(__name__)

INSTALL = "pip install pyrealsense2 && sudo apt install libusb-1.0-0"
DEFAULT_SIZE = 640, 480
RATES = 5, 6, 15, 30, 60, 90


def open_source(address: str, options: SourceOptions) -> Source:
    rs = load_library("pyrealsense2", INSTALL)
    context = rs.context()
    return LiveCamera(f"RealSense {address or 'camera'}", lambda: capture(rs, context, address, options))


def capture(rs: Any, context: Any, serial: str, options: SourceOptions) -> Captures:
    serials = [device.get_info(rs.camera_info.serial_number) for device in context.query_devices()]
    if not serials or (serial and serial not in serials):
        raise SourceError(f"there is no RealSense {serial or 'camera'}; `upsight doctor` lists the cameras")
    pipeline, registration = rs.pipeline(context), rs.align(rs.stream.color)
    pipeline.start(_configuration(rs, pipeline, serial or serials[0], options))
    try:
        while True:
            frames = pipeline.wait_for_frames(round(1000 * STALL_SECONDS))
            arrived = time.time()
            frames = registration.process(frames)
            colour, depth = frames.get_color_frame(), frames.get_depth_frame()
            if colour and depth:
                on_our_clock = colour.get_frame_timestamp_domain() != rs.timestamp_domain.hardware_clock
                # Copies, because the camera stalls once its small pool of frames is held.
                yield Capture(
                    _from_yuyv(colour),
                    colour.get_timestamp() / 1000 if on_our_clock else arrived,
                    depth=Depth(np.array(depth.get_data()), "m", depth.get_units()),
                )
    finally:
        pipeline.stop()


def _configuration(rs: Any, pipeline: Any, serial: str, options: SourceOptions) -> Any:
    """At the slowest rate that is fast enough, or else at the fastest that the size has."""
    (width, height), wanted = options.size or DEFAULT_SIZE, max(options.rate or 0, DEFAULT_RATE)
    for rate in sorted(RATES, key=lambda rate: (rate < wanted, abs(rate - wanted))):
        configuration = rs.config()
        configuration.enable_device(serial)
        configuration.enable_stream(rs.stream.color, width, height, rs.format.yuyv, rate)
        configuration.enable_stream(rs.stream.depth, rs.format.z16, rate)
        if configuration.can_resolve(rs.pipeline_wrapper(pipeline)):
            if rate < (options.rate or 0):
                log.warning("the RealSense camera gives only %d frames a second at this size", rate)
            return configuration
    raise SourceError(
        f"the RealSense camera has no {width}x{height} mode; "
        "USB 2 allows fewer, and `rs-enumerate-devices` lists its modes"
    )


def _from_yuyv(colour: Any) -> VideoFrame:
    width, height = colour.get_width(), colour.get_height()
    samples = np.asarray(colour.get_data()).view(np.uint8).reshape(height, 2 * width)
    half = width // 2, height // 2
    chroma = (cv2.resize(samples[:, first::4], half, interpolation=cv2.INTER_AREA) for first in (1, 3))
    return VideoFrame((samples[:, ::2].copy(), *chroma), Layout(width, height, "yuv420p", Colour("bt601")))
