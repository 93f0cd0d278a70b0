"""Rigs from the calibration files that people have, and from images of a board."""

from upsight_common.calibration.reading import read_rig

__all__ = ["read_rig"]
