"""`CacheCodec` on models with windows, recurrences and experts, in both libraries."""

from functools import cache

import pytest
from safetensors.torch import load_file, save_file

import baton
from baton.models.cache_size import cache_row_bytes, carried_bytes
from baton.models.checkpoint import Checkpoint
from tests.baton.handoff.libraries import IDS, QUESTION, kl, load
from tests.support.architectures import FAMILIES, WINDOW, build_architecture
from tests.support.logits import PHI, TEXT, logits_after
from tests.support.models import spec

CARRYING = ["gemma3_text", "gpt_oss", "qwen3_5"]


@pytest.fixture(scope="module")
def loaded(family_folder):
    return cache(lambda family, backend="torch": load(family_folder(family, backend), backend))


@pytest.mark.parametrize("family", FAMILIES)
def test_increments_unpack_into_the_library_s_own_cache(loaded, backend, family):
    library = loaded(family, backend)
    codec, held, blobs, start = library.codec("kv"), library.new_cache(), [], 0
    for end in (WINDOW - 1, WINDOW, 40, 43):
        for some in filter(None, (IDS[start : end - 1], IDS[end - 1 : end])):
            library.read(some, held)
        blobs.append(codec.pack(IDS[:end], held, after=blobs[-1] if blobs else None))
        _, unpacked = codec.unpack(*blobs)
        for question in (QUESTION[:1], QUESTION):
            assert kl(library.ask(held, question), library.ask(unpacked, question)) < 1e-4
        start = end


@pytest.mark.parametrize("family", CARRYING)
def test_generating_goes_on_from_an_unpacked_cache(loaded, backend, family):
    library = loaded(family, backend)
    codec = library.codec("kv")
    ids, unpacked = codec.unpack(codec.pack(IDS[:30]))
    expected = library.generate(ids, QUESTION, library.prefill(ids), 6)
    assert library.generate(ids, QUESTION, unpacked, 6) == expected


@pytest.mark.parametrize("method", ["recent(budget=9)", "random(budget=9)", "h2o(budget=9)+packed"])
@pytest.mark.parametrize("family", ["gemma3", "qwen3_5"])
def test_a_selection_crosses_between_the_libraries(loaded, family, method):
    pytest.importorskip("mlx_lm")
    ours, theirs = loaded(family), loaded(family, "mlx")
    codec = ours.codec(method)
    first = codec.pack(IDS[:12], ours.prefill(IDS[:12]))
    blobs = first, codec.pack(IDS[:40], ours.prefill(IDS[:40]), after=first)
    answers = [each.ask(each.codec("kv").unpack(*blobs)[1]) for each in (ours, theirs)]
    assert kl(*answers) < 1e-4


@pytest.mark.parametrize("family", ["gemma3_text", "qwen3_5"])
def test_a_step_that_reads_again_starts_from_the_state_before_the_increment(loaded, family):
    library = loaded(family)
    codec = library.codec("h2o(budget=100%)")
    first = codec.pack(IDS[:30], library.prefill(IDS[:30]))
    _, unpacked = codec.unpack(first, codec.pack(IDS[:34], library.prefill(IDS[:34]), after=first))
    assert kl(library.ask(library.prefill(IDS[:34])), library.ask(unpacked)) < 1e-4


def test_an_increment_holds_only_the_window_s_new_rows(loaded):
    codec, row_bytes = loaded("gemma3_text").codec("kv"), 2 * 2 * 2 * 64
    more = codec.pack(IDS[:42], after=codec.pack(IDS[:40]))
    assert 0 < len(more) - 2 * 3 * row_bytes < 150


@pytest.mark.parametrize("family", ["gemma2", "gemma3", "qwen3_5"])
def test_the_size_that_is_forecast_is_near_the_blob_s(loaded, family_folder, family):
    folder, blob = family_folder(family), loaded(family).codec("kv").pack(IDS)
    forecast = len(IDS) * cache_row_bytes(folder) + carried_bytes(folder, len(IDS))
    assert forecast == pytest.approx(len(blob), rel=0.05)


def test_a_cap_on_bytes_counts_the_carried_layers(loaded):
    library, ids = loaded("gemma3"), IDS * 3
    blob = library.codec("transform(bytes_per_token=120, fit_tokens=256)").pack(ids)
    assert 0.7 * 120 < len(blob) / len(ids) <= 120
    with pytest.raises(baton.InputError, match=r"take \d+ bytes for each.*the cap is 20"):
        library.codec("transform(bytes_per_token=20, fit_tokens=256)").pack(ids)


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"gemma2", "gpt_oss"}))
def test_files_and_both_libraries_give_one_fingerprint(loaded, family_folder, backend, family):
    stored = Checkpoint.load(spec(family_folder(family))).fingerprints
    assert loaded(family, backend).codec("kv")._checkpoint.fingerprints == stored


def test_a_change_to_one_expert_makes_another_model(loaded, tmp_path):
    blob = loaded("mixtral").codec("kv").pack(IDS)
    weights = load_file(file := build_architecture(tmp_path, "mixtral") / "model.safetensors")
    weights[max(name for name in weights if "experts" in name)].view(-1)[5] += 0.1
    save_file(weights, file, {"format": "pt"})
    with pytest.raises(baton.MismatchError):
        load(tmp_path).codec("kv").unpack(blob)


@pytest.mark.parametrize("family", ["gemma3", "gpt_oss", "qwen3_next", "mixtral", "phi3"])
def test_an_mlx_lm_model_is_fitted_on_as_it_runs(loaded, family):
    pytest.importorskip("mlx_lm")
    library = loaded(family, "mlx")
    twin = library.codec("kv")._adapter.for_fitting()
    expected = library.ask(library.prefill(TEXT[:30]))
    assert kl(expected, logits_after(twin, twin.extend((), TEXT[:30]), QUESTION)) < 1e-3


@pytest.mark.parametrize("family", CARRYING)
def test_a_cache_of_other_last_tokens_is_refused(loaded, backend, family):
    library = loaded(family, backend)
    with pytest.raises(baton.InputError, match="differ at token 28"):
        library.codec("kv").pack(IDS[:30], library.prefill([*IDS[:28], 9, IDS[29]]))


def test_a_cache_whose_full_layers_alone_were_cut_back_is_refused(loaded):
    library = loaded("qwen3_5")
    (held := library.prefill(IDS[:30])).layers[1].crop(-2)
    with pytest.raises(baton.InputError, match="cannot be cut back"):
        library.codec("kv").pack(IDS[:30], held)


def test_a_model_whose_layers_are_all_windowed_is_packed_within_its_window(checkpoint):
    library = load(checkpoint(architecture="mistral", sliding_window=32))
    codec, held = library.codec("kv"), library.prefill(IDS[:31])
    assert kl(library.ask(held), library.ask(codec.unpack(codec.pack(IDS[:31], held))[1])) < 1e-4
    with pytest.raises(baton.InputError, match=r"at most 31 .* sliding window"):
        codec.pack(IDS[:32])


def test_longrope_is_packed_with_the_factors_that_its_library_uses(tmp_path, backend):
    settings = {name: each for name, each in PHI.items() if name != "architecture"}
    folder = build_architecture(tmp_path, "phi3", **settings | {"partial_rotary_factor": 1.0})
    library = load(folder, backend)
    codec = library.codec("kv")
    _, unpacked = codec.unpack(codec.pack(IDS[:30]))
    assert kl(library.ask(library.prefill(IDS[:30])), library.ask(unpacked)) < 1e-4
