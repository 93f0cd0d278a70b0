"""Real-time super-resolution for networks of cheap cameras."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from upsight_common.calibration import read_rig as read_rig
    from upsight_common.client.publisher import Publisher as Publisher
    from upsight_common.client.subscriber import Subscriber as Subscriber
    from upsight_common.errors import InputError as InputError
    from upsight_common.errors import UpsightError as UpsightError
    from upsight_common.frames import Frame as Frame
    from upsight_common.geometry.depth import Depth as Depth
    from upsight_sink.sr.enhancer import Enhancer as Enhancer
    from upsight_sink.sr.reference import Reference as Reference

__version__ = "0.1.0"

# Each name is imported when it is first used, so that a node never loads the sink's libraries.
_HOMES = {
    "Depth": "upsight_common.geometry.depth",
    "Enhancer": "upsight_sink.sr.enhancer",
    "Frame": "upsight_common.frames",
    "InputError": "upsight_common.errors",
    "Publisher": "upsight_common.client.publisher",
    "Reference": "upsight_sink.sr.reference",
    "Subscriber": "upsight_common.client.subscriber",
    "UpsightError": "upsight_common.errors",
    "read_rig": "upsight_common.calibration",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'upsight' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
