"""Training the fuser on the tokens that follow a text, with both models frozen."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from baton.fitting.artefact import Artefact
from baton.fitting.context import FitContext
from baton.fitting.synthetic_questions import answer_logits, cloze_items, divergence, running_item
from baton.fitting.training import train
from baton.methods.c2c.fuser import Fuser

_WINDOW_TOKENS, _QUESTIONS = 256, 3
_FUSED_SHARE = 0.75
# A fuser can retune the receiver to any task. This weight holds it to its own way of answering.
_ANCHOR = 4
_RATE = 3e-4
# Adam moves a gate by about its rate in a step, and it must get clear of noise with deviation 1.8.
_GATE_RATE = 0.2
_LAST_TEMPERATURE = 0.001


def fit_fuser(context: FitContext, width: int, steps: int) -> Artefact:
    """Train a fuser of this width, on one calibration window for each step."""
    windows = context.windows(context.affordable(steps * _WINDOW_TOKENS), _WINDOW_TOKENS)
    receiver, sender = context.differentiable_receiver, context.sender
    torch.manual_seed(0)
    fuser = Fuser(sender.checkpoint.shape, receiver.checkpoint.shape, width)
    fuser.to(receiver.backend.cache_device)

    def loss_at(step: int) -> Tensor:
        window = windows[step % len(windows)]
        text = window[: math.ceil(len(window) * _FUSED_SHARE)]
        source, own = context.read(sender, text), context.read(receiver, text)
        fused = (*own.prefix, fuser.fuse(own, source, _LAST_TEMPERATURE ** (step / steps)))
        sequel = running_item(window[len(text) :] or text)
        logits = answer_logits(receiver, fused, [sequel])
        loss = functional.cross_entropy(logits, torch.tensor(sequel.answer, device=logits.device))
        items = cloze_items(receiver, context.prompt, text, _QUESTIONS, step)
        return loss + _ANCHOR * divergence(receiver, own.with_prefix, fused, items)

    return Artefact(train(context, fuser, loss_at, steps, _RATE, {"gate": _GATE_RATE}))
