import gc

gc.disable()  # Importing torch and transformers makes no garbage, only work for the collector.

import torch

from engine.startup import loading_beside_a_peer
from protocol.agent import Agent, obey
from protocol.control import Control, SenderSetup
from sender.service import Sender


def start(setup: Control) -> tuple[Agent, Control]:
    assert isinstance(setup, SenderSetup)
    with loading_beside_a_peer():
        sender = Sender(setup)
    return sender, sender.describe()


with torch.inference_mode():
    obey(start)
