import torch

from protocol.agent import Agent, obey
from protocol.control import Control, SenderSetup
from sender.service import Sender


def start(setup: Control) -> tuple[Agent, Control]:
    assert isinstance(setup, SenderSetup)
    sender = Sender(setup)
    return sender, sender.desk.model.describe()


with torch.inference_mode():
    obey(start)
