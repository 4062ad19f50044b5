"""The fast paths of attention on torch against the library's logits, and what each costs."""

from collections import Counter
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModelForCausalLM

from baton.models.backends import torch_attention, torch_kernels, torch_rows
from baton.models.backends.session import SharedSession
from baton.models.backends.torch_backend import TorchBackend
from baton.models.decoding import Writer, decode_all
from baton.models.model import Model
from tests.support.logits import QUESTION, TEXT, assert_close, logits_after, plain_logits
from tests.support.models import spec


class Operations(TorchDispatchMode):
    """Counts the operations that torch runs, the masks given to attention and the floats copied."""

    def __init__(self):
        super().__init__()
        self.calls, self.masks, self.copied = Counter(), 0, 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name, result = operation.overloadpacket.__name__, operation(*arguments, **options or {})
        self.calls[name] += 1
        if "attention" in name and (options or {}).get("attn_mask") is not None:
            self.masks += 1
        if name in ("cat", "copy_", "clone", "_to_copy", "constant_pad_nd"):
            self.copied += result.numel()
        return result


@pytest.fixture
def model(tiny, monkeypatch):
    """With thresholds so low that a text of 100 tokens takes every path."""
    monkeypatch.setattr(torch_rows, "LONG_ROWS", 20)
    monkeypatch.setattr(torch_rows, "_SPARE_ROWS", 2)
    monkeypatch.setattr(torch_attention, "MASKED_TOKENS", 16)
    monkeypatch.setattr(torch_attention, "_FEWEST_UNMASKED_TOKENS", 8)
    return Model.load(spec(tiny))


@pytest.fixture(params=[True, False], ids=["merged", "joined"])
def any_device(request, monkeypatch):
    """Also as on a device that has no kernel for the log-sum-exp, such as Apple's GPUs."""
    for module in (torch_kernels, torch_rows):
        monkeypatch.setattr(module, "has_partial_kernels", lambda *_: request.param)


def read_in_parts(model, ends):
    past = ()
    for start, end in zip((0, *ends), ends, strict=False):
        past = model.extend(past, TEXT[start:end])
    return past


@pytest.mark.parametrize("pass_tokens", [512, 30, 5])
@pytest.mark.parametrize("ends", [(100,), (3, 100), (3, 40, 45, 75, 100), (18, 97, 100)])
def test_every_path_gives_the_logits_of_the_library(tiny, model, any_device, ends, pass_tokens):
    model.backend.pass_tokens = pass_tokens
    past, expected = read_in_parts(model, ends), plain_logits(tiny, TEXT + QUESTION)[len(TEXT) :]
    assert_close(logits_after(model, past), expected)
    alone, together = model.open([past]), model.open([past] * 3)
    assert_close(torch.cat([alone.feed({0: [token]}) for token in QUESTION]), expected)
    together.feed({0: TEXT[:20], 1: QUESTION[:2], 2: QUESTION[:1]})
    assert_close(together.feed({0: [9], 1: QUESTION[2:], 2: QUESTION[1:2]})[1:], expected[[-1, 1]])


def test_a_bias_applies_to_its_own_rows_among_long_and_short_parts(model, any_device):
    prefix, first, second = read_in_parts(model, (3, 50, 100))
    kept = torch.arange(47).expand(2, -1) % 3 == 0
    hidden = torch.where(kept, 0, -torch.inf)
    masked = first.with_layers(replace(layer, bias=hidden) for layer in first.layers)
    pruned = first.with_layers(
        layer.take(kept[0].nonzero().T.expand(2, -1)) for layer in first.layers
    )
    for ids in (QUESTION[:1], QUESTION, TEXT[:40]):
        found, expected = (logits_after(model, (prefix, c, second), ids) for c in (masked, pruned))
        assert_close(found, expected)


def test_a_long_part_may_lie_in_memory_in_any_order(model):
    (cache,) = model.extend((), TEXT)
    turned = cache.with_layers(
        replace(layer, keys=layer.keys.mT.contiguous().mT) for layer in cache.layers
    )
    assert_close(logits_after(model, (turned,)), logits_after(model, (cache,)))


@pytest.mark.parametrize("rows", [10, 100], ids=["copied", "in place"])
def test_gradients_reach_a_cache_through_several_passes(tiny, model, rows):
    (cache,) = model.extend((), TEXT[:rows])
    keys = cache.layers[1].keys.clone().requires_grad_()
    layers = cache.layers[0], replace(cache.layers[1], keys=keys), cache.layers[2]
    past = (cache.with_layers(layers),)
    stepwise = model.open([past])
    logits = torch.cat([stepwise.feed({0: [token]}) for token in QUESTION])
    (found,) = torch.autograd.grad(logits.square().sum(), keys)

    plain = AutoModelForCausalLM.from_pretrained(tiny).requires_grad_(False)
    own = plain(torch.tensor([TEXT[:rows]])).past_key_values
    own.layers[1].keys = keys[None]
    logits = plain(torch.tensor([QUESTION]), cache=own).logits
    (expected,) = torch.autograd.grad(logits.square().sum(), keys)
    assert (found - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize("pass_tokens", [512, 33])
def test_a_prefill_needs_no_mask_and_stops_at_the_last_keys(model, pass_tokens):
    prefix, passes = model.extend((), TEXT[:3]), []
    model.backend.pass_tokens = pass_tokens
    layers = model.backend._attending.model.layers
    for at, layer in enumerate(layers):
        layer.mlp.register_forward_hook(lambda *_, at=at: passes.append(at))
    with Operations() as ran:
        model.extend(prefix, TEXT[3:])
    assert ran.masks == 0
    assert passes == [0, 1] * -(-97 // pass_tokens)


@pytest.mark.parametrize("sequences", [1, 3])
def test_what_a_decoding_step_copies_does_not_grow_with_the_cache(tiny, any_device, sequences):
    model, copied = Model.load(spec(tiny)), []
    for rows in (100, 900):
        session = model.open([model.extend((), (TEXT * 9)[:rows])] * sequences)
        session.feed(dict.fromkeys(range(sequences), QUESTION))
        with Operations() as ran:
            session.feed(dict.fromkeys(range(sequences), (7,)))
        copied.append(ran.copied)
        assert (ran.masks > 0) == (sequences > 1)
    assert copied[0] == copied[1]


def test_a_long_past_is_never_copied(model):
    past = model.extend((), TEXT * 9)
    with Operations() as ran:
        decode_all(model.open([past] * 2), [[5], [6]], [Writer(2, set()), Writer(2, set())])
    assert ran.copied < past[0].layers[0].keys.numel() / 4


def test_a_pass_on_another_device_copies_nothing_back(tiny):
    """A tensor on the `meta` device has no values, so reading one or mixing in the CPU's fails."""
    backend = TorchBackend(AutoModelForCausalLM.from_pretrained(tiny).to("meta"))
    prefix = SharedSession(backend, [()]).prefill(TEXT[:3])
    past = prefix, SharedSession(backend, [(prefix,)]).prefill(TEXT * 7)
    session = SharedSession(backend, [past] * 2)
    for tokens in (QUESTION, [7]):
        assert session.feed({0: tokens, 1: tokens}).is_meta


@pytest.mark.parametrize("how", ["unmasked", "causal", "masked"])
def test_cudas_kernels_take_these_arguments_and_give_these_shapes(how):
    """On the `meta` device the branches for CUDA run, as far as torch's checks of them."""
    queries = torch.empty(1, 6, 5, 64, dtype=torch.bfloat16, device="meta")
    keys = queries.new_empty(1, 2, 5, 64)
    mask = queries.new_empty(1, 1, 15, 16)[..., :5] if how == "masked" else None
    part = torch_kernels.attend_partly(queries, keys, keys, 0.1, mask, causal=how == "causal")
    merged = part.merged(part)
    assert (merged.output.shape, merged.log_sum_exp.shape) == (queries.shape, (1, 6, 5, 1))


def test_cudnn_is_kept_for_long_passes_and_the_callers_setting_is_restored():
    enabled = torch.backends.cuda.cudnn_sdp_enabled
    with torch_kernels.pinned_backend(1):
        assert not enabled()
    with torch_kernels.pinned_backend(30_000):
        assert enabled()
    assert enabled()
