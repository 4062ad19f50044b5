"""Methods as real transfers, on models whose layers do not all have full attention."""

import json

import pytest

from baton.coding.codec import CodecContext
from baton.coding.decoder import CacheDecoder
from baton.errors import DecodeError, InputError
from protocol.errors import ProtocolError
from receiver.readers.cache import CacheReader
from tests.support.architectures import WINDOW
from tests.support.models import QUESTIONS, SOURCE

ROW_BYTES = 2 * 2 * 2 * 64
WHOLE = ["kv", {"recent": {"budget": 500, "aware": True}}, {"h2o": {"budget": "100%"}}]
LOSSY = [
    {"packed": {"bits": 8}},
    {"random": {"budget": 20}},
    {"kvzip": {"budget": 20}},
    {"latent": {"steps": 2, "send": "latent"}},
]


@pytest.mark.parametrize(("family", "backend"), [("gemma3", "mlx"), ("qwen3_5", "torch")])
def test_what_keeps_every_row_answers_as_the_text_does(run, family_folder, family, backend):
    pytest.importorskip(backend)
    ends = {"backend": backend}
    model = family_folder(family, backend)
    done = run(["text", *WHOLE, *LOSSY], model, sender=ends, receiver=ends, fidelity=True)
    assert done.ledger.first_error is None
    _, *whole, packed, random, _, _ = (result.kl for result in done.results.values())
    assert max(whole) < 1e-4
    assert packed < 0.01 < random


def test_a_conversation_that_is_evicted_from_keeps_its_windows_metered(
    run, family_folder, tmp_path
):
    row = {"messages": [{"user": SOURCE}, {"assistant": SOURCE}]} | QUESTIONS[0]
    (file := tmp_path / "task.jsonl").write_text(json.dumps(row))
    done = run([{"h2o": {"budget": 10}}], family_folder("gemma3_text"), task={"file": file})
    (result,) = done.results.values()
    assert result.failed == 0
    assert 0 < result.bytes_down - (10 + 2 * (WINDOW - 1)) * ROW_BYTES < 500


def test_c2c_sends_only_the_full_layers_and_a_map_is_refused(run, family_folder):
    model = family_folder("gemma3_text")
    done = run([{"c2c": {"fit_steps": 1}}, "identity"], model, calibration={"text": SOURCE * 3})
    assert done.ledger.first_error is None
    assert [header.carried for header in done.received("cache")] == [0, 2]
    with pytest.raises(InputError, match="linear_map maps only full-attention layers"):
        run(["linear_map"], model)


def test_renumbering_is_refused_beside_windows(run, family_folder):
    done = run([{"recent": {"budget": 20, "renumber": True}}], family_folder("gemma3_text"))
    assert "cannot be renumbered" in done.ledger.first_error


def test_a_header_or_piece_that_lacks_carried_state_is_refused(run, family_folder):
    done = run(["kv"], family_folder("gemma3_text"))
    (header,), reader = done.received("cache"), done.agents["receiver"].agent.state
    with pytest.raises(ProtocolError, match=r"has 1 windowed or recurrent layers, but .* takes 2"):
        CacheReader(reader).read(header.model_copy(update={"carried": 1}))
    decoder = CacheDecoder(header, CodecContext.for_decoding(reader.model, {}))
    rows, window, _ = (bytearray(chunk.buffers[0]) for chunk in done.received("chunk"))
    decoder.add(rows)
    with pytest.raises(DecodeError, match=f"has 1 of its {WINDOW - 1} rows"):
        decoder.add(window[:ROW_BYTES])
