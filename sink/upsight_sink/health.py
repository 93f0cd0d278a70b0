"""What is wrong with a stream, in words for its node, its subscribers and the console."""

from collections import Counter
from collections.abc import Mapping

from upsight_common.frames import Reason
from upsight_sink.statistics import Stream

REVIEW_SECONDS = 3.0
LEAST_FRAMES = 4
"""A review waits for this many, so that a slow camera is not judged by one."""
MOST_DROPPED, MOST_UNPAIRED = 0.2, 0.5

_CAUSES: dict[Reason, str] = {
    "slow_node": "the node cannot keep up with its camera",
    "slow_uplink": "the link from the node is too slow",
    "late": "the link from the node stalls",
    "malformed": "its frames are damaged",
    "no_key_frame": "the node sends no key frame",
    "overload": "the sink is overloaded",
    "failed": "restoring fails; the sink's log says why",
    "deadline": "its Ray worker is too slow",
    "no_worker": "it has no Ray worker",
}
"""The other reasons are an outage that is over, or concern one subscriber."""


class Health:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.restart(0.0)

    def restart(self, now: float) -> None:
        self._lasting: str | None = None
        self._note(now)

    def problem(self, now: float, streams: Mapping[str, Stream]) -> str | None:
        stream = self._stream
        if now - self._reviewed >= REVIEW_SECONDS:
            dropped = Counter({why: stream.dropped[why] - self._dropped[why] for why in _CAUSES})
            published = stream.published - self._published
            if published + dropped.total() >= LEAST_FRAMES:
                unpaired = stream.unpaired - self._unpaired
                if stream.is_local:
                    dropped["overload"] += dropped.pop("slow_uplink", 0) + dropped.pop("late", 0)
                self._lasting = _dropping(dropped, published) or _unpaired(unpaired, published, streams)
                self._note(now)
        return stream.failure or self._lasting or stream.remark

    def _note(self, now: float) -> None:
        stream = self._stream
        self._reviewed, self._published = now, stream.published
        self._dropped, self._unpaired = stream.dropped.copy(), stream.unpaired.copy()


def _dropping(dropped: Counter[Reason], published: int) -> str | None:
    share = dropped.total() / (dropped.total() + published)
    if share <= MOST_DROPPED:
        return None
    return f"Dropping {5 * round(20 * share)}%: {_CAUSES[dropped.most_common(1)[0][0]]}"


def _unpaired(unpaired: Counter[str], published: int, streams: Mapping[str, Stream]) -> str | None:
    for name, count in unpaired.most_common(1):
        if count > MOST_UNPAIRED * published:
            if not (name in streams and streams[name].online):
                return f"Not paired: its reference {name} is offline"
            return (
                f"Not paired: {name} gives no reference from the same instant. Check that it is sent with "
                "view high, and raise pair_tolerance or pair_wait if its link or its camera is slower"
            )
    return None
