"""The one module that touches ZeroMQ."""

import zmq

from protocol.framing import Buffer, Frames

# Long enough for a last reply to leave, short enough that an absent peer cannot hold up an exit.
_LINGER_MS = 500


class Socket:
    """One end of a PAIR connection."""

    def __init__(self, address: str, *, bind: bool) -> None:
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PAIR)
        self._socket.setsockopt(zmq.LINGER, _LINGER_MS)
        if bind:
            self._socket.bind(address)
        else:
            self._socket.connect(address)
        self.address: str = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def writable(self, timeout_s: float) -> bool:
        return bool(self._socket.poll(round(timeout_s * 1000), zmq.POLLOUT))

    def readable(self, timeout_s: float) -> bool:
        return bool(self._socket.poll(round(timeout_s * 1000), zmq.POLLIN))

    def send(self, frames: Frames) -> None:
        """Queue a message. Large buffers are not copied, so they must not change afterwards."""
        self._socket.send_multipart(frames, copy=False)

    def receive(self) -> list[Buffer]:
        return [frame.buffer for frame in self._socket.recv_multipart(copy=False)]

    def close(self) -> None:
        self._socket.close()
