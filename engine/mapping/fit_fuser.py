"""Training the fuser on the next tokens of answers, with both models frozen."""

import torch
from torch import Tensor

from engine.fitting.artefact import Artefact
from engine.fitting.quiz import answer_logits, cloze_items
from engine.fitting.training import train
from engine.fitting.workshop import Workshop
from engine.mapping.fuser import Fuser

_WINDOW_TOKENS, _QUESTIONS = 256, 6
_RATE = 3e-4
_LAST_TEMPERATURE = 0.001


def fit_fuser(workshop: Workshop, width: int, steps: int) -> Artefact:
    windows = workshop.windows(workshop.affordable(steps * _WINDOW_TOKENS), _WINDOW_TOKENS)
    receiver, sender = workshop.differentiable_receiver, workshop.sender
    torch.manual_seed(0)
    fuser = Fuser(sender.checkpoint.shape, receiver.checkpoint.shape, width)
    fuser.to(receiver.backend.cache_device)

    def loss_at(step: int) -> Tensor:
        window = windows[step % len(windows)]
        (_, source), (opening, own) = workshop.read(sender, window), workshop.read(receiver, window)
        fused = fuser.fuse((own,), source, _LAST_TEMPERATURE ** (step / steps))
        items = cloze_items(receiver, workshop.prompt, window, _QUESTIONS, step)
        logits = answer_logits(receiver, (*opening, fused), items)
        answers = torch.tensor([token for item in items for token in item.answer])
        return torch.nn.functional.cross_entropy(logits, answers.to(logits.device))

    return Artefact(train(workshop, fuser, loss_at, steps, _RATE))
