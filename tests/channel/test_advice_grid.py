"""Which methods `baton advise` tries."""

from dataclasses import replace

import pytest

from baton.handoff.usage import usage_of
from baton.labels import parse_label
from baton.steps.step import known_steps
from baton.study.link import Link
from channel.advice.grid import SharedModel, Situation, choose_methods

MODEL = SharedModel(parameters=360_000_000, row_bytes=40_960, head_dim=64, has_artefact=False)
ARTICLES = Situation(
    tokens=900, window=8192, of_conversations=False, link=Link(), blind=False, shared=MODEL
)


def steps(**changes):
    labels = choose_methods(replace(ARTICLES, **changes))
    return {step.name for label in labels for step in parse_label(label)}


def test_a_slower_link_leaves_fewer_caches_and_a_fitted_codec_longest():
    fitted = replace(MODEL, has_artefact=True)
    caches = {"kv", "packed", "snapkv", "transform"}
    left = {
        link: steps(link=Link.model_validate(link), shared=fitted) & caches
        for link in ("lan", "lte", "3g", "radio")
    }
    assert left["lan"] == caches and left["lte"] == caches - {"kv"}
    assert left["3g"] == {"snapkv", "packed", "transform"} and left["radio"] == set()
    assert "transform" not in steps()


def test_without_a_shared_model_there_is_only_text_and_a_blind_sender_gets_no_question():
    assert steps(shared=None) == {"text", "none", "retrieve", "truncate", "summary"}
    assert not steps(blind=True) & {"retrieve", "snapkv"}
    assert "last_turns" in steps(of_conversations=True)


def test_no_experimental_step_is_tried():
    fitted, lan = replace(MODEL, has_artefact=True), Link.model_validate("lan")
    tried = steps(link=lan, shared=fitted) | steps(link=lan, shared=fitted, of_conversations=True)
    experimental = {name for name, step in known_steps().items() if step.is_experimental}
    assert experimental and not experimental & tried


def test_budgets_suit_the_documents_and_the_window():
    short = choose_methods(replace(ARTICLES, tokens=100, shared=None))
    assert short[2:] == ["retrieve(budget=50%)", "truncate(budget=25%)"]
    huge = choose_methods(replace(ARTICLES, tokens=10**6, window=1000))
    assert huge[2:] == [
        "retrieve(budget=64)",
        "retrieve(budget=256)",
        "truncate(budget=500)",
        "summary(budget=128)",
    ]


@pytest.mark.parametrize(("head_dim", "groups"), [(96, {"32"}), (80, set())])
def test_packing_is_in_groups_that_divide_a_head(head_dim, groups):
    labels = choose_methods(replace(ARTICLES, shared=replace(MODEL, head_dim=head_dim)))
    packings = [step for label in labels for step in parse_label(label) if step.name == "packed"]
    assert {step.settings.get("group") for step in packings} == groups


def test_the_library_can_run_every_method_that_is_tried():
    situation = replace(ARTICLES, tokens=4000, shared=replace(MODEL, has_artefact=True))
    others = replace(situation, of_conversations=True, link=Link.model_validate("lte"))
    for label in {*choose_methods(situation), *choose_methods(others)} - {"none"}:
        assert not usage_of(parse_label(label)).refusal, label
