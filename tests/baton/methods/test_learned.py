"""The fuser and the distilled map."""

from pathlib import Path

import pytest

from baton.fitting.artefact import Artefact
from baton.fitting.context import FitContext
from baton.methods.distilled_map.fit import split_windows
from baton.models.model import Model
from baton.text.source import Text
from tests.support.models import SOURCE, spec

CALIBRATION = {"text": " ".join(reversed(SOURCE.split())) * 12}


@pytest.fixture
def other(checkpoint):
    return {"model": checkpoint(seed=1, num_hidden_layers=2, num_key_value_heads=1)}


def losses_of(done):
    return [
        each.tensors.get("losses")
        for each in done.agents["sender"].agent.context.artefacts.values()
    ]


def test_c2c_sends_the_text_too_and_its_loss_falls(run, other, backend):
    c2c, ends = {"c2c": {"fit_steps": 40, "width": 32}}, {"backend": backend}
    calibration = {"text": "The code is 7391. " * 6}
    done = run(
        ["text", c2c, [c2c, "packed"]],
        sender=other | ends,
        receiver=ends,
        calibration=calibration,
        fidelity=True,
    )
    text, fused, packed = done.results.values()
    assert not done.ledger.first_error and fused.kl > 0 and packed.bytes_down < fused.bytes_down
    assert [each.kind for each in done.events("crossed", fused.method)][:2] == ["text", "cache"]
    assert fused.bytes_down > text.bytes_down + 2 * 256 * text.source_tokens
    (losses,) = losses_of(done)
    assert losses[-10:].mean() < losses[:10].mean()
    (artefact,) = done.agents["sender"].agent.context.artefacts.values()
    gates = [float(gate) for name, gate in artefact.tensors.items() if name.endswith(".gate")]
    assert max(gates) > 1  # Clear of the noise that they are trained under.


def test_c2c_with_its_gates_shut_is_the_text(run, other):
    methods = [{"c2c": {"fit_steps": 3, "width": 8}}]
    (info,) = run(methods, sender=other, calibration=CALIBRATION).ledger.artefacts.values()
    tensors = Artefact.load(Path(info.path)).tensors
    Artefact({n: -t.abs() if n.endswith("gate") else t.clone() for n, t in tensors.items()}).save(
        Path(info.path)
    )
    (result,) = run(methods, sender=other, calibration=CALIBRATION, fidelity=True).results.values()
    assert result.kl < 1e-5


def test_the_distilled_map_of_a_model_to_itself_is_the_plain_cache(run):
    done = run([{"distilled_map": {"fit_steps": 0}}], calibration=CALIBRATION, fidelity=True)
    assert done.results["distilled_map(fit_steps=0)"].kl < 1e-3


@pytest.mark.parametrize("numbers", [0, 60, 600, 6000])
def test_the_distilled_map_is_trained_on_other_text_than_it_is_regressed_on(tiny, numbers):
    model = Model.load(spec(tiny, "torch"))
    texts = [Text(text=" ".join(map(str, range(numbers))))] if numbers else []
    ends = dict.fromkeys(("sender", "receiver"), model.checkpoint)
    regressed, trained = split_windows(FitContext(lambda *_: model, ends, texts, str), 2048, 2)
    assert trained and not any(window in regressed for window in trained)
    regressed_tokens, trained_tokens = (sum(map(len, each)) for each in (regressed, trained))
    assert regressed_tokens == 2048 or regressed_tokens == pytest.approx(3 * trained_tokens, abs=4)


def test_training_the_distilled_map_lowers_its_loss_and_it_chains_into_transform(run, other):
    mapper = {"distilled_map": {"fit_steps": 20}}
    methods = ["none", mapper, [mapper, {"transform": {"fit_tokens": 600}}]]
    done = run(methods, sender=other, calibration=CALIBRATION, fidelity=True)
    nothing, mapped, coded = done.results.values()
    assert (
        mapped.kl < nothing.kl
        and coded.kl < nothing.kl
        and coded.bytes_down < mapped.bytes_down / 2
    )
    losses = losses_of(done)[0]
    assert losses[-5:].mean() < losses[:5].mean()
