"""Which sink a client dials, and with which key."""

from dataclasses import dataclass
from pathlib import Path

from upsight_common.errors import InputError
from upsight_common.transport import wire
from upsight_common.transport.address import NODES_ADDRESS, SUBSCRIBERS_ADDRESS, Address
from upsight_common.transport.keys import ClientKey, add_command


@dataclass(frozen=True)
class Target:
    """A sink, and the key that opens it."""

    address: Address
    key: ClientKey | None

    @classmethod
    def find(cls, role: wire.Party, address: str | None, key: ClientKey | None, name: str) -> "Target":
        """With no `address`, take the key's, or else the default one on this machine."""
        command = add_command(name, role)
        if key and key.role != role:
            raise InputError(f"key {key.name} is a {key.role}'s. On the sink, make a {role}'s: {command}")
        default = key.address if key else NODES_ADDRESS if role == "node" else SUBSCRIBERS_ADDRESS
        place = Address.parse(address or default)
        if not (key or place.is_local):
            raise InputError(
                f"{place} is not a loopback address, so it needs a key. On the sink, run `{command}`; "
                f"copy {name}.key here and give it as the key"
            )
        return cls(place, key)


def read_key(path: str | Path | None) -> ClientKey | None:
    return None if path is None else ClientKey.read(Path(path))
