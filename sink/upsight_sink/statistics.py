"""What the sink knows and counts about each stream."""

import math
from collections import Counter
from dataclasses import dataclass, field

from upsight_common.frames import Reason, Treatment


@dataclass(eq=False)
class Stream:
    """The loop's thread writes these; any thread may read them. Counts run from the sink's start."""

    name: str
    online: bool = False
    received: int = 0
    received_bytes: int = 0
    published: int = 0
    dropped: Counter[Reason] = field(default_factory=Counter)
    """At the node, on the way and in the sink. `slow_downlink` counts once for each subscriber."""
    treatment: Treatment | None = None
    clock_offset: float = 0.0
    """The node's Unix time minus the sink's."""
    round_trip: float | None = None
    last_arrival: float = -math.inf
    """By `time.monotonic`."""
    explain_until: float = -math.inf
    """The one field that the HTTP thread writes: it keeps this ahead while a client wants `reference_use`."""


@dataclass(eq=False)
class Statistics:
    """Every count that the sink keeps."""

    streams: dict[str, Stream] = field(default_factory=dict)
    """From another thread, copy it before iterating."""
    subscribers: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    """Handshakes and messages that were turned away, by cause: `key`, `refused` or `malformed`."""
