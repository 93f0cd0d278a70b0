"""A Raspberry Pi camera. Its image processor makes the low-resolution frame, at no cost to the CPU."""

import logging
import math
import re
from typing import Any

from upsight_common.errors import InputError
from upsight_common.images import Image
from upsight_common.media.frame import Colour, Layout, Size, VideoFrame
from upsight_common.media.i420 import split_planes
from upsight_node.sources.clock import unix_time
from upsight_node.sources.live import STALL_SECONDS, LiveCamera
from upsight_node.sources.sensor import sensor_rate
from upsight_node.sources.source import (
    Capture,
    Captures,
    Source,
    SourceError,
    SourceOptions,
    camera_number,
    load_library,
)

log = logging.getLogger(__name__)

INSTALL = "sudo apt install python3-picamera2, and make the environment with --system-site-packages"
DEFAULT_SIZE = 1280, 720


def open_source(address: str, options: SourceOptions) -> Source:
    camera, at, mode = address.partition("@")
    number, sides = camera_number("picamera", camera), re.fullmatch(r"(\d+)[xX](\d+)", mode)
    if at and not sides:
        raise InputError(f"'@' must be followed by a sensor mode, as in picamera:0@640x480, not {mode!r}")
    size, low_size = options.size or DEFAULT_SIZE, options.low_size
    if low_size and (low_size[0] > size[0] or low_size[1] > size[1]):
        raise InputError(f"the low-resolution frame {low_size} cannot be larger than the main one {size}")
    camera_type = load_library("picamera2", INSTALL).Picamera2
    mode_size = (int(sides[1]), int(sides[2])) if sides else None
    return LiveCamera(f"Pi camera {number}", lambda: capture(camera_type, number, mode_size, options))


def pi_cameras(camera_type: Any) -> dict[int, str]:
    """The model of each, by its number. libcamera lists webcams too, which have no image processor."""
    cameras = enumerate(camera_type.global_camera_info())
    return {number: camera["Model"] for number, camera in cameras if "/usb" not in camera["Id"]}


def capture(camera_type: Any, number: int, mode_size: Size | None, options: SourceOptions) -> Captures:
    if number not in pi_cameras(camera_type):
        raise SourceError(f"there is no Pi camera {number}; `upsight doctor` lists the cameras, webcams too")
    with camera_type(number) as camera:
        _configure(camera, mode_size, options)
        streams = camera.camera_configuration()
        camera.start()
        try:
            while True:
                with camera.captured_request(wait=STALL_SECONDS) as request:
                    metadata = request.get_metadata()
                    main, low = (
                        streams[name] and _frame(request.make_array(name), streams[name])
                        for name in ("main", "lores")
                    )
                # The stamp marks the readout. The frame shows the middle of the exposure before it.
                taken = metadata["SensorTimestamp"] / 1e9 - metadata["ExposureTime"] / 2e6
                yield Capture(main, unix_time(taken), low)
        finally:
            # A request that timed out stays queued, and closing would wait behind it.
            camera.cancel_all_and_flush()


def _configure(camera: Any, mode_size: Size | None, options: SourceOptions) -> None:
    size, rate = options.size or DEFAULT_SIZE, sensor_rate(options.rate)
    mode = _choose_mode(camera.sensor_modes, mode_size, size, rate)
    if (options.rate or 0) > mode["fps"]:
        log.warning("the sensor's %dx%d mode gives only %g frames a second", *mode["size"], mode["fps"])
    camera.configure(
        camera.create_video_configuration(
            main={"size": size, "format": "YUV420"},
            lores={"size": options.low_size, "format": "YUV420"} if options.low_size else None,
            sensor={"output_size": mode["size"], "bit_depth": mode["bit_depth"]},
            colour_space=load_library("libcamera", INSTALL).ColorSpace.Rec709(),
            controls={"FrameDurationLimits": (round(1e6 / min(rate, mode["fps"])),) * 2},
        )
    )


def _choose_mode(modes: list[dict[str, Any]], mode_size: Size | None, size: Size, rate: float) -> Any:
    """Picamera2 would choose by size alone, and most small modes are crops: the field of view would change
    with the size, and void a calibration."""

    def preference(mode: dict[str, Any]) -> tuple[float, ...]:
        field_of_view = math.prod(mode["crop_limits"][2:])
        detail = min(1, mode["size"][0] / size[0], mode["size"][1] / size[1])
        return field_of_view, detail, min(rate, mode["fps"]), -math.prod(mode["size"]), mode["bit_depth"]

    if allowed := [mode for mode in modes if mode_size in (None, mode["size"])]:
        return max(allowed, key=preference)
    known = ", ".join(dict.fromkeys("{}x{}".format(*mode["size"]) for mode in modes))
    raise SourceError(f"the Pi camera has no such sensor mode; it has {known}")


def _frame(array: Image, stream: dict[str, Any]) -> VideoFrame:
    (width, height), stride = stream["size"], stream["stride"]
    layout = Layout(width, height, "yuv420p", Colour("bt709"))
    return split_planes(array, layout, (stride, height), (stride // 2, height // 2))
