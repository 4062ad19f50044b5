"""A model whose logits overflow fails its trials, and says what to set."""

import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from baton.segment import CacheRows
from baton.steps.receiver import ReceiverState


@pytest.fixture
def overflowing(tiny, tmp_path):
    """Its activations pass float16's largest number, as Gemma 3's do."""
    folder = shutil.copytree(tiny, tmp_path / "overflowing")
    weights = load_file(folder / "model.safetensors")
    for name in ("up_proj", "down_proj"):
        weights[f"model.layers.0.mlp.{name}.weight"] *= 3000
    save_file(weights, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize(("end", "method"), [("receiver", "text"), ("sender", "sender_alone")])
def test_an_overflow_fails_the_trial_and_names_the_dtype(run, overflowing, backend, end, method):
    half = {end: {"dtype": "float16", "backend": backend}}
    rows = run([method], model=overflowing, **half).rows
    errors = [row["error"] for row in rows if row["method"].startswith(method)]
    assert len(errors) == 2
    assert all("in float16: set `dtype: bfloat16`" in error for error in errors)


def test_one_context_that_overflows_leaves_the_rest_of_its_batch_answered(run, monkeypatch):
    settings = {"task": {"generate": "needles", "documents": 2, "tokens": 200}, "fidelity": True}
    expected, read = run(["text", "kv"], **settings).answers("text"), ReceiverState.read

    def spoil(segment):
        if not isinstance(segment, CacheRows):
            return segment
        layers = (replace(each, values=each.values * torch.inf) for each in segment.cache.layers)
        return CacheRows(segment.cache.with_layers(layers))

    def read_spoilt(state, segments, question):
        return read(state, list(map(spoil, segments)), question)

    monkeypatch.setattr(ReceiverState, "read", read_spoilt)
    done = run(["text", "kv"], **settings)
    assert done.answers("text") == expected
    assert all("NaN or infinite" in row["error"] for row in done.rows if row["method"] == "kv")
