"""The arrays that are not images, named for the reader. To the type checker they are all alike."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""Weights, taps, matrices and the like."""
Planes: TypeAlias = NDArray[Any]
"""A stack in the layout of `neural.planes`."""
Flow: TypeAlias = NDArray[Any]
"""Two planes, x and then y: for each pixel, the step to the same point in another image."""
