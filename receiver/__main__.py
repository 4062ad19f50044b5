import torch

from protocol.agent import Agent, obey
from protocol.control import Control, ReceiverSetup
from receiver.service import Receiver


def start(setup: Control) -> tuple[Agent, Control]:
    assert isinstance(setup, ReceiverSetup)
    receiver = Receiver(setup)
    return receiver, receiver.bench.model.describe(prompt=str(receiver.bench.prompt))


with torch.inference_mode():
    obey(start)
