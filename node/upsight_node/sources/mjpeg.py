"""JPEGs over HTTP, as a stream or as snapshots.

FFmpeg's own client answers no SHA-256 challenge, and its demuxer refuses the framing of many cheap cameras.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import unquote

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth, HTTPDigestAuth

from upsight_common.errors import InputError
from upsight_node.sources.endpoint import Endpoint
from upsight_node.sources.live import STALL_SECONDS

SNAPSHOT_SECONDS = 0.25
MOST_JPEG_BYTES = 32 << 20

# Within a scan, 0xFF is followed by a zero or a restart marker.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_START, _END = 0xD8, 0xD9


@contextmanager
def fetching_jpegs(endpoint: Endpoint) -> Iterator[Iterator[bytes] | None]:
    """None if the address serves some other kind of video. Raises OSError."""
    with requests.Session() as session:
        # A proxy in the environment is for the internet, and is not to be given a camera's password.
        session.trust_env, session.verify = False, endpoint.file
        if endpoint.fingerprint:
            session.mount("https://", adapter := HTTPAdapter())
            adapter.init_poolmanager(1, 1, assert_fingerprint=endpoint.fingerprint)
            session.verify = False
        get = partial(session.get, endpoint.bare_address, stream=True, timeout=STALL_SECONDS)
        response = get()
        if response.status_code == 401 and endpoint.url.username is not None:
            response.close()
            user, password = unquote(endpoint.url.username), unquote(endpoint.url.password or "")
            is_digest = "digest" in response.headers.get("WWW-Authenticate", "").lower()
            session.auth = (
                HTTPDigestAuth(user, password)
                if is_digest
                else HTTPBasicAuth(user.encode(), password.encode())
            )
            response = get()
        with response:
            response.raise_for_status()
            kind = response.headers.get("Content-Type", "").lower()
            if kind.startswith("text/html"):
                raise InputError("this is a web page; give the address of the stream that it shows")
            if kind.startswith("multipart/"):
                yield split_jpegs(_chunks(response))
            else:
                yield _snapshots(response, get) if kind.startswith("image/jp") else None


def split_jpegs(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each JPEG as soon as it ends. Its own markers tell, so boundaries and lengths may be anything."""
    buffer, position, is_inside = bytearray(), 0, False
    for chunk in chunks:
        buffer += chunk
        while found := _MARKER.search(buffer, position):
            start, position = found.span()
            code = buffer[start + 1]
            if code in (_START, _END):
                cut = start if code == _START else position
                if is_inside:
                    yield bytes(buffer[:cut])
                del buffer[:cut]
                position, is_inside = position - cut, code == _START
            elif is_inside and len(buffer) < position + 2:
                position = start
                break
            elif is_inside:  # A segment may hold a thumbnail, with markers of its own.
                position += int.from_bytes(buffer[position : position + 2], "big")
        else:
            position = max(position, len(buffer) - 1)
        if len(buffer) > MOST_JPEG_BYTES:
            raise InputError(f"it sends no JPEG within {MOST_JPEG_BYTES >> 20} MiB")


def _chunks(response: requests.Response) -> Iterator[bytes]:
    """Whatever has arrived: `iter_content` would wait for a full buffer."""
    try:
        while chunk := response.raw.read1(1 << 16, decode_content=True):
            yield chunk
    except urllib3.exceptions.HTTPError as error:
        raise ConnectionError from error


def _snapshots(response: requests.Response, get: Callable[[], requests.Response]) -> Iterator[bytes]:
    while True:
        due = time.monotonic() + SNAPSHOT_SECONDS
        with response:
            response.raise_for_status()
            jpegs = split_jpegs(_chunks(response))
            first = next(jpegs, None)
            if first is None:
                raise InputError("its snapshot is no whole JPEG")
            yield first
            yield from jpegs
        time.sleep(max(0, due - time.monotonic()))
        response = get()
