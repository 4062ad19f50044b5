"""A stand-in for the network between two hosts, on loopback."""

import socket
import threading
from contextlib import suppress


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Cable:
    """Carries connections to a port and keeps what it carried. Once cut it drops everything."""

    def __init__(self, port, cut_after=float("inf")):
        self._port, self._cut_after = port, cut_after
        self._sockets = [server := socket.create_server(("127.0.0.1", 0))]
        self.address = f"127.0.0.1:{server.getsockname()[1]}"
        self.carried, self.cut = bytearray(), threading.Event()
        threading.Thread(target=self._accept, args=(server,), daemon=True).start()

    def close(self):
        for each in self._sockets:
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self, server):
        with suppress(OSError):
            while True:
                ends = server.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(8192):
                if len(self.carried) > self._cut_after:
                    self.cut.set()
                else:
                    self.carried += data
                    sink.sendall(data)
            if not self.cut.is_set():
                sink.shutdown(socket.SHUT_WR)
