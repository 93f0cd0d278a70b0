"""The noise of an image, with no trained weights: the spectrum of its flattest blocks."""

import numpy as np
from scipy.fft import dctn

from upsight_common.images import Image

_BLOCK = 8
_FREQUENCY = np.add.outer(np.arange(_BLOCK), np.arange(_BLOCK))


def noise_level(luma: Image) -> float:
    """The standard deviation of white noise that would do as much harm, in grey levels.

    Blocks are chosen by their lowest frequencies and measured in the others, so that choosing the
    flattest does not also choose the least noisy (Ponomarenko et al. 2007).
    """
    rows, columns = (size // _BLOCK for size in luma.shape)
    blocks = luma[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK).swapaxes(1, 2)
    blocks = blocks.reshape(-1, _BLOCK, _BLOCK)[:: rows * columns // 8000 + 1]
    # Clipping hides the noise.
    blocks = blocks[(blocks.min((1, 2)) > 0) & (blocks.max((1, 2)) < 254.5)]
    if not len(blocks):
        return 0.0
    power = dctn(blocks, axes=(1, 2), norm="ortho") ** 2
    coarse = power[:, (_FREQUENCY > 0) & (_FREQUENCY <= 3)].sum(1)
    flattest = power[np.argsort(coarse)[: len(blocks) // 10 + 1]]
    middle, fine = (float(flattest[:, band].mean()) for band in (abs(_FREQUENCY - 5) <= 1, _FREQUENCY >= 8))
    # JPEG and a camera's own processing remove the finest noise and leave the rest.
    return float(np.sqrt(fine if fine > 0.6 * middle else 0.8 * middle))
