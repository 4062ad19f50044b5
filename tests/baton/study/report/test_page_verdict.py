"""What the page computes in a browser, held to what `baton report` computes for the same values."""

import json
import random
import shlex
from dataclasses import replace
from urllib.parse import urlencode

import pytest

from baton.study.link import Link
from baton.study.report.recommendation import recommend
from baton.study.report.verdict import Assessment
from baton.study.timeline import CASES, Conditions
from channel.reporting import RunWithAnswers
from tests.support.browser import settled, slide
from tests.support.commands import baton
from tests.support.recordings import record_trials
from tests.support.studies import METHODS, Method, record_study

SENTENCES = ["title", "confidence", "prospect", "basis", "gain", "cost", "needs"]
SAID = """() => Object.fromEntries(
    %s.map((id) => [id, document.querySelector(`#card #${id}`)?.textContent ?? ""])
)""" % json.dumps([*SENTENCES, "sureness"])  # noqa: UP031
DECIDE = """async (states) => {
    const [{ decide }, { drawRecommendation }] = await Promise.all(
        ["view.js", "recommendation.js"].map((name) => import(name)),
    );
    return states.map((state) => {
        const decision = decide(state);
        drawRecommendation({ run: decision.run, decision, state });
        const timed = decision.run.methods.filter((method) => method.trials);
        const times = timed.map((each) => [each.full_label, decision.time(each)]);
        return { times: Object.fromEntries(times), said: (SAID)() };
    });
}""".replace("SAID", SAID)
TEXT, NONE, KV, TRANSFORM, RETRIEVE = METHODS[:5]
LONG_LABEL = 'summary(budget=9, prompt="' + "Be brief. " * 99 + '")'
RUNS = {
    "every kind of method": {},
    "too few documents": {"methods": METHODS[:5], "documents": 3},
    "near ties": {
        "methods": [TEXT, Method("zstd", 3000, 0, 1.9), Method("gzip", 3500, 0, 1.85), KV]
    },
    "a dropped method": {"methods": [TEXT, KV, replace(TRANSFORM, stops_at=7)], "documents": 12},
    "a long prompt": {"methods": [TEXT, replace(TRANSFORM, label=LONG_LABEL)]},
    "no gold answers": {"methods": METHODS[:5], "gold": False},
}


def random_state(rng):
    return {
        "run": 0,
        "bandwidth": 10 ** rng.uniform(4, 11),
        "up": rng.choice([0, 10 ** rng.uniform(3, 8)]),
        "rtt": rng.choice([0, 10 ** rng.uniform(-4, 0), 10 ** rng.uniform(-2, 0)]),
        "keptWarm": rng.random() < 0.3,
        "case": rng.choice(list(CASES)),
        "senderSpeed": 10 ** rng.uniform(-1, 2),
        "receiverSpeed": 10 ** rng.uniform(-1, 1.5),
        "bar": rng.choice([0.5, 0.7, 0.8, 0.9, 0.95, 1]),
    }


def assessed(ledger, state):
    rates = {"bandwidth": state["bandwidth"], "bandwidth_up": state["up"] or None}
    link = Link(**rates, rtt=state["rtt"], kept_warm=state["keptWarm"])
    given = Conditions.on(link, state["case"], state["senderSpeed"], state["receiverSpeed"])
    return Assessment(ledger, link, given, "score", state["bar"])


def assert_agrees(page, folder, states):
    ledger, outcomes = RunWithAnswers.read(folder).ledger, set()
    for state, found in zip(states, page.evaluate(DECIDE, states), strict=True):
        decision = assessed(ledger, state).decision
        times = {label: decision.time(label).mean for label in decision.sample.compared}
        assert found["times"] == pytest.approx(times, rel=1e-4), state
        assert found["said"].pop("sureness").startswith("Confident") == decision.confident, state
        assert found["said"] == recommend(decision).model_dump(include=set(SENTENCES)), state
        outcomes.add((found["said"]["title"], found["said"]["prospect"]))
    return outcomes


@pytest.mark.parametrize("run", RUNS)
def test_the_page_gives_the_terminal_s_times_and_words_for_any_controls(show, tmp_path, run):
    folder, rng = record_study(tmp_path, **RUNS[run]), random.Random(0)
    outcomes = assert_agrees(show(folder), folder, [random_state(rng) for _ in range(40)])
    assert len(outcomes) >= 3


@pytest.mark.parametrize(
    "trials",
    [
        {"text": [(9, 1, "too long")] * 6, "a": [(9, 1, [1])] * 6, "b": [(9, 0.5, [1])] * 6},
        {"text": [(9, 1, "too long")], "truncate": [(9, 1, "broken")]},
        {"text": [(9, 1, [0])], "truncate": [(9, 1, [0])]},
        {"text": [(9, 1, [1])]},
    ],
    ids=["text fails", "all fail", "all score 0", "only text"],
)
def test_the_page_holds_together_where_there_is_little_to_recommend(show, tmp_path, trials):
    folder, rng = record_trials(tmp_path, trials), random.Random(0)
    assert_agrees(show(folder), folder, [random_state(rng) for _ in range(3)])
    assert not {"undefined", "NaN"} & set(show(folder).inner_text("main").split())


def test_the_controls_drive_every_section_as_the_command_that_the_page_gives_does(show, tmp_path):
    page = show(record_study(tmp_path, METHODS[:5]))
    moves = [
        lambda: page.click("#named-links >> text=datacentre"),
        lambda: slide(page, "bandwidth", 7),
        lambda: slide(page, "rtt", -1),
        lambda: page.check("#keptWarm"),
        lambda: page.select_option("#case", "cold"),
        lambda: slide(page, "senderSpeed", 1.5),
        lambda: slide(page, "receiverSpeed", -0.5),
        lambda: slide(page, "bar", 1),
    ]
    times = set()
    for move in moves:
        move()
        command = shlex.split(page.inner_text("#command"))
        printed = json.loads(baton(*command[1:], "--json").stdout)
        said, recommended = printed["recommendation"], printed["verdict"]["recommended"]
        assert [page.inner_text(each) for each in ("#title", "#outcome")] == [said["title"]] * 2
        assert page.inner_text(".method.recommended .name") == recommended
        assert page.get_attribute(".point.recommended", "data-tip").count(f"{recommended}: ") == 1
        for name in ("code", "gain"):
            assert "".join(page.locator(f"#{name}").all_inner_texts()) == said[name]
        times.add(page.inner_text("#methods"))
    assert len(times) == len(moves)


def test_the_page_opens_on_the_options_that_it_was_written_with(show, tmp_path):
    options = ["--link", "3g", "--case", "prepared", "--min-quality", "62%", "--sender-speed", "3"]
    folder = record_study(tmp_path, METHODS[:5], documents=10)
    said = json.loads(baton("report", folder, *options, "--json").stdout)["recommendation"]
    page = show(folder)
    assert page.evaluate(SAID)["confidence"] == said["confidence"] and "62%" in said["confidence"]
    assert page.inner_text("#gain") == said["gain"]
    assert page.inner_text("#named-links [aria-pressed=true]") == "3g"


def test_named_links_and_the_map_give_the_verdict_s_winner(show, study):
    page, ledger = show(study), RunWithAnswers.read(study).ledger
    for row in page.locator("#by-link tbody tr").all():
        link = Link.model_validate(row.locator("button").inner_text().split()[0])
        decision = Assessment(ledger, link, Conditions.on(link), "score", 0.9).decision
        assert recommend(decision).title in row.inner_text()
    labels = page.locator("#map .label").all_text_contents()
    assert {"radio", "lte (this run's)", "datacentre", "kv", "transform"} <= set(labels)
    cell = page.locator("#map .cell").nth(28)
    tip = cell.get_attribute("data-tip")
    cell.click()
    assert tip.splitlines()[1] == settled(page).inner_text("#title") == "Send kv."


def test_more_questions_cost_a_blind_method_no_more_bytes_and_an_aware_one_more(show, study):
    panels = show(study, urlencode({"method": "retrieve(budget=128)"})).locator(".panels svg")

    def values(panel, stop):
        tip = panels.nth(panel).locator(".slice").nth(stop).get_attribute("data-tip")
        return dict(line.split(": ") for line in tip.splitlines()[1:])

    def number(text):
        return float(text.split()[0])

    one, hundred = values(1, 0), values(1, -1)
    assert one["kv"] == hundred["kv"] and hundred["retrieve(budget=128)"].endswith("kB")
    assert number(values(0, -1)["text"]) == pytest.approx(2 + 99 * 0.1, rel=0.1)
    assert number(values(2, 0)["text"]) == pytest.approx((2020 * 0.15 + 4 * 0.6) / 1000, rel=0.01)
