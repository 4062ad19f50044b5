"""The program that completes prompts."""

from protocol import completion  # noqa: F401 (so that its requests can be decoded)
from protocol.agent import Handler
from protocol.launch import launch
from protocol.network.sockets import Transport


def _handler(link: Transport) -> Handler:
    from sender.completion.service import Completer  # Only once the channel has been reached.

    return Completer().handle


if __name__ == "__main__":
    launch("sender.completion", _handler)
