"""Keys, on loopback ports that are told to require them."""

import subprocess
import sys

import pytest

import upsight
from harness.frames import still
from harness.images import noise_image
from harness.network import PATIENCE, wait_until
from harness.peer import RawPeer
from upsight_common.frames import CodedFrame
from upsight_common.transport import wire
from upsight_common.transport.address import Address
from upsight_common.transport.keys import ClientKey, Keyring
from upsight_common.transport.probe import probe
from upsight_sink.daemon import Sink
from upsight_sink.settings import SinkSettings


class Locksmith:
    def __init__(self, network, folder="keys"):
        self._network, self.ring = network, Keyring(network.folder / folder)

    def add(self, name, role="node", streams=()):
        path = self._network.folder / f"{self.ring.folder.name}-{name}.key"
        address = self._network.listen if role == "node" else self._network.publish
        self.ring.add(name, role, streams, address, path)
        return path

    def sink(self):
        return self._network.sink("--require-keys", "--keys", self.ring.folder)


@pytest.fixture
def keys(network):
    return Locksmith(network)


def stranger_with(network, path, address):
    key = ClientKey.read(path)
    curve = {"curve_serverkey": key.sink, "curve_publickey": key.public, "curve_secretkey": key.secret}
    return network.keep(RawPeer(address, **{name: value.encode() for name, value in curve.items()}))


def test_keys_are_added_listed_and_revoked_while_the_sink_runs(network, keys):
    def command(*arguments):
        line = [sys.executable, "-m", "upsight", "keys", *arguments, "--keys", keys.ring.folder]
        return subprocess.run(line, cwd=network.folder, capture_output=True, text=True, check=True).stdout

    command("add", "laptop", "--viewer", "--address", network.publish)
    sink = keys.sink()
    command("add", "door", "--address", network.listen)
    door, laptop = network.folder / "door.key", network.folder / "laptop.key"
    for secret in door, laptop, keys.ring.folder / "sink.key":
        assert secret.stat().st_mode & 0o777 == 0o600
    assert command("list").split() == ["door", "node", "door", "laptop", "viewer", "all", "streams"]

    node = network.command("node", "--key", door, "--source", "simulated:noisy")
    frames = network.keep(upsight.Subscriber(key=laptop))
    assert frames.receive(PATIENCE).stream == "door"
    report = probe(key=door, stream="door", timeout=PATIENCE)
    assert report.encrypted
    assert abs(report.clock_offset) <= report.round_trip + 1
    assert "offline" not in sink.log
    assert "no session" not in sink.log

    command("revoke", "door")
    node.wait_for("key door was revoked").wait_for("does not accept key door")
    wait_until(lambda: not frames.online)
    keys.ring.revoke("laptop")
    wait_until(lambda: "revoked" in (frames.problem or ""))
    sink.wait_for("unknown or revoked")
    stored = "".join(path.read_text() for path in keys.ring.folder.rglob("*.*"))
    assert ClientKey.read(door).secret not in sink.log + node.log + stored + repr(ClientKey.read(door))


def test_a_wrong_or_missing_key_is_named_at_both_ends(network, keys):
    keys.add("door")
    sink = keys.sink()
    with pytest.raises(upsight.UpsightError, match="needs a key, make one on it: upsight keys add"):
        probe(network.listen, timeout=PATIENCE)
    sink.wait_for("a client failed the handshake at the nodes' port: it has no key")
    with pytest.raises(upsight.UpsightError, match="made for another sink"):
        probe(key=Locksmith(network, "other").add("tv", "viewer"), role="viewer", timeout=PATIENCE)
    sink.wait_for("a client failed the handshake at the viewers' port")


def test_a_client_that_is_refused_again_and_again_keeps_no_sockets(network):
    network.sink()
    script = """
import os, sys, time, upsight
with upsight.Publisher(sys.argv[1], "door") as camera:
    while "refuses" not in camera.problem:
        time.sleep(0.02)
    before = len(os.listdir("/dev/fd"))
    for _ in range(200):
        assert "in use" not in camera.problem
        time.sleep(0.02)
    print("grew by", len(os.listdir("/dev/fd")) - before)
"""
    client = network.script(script, network.publish).wait_for("grew by")
    assert int(client.log.split()[-1]) < 12


def test_a_key_is_good_for_its_own_role_and_streams_alone(network, keys):
    door, gate = keys.add("door"), keys.add("gate", streams=("gate-low", "gate-high"))
    guest = keys.add("guest", "viewer", ("gate-low",))
    sink = keys.sink()
    with pytest.raises(upsight.UpsightError, match="not for stream door, only for gate-low, gate-high"):
        probe(key=gate, stream="door", timeout=PATIENCE)
    with pytest.raises(upsight.UpsightError, match="not for stream door"):
        probe(key=guest, stream="door", role="viewer", timeout=PATIENCE)
    with pytest.raises(upsight.InputError, match="is a viewer's"):
        network.publisher(key=guest)

    # Clients that skip their own checks get no further.
    stranger_with(network, guest, network.listen)
    sink.wait_for("guest is a viewer's key")
    stranger_with(network, door, network.publish)
    sink.wait_for("door is a node's key")
    liar = stranger_with(network, gate, network.listen)
    liar.send(wire.Hello(role="node", streams=("gate-high",), run="a"))
    assert isinstance(liar.receive(), wire.Welcome)
    liar.send(CodedFrame("door", "a", 0, 0.0, 0.0, {"low": still(noise_image())}))
    sink.wait_for("names another stream")

    network.camera("door", key=door)
    network.camera("gate-low", key=gate)
    sink.wait_for("door is online")
    everything = network.subscriber(key=guest)
    assert {everything.receive(PATIENCE).stream for _ in range(10)} == everything.online == {"gate-low"}


@pytest.mark.parametrize("text", ["tcp://*:5551", "0.0.0.0:1", "tcp://[::]:1", "tcp://127.0.0.1.example:1"])
def test_an_address_beyond_loopback_needs_keys(tmp_path, text):
    """Building a sink opens no port."""
    assert not Address.parse(text).is_local
    with pytest.raises(upsight.InputError, match="upsight keys add NAME --viewer --keys"):
        Sink(SinkSettings(publish=text, keys=tmp_path))


def test_a_client_refuses_a_distant_address_before_dialling(monkeypatch):
    monkeypatch.setattr(
        "upsight_common.transport.dialer.Dialer.start", lambda self: pytest.fail("it dialled")
    )
    with pytest.raises(upsight.InputError, match="upsight keys add door`"):
        upsight.Publisher("tcp://sink.invalid:5551", "door")
    with pytest.raises(upsight.InputError, match="--viewer"):
        upsight.Subscriber("tcp://sink.invalid:5552", "door")


@pytest.mark.parametrize("text", ["localhost:1", "tcp://127.9.9.9:1", "tcp://[::1]:1", "ipc:///run/upsight"])
def test_local_addresses(text):
    assert Address.parse(text).is_local


@pytest.mark.parametrize(
    "text", ["", "5551", "udp://127.0.0.1:1", "127.0.0.1:1;sink.invalid:1", "a:0", "a:65536"]
)
def test_what_is_no_address(text):
    with pytest.raises(upsight.InputError, match="tcp://HOST:PORT"):
        Address.parse(text)


def test_the_keyring_overwrites_nothing_and_a_damaged_record_grants_nothing(network, keys):
    path = keys.add("door")
    with pytest.raises(upsight.InputError, match="revoke door"):
        keys.add("door")
    with pytest.raises(upsight.InputError, match="exists"):
        keys.ring.add("gate", "node", (), network.listen, path)
    with pytest.raises(upsight.InputError, match="nobody can connect"):
        keys.ring.add("gate", "node", (), "tcp://*:5551", network.folder / "gate.key")
    with pytest.raises(upsight.InputError, match="cannot be a name"):
        keys.ring.revoke("../sink")
    assert [grant.name for grant in keys.ring.grants().values()] == ["door"]
    (keys.ring.folder / "granted" / "door.toml").write_text("name =")
    assert keys.ring.grants() == {}
