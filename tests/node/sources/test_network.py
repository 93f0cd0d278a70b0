import hashlib
import json
import re
import select
import signal
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
import trustme

from harness.network import wait_until
from tests.ip_cameras import rtsp_camera
from upsight_common.errors import InputError
from upsight_common.logs import redact
from upsight_common.media.frame import VideoFrame
from upsight_common.media.packet import Packet
from upsight_common.media.reader import read_jpegs
from upsight_common.media.video import VideoDecoder
from upsight_node.doctor import check_source
from upsight_node.settings import NodeSettings
from upsight_node.sources import SourceOptions, open_source
from upsight_node.sources.clock import StreamClock
from upsight_node.sources.mjpeg import split_jpegs

EVERY_CODEC = frozenset({"h264", "h265", "jpeg"})


def read_until(source, channel):
    while (capture := source.read(timeout=60)).image.mean(axis=(0, 1)).argmax() != channel:
        pass
    return capture


def test_an_rtsp_camera_that_is_killed_and_restarted_comes_back():
    with rtsp_camera("red") as port:
        started = time.time()
        source = open_source(f"rtsp://admin:hunter2@127.0.0.1:{port}/door")
        times = [read_until(source, channel=2).captured_at for _ in range(5)]
    with source, rtsp_camera("blue", port):
        capture = read_until(source, channel=0)
    assert capture.image.shape == (120, 160, 3)
    assert started < min(times) <= max(times) < capture.captured_at <= time.time()
    assert source.reopened >= 1


@pytest.fixture(scope="module")
def port():
    with rtsp_camera("ball") as port:
        yield port


def camera(port, path="door", scheme="rtsp", login="admin:hunter2@", **options):
    return open_source(f"{scheme}://{login}127.0.0.1:{port}/{path}", SourceOptions(**options))


def problem_of(source):
    with source:
        wait_until(lambda: source.problem, "a problem")
    return source.problem


def frames_of(source, count):
    with source:
        return [source.read(60).frame for _ in range(count)]


@contextmanager
def serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.handle_error = lambda *_: None  # Clients hang up as they please.
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_port
        server.shutdown()


def relay(port, loses=lambda frame, nal_type: False):
    """A camera that leaves out some RTP packets, as one does whose link is full."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                stamps = {}
                while True:
                    ready = select.select([self.request, upstream], [], [])[0][0]
                    if ready is upstream and upstream.recv(1, socket.MSG_PEEK) == b"$":
                        head = upstream.recv(4, socket.MSG_WAITALL)
                        rtp = upstream.recv(int.from_bytes(head[2:], "big"), socket.MSG_WAITALL)
                        nal_type = rtp[13 if rtp[12] & 31 == 28 else 12] & 31
                        if head[1] or not loses(stamps.setdefault(rtp[4:8], len(stamps)), nal_type):
                            self.request.sendall(head + rtp)
                    elif data := ready.recv(4096):
                        (self.request if ready is upstream else upstream).sendall(data)
                    else:
                        return

    return Relay


@pytest.mark.parametrize("path", ["door", "bare"])
def test_an_rtsp_cameras_h264_passes_undecoded(port, path):
    packets = frames_of(camera(port, path, passthrough=EVERY_CODEC), 7)
    assert [packet.key for packet in packets] == [True, False, False, False, False, True, False]
    decoder = VideoDecoder()
    assert {decoder.decode(packet).layout.size for packet in packets[5:]} == {(160, 120)}


def test_an_rtsp_cameras_mjpeg_passes_and_its_b_frames_are_decoded(port):
    assert frames_of(camera(port, "mjpeg", passthrough=EVERY_CODEC), 2)[1].codec == "jpeg"
    frames = frames_of(camera(port, "reordered", passthrough=EVERY_CODEC), 4)
    assert {type(frame) for frame in frames} == {VideoFrame}


def test_nothing_passes_from_a_loss_to_the_next_key_frame(port):
    with serving(relay(port, lambda frame, _: frame == 7)) as lossy:
        packets = frames_of(source := camera(lossy, passthrough=EVERY_CODEC), 9)
    assert "".join("pK"[packet.key] for packet in packets) == "KppppKKpp"
    assert (source.dropped >= 3, source.reopened) == (True, 0)


def test_the_wait_for_a_key_frame_is_no_stall(port, monkeypatch):
    monkeypatch.setattr("upsight_node.sources.network.STALL_SECONDS", 1)
    with serving(relay(port, lambda frame, nal_type: frame < 30 and nal_type == 5)) as late:
        (frame,) = frames_of(source := camera(late), 1)
    assert frame.planes[0].max() > 200
    assert source.dropped >= 20


class Sha256Camera(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            if line.startswith(b"CSeq"):
                challenge = b'WWW-Authenticate: Digest realm="a", nonce="b", algorithm=SHA-256\r\n'
                self.wfile.write(b"RTSP/1.0 401 Unauthorized\r\n" + line + challenge + b"\r\n")


def test_each_fault_of_an_rtsp_camera_gets_its_own_advice(port, caplog, capfd):
    assert "refuses the user or the password" in problem_of(camera(port, login="admin:s3cret@"))
    assert "asks for a user" in problem_of(camera(port, login=""))
    assert "no stream at this path" in problem_of(camera(port, "window"))
    with serving(Sha256Camera) as other:
        assert "SHA-256" in problem_of(camera(other))
    assert f"nothing listens on port {other}" in problem_of(camera(other))
    assert "s3cret" not in caplog.text + "".join(capfd.readouterr())


def test_the_doctor_measures_the_cameras_own_rate(port):
    finding = check_source(NodeSettings(source=f"rtsp://admin:hunter2@127.0.0.1:{port}/door"))
    assert float(re.search(r"160x120, (\S+) frames", finding.text)[1]) == pytest.approx(20, abs=2)


@pytest.mark.parametrize("password", ["x@127.0.0.1#word", "1/word", "1?word"])
def test_a_password_that_would_be_taken_for_the_host_is_refused(password):
    with pytest.raises(InputError, match="%2F") as error:
        open_source(f"rtsp://localhost:{password}@127.0.0.1:1/door")
    assert "word@" not in str(error.value)


def test_a_camera_that_is_away_leaves_only_our_own_lines_in_the_log(network):
    node = network.node("door", "rtsp://127.0.0.1:1/user=a@b", "--json-logs").wait_for("gives no video")
    assert node.stop(signal.SIGTERM) == 0
    assert all(json.loads(line)["message"] for line in node.log.splitlines())


def jpeg(width=64, *options):
    return cv2.imencode(".jpg", np.full((48, width, 3), (0, 200, 0), np.uint8), options)[1].tobytes()


class HttpCamera(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/digest" and not self.is_authorized():
            challenge = 'Digest realm="a", nonce="b", qop="auth", algorithm=SHA-256'
            self.wfile.write(f"HTTP/1.0 401 No\r\nWWW-Authenticate: {challenge}\r\n\r\n".encode())
            return
        if (
            self.path == "/basic"
            and self.headers["Authorization"] != f"Basic {b64encode(b'admin:hunter2').decode()}"
        ):
            self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="a"\r\n\r\n')
            return
        self.wfile.write(b"HTTP/1.0 200 OK\r\n")
        if self.path == "/snapshot":
            self.wfile.write(b"Content-Type: image/jpeg\r\n\r\n" + jpeg())
            return
        self.wfile.write(b"Content-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
        for number in range(6000):
            image = jpeg(
                64 if number < 3 else 80, cv2.IMWRITE_JPEG_PROGRESSIVE, int(self.path == "/progressive")
            )
            part = f"Content-Type: image/jpeg\r\nContent-Length: {len(image)}\r\n\r\n".encode() + image
            self.wfile.write(
                part + b"\r\n--frame\r\n" if self.path == "/esp32" else b"--frame\r\n" + part + b"\r\n"
            )
            time.sleep(0.01)

    def is_authorized(self):
        def sha(text):
            return hashlib.sha256(text.encode()).hexdigest()

        said = dict(re.findall(r'(\w+)="?([^",]+)', self.headers.get("Authorization", "")))
        return said and said["response"] == sha(
            f"{sha('admin:a:hunter2')}:b:{said['nc']}:{said['cnonce']}:auth:{sha('GET:/digest')}"
        )


@pytest.mark.parametrize("path", ["stream", "snapshot", "esp32", "basic", "digest"])
def test_an_http_camera_delivers_image_after_image(path):
    with serving(HttpCamera) as port, camera(port, path, "http") as source:
        captures = [read_until(source, channel=1) for _ in range(2)]
    assert captures[0].captured_at < captures[1].captured_at <= time.time()
    assert source.reopened == 0


@pytest.mark.parametrize(("path", "kind"), [("stream", Packet), ("progressive", VideoFrame)])
def test_mjpeg_passes_at_each_size_unless_it_is_progressive(path, kind):
    with serving(HttpCamera) as port:
        frames = frames_of(camera(port, path, "http", passthrough=EVERY_CODEC), 5)
    assert ({type(frame) for frame in frames}, frames[-1].layout.size) == ({kind}, (80, 48))


@pytest.mark.parametrize("chunk", [1, 7, 10_000])
def test_jpegs_are_found_whatever_lies_between_or_within_them(chunk):
    plain = jpeg()
    with_thumbnail = plain[:2] + b"\xff\xe1" + (len(plain) + 2).to_bytes(2, "big") + plain + plain[2:]
    sent = [plain, with_thumbnail, plain[:-2], plain]
    data = plain[300:] + b"--a\r\n" + b"".join(sent)
    assert list(split_jpegs(data[at : at + chunk] for at in range(0, len(data), chunk))) == sent


def test_a_jpeg_that_is_cut_short_is_not_shown():
    noise = cv2.imencode(".jpg", np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))[
        1
    ].tobytes()
    shown = read_jpegs([noise, noise[:1500], noise, noise[:-2]], EVERY_CODEC)
    assert [timed is not None for timed in shown] == [True, False, True, True]


def certified(tmp_path, name):
    """A self-signed certificate for a name that is not the camera's address, and a server's context."""
    key, certificate = tmp_path / f"{name}.key", tmp_path / f"{name}.pem"
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        "/CN=IPCamera",
    ]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return certificate, context


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_a_self_signed_camera_is_trusted_by_its_own_certificate_alone(port, tmp_path, scheme):
    (own, context), (other, _) = certified(tmp_path, "own"), certified(tmp_path, "other")
    with serving(HttpCamera if scheme == "https" else relay(port), context) as secure:
        for certificate in None, other:
            assert "--certificate" in problem_of(camera(secure, scheme=scheme, certificate=certificate))
        assert len(frames_of(camera(secure, scheme=scheme, certificate=own), 2)) == 2


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_an_authority_vouches_only_for_the_name_that_it_signed(port, tmp_path, scheme):
    (authority := trustme.CA()).cert_pem.write_to_path(file := tmp_path / "authority.pem")
    for name in "127.0.0.1", "another.example":
        authority.issue_cert(name).configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        with serving(HttpCamera if scheme == "https" else relay(port), context) as secure:
            source = camera(secure, scheme=scheme, certificate=file)
            assert frames_of(source, 1) if name == "127.0.0.1" else "mismatch" in problem_of(source)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("rtsp://me:p@ss/word@cam/live", "rtsp://***@cam/live"),
        ("rtsp://me:pass word@cam/live", "rtsp://***@cam/live"),
        ("no file 'me:word@cam/live'", "no file '***@cam/live'"),
        ("tcp://sink:5551 refuses me@home", "tcp://sink:5551 refuses me@home"),
        ("http://cam/video?user=me&pwd=x", "http://cam/video?***"),
        (
            "gstreamer:rtspsrc location=rtsp://me:x@cam ! decodebin",
            "gstreamer:rtspsrc location=rtsp://***@cam ! decodebin",
        ),
    ],
)
def test_secrets_are_hidden_in_descriptions(text, shown):
    assert redact(text) == shown


def test_the_stream_clock_takes_out_jitter_and_survives_a_restart():
    clock, delays = StreamClock(), np.random.default_rng(0).uniform(0, 0.2, 100)
    delays[0] = 0
    taken = 500 + np.arange(100) / 30
    placed = [clock.place(at - 480, at + delay) for at, delay in zip(taken, delays, strict=True)]
    np.testing.assert_allclose(placed, taken, atol=0.001)
    assert clock.place(0.0, 510.0) == 510.0
