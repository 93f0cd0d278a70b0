"""The baseline that every gain is measured against."""

import cv2

from upsight_common.images import Image
from upsight_common.media.frame import VideoFrame
from upsight_sink.sr.formats import enlarged
from upsight_sink.sr.method import Method, Observation


def bicubic(low: Image, scale: int) -> Image:
    return cv2.resize(low, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)


class Bicubic(Method):
    def restore(self, observation: Observation) -> VideoFrame:
        low = observation.low
        if self.scale == 1:
            return low
        return enlarged(low, self.scale, [bicubic(plane, self.scale) for plane in low.planes])
