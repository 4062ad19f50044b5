"""Choosing a head's keys, and fitting their biases and values block by block."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from baton.kv.cache import Layer
from baton.kv.linalg import decomposable, solve_ridge
from baton.kv.softmax import PLAIN_SOFTMAX, Softmax
from baton.lazy import Tensor, torch
from baton.methods.attention_matching.blocks import References, Section, in_blocks
from baton.methods.attention_matching.head import Attended, Head

_SWEEPS = 2
_OTHER_QUERIES = 2048
_LARGEST_BIAS = 3
_GRADIENT_STEPS, _POWER_STEPS = 2, 8
_RIDGE = 1e-6


def matched(
    layer: Layer, references: References, counts: Sequence[int], softmax: Softmax = PLAIN_SOFTMAX
) -> Layer:
    """So many keys of each head, with the biases and values that stand in for all its rows."""
    kept = torch.zeros_like(layer.real)
    values, bias = layer.values.clone(), layer.keys.new_zeros(kept.shape)
    for head, count in enumerate(counts):
        if count in (0, layer.rows):
            kept[head] = count > 0
            continue
        full = Head(layer.keys[head].float(), layer.values[head].float(), softmax)
        queries = torch.cat([of_chunk[head] for _, of_chunk in references]).float()
        squares = queries.new_zeros(layer.rows)
        targets = full.attend(queries, squares)
        rows = squares.topk(count).indices.sort().values
        sections, compact = in_blocks(rows.tolist(), references), full.take(rows)
        # The values are fitted to the bias as it will be sent, in the cache's own dtype.
        fitted = torch.cat(list(_fit_bias(compact, full, sections, queries, targets))).to(bias)
        refitted = _fit_values(compact._replace(bias=fitted.float()), sections, queries, targets)
        kept[head, rows], bias[head, rows], values[head, rows] = True, fitted, refitted.to(values)
    return replace(layer, values=values, bias=bias).where(kept)


def _fit_bias(
    compact: Head, full: Head, sections: list[Section], queries: Tensor, targets: Attended
) -> Iterator[Tensor]:
    """For each block, the logs of the weights by which its keys make up the mass of its span."""
    for section in sections:
        asking, peaks = queries[section.queries], targets.peaks[section.queries]
        for block in section.blocks:
            masses = targets.masses
            if len(sections) > 1 or len(section.blocks) > 1:
                masses = full.take(block.span).masses(asking, peaks)
            shares = compact.take(block.rows).shares(asking, peaks)
            yield _bounded_weights(*_normal_equations(shares, masses)).log()


def _bounded_weights(gram: Tensor, cross: Tensor) -> Tensor:
    """Least squares, clamped, and then mended by projected gradient descent."""
    bounds = math.exp(-_LARGEST_BIAS), math.exp(_LARGEST_BIAS)
    weights = (1 + _solve(gram, cross - gram.sum(1, keepdim=True))).clamp(*bounds)
    leading = torch.ones_like(weights)
    for _ in range(_POWER_STEPS):  # No entry is negative, so this soon finds the eigenvector.
        leading = gram @ (leading / leading.norm().clamp_min(1e-30))
    step = 1 / leading.norm().clamp_min(1e-30)
    for _ in range(_GRADIENT_STEPS):
        weights = (weights - step * (gram @ weights - cross)).clamp(*bounds)
    return weights[:, 0]


def _fit_values(
    compact: Head, sections: list[Section], queries: Tensor, targets: Attended
) -> Tensor:
    """Least squares by block coordinate descent: each block mends the error that all have left."""
    is_one_block = len(sections) == len(sections[0].blocks) == 1
    for section in sections * (1 if is_one_block else _SWEEPS):
        chosen, scales = _sample(queries, section.queries)
        asking = queries[chosen]
        given = compact.attend(asking)
        errors = (targets.outputs[chosen] - given.outputs) * scales
        for block in section.blocks:
            weights = compact.take(block.rows).shares(asking, given.peaks)
            weights *= scales / given.masses
            change = _solve(*_normal_equations(weights, errors)).to(errors)
            compact.values[block.rows] += change
            errors -= weights @ change
    return compact.values


def _sample(queries: Tensor, own: slice) -> tuple[Tensor, Tensor]:
    """A section's own queries and some others, and the square root of how many each stands for."""
    every = torch.arange(len(queries), device=queries.device)
    others = torch.cat([every[: own.start], every[own.stop :]])
    stride = len(others) // _OTHER_QUERIES + 1
    chosen = torch.cat([every[own], others[::stride]])
    scales = queries.new_ones(len(chosen), 1)
    scales[own.stop - own.start :] = math.sqrt(stride)
    return chosen, scales


def _normal_equations(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    gram, cross = inputs.T @ inputs, inputs.T @ targets
    return decomposable(gram).double(), decomposable(cross).double()


def _solve(gram: Tensor, cross: Tensor) -> Tensor:
    """A change that leaves as it was whatever the queries do not determine."""
    return solve_ridge(gram, cross, _RIDGE * gram.diagonal().mean() + 1e-30)
