"""Points that an LR frame and a reference both show, by SIFT."""

import cv2
import numpy as np

from upsight_common.images import Image, grey_level, quantize

LONGEST_SIDE = 640


def working_zoom(low: Image) -> float:
    """The factor at which `low` is searched."""
    return min(1.0, LONGEST_SIDE / max(low.shape[:2]))


def match_keypoints(low: Image, scale: int, reference: Image) -> tuple[Image, Image]:
    """(count, 2) in output pixels, and the same points in the reference's pixels. Some pairs are false."""
    zoom = working_zoom(low)
    here, own = _keypoints(low, zoom)
    there, other = _keypoints(reference, min(zoom / scale, 2 * LONGEST_SIDE / max(reference.shape[:2])))
    nearest = cv2.BFMatcher().knnMatch(own, other, k=2) if min(len(here), len(there)) > 1 else ()
    pairs = [
        (best.queryIdx, best.trainIdx) for best, second in nearest if best.distance < 0.7 * second.distance
    ]
    first, second = np.array(pairs, int).reshape(-1, 2).T
    return (here[first] + 0.5) * scale - 0.5, there[second]


def _keypoints(image: Image, zoom: float) -> tuple[Image, Image]:
    """Their places in `image`, and their descriptors."""
    height, width = image.shape[:2]
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    small = quantize(cv2.resize(image, size, interpolation=cv2.INTER_AREA) / grey_level(image))
    points, descriptors = cv2.SIFT.create(1500, contrastThreshold=0.02).detectAndCompute(small, None)
    places = np.reshape([point.pt for point in points], (-1, 2))
    return (places + 0.5) * np.divide((width, height), size) - 0.5, descriptors
