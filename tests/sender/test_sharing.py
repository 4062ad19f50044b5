"""The sender does the work that methods have in common once, and charges each for it."""

from types import SimpleNamespace

import pytest

from baton.methods.h2o import AttentionSums
from baton.models.model import Model
from tests.support.models import QUESTIONS, SOURCE
from tests.support.steps import CONVERSATION


def test_the_source_is_prefilled_once_and_each_method_is_charged_for_it(run, monkeypatch):
    lengths, extend = [], Model.extend
    monkeypatch.setattr(
        Model, "extend", lambda s, c, ids: lengths.append(len(ids)) or extend(s, c, ids)
    )
    done = run(["kv", "packed", {"snapkv": {"budget": [8, 16]}}, {"summary": {"budget": 2}}])
    assert lengths.count(done.ledger.document.tokens) == 1
    reading = {trials[0].hops[0].read_s for trials in done.ledger.finished[:-1]}
    assert len(reading) == 1 and reading.pop() > 0
    scoring = done.facts("snapkv(budget=8)")["scoring_s"]
    assert done.ledger.finished[3][0].hops[0].blind_s >= scoring


K = 40


def test_chains_share_a_reading_and_each_shows_it(run, monkeypatch):
    blocks, observe = [], Model.observe
    monkeypatch.setattr(Model, "observe", lambda *a, **k: blocks.append(1) or observe(*a, **k))
    h2o = {"h2o": {"budget": K}}
    done = run([h2o, [h2o, "packed"]], task=CONVERSATION)
    assert len(blocks) == -(-done.ledger.document.tokens // 32)
    first, second = ([event.held for event in done.events("evicted", m)] for m in done.results)
    assert first == second


@pytest.mark.parametrize("task", [CONVERSATION, {"text": SOURCE, "questions": QUESTIONS}])
def test_a_warm_sender_is_charged_for_scoring_whatever_it_reads(run, monkeypatch, task):
    clock, observe = [0], AttentionSums.observe

    def costly(scorer, block):
        clock[0] += 100
        observe(scorer, block)

    monkeypatch.setattr(
        "baton.models.backends.clock.time", SimpleNamespace(perf_counter=lambda: clock[0])
    )
    monkeypatch.setattr(AttentionSums, "observe", costly)
    first = run([{"h2o": {"budget": K}}], task=task).ledger.finished[0][0].hops[0]
    assert (first.read_s, first.blind_s) == (0, clock[0]) and clock[0] > 0
