"""A card that stands in for a stream's image, so that a player shows no frozen one."""

import cv2
import numpy as np

from upsight_common.media.frame import VideoFrame


def card(text: str, width: int, height: int) -> VideoFrame:
    image = np.full((height, width, 3), 24, np.uint8)
    font, size, weight = cv2.FONT_HERSHEY_SIMPLEX, width / 500, max(1, width // 300)
    (across, up), _ = cv2.getTextSize(text, font, size, weight)
    corner = (width - across) // 2, (height + up) // 2
    cv2.putText(image, text, corner, font, size, (170, 170, 170), weight, cv2.LINE_AA)
    return VideoFrame.of(image)
