import socket
import ssl
import threading
from contextlib import closing

import pytest
import trustme

from harness.http_sink import HttpSink, basic
from harness.network import PATIENCE
from upsight_common.errors import InputError
from upsight_sink.outputs.http.access import read_password
from upsight_sink.outputs.http.server import WebServer
from upsight_sink.settings import SinkSettings
from upsight_sink.statistics import Statistics

PATHS = (
    "/",
    "/static/console.js",
    "/api/streams",
    "/api/frames",
    "/metrics",
    "/streams/a.jpg",
    "/streams/a.mjpg",
)
PASSWORD = "gänse:blümchen"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example:5550", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_other_sites_are_refused(site, headers):
    assert {site.get(path, headers).status for path in PATHS} == {403}


def test_local_names_tunnels_and_links_are_let_in(site):
    for headers in (
        {"Host": "localhost:9000"},
        {"Host": "[::1]"},
        {"Origin": site.url},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ):
        assert site.get("/", headers).status == 200


def test_a_password_and_tls(network, tmp_path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "sink.pem")
    (tmp_path / "password").write_text(PASSWORD + "\n", encoding="utf-8")
    site = HttpSink(network, tls=trust, settings='password_file = "password"\ntls_certificate = "sink.pem"')
    for headers in {}, basic("wrong"), basic(PASSWORD[:-1]), {"Authorization": "Basic é"}:
        assert {site.get(path, headers).status for path in PATHS} == {401}
    assert site.get("/healthz").status == 200
    assert site.get("/metrics", basic(PASSWORD) | {"Host": "sink.example"}).status == 200
    assert site.get("/metrics", basic(PASSWORD) | {"Origin": "https://other.example"}).status == 403

    with trust.wrap_socket(
        socket.create_connection(site.place.split(":")), server_hostname="127.0.0.1"
    ) as line:
        line.sendall(b"GET / HTTP/1.1\r\nAuthorization : hunter2\r\n\r\n")
        assert b" 400 " in line.recv(99)

    assert any(site.get("/", basic(f"guess {number}")).status == 429 for number in range(22))
    assert site.get("/", basic(PASSWORD)).status == 200
    assert not any(word in site.sink.log for word in ("Traceback", "hunter2", "guess", PASSWORD))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"http": "*:5550"}, "not a loopback address, so HTTP needs a password"),
        ({"http": "sink.example:80"}, "needs a password"),
        ({"http": "[::]:80"}, "needs a password"),
        ({"http": "localhost:80", "require_keys": True}, "keys are required, so HTTP needs a password"),
        ({"http": "5550"}, "--http: must be HOST:PORT"),
        ({"http": "ipc://web"}, "--http: must be HOST:PORT"),
        ({"password_file": "absent"}, "absent: No such file"),
        ({"password_file": "short"}, "short: a password file holds one line"),
        ({"tls_certificate": "short"}, "give a PEM certificate"),
        ({"tls_certificate": "short", "tls_key": "absent"}, "absent: No such file"),
        ({"tls_key": "short"}, "tls_key needs tls_certificate"),
        ({"plain": "tcp://*:5553"}, "must be a loopback or ipc address"),
        ({"plain": "ipc://frames", "require_keys": True}, "would defeat require_keys"),
    ],
)
def test_unsafe_or_broken_settings_are_refused_before_any_port_opens(fields, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "short").write_text("1234\n")
    with pytest.raises(InputError, match=words):
        WebServer(SinkSettings.read(None, fields), Statistics(), None, None)


def test_requiring_keys_closes_the_default_console(caplog):
    with (
        closing(WebServer(SinkSettings(require_keys=True), Statistics(), None, None)) as server,
        caplog.at_level("INFO"),
    ):
        server.open()
        assert "upsight-http" not in [thread.name for thread in threading.enumerate()]
    assert "there is no console, since keys are required" in caplog.text


def test_a_password_file_from_notepad_is_the_same(tmp_path):
    (tmp_path / "password").write_bytes(f"\ufeff{PASSWORD} \r\n\r\n".encode())
    assert read_password(tmp_path / "password") == PASSWORD


def test_a_port_in_use_is_named(site, network):
    second = network.command(
        "sink",
        "--listen",
        network.listen,
        "--publish",
        network.publish,
        "--http",
        site.place,
        "--method=bicubic",
    )
    assert second.popen.wait(PATIENCE) == 1
    assert f"cannot serve HTTP at {site.place}: Address already in use; choose another port" in second.log
