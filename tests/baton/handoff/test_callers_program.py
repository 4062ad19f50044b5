"""What a codec leaves alone in the program around it, and the artefacts that it finds there."""

import gc
import random
import subprocess
import sys
import weakref
from unittest.mock import patch

import numpy as np
import pytest
import torch

import baton
from baton.fitting.store import stored_with_digest
from baton.handoff.blob import Blob
from baton.models import checkpoint as checkpoints
from tests.baton.handoff.libraries import CALIBRATION, IDS, load


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    return lambda: monkeypatch.setenv("BATON_CACHE", str(tmp_path / "cache"))


def state_of(model):
    weights = [
        (each.data_ptr(), each.requires_grad, each.grad, each.detach().sum().item())
        for each in model.parameters()
    ]
    modules = [(type(each), each.training, len(each._forward_hooks)) for each in model.modules()]
    generators = (
        torch.get_rng_state().tolist(),
        random.getstate(),
        np.random.get_state()[1].tolist(),
    )
    modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    config = model.config.to_dict(), model.config._attn_implementation
    return weights, modules, generators, modes, config


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_fitting_packing_and_unpacking_leave_the_model_and_torch_alone(tiny, empty_cache, mode):
    empty_cache()
    with mode():
        library = load(tiny)
        library.model.train()
        before, codec = state_of(library.model), library.codec("transform")
        _, cache = codec.unpack(codec.pack(IDS))
        assert state_of(library.model) == before
    assert not cache.layers[0].keys.requires_grad


def test_a_codec_made_in_inference_mode_can_fit_outside_it(tiny, empty_cache, capsys):
    empty_cache()
    library = load(tiny)
    with torch.inference_mode():
        codec, cache = library.codec("transform"), library.prefill(IDS)
        library.codec().unpack(library.codec().pack(IDS))
    blob = codec.pack(IDS, cache)
    assert "fitting transform" in capsys.readouterr().err
    assert library.codec("transform").pack(IDS, cache) == blob
    assert "fitting" not in capsys.readouterr().err


def test_the_callers_autocast_changes_no_blob(shared):
    codec = shared().codec("transform")
    with torch.autocast("cpu", torch.bfloat16):
        blob = codec.pack(IDS)
    assert blob == codec.pack(IDS)


def test_deleting_the_model_and_its_codec_frees_the_weights(tiny, backend):
    library = load(tiny, backend)
    codec = library.codec("transform")
    _, cache = codec.unpack(codec.pack(IDS))
    weight = library.model.model.norm.weight
    held = weakref.ref(weight.untyped_storage() if backend == "torch" else weight)
    del library, codec, weight
    gc.collect()
    assert held() is None and cache


def test_a_model_is_fingerprinted_once_until_it_changes(tiny):
    library = load(tiny)
    with patch.object(
        checkpoints, "model_fingerprints", wraps=checkpoints.model_fingerprints
    ) as counted:
        codec = library.codec()
        library.codec("kivi").unpack(blob := codec.pack(IDS))
        assert counted.call_count == 1
    with torch.no_grad():
        library.model.model.layers[1].mlp.up_proj.weight[-1, -1] += 1
    with pytest.raises(baton.InputError, match="make a new one"):
        codec.pack(IDS)
    with pytest.raises(baton.MismatchError, match="for another model") as refusal:
        library.codec().unpack(blob)
    assert refusal.value.ids == IDS


def test_a_blob_needs_the_artefact_that_packed_it(shared, checkpoint, empty_cache):
    library = shared()
    blob = library.codec("transform").pack(IDS)
    file = stored_with_digest(Blob.read(blob).parts[0].artefact)
    assert library.codec().unpack(blob)[0] == IDS
    empty_cache()
    for codec, reason in [
        (library.codec(), "not on this machine"),
        (library.codec("transform", calibration=[CALIBRATION[0].upper()]), "this codec's is"),
    ]:
        with pytest.raises(baton.MismatchError, match=reason) as refusal:
            codec.unpack(blob)
        assert refusal.value.ids == IDS
    given = library.codec("transform", artefact=file)
    assert given.pack(IDS) == blob and given.unpack(blob)[0] == IDS
    with pytest.raises(baton.MismatchError, match="was fitted for"):
        load(checkpoint(seed=1)).codec("transform", artefact=file)


@pytest.mark.parametrize(
    ("method", "options", "reason"),
    [
        ("packed", {"calibration": CALIBRATION}, "would have no effect"),
        ("transform", {"calibration": "Words, and no file."}, "which is no file"),
        ("transform", {"calibration": []}, "not all empty"),
        ("transform", {"artefact": "absent"}, "neither a file nor a digest"),
    ],
)
def test_an_option_that_cannot_be_used_is_refused(shared, method, options, reason):
    with pytest.raises(baton.InputError, match=reason):
        shared().codec(method, **options)


def test_names_are_refused_in_place_of_a_loaded_model_and_tokenizer(shared):
    with pytest.raises(baton.InputError, match="the model is a str"):
        baton.CacheCodec("some/model", shared().tokenizer)
    with pytest.raises(baton.InputError, match="the tokenizer is a str"):
        baton.CacheCodec(shared().model, "packed")


def test_importing_baton_and_its_names_loads_no_model_library():
    program = "import sys; from baton import *; print({'torch', 'mlx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
