"""How much the model's answers depend on each direction of a cache, by Fisher information."""

import random
from collections.abc import Sequence

from baton.fitting.cloze import draw_cloze
from baton.fitting.synthetic_questions import Item, answer_logits
from baton.kv.cache import Cache, Layer
from baton.kv.rows import head_vectors
from baton.lazy import Tensor, torch
from baton.models.model import Model
from baton.models.prompt import Prompt

_QUESTIONS, _ANSWER_TOKENS = 8, 5
# A few questions use only a few of a head's directions, and other questions will use others. So a
# Fisher matrix is shrunk towards its mean eigenvalue and its diagonal, by adding so much of each.
_FLOOR, _DIAGONAL = 0.15, 0.3
# A few tokens hold most of a gradient. Dividing by these powers of their lengths steadies a head's
# directions, and its share of the whole.
_EVENING_DIRECTIONS, _EVENING_SHARES = 0.75, 0.25
# Sinks hold most of a gradient, but are coded apart, so they are given less say in the weights.
_SINK_SHARE = 1 / 10


def answer_gradient(model: Model, prompt: Prompt, cache: Cache, text: str, seed: int) -> Tensor:
    """[vectors, tokens, head_dim]: a random gradient, whose covariance is the Fisher matrix."""
    generator, encode = random.Random(seed), model.checkpoint.encode
    clozes = [draw_cloze(text, generator) for _ in range(_QUESTIONS)]
    # One more token is predicted than is read, and that one may be any.
    items = [
        Item(prompt.question(ask), [*encode(answer)[:_ANSWER_TOKENS], 0]) for ask, answer in clozes
    ]
    leaves = [
        t.detach().requires_grad_() for layer in cache.layers for t in (layer.keys, layer.values)
    ]
    logits = answer_logits(model, _with_tensors(cache, leaves).with_prefix, items)
    chances = logits.log_softmax(-1).cpu()
    # Every token of the vocabulary has its say, which is far steadier than drawing one.
    signs = 2 * torch.randint(2, chances.shape, generator=torch.Generator().manual_seed(seed)) - 1
    gradients = torch.autograd.grad((signs * (chances.detach() / 2).exp() * chances).sum(), leaves)
    return head_vectors(_with_tensors(cache, gradients), model.checkpoint.rope).float().cpu()


def normalised(gradient: Tensor, sinks: Tensor) -> Tensor:
    """A window's gradient at length 1, so that none outweighs the others. `sinks` is a mask."""
    gradient[:, sinks] *= _SINK_SHARE
    return (gradient / gradient.norm().clamp_min(1e-30)).bfloat16()


def sensitivity_weights(gradients: Sequence[Tensor]) -> Tensor:
    """[vectors, head_dim, head_dim]: the square root of each head's Fisher matrix."""
    shapes = shares = torch.zeros(())
    for gradient in gradients:
        lengths = gradient.float().norm(dim=2, keepdim=True).clamp_min(1e-15)
        evened = gradient / lengths**_EVENING_DIRECTIONS
        evened /= evened.norm(dim=(1, 2), keepdim=True).clamp_min(1e-15)
        shapes = shapes + evened.mT @ evened
        by_head = (lengths / lengths.norm(dim=0) ** _EVENING_SHARES).square().sum(1)
        shares = shares + by_head / by_head.sum()
    shapes.diagonal(dim1=1, dim2=2).mul_(1 + _DIAGONAL)
    strengths, directions = torch.linalg.eigh(shapes)
    strengths = shares * (strengths + _FLOOR * strengths.mean(-1, keepdim=True))
    return directions * (strengths / strengths.mean() + 1e-6).sqrt()[:, None]


def log_importance(gradients: Sequence[Tensor], inverse_weights: Tensor) -> Tensor:
    """For each token of the windows, the log of what a weighted error in it costs."""
    costs = [(gradient.float() @ inverse_weights.mT).square().sum((0, 2)) for gradient in gradients]
    return torch.cat([cost * len(cost) for cost in costs]).clamp_min(1e-20).log()


def _with_tensors(cache: Cache, tensors: Sequence[Tensor]) -> Cache:
    return cache.with_layers(map(Layer, tensors[::2], tensors[1::2]))
