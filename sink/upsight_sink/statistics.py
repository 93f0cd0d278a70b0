"""What the sink knows and counts about each stream."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from upsight_common.frames import Reason, Treatment
from upsight_common.media.frame import Layout
from upsight_common.media.history import PacketHistory
from upsight_common.media.packet import Codec


@dataclass(eq=False)
class Stream:
    """The loop's thread writes these; any thread may read them. Counts run from the sink's start."""

    name: str
    request_key: Callable[[], None]
    """Asks the node for a key frame. It is safe from any thread, and may be called for every frame."""
    history: PacketHistory = field(default_factory=lambda: PacketHistory(512, 16 << 20))
    connected: bool = False
    """Whether it has a node, which may yet send nothing."""
    is_local: bool = False
    """Whether its camera is the site's own, and so has no link that could be slow."""
    has_quick_keys: bool = False
    """Whether its node has said that it answers a request with a good key frame at once."""
    online: bool = False
    is_watched: bool = False
    """Whether any output wants its frames restored."""
    is_degraded: bool = False
    """Whether its quality has given way to overload."""
    failure: str | None = None
    """Why its frames are not being restored."""
    remark: str | None = None
    """Why they get less than was asked for, though nothing is lost."""
    problem: str | None = None
    """The worst of what is wrong, as everyone is told it."""
    received: int = 0
    received_bytes: int = 0
    published: int = 0
    """The frames that were offered to the outputs. Those that none wanted were not restored."""
    degraded: int = 0
    unpaired: Counter[str] = field(default_factory=Counter)
    """The published frames that lacked a reference, by the reference's name."""
    dropped: Counter[Reason] = field(default_factory=Counter)
    """At the node, on the way and in the sink. `slow_downlink` counts once for each subscriber."""
    dropped_at_start: int = 0
    """Of `node_offline`, the frames that a node captured before it first reached this sink."""
    treatment: Treatment | None = None
    """The last frame's, if that was restored."""
    method: str | None = None
    scale: int | None = None
    """These two as the last frame had them, or would have had."""
    sent: tuple[Codec, Layout] | None = None
    """How the node's last frame came."""
    clock_offset: float = 0.0
    """The node's Unix time minus the sink's."""
    round_trip: float | None = None
    last_arrival: float = -math.inf
    """By `time.monotonic`."""
    is_depth_wanted: bool = False
    """By any subscriber."""
    explain_until: float = -math.inf
    """The HTTP thread writes this and the next: it keeps this ahead while a client wants `reference_use`."""
    images_until: float = -math.inf
    """And this while a client wants any image."""


@dataclass(eq=False)
class Statistics:
    """Every count that the sink keeps."""

    streams: dict[str, Stream] = field(default_factory=dict)
    """Those that have connected or are named in the settings. From another thread, copy it to iterate."""
    subscribers: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    """Handshakes and messages that were turned away, by cause: `key`, `refused` or `malformed`."""
