"""What `pack` and `unpack` give, by method, library, dtype and family."""

import json
import time
from itertools import permutations

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import StaticCache

import baton
from baton.adapters import adapter_for, plain_tokenizer
from baton.coding.codec import CodecContext, CodedCache
from baton.coding.decoder import CacheDecoder
from baton.coding.raw import as_payload
from baton.handoff.artefacts import Artefacts
from baton.labels import parse_label
from baton.models.spec import Style
from baton.steps.chain import Chain
from baton.steps.receiver import ReceiverState
from baton.steps.runner import Runner
from baton.steps.step import known_steps
from baton.steps.timer import WorkTimer
from tests.baton.handoff.libraries import CALIBRATION, IDS, QUESTION, kl, load
from tests.support.models import SOURCE, build

REFUSED = {
    "attention_matching": "rows with a bias",
    "kvzip": "heads of unequal length",
    "pyramid": "layers of unequal length",
    "latent": "stand for no token",
    **dict.fromkeys(["c2c", "distilled_map", "identity", "linear_map"], "for another model"),
}
LABELS = {
    name: f"{name}(budget=40)" if "budget" in step.model_fields else name
    for name, step in known_steps().items()
    if step.takes is baton.Form.CACHE
}
USABLE = [
    *(label for name, label in LABELS.items() if name not in REFUSED),
    "recent(budget=40, renumber=true)",
    "snapkv(budget=50%, aware=true)+packed(bits=8)",
    "temporal(budget=50%)+transform",
]


def simulated(library, method, source, question):
    """The ids of a source's prompt, and the logits that a simulated receiver gives after it."""
    adapter, chain = (
        adapter_for(library.model, library.tokenizer),
        Chain.from_specs(parse_label(method)),
    )
    model, calibration = adapter.model, CALIBRATION if "transform" in method else None
    artefacts = Artefacts(chain, adapter, calibration, None).by_recipe
    receiver = ReceiverState(model, Style(), artefacts.values())
    prefix, ids = receiver.prompt.prefix, receiver.prompt.tokenize(source).ids
    context = baton.StepContext(
        model,
        model.checkpoint,
        WorkTimer(time.perf_counter),
        artefacts=artefacts,
        receiver_fingerprint=model.checkpoint.fingerprint,
        prefix_ids=tuple(prefix),
        sources=(source,),
        source_tokens=len(ids),
    )
    *dropped, coded = as_payload(Runner(chain, context).run(question).value, context).segments
    assert isinstance(coded, CodedCache)
    decoder = CacheDecoder(coded.layout, CodecContext.for_decoding(model, receiver.artefacts))
    *_, cache = (decoder.add(bytearray(piece)) for piece in coded.pieces(0, 0))
    past = (*receiver.read(dropped).past, cache)
    return prefix + ids, model.open([past]).feed({0: QUESTION}, every=True)


@pytest.fixture(scope="module")
def with_system_turn(tiny):
    """Models whose prompt starts with more fixed tokens than the sinks, as real ones' do."""
    loaded = {}

    def get(backend):
        if backend not in loaded:
            loaded[backend] = library = load(tiny, backend)
            plain = plain_tokenizer(library.tokenizer)
            plain.chat_template = plain.chat_template.replace("}}", "}}Be brief.<|end|>", 1)
        return loaded[backend]

    return get


@pytest.mark.parametrize("method", USABLE)
def test_an_unpacked_cache_gives_the_simulators_logits(with_system_turn, backend, method):
    library = with_system_turn(backend)
    ids, expected = simulated(library, method, baton.Text(text=SOURCE), "What is the code?")
    codec = library.codec(method)
    unpacked, cache = codec.unpack(codec.pack(ids, question="What is the code?"))
    assert unpacked == ids
    torch.testing.assert_close(library.ask(cache), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        *((LABELS[name], reason) for name, reason in REFUSED.items()),
        ("h2o(budget=9, aware=true)", "reads the question into the cache"),
        ("truncate(budget=9)+packed", "`baton.compress_text` runs it"),
        ("zstd", "works on text"),
        ("pakced", "did you mean `packed`"),
    ],
)
def test_a_method_that_stock_attention_cannot_read_is_refused(shared, method, reason):
    with pytest.raises(baton.InputError, match=reason):
        shared().codec(method)


@pytest.mark.parametrize("method", ["kv", "packed", "snapkv(budget=50%)"])
def test_generation_continues_from_the_cache_and_can_be_packed(library, method):
    codec = library.codec(method)
    ids, cache = codec.unpack(blob := codec.pack(IDS))
    greedy = []
    for _ in range(4):
        greedy.append(int(library.ask(cache, QUESTION + greedy)[-1].argmax()))
    assert library.generate(ids, QUESTION, cache, 4) == greedy
    longer = ids + QUESTION + greedy
    assert codec.unpack(blob, codec.pack(longer, cache, after=blob))[0] == longer


@pytest.mark.parametrize("held", [0, 2, 50, len(IDS) - 1, len(IDS)])
def test_what_the_cache_lacks_is_prefilled_and_the_cache_is_left_alone(library, held):
    codec, cache = library.codec("kv"), library.prefill(IDS[:held]) if held else library.new_cache()
    before = library.ask(cache)
    _, unpacked = codec.unpack(codec.pack(IDS, cache))
    assert kl(library.ask(library.prefill(IDS)), library.ask(unpacked)) < 1e-5
    assert torch.equal(library.ask(cache), before)


@pytest.mark.parametrize("method", ["kivi", "cachegen", "transform", "snapkv(budget=25%)+packed"])
def test_one_to_six_tokens_can_be_packed_at_once_or_one_by_one(shared, method):
    library = shared()
    codec, chain = library.codec(method), [None]
    for count in range(1, 7):
        ids, held = IDS[:count], library.prefill(IDS[:count])
        chain.append(codec.pack(ids, held, after=chain[-1]))
        for blobs in ([codec.pack(ids)], chain[1:]):
            unpacked, cache = codec.unpack(*blobs)
            assert (unpacked, cache.get_seq_length()) == (ids, count)
            assert count > 4 or kl(library.ask(held), library.ask(cache)) < 1e-6


@pytest.mark.parametrize(
    "architecture", ["llama", "qwen2", "qwen3", "mistral", "smollm3", "granite"]
)
def test_a_blob_crosses_between_the_libraries(tmp_path, architecture):
    pytest.importorskip("mlx_lm")
    settings = {"num_hidden_layers": 4, "head_dim": 32, "hidden_size": 128}
    if architecture == "mistral":
        settings["sliding_window"] = None
    folder = build(tmp_path, architecture, **settings)
    config = json.loads((file := folder / "config.json").read_text())
    file.write_text(json.dumps(config | {"rope_theta": config["rope_parameters"]["rope_theta"]}))
    ours, theirs = load(folder), load(folder, "mlx")
    for method in ("kv", "recent(budget=40)"):
        answers = [
            reader.ask(reader.codec("kv").unpack(writer.codec(method).pack(IDS))[1])
            for writer, reader in [(ours, ours), (ours, theirs), (theirs, ours)]
        ]
        assert max(kl(answers[0], each) for each in answers[1:]) < 1e-4


def test_a_model_whose_rope_mlx_lm_has_misread_is_another_model(checkpoint):
    pytest.importorskip("mlx_lm")
    # It is saved with `rope_parameters`, and no `rope_theta`.
    folder = checkpoint(architecture="qwen2", hidden_size=256)
    with pytest.raises(baton.MismatchError):
        load(folder, "mlx").codec().unpack(load(folder).codec().pack(IDS))


@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float16, torch.float32])
def test_a_blob_crosses_between_dtypes(tmp_path, backend, stored):
    folder = build(tmp_path, dtype=stored)
    loaded = {dtype: load(folder, backend, dtype) for dtype in ("float32", "bfloat16", "float16")}
    expected = loaded["float32"].ask(loaded["float32"].prefill(IDS[:30]))
    for pair in permutations(loaded, 2):
        writer, reader = map(loaded.get, pair)
        blob = writer.codec("packed(bits=8)").pack(IDS[:30], writer.prefill(IDS[:30]))
        if stored == torch.float32 and "float32" not in pair:
            # Each has rounded the weights its own way, and neither can tell what the other has.
            with pytest.raises(baton.MismatchError):
                reader.codec().unpack(blob)
        else:
            assert kl(expected, reader.ask(reader.codec().unpack(blob)[1])) < 0.01


def test_tied_embeddings_that_are_stored_twice_are_the_same_model(tmp_path, backend):
    folder = build(tmp_path, tie_word_embeddings=True)
    blob = load(folder).codec().pack(IDS)
    weights = {n: each.clone() for n, each in load_file(folder / "model.safetensors").items()}
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"].clone()
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    assert load(folder, backend).codec().unpack(blob)[0] == IDS


@pytest.mark.parametrize("method", ["packed(bits=8)", "transform(error=0.05)"])
def test_a_quantized_model_and_a_quantized_cache_are_packed(quantized, shared, method):
    library = load(quantized, "mlx")
    codec, cache = library.codec(method), library.prefill(IDS)
    blob = codec.pack(IDS, [layer.to_quantized(64, 8) for layer in cache])
    assert kl(library.ask(cache), library.ask(codec.unpack(blob)[1])) < 0.01
    with pytest.raises(baton.MismatchError):
        shared().codec().unpack(blob)


def test_a_static_cache_is_packed_as_a_dynamic_one_is(shared):
    library = shared()
    library.read(IDS, static := StaticCache(config=library.model.config, max_cache_len=256))
    codec = library.codec("kv")
    _, cache = codec.unpack(codec.pack(IDS, static))
    assert kl(library.ask(library.prefill(IDS)), library.ask(cache)) < 1e-5


@pytest.mark.parametrize("form", [tuple, np.array, torch.tensor, lambda ids: torch.tensor([ids])])
def test_ids_may_be_any_sequence_or_a_batch_of_one(shared, form):
    codec = shared().codec()
    assert codec.pack(form(IDS)) == codec.pack(IDS)


@pytest.mark.parametrize(
    ("ids", "reason"),
    [
        ([], "holds no tokens"),
        ([IDS, IDS], "a batch of 2"),
        ("Some text", "the tokenizer gives"),
        ({"input_ids": IDS}, "`input_ids`"),
        ([0.5], "a list of token ids"),
        ([3, -100], "-100, which is no token"),
        ([3, 384], "384, which is no token"),
        ([3] * 1025, "at most 1,024"),
    ],
)
def test_ids_that_the_model_cannot_read_are_refused(shared, ids, reason):
    with pytest.raises(baton.InputError, match=reason):
        shared().codec().pack(ids)


def test_a_cache_of_other_ids_or_another_model_is_refused(library, backend, checkpoint):
    codec, other = library.codec(), load(checkpoint(seed=1), backend)
    for cache, reason in [
        (library.prefill([*IDS[:20], 9, *IDS[21:]]), "differ at token 20"),
        (library.prefill([9, *IDS[1:]]), "differ at token 0"),
        (library.prefill([1, 1, *IDS[:-2]]), "no padding"),
        (library.prefill(IDS + QUESTION), "Generating extends a cache"),
        (codec.unpack(codec.pack([*IDS[:20], 9, *IDS[21:]]))[1], "differ at token 20"),
        (other.prefill(IDS), "not this model's"),
        (other.codec().unpack(other.codec().pack(IDS))[1], "of another model"),
        ((), "the cache is a tuple"),
    ]:
        with pytest.raises(baton.InputError, match=reason):
            codec.pack(IDS, cache)


def test_the_cache_of_a_batch_is_refused(shared):
    cache = shared().prefill(IDS)
    cache.batch_repeat_interleave(2)
    with pytest.raises(baton.InputError, match="a batch of 2"):
        shared().codec().pack(IDS, cache)


@pytest.mark.parametrize("cap", [24, 60, 200])
def test_bytes_per_token_caps_the_whole_blob_and_each_increment(shared, cap):
    codec = shared().codec(f"transform(bytes_per_token={cap})")
    blob = codec.pack(IDS * 3)
    assert 0.7 * cap < len(blob) / len(IDS * 3) <= cap
    assert len(codec.pack(IDS * 4, after=blob)) <= cap * len(IDS)
