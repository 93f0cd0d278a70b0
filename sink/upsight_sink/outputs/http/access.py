"""Who may see the cameras over HTTP: this machine's own programs, or whoever has the password."""

import asyncio
import base64
import hashlib
import hmac
import logging
import re
import ssl
import time
from pathlib import Path
from weakref import WeakSet

from aiohttp import web

from upsight_common.errors import InputError
from upsight_common.files import naming
from upsight_common.logs import RateLimitedLog
from upsight_common.transport.address import Address

log = logging.getLogger(__name__)

SHORTEST_PASSWORD, LONGEST_PASSWORD = 8, 1024
MOST_GUESSES, GUESS_SECONDS = 10, 60.0
MOST_GUESSERS = 4096
PAUSE_SECONDS = 2.0
"""Before each answer to an address that guesses. To refuse it would lock out all who share that address."""
OPEN_PATH = "/healthz"
MAKE_PASSWORD = "(umask 077; openssl rand -hex 16 > password)"


def read_password(path: Path) -> str:
    with naming(path):
        with path.open(encoding="utf-8-sig") as file:
            password = file.read(2 * LONGEST_PASSWORD).strip()
        if not (SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD and password.isprintable()):
            raise InputError(
                f"a password file holds one line of {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters. "
                f"Make one: {MAKE_PASSWORD}"
            )
    return password


def read_certificate(certificate: Path, key: Path | None) -> ssl.SSLContext:
    for path in filter(None, (certificate, key)):
        with naming(path):
            path.open("rb").close()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no passphrase at all, OpenSSL would stop a daemon to ask for one.
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise InputError(
            f"cannot serve TLS with {certificate}: give a PEM certificate as tls_certificate, and its own "
            "PEM key, without a passphrase, as tls_key"
        ) from None
    return context


class Access:
    def __init__(self, password: str | None) -> None:
        self._digest = None if password is None else _digest(password.encode())
        self._guesses: dict[str | None, set[bytes]] = {}
        self._forgive_at = 0.0
        self._proven = WeakSet[asyncio.Transport]()
        self._warnings = RateLimitedLog(log)

    async def check(self, request: web.Request) -> None:
        """Raise the refusal, if there is one."""
        # A page can point its own name at 127.0.0.1, but then that name is the Host.
        if self._digest is None and not is_loopback(request.host):
            raise web.HTTPForbidden(
                text="Without a password this sink answers only to localhost and 127.0.0.1. "
                "To reach it by another name, set password_file.\n"
            )
        if _is_from_another_site(request):
            raise web.HTTPForbidden(text="Pages of other sites may not read this sink.\n")
        if self._digest is not None and request.path != OPEN_PATH:
            await self._check_password(request, self._digest)

    async def _check_password(self, request: web.Request, expected: bytes) -> None:
        now, transport = time.monotonic(), request.transport
        if now > self._forgive_at or len(self._guesses) > MOST_GUESSERS:
            self._guesses, self._forgive_at = {}, now + GUESS_SECONDS
        if transport and (offered := _basic_password(request)) is not None:
            is_guessing = len(self._guesses.get(request.remote, ())) >= MOST_GUESSES
            # The right password waits too, or a guesser would not need to wait for the answer.
            if is_guessing and transport not in self._proven:
                await asyncio.sleep(PAUSE_SECONDS)
            if hmac.compare_digest(_digest(offered), expected):
                self._proven.add(transport)
                return
            self._proven.discard(transport)
            if is_guessing:
                raise web.HTTPTooManyRequests(
                    text="Too many wrong passwords: wait a minute.\n",
                    headers={"Retry-After": f"{self._forgive_at - now + 1:.0f}"},
                )
            # A set, so that a client that repeats one outdated password slows nobody.
            self._guesses.setdefault(request.remote, set()).add(_digest(offered))
            self._warnings.warn(request.remote, f"a wrong HTTP password came from {request.remote}")
        raise web.HTTPUnauthorized(
            text="Give the password in the sink's password_file, with any user name.\n",
            headers={"WWW-Authenticate": 'Basic realm="upsight", charset="UTF-8"'},
        )


def _digest(password: bytes) -> bytes:
    return hashlib.sha256(password).digest()


def _basic_password(request: web.Request) -> bytes | None:
    scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
    try:
        return base64.b64decode(encoded).partition(b":")[2] if scheme.lower() == "basic" else None
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    """At any port, since a tunnel may have moved it."""
    try:
        return Address.parse(re.sub(r":\d+$", "", host) + ":80").is_local
    except InputError:
        return False


def _is_from_another_site(request: web.Request) -> bool:
    """Following a link is allowed: the page that it was on sees nothing of the answer."""
    headers = request.headers
    site = headers.get("Sec-Fetch-Site")
    if site == "same-origin":
        return False  # The browser's word holds even where a proxy has rewritten Host.
    if "Origin" in headers:
        return headers["Origin"].partition("://")[2].lower() != request.host.lower()
    return site not in (None, "none") and headers.get("Sec-Fetch-Dest") != "document"
