import shutil
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from baton.coding.codec import CodecContext
from baton.coding.decoder import CacheDecoder
from baton.errors import InputError, TrialError
from baton.kv.cache import Layer
from baton.kv.rows import from_head_vectors, head_vectors
from baton.methods.transform import Transform
from baton.methods.transform.basis import load_basis
from baton.text.source import Text
from protocol.framing import wire_bytes
from protocol.payloads import payload_messages
from tests.support.local import LocalRun, in_process, write_scenario
from tests.support.models import QUESTIONS, SOURCE

CALIBRATION = {"generate": "needles", "haystack": "needles", "tokens": 3000}
TASK = {"generate": "needles", "haystack": "needles", "tokens": 600, "seed": 9, "documents": 2}


@pytest.fixture(scope="module")
def context(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transform")
    with in_process():
        scenario = write_scenario(folder, tiny, ["transform"], task=TASK, calibration=CALIBRATION)
        return LocalRun(scenario, folder / "run").agents["sender"].agent.context


def messages_of(context, cache, **aim):
    *_, coded = Transform(**aim).apply(cache, context).segments
    return list(payload_messages([coded]))


def arrived(context, header, *chunks):
    artefacts = {each.digest: each for each in context.artefacts.values()}
    decoder = CacheDecoder(header, CodecContext.for_decoding(context.model, artefacts))
    pieces = (each if isinstance(each, bytes) else each.buffers[0] for each in chunks)
    return [decoder.add(bytearray(piece)) for piece in pieces][-1]


def size(messages):
    return sum(wire_bytes(message.encode()) for message in messages)


def relative_error(cache, back):
    pairs = zip(cache.layers, back.layers, strict=True)
    return max(float((a.keys - b.keys).norm() / a.keys.norm()) for a, b in pairs)


def token_errors(context, cache, back):
    """As multiples of the fitted aim."""
    basis, rope = load_basis(*context.artefacts.values(), "cpu"), context.receiver.rope
    sent, got = (basis.weigh(head_vectors(each, rope)).float() for each in (cache, back))
    return (sent - got).square().sum(0) / basis.aim


def weighted_error(context, cache, back):
    return token_errors(context, cache, back).mean()


def made_of(context, like, vectors):
    """A cache of these position-free vectors."""
    at = torch.arange(vectors.shape[1])
    layers = from_head_vectors(vectors, at, context.receiver.rope)
    return replace(like.with_layers(layers), next_position=len(at))


@pytest.mark.parametrize("cap", [5, 30, 150])
def test_the_cap_is_hard_and_nearly_all_of_it_is_used(context, cap):
    cache = context.prefill(context.source)
    messages = messages_of(context, cache, bytes_per_token=cap)
    assert len(messages) == 1 + 3 and 0.9 < size(messages) / (cap * cache.layers[0].rows) <= 1


def test_a_cap_below_the_framing_is_an_error(context):
    with pytest.raises(TrialError, match="do not even cover"):
        messages_of(context, context.prefill(Text(text="a")), bytes_per_token=50)


def test_a_small_error_gives_the_cache_back_even_with_rows_missing(context):
    cache, kept = context.prefill(context.source), torch.arange(0, 500, 3).expand(2, -1)
    cache = cache.with_layers(layer.take(kept) for layer in cache.layers)
    assert relative_error(cache, arrived(context, *messages_of(context, cache, error=0.001))) < 0.03


@pytest.mark.parametrize("error", [1, 0.1, 0.01])
def test_the_error_that_is_asked_for_is_the_error_that_arrives(context, error):
    cache = context.prefill(context.source)
    back = arrived(context, *messages_of(context, cache, error=error))
    assert 0.5 < weighted_error(context, cache, back) / error < 1.5


def test_unfamiliar_rows_cost_bytes_and_not_fidelity(context):
    usual = context.prefill(context.source)
    torch.manual_seed(0)
    strange = usual.with_layers(
        Layer(*(torch.randn_like(half) * half.std() for half in (layer.keys, layer.values)))
        for layer in usual.layers
    )
    for_usual, for_strange = messages_of(context, usual), messages_of(context, strange)
    assert size(for_strange) > 1.3 * size(for_usual)
    for cache, messages in ((usual, for_usual), (strange, for_strange)):
        assert 0.1 < weighted_error(context, cache, arrived(context, *messages)) < 3


def test_repeated_rows_cost_little_and_stay_true_past_the_end_of_the_history(context):
    usual = context.prefill(context.source)
    vectors = head_vectors(usual, context.receiver.rope)[:, :500]
    once, often = (made_of(context, usual, vectors.repeat(1, times, 1)) for times in (1, 10))
    for_once, for_often = (messages_of(context, each, error=0.05) for each in (once, often))
    assert size(for_often) < 6 * size(for_once)
    assert token_errors(context, often, arrived(context, *for_often))[-500:].mean() < 0.06


def test_an_attention_sink_arrives_far_more_exactly_than_its_neighbours(context):
    usual = context.prefill(context.source)
    vectors = head_vectors(usual, context.receiver.rope).clone()
    vectors.unflatten(0, (len(usual.layers), 2, -1))[:, 1, :, 300] /= 5
    cache = made_of(context, usual, vectors)
    errors = token_errors(context, cache, arrived(context, *messages_of(context, cache)))
    assert errors[300] < errors.median() / 50


def test_what_a_blocks_tokens_share_arrives_even_where_each_has_too_little_of_it(context):
    usual, rope = context.prefill(context.source), context.receiver.rope
    basis = load_basis(*context.artefacts.values(), "cpu")
    torch.manual_seed(0)
    shared = torch.randn(basis.channels, 1) * (0.3 * basis.aim / basis.channels) ** 0.5
    rows = basis.weigh(head_vectors(usual, rope)[:, :256]).float() + shared
    cache = made_of(context, usual, basis.unweigh(rows, torch.float32))
    back = basis.weigh(head_vectors(arrived(context, *messages_of(context, cache)), rope)).float()
    assert (back - rows).mean(1).square().sum() < shared.square().sum() / 20


def test_coarsely_coded_tokens_are_not_shortened(context):
    cache, rope = context.prefill(context.source), context.receiver.rope
    basis = load_basis(*context.artefacts.values(), "cpu")
    back = arrived(context, *messages_of(context, cache, error=5))
    sent, got = (basis.weigh(head_vectors(each, rope)).float() for each in (cache, back))
    lost = (sent - got).square().sum() / sent.square().sum()
    assert abs(1 - (sent * got).sum() / sent.square().sum()) < lost / 2


def test_the_default_has_about_the_kl_of_four_bit_packing_and_the_fit_says_what_it_found(run):
    done = run(["packed", "transform"], task=TASK, calibration=CALIBRATION, fidelity=True)
    packed, transform = done.results.values()
    assert transform.kl < 2 * packed.kl and transform.bytes_down < packed.bytes_down
    (artefact,) = done.agents["sender"].agent.context.artefacts.values()
    assert "held-out tokens" in artefact.findings and "too little text" in artefact.findings


def test_the_wrong_artefact_is_refused(context):
    header, *chunks = messages_of(context, context.prefill(Text(text=SOURCE)))
    header = header.model_copy(update={"settings": {"artefact": "0" * 16}})
    with pytest.raises(TrialError, match="digests differ"):
        arrived(context, header, *chunks)


def test_a_position_out_of_range_is_refused(context):
    header, chunk = messages_of(context, context.prefill(Text(text=SOURCE)))
    header = header.model_copy(update={"next_position": header.next_position - 1})
    with pytest.raises(TrialError, match="out of range"):
        arrived(context, header, chunk)


@given(st.data())
def test_a_cut_or_altered_bitstream_is_refused(context, data):
    header, chunk = messages_of(
        context, context.prefill(Text(text="The gate code")), bytes_per_token=200
    )
    piece = bytearray(chunk.buffers[0])
    at = data.draw(st.integers(0, len(piece) - 1))
    with pytest.raises(TrialError):
        arrived(context, header, bytes(piece[:at]))
    piece[at] ^= 1 << data.draw(st.integers(0, 7))
    try:  # If the checksum missed it, it would end in a clear error or a cache of the right shape.
        assert arrived(context, header, bytes(piece)).layers[0].rows == header.rows[0]
    except TrialError as error:
        assert "cache" in str(error)


@pytest.mark.parametrize("weighted", [True, False])
def test_more_bytes_give_less_kl(run, weighted):
    sweep = {"transform": {"weighted": weighted, "bytes_per_token": [10, 40]}}
    done = run([sweep], task=TASK, calibration=CALIBRATION, fidelity=True)
    few, many = (result.kl for result in done.results.values())
    assert many < few / 4


def test_a_head_that_the_model_ignores_gets_no_weight(run, tiny, tmp_path):
    deaf = shutil.copytree(tiny, tmp_path / "deaf")
    weights = load_file(deaf / "model.safetensors")
    weights["model.layers.1.self_attn.o_proj.weight"][:, :128] = 0
    save_file({name: each.clone() for name, each in weights.items()}, tmp_path / "new")
    (tmp_path / "new").replace(deaf / "model.safetensors")
    done = run(["transform"], model=deaf, calibration=CALIBRATION)
    (artefact,) = done.agents["sender"].agent.context.artefacts.values()
    by_head = artefact.tensors["weights"].float().norm(dim=(1, 2)).view(3, 2, 2)
    assert by_head[1, :, 0].max() < by_head[1, :, 1].min() / 50


def test_it_chains_after_a_map_and_an_aligned_selection_and_refuses_a_foreign_cache(
    run, checkpoint
):
    mapped = [{"random": {"budget": "50%"}}, {"linear_map": {"fit_tokens": 2000}}]
    methods = [mapped, [*mapped, {"transform": {"error": 0.02}}], "transform"]
    sender = {"model": checkpoint(seed=2, num_hidden_layers=5, num_key_value_heads=1, head_dim=32)}
    done = run(methods, sender=sender, calibration=CALIBRATION, fidelity=True)
    plain, coded, _ = done.results.values()
    assert coded.kl == pytest.approx(plain.kl, rel=0.05) and coded.bytes_down < plain.bytes_down
    assert "fingerprints differ" in done.rows[-1]["error"]
    with pytest.raises(InputError, match="same tokens in every head"):
        run([[{"snapkv": {"budget": 9}}, "transform"]])


def test_it_is_fitted_with_no_data_and_sends_a_single_token(run):
    task = {"text": "a", "questions": QUESTIONS}
    done = run([{"transform": {"fit_tokens": 256}}], task=task, fidelity=True)
    assert next(iter(done.results.values())).kl < 0.02


def test_a_key_bias_that_changes_no_attention_does_not_loosen_the_aim_as_it_ruins_packing(
    run, checkpoint, tmp_path
):
    # As in Qwen2.5, the bias lies in the channels that RoPE turns slowest.
    rope = {"rope_type": "default", "rope_theta": 1e12}
    plain = checkpoint(architecture="qwen2", rope_parameters=rope)
    biased = shutil.copytree(plain, tmp_path / "biased")
    weights = {name: each.clone() for name, each in load_file(plain / "model.safetensors").items()}
    weights["model.layers.0.self_attn.k_proj.bias"].view(2, 2, 32)[..., -2:] = 50
    save_file(weights, biased / "model.safetensors")
    without, with_bias = (
        run(["transform"], model=model, calibration=CALIBRATION, fidelity=True).results["transform"]
        for model in (plain, biased)
    )
    assert with_bias.bytes_down == pytest.approx(without.bytes_down, rel=0.2)
    assert with_bias.kl < 2 * without.kl
