"""Training the fuser on the tokens that follow a text, with both models frozen."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from engine.fitting.artefact import Artefact
from engine.fitting.quiz import answer_logits, cloze_items, divergence, running_item
from engine.fitting.training import train
from engine.fitting.workshop import Workshop
from engine.mapping.fuser import Fuser

_WINDOW_TOKENS, _QUESTIONS = 256, 3
_FUSED_SHARE = 0.75
# A fuser can retune the receiver to any task. This weight holds it to its own way of answering.
_ANCHOR = 4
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
        text = window[: math.ceil(len(window) * _FUSED_SHARE)]
        (_, source), (opening, own) = workshop.read(sender, text), workshop.read(receiver, text)
        fused = (*opening, fuser.fuse((own,), source, _LAST_TEMPERATURE ** (step / steps)))
        sequel = running_item(window[len(text) :] or text)
        logits = answer_logits(receiver, fused, [sequel])
        loss = functional.cross_entropy(logits, torch.tensor(sequel.answer, device=logits.device))
        items = cloze_items(receiver, workshop.prompt, text, _QUESTIONS, step)
        return loss + _ANCHOR * divergence(receiver, (*opening, own), fused, items)

    return Artefact(train(workshop, fuser, loss_at, steps, _RATE))
