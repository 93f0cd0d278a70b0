"""Where a network camera is, and whom a node takes for it."""

import hashlib
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult

import certifi

from upsight_common.errors import InputError
from upsight_common.files import naming
from upsight_node.sources.live import STALL_SECONDS

_PORTS = {"http": 80, "https": 443, "rtsp": 554, "rtsps": 322}


class Endpoint:
    """Over TLS it trusts the system's authorities, or else the certificates in a file.

    A camera whose own certificate is in that file may bear any name: few know the address they are given.
    """

    def __init__(self, url: SplitResult, file: Path | None) -> None:
        if not url.hostname:
            raise ValueError("no host")
        self.url, self.host_and_port = url, (url.hostname, url.port or _PORTS[url.scheme])
        self.bare_address = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
        """Without the user and the password."""
        self.is_encrypted = url.scheme.endswith("s")
        self.file = str(file or ssl.get_default_verify_paths().cafile or certifi.where())
        self.fingerprint: str | None = None
        """Of the camera's certificate, if `check` found it in the file."""
        self._name, self._pinned = url.hostname, ""
        if file and not self.is_encrypted:
            raise InputError(f"a certificate needs an https or rtsps address, not {url.scheme}")
        if self.is_encrypted:
            with naming(Path(self.file)):
                self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                self._context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
                try:
                    self._context.load_verify_locations(self.file)
                except ssl.SSLError:
                    raise InputError("holds no certificate in PEM form") from None
                self._pinned = "".join(file.read_text(errors="replace").split()) if file else ""

    @property
    def ffmpeg_options(self) -> dict[str, str]:
        """Unless it is asked to, FFmpeg verifies nothing. A redirect may lead from http to https."""
        names = {"verifyhost": self._name} if self.fingerprint else {}
        return {"tls_verify": "1", "ca_file": self.file} | names

    def check(self) -> None:
        """Raises ssl's errors, which name their cause. The connection that follows is verified again."""
        if not self.is_encrypted:
            return
        offered = ssl.get_server_certificate(self.host_and_port, timeout=STALL_SECONDS)
        is_pinned = "".join(offered.split()) in self._pinned
        self._context.check_hostname = not is_pinned
        self.fingerprint = (
            hashlib.sha256(ssl.PEM_cert_to_DER_cert(offered)).hexdigest() if is_pinned else None
        )
        with self.connect() as connection:
            assert isinstance(connection, ssl.SSLSocket)
            certificate: Any = connection.getpeercert()
        common_names = [
            value for part in certificate["subject"] for key, value in part if key == "commonName"
        ]
        with suppress(IndexError):
            self._name = [*(name for _, name in certificate.get("subjectAltName", ())), *common_names][0]

    def connect(self) -> socket.socket:
        plain = socket.create_connection(self.host_and_port, STALL_SECONDS)
        return (
            self._context.wrap_socket(plain, server_hostname=self.host_and_port[0])
            if self.is_encrypted
            else plain
        )
