"""Passages, and choosing those that match a question."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from baton.methods.retrieve.passages import parts, passages
from baton.models.checkpoint import Checkpoint
from baton.text.sentences import sentence_spans
from tests.support.models import SOURCE, spec


def task(text, ask="Who?"):
    return {"text": text, "questions": [ask]}


def test_retrieve_sends_the_sentence_that_matches(run):
    done = run([{"retrieve": {"budget": 14}}])
    _whole, first, second = (message.text for message in done.received("text"))
    assert first.startswith("The night supervisor") and second.startswith("The gate code is 7391.")


SHIPS = [{"ship": f"hull{n}", "port": "St. Ives", "berth": 5000 + n} for n in range(60)]
SHIPS[41]["ship"] = "Petrel"


def lines(form):
    return "\n".join(form.format(**ship) for ship in SHIPS)


LAYOUTS = {
    "minified JSON": json.dumps({"v": 1, "fleet": SHIPS}, separators=(",", ":")),
    "short JSON": json.dumps(SHIPS[30:45], separators=(",", ":")),
    "indented JSON": json.dumps({"fleet": SHIPS}, indent=1),
    "JSON by name": json.dumps({ship["ship"]: {"berth": ship["berth"]} for ship in SHIPS}),
    "long records": json.dumps([{**ship, "crew": ["deckhand"] * 30} for ship in SHIPS]),
    "XML": lines("<s><n>{ship}</n><b>{berth}</b></s>").replace("\n", ""),
    "YAML": lines("- ship: {ship}\n  berth: {berth}"),
    "CSV": lines("{ship},{port},{berth}"),
    "Markdown": lines("| {ship} | {port} | {berth} |"),
    "log": lines("2024-03-01 10:00:00 {ship} is in. Berth {berth}"),
    "Python": lines("def berth_of_{ship}():\n    return {berth}\n"),
    "minified JavaScript": lines("function moor{ship}(){{go();return {berth}}}").replace("\n", ""),
    "one long sentence": "so it went on and " * 20 + "Petrel took 5041 " + "and on it went " * 9,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_retrieve_sends_the_matching_part_of_data_and_code(run, tiny, layout):
    done = run([{"retrieve": {"budget": 56}}], task=task(LAYOUTS[layout], "Petrel's berth?"))
    sent = done.received("text")[-1].text
    assert "Petrel" in sent and "5041" in sent
    assert len(Checkpoint.load(spec(tiny)).encode(sent)) <= 56


def test_retrieve_matches_korean_nouns_whatever_their_particles(run):
    wanted = "도서관의 관장은 박지민이다."
    text = f"어제는 눈이 왔다. 시장은 붐볐다. {wanted}"
    done = run([{"retrieve": {"budget": 60}}], task=task(text, "도서관 관장이 누구인가요?"))
    assert done.received("text")[-1].text == wanted


@given(st.text('a ."\\\n\t,{}[]<>/:', max_size=40), st.integers(1, 100))
def test_passages_and_their_parts_cover_the_text(text, repeats):
    assert "".join(passages(text * repeats)) == "".join(parts(text * repeats)) == text * repeats


def test_nesting_of_any_depth_is_cut_into_short_passages():
    assert max(map(len, passages('{"a":1,"b":' * 2000 + "}" * 2000))) <= 2000


def test_the_passages_of_prose_are_its_sentences():
    text = f"A title\n\n{SOURCE}\n    An indented paragraph. It cost 1,200, or so."
    assert passages(text) == [text[start:end] for start, end in sentence_spans(text)]
