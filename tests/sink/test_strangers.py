"""What peers can cost a sink that has the usual 1,024 descriptors, while a camera and a viewer carry on."""

import errno
import random
import socket
import ssl
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import pytest
import trustme
import zmq

import upsight
from harness.http_sink import HttpSink, basic
from harness.network import PATIENCE, Network, receive_until, wait_until
from harness.peer import RawPeer
from upsight.demo.network import free_addresses
from upsight_common.limits import MAX_HELD_BYTES
from upsight_common.transport import wire
from upsight_common.transport.keys import ClientKey, Keyring
from upsight_common.transport.probe import probe
from upsight_sink.ingest.pending import Pending, raise_descriptor_limit
from upsight_sink.ingest.zmtp import PartMeter
from upsight_sink.outputs.http.connections import MOST_CONNECTIONS

MIB = 1 << 20
PASSWORD = "long enough"
CAPPED = (
    "-c",
    "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024));"
    "from upsight.__main__ import main; main()",
)


def greeting(mechanism):
    return (b"\xff" + bytes(8) + b"\x7f\3\1" + mechanism).ljust(64, b"\0")


def shake_hands(line, kind):
    ready = b"\5READY\x0bSocket-Type" + len(kind).to_bytes(4, "big") + kind
    line.sendall(greeting(b"NULL") + bytes([4, len(ready)]) + ready)
    wait_until(lambda: b"READY" in line.recv(999, socket.MSG_PEEK))
    return line


class Target:
    def __init__(self, network, is_keyed):
        self.network, self.ring, folder = network, Keyring(network.folder / "keys"), network.folder
        self.node_key = self.viewer_key = self.trust = None
        (plain,) = free_addresses(1)
        flags = ["--plain", plain]
        if is_keyed:
            self.node_key, self.viewer_key = self.key("door"), self.key("laptop", "viewer")
            authority, self.trust = trustme.CA(), ssl.create_default_context()
            authority.configure_trust(self.trust)
            authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "pem")
            (folder / "password").write_text(PASSWORD)
            flags = ["--require-keys", "--keys", self.ring.folder, "--password-file", folder / "password"]
            flags += ["--tls-certificate", folder / "pem"]
        self.site = HttpSink(network, *flags, tls=self.trust, program=CAPPED)
        self.ports = {"nodes": network.listen, "viewers": network.publish, "plain": plain}
        self.ports["http"] = self.site.place
        self._process = Path("/proc", str(self.site.sink.popen.pid))
        network.camera(key=self.node_key)
        self._frames = network.subscriber("door", key=self.viewer_key)
        self.check()

    def key(self, name, role="node"):
        path = self.network.folder / f"{name}.key"
        self.ring.add(name, role, (), self.network.listen if role == "node" else self.network.publish, path)
        return path

    def connect(self, port):
        number = int(self.ports[port].rpartition(":")[2])
        return socket.create_connection(("127.0.0.1", number), PATIENCE)

    def check(self):
        """Frames flow, and newcomers that have the right get in."""
        now = time.time()
        receive_until(self._frames, lambda frame: frame.captured_at > now)
        probe(self.network.listen, self.node_key, "door", timeout=PATIENCE)
        probe(self.network.publish, self.viewer_key, role="viewer", timeout=PATIENCE)
        assert self.site.get("/healthz").status == self.site.get("/metrics", basic(PASSWORD)).status == 200
        assert not any(word in self.site.sink.log for word in ("door is offline", "Traceback"))

    def watch_memory(self):
        """The result tells how far the resident memory has been above what it is now."""

        def peak():
            return 1024 * int((self._process / "status").read_text().split("VmHWM:")[1].split()[0])

        (self._process / "clear_refs").write_text("5")
        before = peak()
        return lambda: peak() - before

    @property
    def descriptors(self):
        return len(list((self._process / "fd").iterdir()))


def target(folders, is_keyed):
    raise_descriptor_limit()
    with closing(Network(folders.mktemp("target"))) as network:
        yield Target(network, is_keyed)


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    yield from target(tmp_path_factory, True)


@pytest.fixture(scope="module")
def keyless(tmp_path_factory):
    yield from target(tmp_path_factory, False)


@pytest.fixture
def keep():
    with ExitStack() as stack:
        yield lambda resource: stack.enter_context(closing(resource))


def is_hung_up_on(line, *messages):
    """Well before any deadline for a handshake."""
    line.settimeout(3)
    with suppress(ConnectionError, ssl.SSLError):
        for message in messages:
            line.sendall(message)
        while line.recv(MIB):
            pass
    return True


def holder(key, role="node"):
    """It has a session, and reports when its connection is closed."""
    key = ClientKey.read(key)
    curve = {"curve_serverkey": key.sink, "curve_publickey": key.public, "curve_secretkey": key.secret}
    peer = RawPeer(key.address, reconnect_ivl=-1, **{name: text.encode() for name, text in curve.items()})
    peer.hang_ups = peer.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
    peer.send(wire.Hello(role=role, streams=key.streams, run="a"))
    assert isinstance(peer.receive(), wire.Welcome)
    return peer


@pytest.mark.parametrize(
    ("kind", "ports"), [("keyed", ("nodes", "viewers", "http")), ("keyless", ("plain", "http"))]
)
def test_a_flood_of_connections_locks_nobody_out(request, keep, kind, ports):
    sink = request.getfixturevalue(kind)
    growth = sink.watch_memory()
    for port in ports:
        for number in range(1100):
            line = keep(sink.connect(port))
            if number % 8 == 0:
                line.send(b"\x16" if port == "http" else b"\xff")
    sink.check()
    assert sink.descriptors < 512
    assert growth() < 64 * MIB


@pytest.mark.parametrize("port", ["nodes", "viewers"])
@pytest.mark.parametrize(
    "opening",
    [
        greeting(b"CURVE") + b"\6" + (128 * MIB).to_bytes(8, "big"),
        greeting(b"NULL") + b"\1\0" * 5000,
        b"\xff" + (128 * MIB).to_bytes(8, "big") + bytes(2),
        greeting(b"")[:10] + b"\1\5\2" + (128 * MIB).to_bytes(8, "big"),
    ],
    ids=["a large handshake", "many parts", "ZMTP 1", "ZMTP 2"],
)
def test_a_stranger_is_hung_up_on_for_what_it_announces(keyed, keep, port, opening):
    growth = keyed.watch_memory()
    assert all(is_hung_up_on(keep(keyed.connect(port)), opening) for _ in range(12))
    assert growth() < 8 * MIB


def test_a_stranger_cannot_fill_the_http_parser(keyed, keep):
    line = keep(keyed.trust.wrap_socket(keyed.connect("http"), server_hostname="127.0.0.1"))
    assert is_hung_up_on(line, b"GET / HTTP/1.1\r\n", *(b"X%d: %s\r\n" % (n, b"x" * 8000) for n in range(6)))
    keyed.check()


def test_connections_that_were_let_in_and_lie_idle_make_room(keyless, keep):
    lines = [keep(keyless.site.connect()) for _ in range(MOST_CONNECTIONS + 1)]
    for line in lines:
        line.request("GET", "/static/icon.svg")
        assert line.getresponse().read().startswith(b"<svg")
    assert is_hung_up_on(lines[0].sock)
    keyless.check()


def test_a_revoked_key_is_told_and_its_connection_closed(keyed, keep):
    peer = keep(holder(keyed.key("former")))
    keyed.ring.revoke("former")
    assert peer.hang_ups.poll(3000)
    keyed.site.sink.wait_for("key former was revoked")


@pytest.mark.parametrize(
    ("role", "parts", "size", "most"),
    [("node", 48, 32 * MIB, MAX_HELD_BYTES), ("node", 20_000, 0, 0), ("viewer", 1, MIB, 0)],
)
def test_a_key_holder_is_hung_up_on_at_the_limit(keyed, keep, role, parts, size, most):
    peer, growth = keep(holder(keyed.key(f"{role}{parts}", role), role)), keyed.watch_memory()
    with suppress(zmq.ZMQError):
        peer.socket.send_multipart([bytes(size)] * parts, copy=False)
    assert peer.hang_ups.poll(1000 * PATIENCE)
    assert growth() < most + 48 * MIB
    keyed.check()


def test_connections_share_one_limit_and_the_largest_goes(keyless, keep):
    def announce(size):
        line = keep(shake_hands(keyless.connect("nodes"), b"DEALER"))
        line.sendall(b"\2" + size.to_bytes(8, "big"))
        return line

    largest, _, _ = map(announce, (120 * MIB, 100 * MIB, 100 * MIB))
    assert is_hung_up_on(largest)
    keyless.check()
    assert keyless.site.sink.log.count("were on their way") == 1


def test_messages_that_come_faster_than_they_are_read_do_not_pile_up(keyless, keep):
    peer, growth = keep(RawPeer(keyless.network.listen, sndhwm=4)), keyless.watch_memory()
    for _ in range(48):
        peer.socket.send(bytes(4 * MIB), copy=False)
    keyless.check()
    assert growth() < 64 * MIB


def test_a_plain_subscriber_cannot_subscribe_without_end(keyless, keep):
    line = keep(shake_hands(keyless.connect("plain"), b"SUB"))
    assert is_hung_up_on(line, *(b"\0\xc9\1%200d" % number for number in range(200)))
    keyless.site.sink.wait_for("over 32,768 bytes")


def test_a_viewer_that_acknowledges_what_it_never_reads_is_hung_up_on(keyless, keep):
    liar = keep(RawPeer(keyless.network.publish, rcvhwm=1))
    liar.send(wire.Hello(role="viewer", streams=("large",), raw=True))
    camera = keep(upsight.Publisher(keyless.network.listen, "large", codec="raw"))
    image, growth = np.zeros((4096, 4096), np.uint8), keyless.watch_memory()

    def is_cut_off():
        camera.send(None, image, copy=False)
        liar.send(wire.BEAT, received=1000)
        return keyless.site.metric("upsight_subscribers") == 1 and growth() > MAX_HELD_BYTES / 2

    wait_until(is_cut_off)
    assert growth() < 2 * MAX_HELD_BYTES


def test_a_sink_that_runs_out_of_descriptors_keeps_its_streams(keyless):
    with ExitStack() as stack, zmq.Context() as context:
        context.linger = 0
        for number in range(400):
            role = "node" if number % 2 else "viewer"
            client = stack.enter_context(context.socket(zmq.DEALER))
            client.connect(keyless.ports[f"{role}s"])
            hello = wire.Hello(role=role, streams=(f"s{number}",), run="a")
            client.send_multipart(wire.pack(hello, wire.Stamp(clock=0, time=0)))
            if not client.poll(500) and "raise `ulimit -n`" in keyless.site.sink.log:
                break
        keyless.site.sink.wait_for("Too many open files; raise `ulimit -n`")
    keyless.check()


def test_keys_stay_granted_while_there_is_no_descriptor_to_read_them_with(keyed, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(errno.EMFILE, "Too many open files")

    before = keyed.ring.grants()
    keyed.key("later")
    for step in "iterdir", "open":
        with monkeypatch.context() as patch:
            patch.setattr(Path, step, fail)
            assert keyed.ring.grants() == before
    assert len(keyed.ring.grants()) == len(before) + 1


def test_ipc_and_the_private_addresses_of_other_systems(network, tmp_path):
    elsewhere = (
        "from types import SimpleNamespace; from upsight_sink.ingest import listener;"
        "listener.sys = SimpleNamespace(platform='darwin'); from upsight.__main__ import main; main()"
    )
    network.listen = f"ipc://{tmp_path}/nodes"
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(f"{tmp_path}/nodes")
    network.sink("--http", "off", program=("-c", elsewhere))
    network.camera()
    assert network.subscriber().receive(PATIENCE).stream == "door"


def test_the_largest_group_makes_room_and_the_rest_expire():
    evicted = []
    pending = Pending(3, evicted.append)
    for member in "a1", "b1", "b2", "b3", "c1":
        pending.add(member, member[0])
    assert evicted == ["b1", "b2"]
    pending.discard("a1")
    pending.expire(time.monotonic() + 11)
    assert evicted[2:] == ["b3", "c1"]


@pytest.mark.parametrize("seed", range(20))
def test_the_meter_adds_up_parts_however_they_are_cut(seed):
    chance, meter = random.Random(seed), PartMeter()
    parts = [
        b"\3" + size.to_bytes(8, "big") + b"\xff" * size if size > 9 else bytes([1, size]) + b"\2" * size
        for size in chance.choices([0, 1, 9, 10, 300], k=30)
    ]
    stream = memoryview(greeting(b"NULL") + b"".join(parts))
    while stream:
        cut = chance.choice([1, 2, 7, 64, 500])
        meter.feed(stream[:cut])
        stream = stream[cut:]
    assert (meter.parts, meter.announced, meter.remaining) == (30, sum(map(len, parts)), 0)
