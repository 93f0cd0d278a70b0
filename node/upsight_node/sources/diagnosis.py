"""Why a network camera gives no video, and what to do about it."""

import errno
import re
import socket
import ssl
from contextlib import suppress

import av
import requests

from upsight_node.sources.endpoint import Endpoint
from upsight_node.sources.live import STALL_SECONDS

_BY_STATUS = {
    401: "it refuses the user or the password",
    403: "it forbids this stream to this user",
    404: "it has no stream at this path; its manual names the right one",
}
_FFMPEG_STATUSES = {av.HTTPUnauthorizedError: 401, av.HTTPForbiddenError: 403, av.HTTPNotFoundError: 404}


def diagnose(error: BaseException, endpoint: Endpoint) -> str:
    status = _FFMPEG_STATUSES.get(type(error))  # type: ignore[arg-type]
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
    if status == 401 and endpoint.url.username is None:
        return "it asks for a user and a password, which belong in the address"
    if status == 401 and endpoint.url.scheme.startswith("rtsp") and _asks_for_sha(endpoint):
        return "it asks for SHA-256 digest authentication, which FFmpeg lacks: set the camera's RTSP to MD5"
    if status:
        return _BY_STATUS.get(status, f"it answers with status {status}")
    while cause := error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, av.FFmpegError) and error.errno == errno.EIO:
        # That is all that FFmpeg makes of an unknown name.
        try:
            socket.getaddrinfo(*endpoint.host_and_port)
        except socket.gaierror as lookup:
            error = lookup
    return _advice(error, *endpoint.host_and_port)


def _advice(error: BaseException, host: str, port: int) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            return (
                f"its certificate is not trusted ({error.verify_message}). To trust it, save it with "
                f"`openssl s_client -connect {host}:{port} </dev/null | openssl x509 >camera.pem`, "
                "and give --certificate camera.pem"
            )
        case ssl.SSLError():
            return f"no TLS connection comes about ({error.reason}); check the scheme and the port"
        case socket.gaierror():
            return f"the name {host} is unknown"
        case ConnectionRefusedError():
            return f"nothing listens on port {port}; check the port, and that streaming is turned on"
        case TimeoutError() | av.ExitError():
            return f"it is silent for {STALL_SECONDS:g} s; check that it is on, and its address"
        case OSError(errno=errno.EHOSTUNREACH | errno.ENETUNREACH):
            return "it cannot be reached; check that it is on, and its address"
        case av.InvalidDataError():
            return "its answer makes no sense; check the scheme, the port and the path"
    return str(getattr(error, "strerror", None) or error or type(error).__name__)


def _asks_for_sha(endpoint: Endpoint) -> bool:
    """FFmpeg does not tell which challenge it could not answer."""
    with suppress(OSError), endpoint.connect() as connection:
        connection.sendall(f"DESCRIBE {endpoint.bare_address} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode())
        return bool(re.search(rb'(?i)algorithm="?SHA-', connection.recv(4096)))
    return False
