"""A RealSense camera: colour, with its depth registered to it."""

import time
from typing import Any

import numpy as np

from upsight_common.geometry.depth import Depth
from upsight_common.media.frame import VideoFrame
from upsight_node.sources.live import STALL_SECONDS, LiveCamera
from upsight_node.sources.source import Capture, Captures, Source, SourceError, SourceOptions, load_library

INSTALL = "pip install pyrealsense2 && sudo apt install libusb-1.0-0"


def open_source(address: str, options: SourceOptions) -> Source:
    rs = load_library("pyrealsense2", INSTALL)
    context = rs.context()
    return LiveCamera(f"RealSense {address or 'camera'}", lambda: capture(rs, context, address, options))


def capture(rs: Any, context: Any, serial: str, options: SourceOptions) -> Captures:
    serials = [device.get_info(rs.camera_info.serial_number) for device in context.query_devices()]
    if not serials or (serial and serial not in serials):
        raise SourceError(f"there is no RealSense {serial or 'camera'}; `upsight doctor` lists the cameras")
    (width, height), wishes = options.size or (640, 480), rs.config()
    wishes.enable_device(serial or serials[0])
    # The camera has few rates. The node picks its frames from the first that is fast enough.
    rate = 60 if (options.rate or 0) > 30 else 30
    wishes.enable_stream(rs.stream.color, width, height, rs.format.bgr8, rate)
    wishes.enable_stream(rs.stream.depth, rs.format.z16, rate)
    pipeline, registration = rs.pipeline(context), rs.align(rs.stream.color)
    if not wishes.can_resolve(rs.pipeline_wrapper(pipeline)):
        raise SourceError(
            f"the RealSense camera has no {width}x{height} mode at {rate} frames a second; "
            "USB 2 allows fewer, and `rs-enumerate-devices` lists its modes"
        )
    pipeline.start(wishes)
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
                    VideoFrame.of(np.array(colour.get_data())),
                    colour.get_timestamp() / 1000 if on_our_clock else arrived,
                    depth=Depth(np.array(depth.get_data()), "m", depth.get_units()),
                )
    finally:
        pipeline.stop()
