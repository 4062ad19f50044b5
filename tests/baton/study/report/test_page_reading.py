"""The page as a reader uses it: its state, its answers, its charts and what it gives away."""

import csv
import re
from dataclasses import replace
from itertools import combinations

import pytest

from tests.support.browser import settled, slide
from tests.support.commands import baton
from tests.support.recordings import HOSTILE
from tests.support.studies import METHODS, Method, record_conversation, record_study

TRUNCATE = "method=truncate(budget%3D128)"
BOXES = "(labels) => labels.map((label) => label.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def thirty(tmp_path_factory):
    sweep = [
        Method(f"snapkv(budget={size}%, aware=true)+packed(bits=4)", size * 10**5, 0.3, 0.15, 0.8)
        for size in range(10, 32)
    ]
    return record_study(tmp_path_factory.mktemp("thirty"), METHODS + sweep, documents=8)


def test_back_undoes_each_choice_and_a_view_can_be_linked(show, study):
    def view():
        chosen = [page.input_value(each) for each in ("#document", "#bandwidth", "#show")]
        return [*chosen, page.inner_text("#title"), page.inner_text("#questions")]

    page = show(study)
    views = [view()]
    for step in (
        lambda: page.select_option("#show", "all"),
        lambda: page.select_option("#document", label="Harbour 7"),
        lambda: slide(page, "bandwidth", 10.5),
        lambda: page.click("#questions button >> nth=1"),
    ):
        step()
        views.append(view())
    assert len(set(map(tuple, views))) == 5 and "7001" in views[-1][-1]
    link = page.url.partition("#")[2]
    for earlier in reversed(views[:-1]):
        page.go_back()
        assert view() == earlier
    page = show(study, link)
    assert view() == views[-1] and page.locator("#mistakes h2").bounding_box()["y"] < 400


def test_a_url_that_makes_no_sense_gives_the_usual_view(show, study):
    nonsense = "bandwidth=fast&rtt=-1&bar=7&case=x&run=9&method=x&show=constructor&page=99999"
    assert show(study, nonsense).inner_text("#card") == show(study).inner_text("#card")


def test_mistakes_are_filtered_searched_and_marked_by_the_verdict_s_score(show, study):
    page = show(study, TRUNCATE)
    assert page.locator(".question .tick").all_inner_texts() == ["✗", "✓"] * 10
    page.select_option("#show", "better")
    assert page.inner_text("#pages") == "No question matches."
    page.select_option("#show", "all")
    page.fill("#search", "31002")
    assert page.locator(".question").count() == 1 and "Harbour 31" in page.inner_text(".question")
    page = show(study, "method=summary(budget%3D128)&show=failed")
    assert page.inner_text("#pages") == "1 to 4 of 4 questions"


def test_the_gold_answer_is_marked_and_in_view_far_into_what_was_sent(show, study):
    page = show(study, TRUNCATE)
    page.click(".question > button")
    gold = re.search(r"Gold: (\d+)", page.inner_text(".question"))[1]
    mark, box = page.locator(".text mark"), page.locator(".text").last
    assert mark.all_inner_texts() == [gold] and box.inner_text().index(gold) > 1500
    assert 0 < mark.bounding_box()["y"] - box.bounding_box()["y"] < box.bounding_box()["height"]
    assert page.locator(".question tbody tr").count() == len(METHODS)


def test_users_text_stays_text(show, study):
    page = show(study, f"{TRUNCATE}&open=3.1&show=all&document=3")
    assert HOSTILE in page.text_content("#questions") and HOSTILE in page.text_content("#notes")
    assert not page.locator("img").count()


def test_a_fact_is_followed_turn_by_turn_without_the_boxes_moving(show, tmp_path):
    page = show(record_conversation(tmp_path))
    fates, box = page.locator(".fate"), page.locator(".chat")
    assert fates.all_inner_texts() == ["kept", "evicted", "partly kept (33%)"]
    assert box.locator("mark").inner_text().strip() == "Keswick"
    assert page.text_content("#measures").count("0.7") == 3 and "auc" in page.text_content(
        "#measures"
    )
    box.evaluate("(box) => (box.scrollTop = 200)")
    for position, fate in ((1, "not said yet"), (5, "kept"), (6, "evicted")):
        slide(page, "turn", position)
        assert fates.nth(1).inner_text() == fate and box.evaluate("(box) => box.scrollTop") == 200
    assert page.inner_text(".turn output") == "turn 7 of 12 (user)"
    page.go_back()
    assert page.inner_text(".turn output") == "turn 6 of 12 (assistant)"


def test_of_two_facts_one_that_is_kept_does_not_hide_one_that_is_evicted(show, tmp_path):
    transcript = record_conversation(tmp_path) / "transcript.jsonl"
    facts = '"facts":["Keswick","cargo"]'
    transcript.write_text(transcript.read_text().replace('"answers":["Keswick"]', facts))
    assert show(tmp_path).locator(".fate").nth(1).inner_text() == "partly kept (50%)"


@pytest.mark.parametrize("width", [360, 1280])
def test_thirty_methods_are_all_labelled_apart_and_nothing_is_cut_off(show, thirty, width):
    page = show(thirty, "allMethods=true&open=1.1&show=all", width)
    boxes = page.locator("#scatter .label rect").evaluate_all(BOXES)
    assert len(boxes) == 29 and page.locator(".method").count() == 30  # One failed.
    for a, b in combinations(boxes, 2):
        gaps = a["left"] - b["right"], b["left"] - a["right"], a["top"] - b["bottom"]
        assert max(*gaps, b["top"] - a["bottom"]) > -0.01
    assert page.evaluate("document.documentElement.scrollWidth") == width
    texts = page.locator("main svg text").evaluate_all(BOXES)
    assert all(box["left"] >= 0 and box["right"] <= width for box in texts)


def test_the_time_axis_stays_still_while_the_link_changes(show, study):
    page = show(study)
    ticks, place = page.locator("#scatter .tick-x").all_text_contents(), page.inner_html("#scatter")
    for control, position in (("bandwidth", 4), ("rtt", 0), ("bandwidth", 11)):
        slide(page, control, position)
        assert page.locator("#scatter .tick-x").all_text_contents() == ticks
    assert len(ticks) > 1 and page.inner_html("#scatter") != place


def test_the_page_follows_the_dark_mode(show, study):
    page, colours = show(study), []
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours == ["rgb(18, 23, 28)", "rgb(255, 255, 255)"]


def test_the_page_and_the_terminal_say_that_it_holds_the_documents(tmp_path):
    said = baton("report", record_study(tmp_path, METHODS[:2], documents=2)).stdout
    page = (tmp_path / "report.html").read_text()
    assert "--no-text" in said and "This file holds the text" in page and "harbour office" in page


def record_errors(folder):
    """An error is also quoted where the judge gave it, and in why a method was dropped."""
    dropped = Method("zstd", 9, 0, 1, fails_on=0, stops_at=1)
    transcript = record_study(folder, [*METHODS, dropped], judge="a/judge") / "transcript.jsonl"
    events = transcript.read_text().replace("it is slower than text", "it failed: no room")
    transcript.write_text(events.replace('"stop":"length"', '"judge_error":"no room"', 1))
    return folder


@pytest.mark.parametrize("record", [record_errors, record_conversation])
def test_no_text_leaves_out_every_document_question_answer_and_error(show, tmp_path, record):
    rows = record(tmp_path) / "rows.csv"
    assert "--no-text" not in baton("report", tmp_path, "--no-text", "--csv", rows).stdout
    written = (tmp_path / "report.html").read_text() + rows.read_text()
    for words in ("arbour", "What opens", "gate 1", '"31002"', "no room", "Kes", "Kendal", "cott"):
        assert words not in re.sub(r"base64,[^\"]+", "", written)
    assert "score" in next(csv.reader(rows.open()))
    page = show(tmp_path, "show=all&open=1.1")
    assert "question 1" in page.inner_text(".question") and "no documents" in page.inner_text(
        "#privacy"
    )


def test_compare_writes_the_same_page_with_each_run_under_the_same_controls(show, tmp_path):
    slow = [replace(each, receiver_s=each.receiver_s / 20) for each in METHODS[:4]]
    runs = [record_study(tmp_path / "a", METHODS[:4]), record_study(tmp_path / "b", slow)]
    assert "comparison.html" in baton("compare", *runs).stdout
    page = show(runs[0] / "comparison.html")
    titles = page.locator("#runs td:last-child")
    assert titles.all_inner_texts() == ["Send transform.", "Send text in full."]
    assert "+0.00" in page.inner_text("#paired tbody tr")
    page.click("#named-links >> text=datacentre")
    assert titles.first.inner_text() == page.inner_text("#title") == "Send kv."
    page.click("#run-1")
    assert titles.last.inner_text() == settled(page).inner_text("#title")
    assert str(runs[1]) in page.inner_text("#command")
