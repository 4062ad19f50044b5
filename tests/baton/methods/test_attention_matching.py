"""The fit of Attention Matching, against plain least squares."""

from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from baton.kv.cache import Layer
from baton.kv.softmax import Softmax
from baton.methods.attention_matching import blocks, fit
from baton.selection.allocation import quotas_by_rank
from baton.selection.replay import peak_attention, replays

ROWS, COUNTS = 200, [40, 25]
KEYS, VALUES, NOISE = torch.randn(3, 2, ROWS, 16, generator=torch.Generator().manual_seed(0))
LAYER = Layer(KEYS, VALUES, origins=torch.arange(ROWS).expand(2, -1))
# As in a replay, each query draws on its own token's row.
QUERIES = (KEYS + NOISE) / 6


def references(chunk_rows):
    chunks = [slice(at, at + chunk_rows) for at in range(0, ROWS, chunk_rows)]
    return [(chunk, QUERIES[:, chunk]) for chunk in chunks]


def matched(block_rows, counts=COUNTS, others=ROWS, **options):
    with (
        patch.object(blocks, "BLOCK_ROWS", block_rows),
        patch.object(fit, "_OTHER_QUERIES", others),
    ):
        return fit.matched(LAYER, references(64), counts, **options)


def logits(layer):
    return QUERIES @ layer.keys.mT + (0 if layer.bias is None else layer.bias[:, None])


def output_error(layer, values):
    wanted = logits(LAYER).softmax(-1) @ VALUES
    return (logits(layer).softmax(-1) @ values - wanted).square().mean()


def mass_error(layer):
    return (logits(layer).logsumexp(-1) - logits(LAYER).logsumexp(-1)).square().mean()


def test_the_kept_keys_have_the_greatest_root_mean_square_attention():
    fitted, scores = matched(8), logits(LAYER).softmax(-1).square().mean(1)
    for head, count in enumerate(COUNTS):
        best = scores[head].topk(count).indices.sort().values
        assert torch.equal(fitted.keys[head, fitted.real[head]], KEYS[head, best])


@pytest.mark.parametrize("block_rows", [ROWS, 20, 8])
def test_matching_brings_the_output_and_the_mass_closer_than_the_kept_rows_alone(block_rows):
    fitted = matched(block_rows, others=100)
    kept = torch.zeros(2, ROWS, dtype=torch.bool).scatter(1, fitted.origins, fitted.real)
    plain = LAYER.where(kept)
    assert output_error(fitted, fitted.values) < output_error(plain, plain.values) / 4
    assert mass_error(fitted) < mass_error(plain) / 4


@pytest.mark.parametrize(("block_rows", "sweeps"), [(ROWS, 1), (20, 60), (8, 60)])
def test_the_values_converge_to_plain_least_squares(monkeypatch, block_rows, sweeps):
    monkeypatch.setattr(fit, "_SWEEPS", sweeps)
    fitted = matched(block_rows, [40, 40])
    best = logits(fitted).softmax(-1).pinverse() @ logits(LAYER).softmax(-1) @ VALUES
    assert output_error(fitted, fitted.values) < 1.01 * output_error(fitted, best)


def test_a_soft_cap_is_applied_before_the_bias():
    softmax = Softmax(cap=1.0)
    mass = softmax.capped(logits(LAYER)).logsumexp(-1)
    errors = [
        (softmax.capped(QUERIES @ each.keys.mT) + each.bias[:, None]).logsumexp(-1).dist(mass)
        for each in (matched(ROWS, softmax=softmax), matched(ROWS))
    ]
    assert errors[0] < errors[1] / 2


@given(st.sets(st.integers(0, ROWS - 1), min_size=1), st.integers(1, 99), st.integers(1, 30))
def test_blocks_cover_every_row_and_sections_every_query(kept, chunk_rows, block_rows):
    kept, every = sorted(kept), list(range(ROWS))
    with patch.object(blocks, "BLOCK_ROWS", block_rows):
        sections = blocks.in_blocks(kept, references(chunk_rows))
    for section in sections:  # Here each row has one query.
        spanned = [row for block in section.blocks for row in every[block.span]]
        assert spanned == every[section.queries]
        for block in section.blocks:
            assert kept[block.rows] == [row for row in every[block.span] if row in kept]
            assert 0 < len(kept[block.rows]) <= block_rows
    assert [query for section in sections for query in every[section.queries]] == every


def test_no_regression_is_larger_than_a_block():
    with patch.object(fit, "solve_ridge", wraps=fit.solve_ridge) as solving:
        assert matched(16, [150, 0]).real.sum(1).tolist() == [150, 0]
    assert max(len(call.args[0]) for call in solving.call_args_list) <= 16


def test_no_tensor_is_made_away_from_the_cache_s_device(context):
    """One that is made on the default device, here `meta`, cannot be mixed with the cache's."""
    cache = context.prefill(context.source)
    _, replay, *_ = replays(context.model, context.prompt, cache, 50)
    expected = peak_attention(replay, cache), matched(8)
    with torch.device("meta"):
        peaks, fitted = peak_attention(replay, cache), matched(8)
        assert sum(map(sum, quotas_by_rank(peaks, 9, least=2))) == 9 * 6
    assert torch.equal(peaks, expected[0]) and torch.equal(fitted.values, expected[1].values)
