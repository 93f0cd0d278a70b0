"""Asking a sink whether it would take a node or a viewer, without disturbing one that is running."""

import threading
from dataclasses import dataclass
from pathlib import Path

from upsight_common.errors import UpsightError
from upsight_common.limits import check_name
from upsight_common.transport import wire
from upsight_common.transport.dialer import Client, Dialer
from upsight_common.transport.session import Session
from upsight_common.transport.target import Target, read_key


@dataclass(frozen=True)
class Probe:
    address: str
    encrypted: bool
    round_trip: float
    clock_offset: float
    """The sink's Unix time minus this machine's, in seconds."""


def probe(
    address: str | None = None,
    key: str | Path | None = None,
    stream: str | None = None,
    role: wire.Party = "node",
    timeout: float = 3.0,
) -> Probe:
    """Raises an `UpsightError` that says what to mend if the sink does not answer, or refuses."""
    target = Target.find(role, address, read_key(key), stream or "NAME")
    caller = _Caller()
    hello = wire.Hello(role=role, streams=(check_name(stream),) if stream else (), probe=True)
    dialer = Dialer(target, hello, caller)
    dialer.start()
    caller.answered.wait(timeout)
    problem = dialer.problem
    dialer.close()
    if caller.session is None:
        raise UpsightError(problem)
    session = caller.session
    return Probe(str(target.address), target.key is not None, session.clock.round_trip, session.wall_offset)


class _Caller(Client):
    def __init__(self) -> None:
        self.answered = threading.Event()
        self.session: Session | None = None

    def connected(self, session: Session) -> None:
        self.session = session
        self.answered.set()

    def disconnected(self) -> None:
        self.answered.set()
