"""Files that a release has written must open, whole, in every later one. Never edit a fixture."""

from pathlib import Path

import pytest

from channel import api
from channel.tui.player import Player
from engine.fitting.artefact import Artefact

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_format_1_transcript_gives_its_results_and_plays_to_its_end():
    run = api.load(FIXTURES / "transcript-1.jsonl")
    results = list(run.results().values())
    assert [(each.contains, each.bytes_down, each.lookups) for each in results] == [
        (0.0, 0, 0),
        (1.0, 3620, 0),
        (1.0, 2875, 6),
    ]
    assert results[1].ttft_s == pytest.approx(1.47, abs=0.01)
    assert run.rows()[4]["answer"] == "Ingrid Halvorsen"
    player = Player(run.folder)
    player.advance(1000)
    assert player.ended and player.board.status == "done"


def test_a_format_1_artefact_opens():
    artefact = Artefact.load(FIXTURES / "artefact-1.safetensors")
    assert artefact.tensors["weights"].tolist() == [[1, 2], [3, 4]] and artefact.fit_s == 1.5
