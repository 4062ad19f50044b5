from engine.hub import locate
from engine.startup import loading_beside_a_peer
from protocol.agent import Agent, obeying
from protocol.control import Control, SenderSetup
from protocol.launch import launch


def start(setup: Control) -> tuple[Agent, Control]:
    assert isinstance(setup, SenderSetup)
    with loading_beside_a_peer():
        from sender.service import Sender

        sender = Sender(setup)
    return sender, sender.describe()


def main() -> None:
    launch("sender", lambda link: obeying(start, link), locate)


if __name__ == "__main__":
    main()
