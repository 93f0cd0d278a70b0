"""Which keys get in: ZeroMQ's authentication requests (ZAP), answered from the keyring."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import zmq
from zmq.utils import z85

from upsight_common.errors import InputError
from upsight_common.logs import RateLimitedLog
from upsight_common.transport.address import Address
from upsight_common.transport.keys import Keyring, SinkKey, add_command
from upsight_common.transport.wire import Party
from upsight_sink.loop import Loop
from upsight_sink.settings import SinkSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Handshake:
    role: Party
    needs_key: bool
    origin: str
    succeeded: Callable[[str], None]
    """It gets the public key, which is empty where none is needed."""


class Authenticator:
    def __init__(self, loop: Loop, settings: SinkSettings, rejected: Counter[str]) -> None:
        self._settings = settings
        self.keyring, self.rejected = Keyring(settings.keys), rejected
        self._warnings = RateLimitedLog(log)
        self._requests = loop.socket(zmq.REP)
        self._requests.bind("inproc://zeromq.zap.01")
        loop.watch(self._requests, self._answer)
        self._expected = dict[bytes, Handshake]()

    def key_for(self, address: Address, role: Party) -> SinkKey | None:
        """The sink's key if `address` needs one. There is no way to open a distant address without."""
        if address.is_local and not self._settings.require_keys:
            return None
        if key := self.keyring.own_key():
            return key
        distant = f"{address} is not a loopback address, so it needs keys"
        why = "keys are required" if address.is_local else distant
        command = add_command("NAME", role) + (
            f" --keys {self._settings.keys}" if self._settings.keys else ""
        )
        raise InputError(f"{why}, but {self.keyring.folder} has none. Make one: {command}")

    def expect(self, domain: bytes, handshake: Handshake) -> None:
        """A ZAP domain of its own is what ties a request to its connection."""
        self._expected[domain] = handshake

    def conclude(self, domain: bytes) -> None:
        """Its connection has closed."""
        if (unfinished := self._expected.pop(domain, None)) is None:
            return
        role = unfinished.role
        if unfinished.needs_key:
            cause = "it has no key, or one that was made for another sink"
            cure = f"Make it one: {add_command('NAME', role)}"
        else:
            cause, cure = "it may have brought a key to a port that takes none", "Leave the key out"
        self._reject(f"a client failed the handshake at the {role}s' port: {cause}. {cure}")

    def _answer(self) -> None:
        version, request, domain, _, _, _, *credentials = self._requests.recv_multipart()
        public = z85.encode(b"".join(credentials)).decode()
        handshake, status = self._expected.pop(domain, None), b"400"
        if handshake and (not handshake.needs_key or self._accepts(public, handshake)):
            handshake.succeeded(public)
            status = b"200"
        self._requests.send_multipart([version, request, status, b"", b"", b""])

    def _accepts(self, public: str, handshake: Handshake) -> bool:
        grant, role = self.keyring.grants().get(public), handshake.role
        if grant and grant.role == role:
            return True
        what = f"{grant.name} is a {grant.role}'s key" if grant else "its key is unknown or revoked"
        self._reject(f"refused a client at {handshake.origin} on the {role}s' port: {what}")
        return False

    def _reject(self, message: str) -> None:
        self.rejected["key"] += 1
        self._warnings.warn(message, message)
