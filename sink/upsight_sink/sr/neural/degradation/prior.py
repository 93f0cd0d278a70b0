"""Where an image cannot tell its camera from its scene, the estimate leans towards the usual camera."""

import numpy as np

from upsight_sink.sr.arrays import Array
from upsight_sink.sr.noise import Noise

# Responses, as `sharpening.coordinates_of` gives them: a scaler alone, and a lens behind demosaicing.
_SCALER, _LENS = np.array([-0.14, 0.05, 0.007]), np.array([-0.4, 0.055, 0.008])
_SOFT, _MOST_SHARPENING = -0.35, 0.33


def likeliest(response: Array, noise: Noise) -> Array:
    # Most small frames are large ones that were shrunk, and all scalers are much alike.
    distance = np.hypot(*(response - _SCALER)[:2] * (1, 2))
    response = _SCALER + (response - _SCALER) * np.interp(distance, (0.06, 0.18), (0, 1))
    # Print and graphics look keener than any camera makes them.
    response = _SCALER + (response - _SCALER) * min(_MOST_SHARPENING / max(response[0] - _SCALER[0], 1e-3), 1)
    # Grain passes for texture, which misleads the votes. What smeared it has softened the scene too.
    grainy = np.interp(noise.grain, (0.2, 0.6), (0, 0.75)) * np.interp(noise.luma, (0.5, 1.5), (0, 1))
    response += (_LENS - response) * grainy * np.interp(noise.compression, (0.2, 0.4), (1, 0))
    # A clean frame that is very soft more often shows a soft scene than a soft lens, so most of that stays.
    response[0] += np.interp(noise.luma, (0.7, 2), (0.65, 0)) * max(_SOFT - response[0], 0)
    return np.asarray(response)


def confidence(uncertainty: tuple[float, ...]) -> float:
    """The share of the restoring that is kept. Real lenses that look very soft fit the model least."""
    return float(np.interp(uncertainty[0], (-0.28, -0.1), (0.6, 1))) if uncertainty else 1.0
