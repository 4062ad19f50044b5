"""The end of a fit: finding the error at which answers move as much as under 4-bit packing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from baton.fitting.context import FitContext
from baton.fitting.synthetic_questions import Item, answer_logits, cloze_items
from baton.kv.affine import dequantize, quantize
from baton.kv.cache import Cache, Layer
from baton.kv.rope import Rope
from baton.lazy import Tensor, functional, torch
from baton.methods.transform.basis import Basis
from baton.methods.transform.stream import BlockDecoder, encode_blocks
from baton.models.model import Model

PROMISE = 1.25
"""The default's KL is to be at most this multiple of 4-bit packing's."""

_QUESTIONS = 12
_TRIES = 4
# The multiple that is aimed at lies below the promise, since a few questions measure it roughly.
_TARGET, _NEAR = 0.9, 1.12
# KL grows about as this power of the error.
_POWER = 1.3
_LARGEST_MOVE = 4
# A key bias such as Qwen2.5's has ruined packing if it multiplies the keys' error by this much.
_RUINED = 12
_RELIABLE_TOKENS = 2000


class Finding(NamedTuple):
    """What held-out text showed at one error."""

    error: float
    multiple: float
    """Its KL over 4-bit packing's."""
    kl: float
    packed_kl: float
    bytes_per_token: float
    tokens: int

    def __str__(self) -> str:
        found = (
            f"on {self.tokens:,} held-out tokens, kl is {self.kl:.2g} in "
            f"{self.bytes_per_token:,.0f} bytes a token, "
            f"and 4-bit packing's is {self.packed_kl:.2g}"
        )
        if self.multiple > PROMISE:
            return f"{found}: the default does NOT reach 4-bit packing's fidelity on this model"
        if self.tokens < _RELIABLE_TOKENS:
            return f"{found}: that is too little text to rely on, so give more calibration"
        return found


class _Probe(NamedTuple):
    cache: Cache
    items: list[Item]
    expected: Tensor
    """The log-probabilities of the answers' tokens after the exact cache."""


def find_aim(
    context: FitContext, basis: Basis, windows: Sequence[list[int]], error: float
) -> Finding:
    """Search from a first guess. The finding is one that was measured, never an extrapolation."""
    model, probes = context.differentiable_receiver, []
    for seed, window in enumerate(context.track(windows, "reading held-out windows", len)):
        cache = context.read(model, window)
        items = cloze_items(model, context.prompt, window, _QUESTIONS, seed)
        probes.append(_Probe(cache, items, _log_chances(model, cache, items)))
    rope = model.checkpoint.rope
    centred = _bias_penalty(probes[0].cache) > _RUINED
    packed = torch.cat([_kl(model, probe, _packed(probe.cache, centred)) for probe in probes])
    tokens, findings = sum(map(len, windows)), []
    for number in range(_TRIES):
        context.say(f"measuring kl on held-out windows: try {number + 1}")
        coded = [_round_trip(each.cache, rope, basis, error) for each in probes]
        kl = torch.cat([_kl(model, p, back) for p, (back, _) in zip(probes, coded, strict=True)])
        # A few tokens hold most of a mean. Square roots give a far steadier ratio.
        multiple = float(kl.sqrt().mean() / packed.sqrt().mean().clamp_min(1e-9)) ** 2
        size = sum(size for _, size in coded) / tokens
        findings.append(
            Finding(error, multiple, float(kl.mean()), float(packed.mean()), size, tokens)
        )
        if _TARGET / _NEAR <= multiple <= _TARGET * _NEAR:
            break
        move = (_TARGET / max(multiple, 1e-9)) ** (1 / _POWER)
        error *= min(max(move, 1 / _LARGEST_MOVE), _LARGEST_MOVE)
    if faithful := [each for each in findings if each.multiple <= _TARGET * _NEAR]:
        return max(faithful, key=lambda each: each.error)
    return min(findings, key=lambda each: each.multiple)


def _log_chances(model: Model, cache: Cache, items: list[Item]) -> Tensor:
    return answer_logits(model, cache.with_prefix, items).log_softmax(-1)


def _kl(model: Model, probe: _Probe, altered: Cache) -> Tensor:
    found = _log_chances(model, altered, probe.items)
    terms = functional.kl_div(found, probe.expected, reduction="none", log_target=True)
    return terms.sum(1).clamp_min(0).cpu()


def _packed(cache: Cache, centred: bool) -> Cache:
    """The cache after 4-bit packing. If `centred`, the keys' mean is spared."""

    def four_bits(rows: Tensor, spare_mean: bool) -> Tensor:
        mean = rows.float().mean(1, keepdim=True) if spare_mean else 0
        group = 64 if rows.shape[-1] % 64 == 0 else rows.shape[-1]
        return dequantize(quantize(rows - mean, 4, group)).add_(mean).to(rows.dtype)

    return cache.with_layers(
        Layer(four_bits(layer.keys, centred), four_bits(layer.values, False))
        for layer in cache.layers
    )


def _bias_penalty(cache: Cache) -> float:
    """How many times larger packing's squared error in the keys is than if they were centred."""

    def error(centred: bool) -> float:
        pairs = zip(cache.layers, _packed(cache, centred).layers, strict=True)
        return sum(float(torch.dist(a.keys.float(), b.keys.float())) ** 2 for a, b in pairs)

    return error(centred=False) / max(error(centred=True), 1e-30)


def _round_trip(cache: Cache, rope: Rope, basis: Basis, error: float) -> tuple[Cache, int]:
    """The cache as it would arrive, and its bytes."""
    blocks = list(encode_blocks(cache, rope, basis, error))
    layers = [Layer(torch.empty_like(e.keys), torch.empty_like(e.values)) for e in cache.layers]
    decoder = BlockDecoder(basis, rope, cache.next_position, layers)
    for block in blocks:
        decoder.add(block)
    return cache.with_layers(layers), sum(block.nbytes for block in blocks)
