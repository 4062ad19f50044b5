"""Transcripts of earlier releases. In format 1, `crossed` events have a field that is gone."""

import json
from pathlib import Path

import pytest

from baton.errors import InputError
from baton.study.record.transcript import event_line, is_cut_off, read_events
from channel import api

FIXTURES = Path(__file__).parents[1] / "fixtures"
OLD = [FIXTURES / "transcript-1.jsonl", FIXTURES / "release-0.2.0/run/transcript.jsonl"]


@pytest.mark.parametrize("path", OLD, ids=["0.1.0", "0.2.0"])
def test_an_old_transcript_loses_nothing_but_waited_for(path):
    written = list(map(json.loads, path.read_bytes().splitlines()))
    assert any("waited_for" in line for line in written)
    for line, event in zip(written, read_events(path), strict=True):
        assert event.event == line["event"]
        if event.event == "crossed":
            line.pop("waited_for", None)
            assert json.loads(event_line(event)).items() >= line.items()


def test_a_transcript_in_format_2_keeps_every_field():
    def holds(now, then):
        if isinstance(then, dict):
            return all(holds(now[key], value) for key, value in then.items())
        if isinstance(then, list):
            return all(holds(*pair) for pair in zip(now, then, strict=True))
        return now == then

    path = FIXTURES / "transcript-2.jsonl"
    read = [json.loads(event_line(event)) for event in read_events(path)]
    assert holds(read, list(map(json.loads, path.read_bytes().splitlines())))
    assert set(api.load(path).results()) == {"text", "h2o(budget=24)", "references(budget=120)"}


def test_an_old_last_line_without_its_line_feed_is_whole():
    line = next(each for each in OLD[0].read_bytes().splitlines() if b"waited_for" in each)
    assert not is_cut_off(line) and is_cut_off(line[:-1])


def test_the_field_is_refused_in_the_present_format(tmp_path):
    (path := tmp_path / "new.jsonl").write_bytes(
        OLD[0].read_bytes().replace(b'"format":1', b'"format":2')
    )
    with pytest.raises(InputError, match="waited_for"):
        list(read_events(path))
