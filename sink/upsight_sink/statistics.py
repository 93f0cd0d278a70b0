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
    history: PacketHistory = field(default_factory=lambda: PacketHistory(256, 16 << 20))
    connected: bool = False
    """Whether it has a node, which may yet send nothing."""
    is_local: bool = False
    """Whether its camera is the site's own, and so has no link that could be slow."""
    online: bool = False
    failure: str | None = None
    """Why its frames are not being restored."""
    remark: str | None = None
    """Why they get less than was asked for, though nothing is lost."""
    problem: str | None = None
    """The worst of what is wrong, as everyone is told it."""
    received: int = 0
    received_bytes: int = 0
    published: int = 0
    unpaired: Counter[str] = field(default_factory=Counter)
    """The published frames that lacked a reference, by the reference's name."""
    dropped: Counter[Reason] = field(default_factory=Counter)
    """At the node, on the way and in the sink. `slow_downlink` counts once for each subscriber."""
    treatment: Treatment | None = None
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
    """The one field that the HTTP thread writes: it keeps this ahead while a client wants `reference_use`."""


@dataclass(eq=False)
class Statistics:
    """Every count that the sink keeps."""

    streams: dict[str, Stream] = field(default_factory=dict)
    """Those that have connected or are named in the settings. From another thread, copy it to iterate."""
    subscribers: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    """Handshakes and messages that were turned away, by cause: `key`, `refused` or `malformed`."""
