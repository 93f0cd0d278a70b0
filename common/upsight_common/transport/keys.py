"""CURVE keys: the file that a node or viewer carries, and the folder in which a sink keeps its side."""

import errno
import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import platformdirs
import zmq
from pydantic import Field

from upsight_common.errors import InputError
from upsight_common.files import naming, replacing
from upsight_common.frames import Name
from upsight_common.limits import check_name
from upsight_common.settings import Settings
from upsight_common.transport.address import Address
from upsight_common.transport.wire import Party

log = logging.getLogger(__name__)

Z85: TypeAlias = Annotated[str, Field(pattern=r"^[0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#-]{40}$")]

_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def add_command(name: str, role: Party) -> str:
    return f"upsight keys add {name}" + (" --viewer" if role == "viewer" else "")


def default_folder() -> Path:
    return platformdirs.user_config_path("upsight") / "keys"


class _KeyFile(Settings):
    def write(self, path: Path) -> None:
        """Whole or not at all, and readable by its owner alone from the first moment."""
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in dict(self).items())
        with replacing(path) as draft, naming(path):
            draft.touch(0o600)
            draft.write_text("".join(lines), encoding="utf-8")


class SinkKey(_KeyFile):
    public: Z85
    secret: Z85 = Field(repr=False)


class Grant(_KeyFile):
    """What the sink knows of a key. It never keeps the secret half."""

    name: Name
    role: Literal["node", "viewer"]
    streams: tuple[Name, ...]
    """What a node may publish, or a viewer see. A viewer with none sees all."""
    public: Z85

    def allows(self, stream: str) -> bool:
        return stream in self.streams or (self.role == "viewer" and not self.streams)


class ClientKey(Grant):
    address: str
    sink: Z85
    secret: Z85 = Field(repr=False)


class Keyring:
    """A sink's own key, and one small file for each key that it accepts."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or default_folder()
        self._own, self._granted = self.folder / "sink.key", self.folder / "granted"
        self._listing: set[tuple[str, int, int]] = set()
        self._grants: dict[str, Grant] = {}

    def own_key(self) -> SinkKey | None:
        with naming(self._own):
            return SinkKey.read(self._own) if self._own.exists() else None

    def add(self, name: str, role: Party, streams: tuple[str, ...], address: str, output: Path) -> ClientKey:
        """Accept a new key, and write it to `output`."""
        streams = tuple(map(check_name, streams or ((name,) if role == "node" else ())))
        record, endpoint = self._record(name), Address.parse(address).endpoint
        if endpoint.startswith(("tcp://0.0.0.0:", "tcp://[::]:")):
            raise InputError(
                f"nobody can connect to {address}: give this machine's name or IP address, "
                "as in --address tcp://192.168.1.10:5551"
            )
        with naming(self.folder):
            if record.exists():
                raise InputError(
                    f"there is a key named {name}. To replace it, first: upsight keys revoke {name}"
                )
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if os.path.lexists(output):
            raise InputError(f"{output} exists: remove it, or choose another file with --output")
        own = self.own_key()
        if own is None:
            public, secret = _new_pair()
            own = SinkKey(public=public, secret=secret)
            own.write(self._own)
        public, secret = _new_pair()
        grant = Grant(name=name, role=role, streams=streams, public=public)
        key = ClientKey(**dict(grant), address=endpoint, sink=own.public, secret=secret)
        key.write(output)
        grant.write(record)
        return key

    def revoke(self, name: str) -> None:
        record = self._record(name)
        with naming(self.folder):
            if not record.exists():
                raise InputError(f"there is no key named {name}; `upsight keys list` shows those there are")
            record.unlink()

    def grants(self) -> dict[str, Grant]:
        """By public key, as the folder has them now. What cannot be read grants nothing."""
        try:
            listing = self._list()
            if listing != self._listing:
                found = filter(None, (self._read(name) for name, *_ in sorted(listing)))
                self._listing, self._grants = listing, {grant.public: grant for grant in found}
        except OSError as error:
            # A process that is short of something has learnt nothing about its keys.
            if error.errno not in _SHORTAGES:
                self._listing, self._grants = set(), {}
        return self._grants

    def _list(self) -> set[tuple[str, int, int]]:
        listing = set()
        for path in self._granted.iterdir():
            if path.suffix == ".toml":
                with suppress(FileNotFoundError):
                    status = path.stat()
                    listing.add((path.name, status.st_ino, status.st_ctime_ns))
        return listing

    def _read(self, name: str) -> Grant | None:
        try:
            return Grant.read(self._granted / name)
        except InputError as error:
            if isinstance(cause := error.__cause__, OSError) and cause.errno in _SHORTAGES:
                raise cause from None
            log.warning("%s", error)
            return None

    def _record(self, name: str) -> Path:
        return self._granted / f"{check_name(name)}.toml"


def _new_pair() -> tuple[str, str]:
    public, secret = zmq.curve_keypair()
    return public.decode(), secret.decode()
