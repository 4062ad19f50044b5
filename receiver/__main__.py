import gc

gc.disable()  # Importing torch and transformers makes no garbage, only work for the collector.

import torch

from engine.startup import loading_beside_a_peer
from protocol.agent import Agent, obey
from protocol.control import Control, ReceiverSetup
from receiver.service import Receiver


def start(setup: Control) -> tuple[Agent, Control]:
    assert isinstance(setup, ReceiverSetup)
    with loading_beside_a_peer():
        receiver = Receiver(setup)
    return receiver, receiver.describe()


with torch.inference_mode():
    obey(start)
