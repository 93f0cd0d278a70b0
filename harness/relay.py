"""A link on loopback."""

import socket
import threading
from contextlib import suppress


class Relay:
    """A TCP link to `address` that can be cut without either end being told, as a partition does."""

    def __init__(self, address):
        self._target = "127.0.0.1", int(address.rpartition(":")[2])
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.address = f"tcp://127.0.0.1:{self._sockets[0].getsockname()[1]}"
        self.passing = threading.Event()
        self.passing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._sockets[0].accept()[0], socket.create_connection(self._target)
                self._sockets += [near, far]
                for ends in (near, far), (far, near):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and self.passing.wait():
                target.sendall(data)
        self.passing.wait()
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.passing.set()
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
