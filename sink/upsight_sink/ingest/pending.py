"""What every port does about peers that have proved nothing yet: it keeps few of them, and not for long."""

import resource
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, TypeVar

Member = TypeVar("Member")

STRANGER_BYTES = 32 << 10
"""All that a peer may send before it has shown a key or the password."""
PENDING_SECONDS = 10.0
MOST_PENDING = 256
DESCRIPTORS = 8192
"""Enough for every port to be at its limit, with as many again for files."""


def raise_descriptor_limit() -> int:
    """How many of `DESCRIPTORS` there are. Systems start a program with fewer than it may ask for."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, DESCRIPTORS)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted


def most_pending() -> int:
    """For one port. Under a low limit of descriptors, most of them must still be left for the cameras."""
    return max(4, MOST_PENDING * raise_descriptor_limit() // DESCRIPTORS)


class Pending(Generic[Member]):
    """A newcomer always gets in. The oldest of the largest group makes room, so a flood evicts its own."""

    def __init__(self, capacity: int, evict: Callable[[Member], object]) -> None:
        self._capacity, self._evict = capacity, evict
        self._groups: dict[Hashable, dict[Member, float]] = {}
        self._group_of: dict[Member, Hashable] = {}

    def __iter__(self) -> Iterator[Member]:
        return iter(self._group_of)

    def __len__(self) -> int:
        return len(self._group_of)

    def add(self, member: Member, group: Hashable, seconds: float = PENDING_SECONDS) -> None:
        """Or move it to `group`. It is evicted after `seconds`."""
        self.discard(member)
        if len(self) >= self._capacity:
            self.make_room()
        self._groups.setdefault(group, {})[member] = time.monotonic() + seconds
        self._group_of[member] = group

    def discard(self, member: Member) -> None:
        if member in self._group_of:
            group = self._group_of.pop(member)
            del self._groups[group][member]
            if not self._groups[group]:
                del self._groups[group]

    def make_room(self) -> None:
        if self._groups:
            self._remove(next(iter(max(self._groups.values(), key=len))))

    def expire(self, now: float) -> None:
        for member in [each for group in self._groups.values() for each, end in group.items() if now > end]:
            self._remove(member)

    def _remove(self, member: Member) -> None:
        self.discard(member)
        self._evict(member)
