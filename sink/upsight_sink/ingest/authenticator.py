"""Which keys get in: ZeroMQ's authentication requests (ZAP), answered from the keyring."""

import logging
from collections import Counter
from collections.abc import Callable

import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from upsight_common.errors import InputError
from upsight_common.logs import RateLimitedLog
from upsight_common.transport.address import Address
from upsight_common.transport.keys import Keyring, SinkKey, add_command
from upsight_common.transport.wire import Party
from upsight_sink.loop import Loop
from upsight_sink.settings import SinkSettings

log = logging.getLogger(__name__)


class Authenticator:
    def __init__(self, loop: Loop, settings: SinkSettings, rejected: Counter[str]) -> None:
        self._loop, self._settings = loop, settings
        self.keyring, self.rejected = Keyring(settings.keys), rejected
        self._warnings = RateLimitedLog(log)
        self._requests = loop.socket(zmq.REP)
        self._requests.bind("inproc://zeromq.zap.01")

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

    def protect(self, socket: zmq.Socket[bytes], role: Party, key: SinkKey | None) -> Callable[[], None]:
        """Call it before `socket` is bound, and its result now and then, to report failed handshakes.

        They can wait for that, whereas every socket that the loop watches slows each of its turns.
        """
        failures = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
        if key:
            failures |= zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL  # A client without a key may hang up first.
            socket.curve_server, socket.curve_secretkey = True, key.secret.encode()
            socket.zap_domain = role.encode()
            self._loop.watch(self._requests, self._answer)
            cause = "it has no key, or one that was made for another sink"
            cure = f"Make it one: {add_command('NAME', role)}"
        else:
            cause, cure = "it may have brought a key to a port that takes none", "Leave the key out"
        events = socket.get_monitor_socket(failures)

        def report() -> None:
            while events.poll(0):
                recv_monitor_message(events)
                self._reject(f"a client failed the handshake at the {role}s' port: {cause}. {cure}")

        return report

    def _answer(self) -> None:
        version, request, domain, origin, _, _, *credentials = self._requests.recv_multipart()
        public, role = z85.encode(b"".join(credentials)), domain.decode()
        grant = self.keyring.grants().get(public.decode())
        accepted = grant is not None and grant.role == role
        if not accepted:
            what = f"{grant.name} is a {grant.role}'s key" if grant else "its key is unknown or revoked"
            self._reject(
                f"refused a client at {origin.decode(errors='replace')} on the {role}s' port: {what}"
            )
        self._requests.send_multipart([version, request, b"200" if accepted else b"400", b"", public, b""])

    def _reject(self, message: str) -> None:
        self.rejected["key"] += 1
        self._warnings.warn(message, message)
