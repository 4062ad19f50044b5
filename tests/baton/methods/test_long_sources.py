"""A source that is longer than the sender's window, here and on a server."""

import json
import re

import pytest

from tests.support.chat_server import Refusal, Stream, helpful, scripted

FACTS = [f"The gate code{at} is {7000 + at}." for at in range(8)]
LONG = " ".join(fact + " Boats lay still in the bay." * 19 for fact in FACTS)
TASK = {"text": LONG, "questions": [{"ask": "What is the gate code6?", "answers": ["7006"]}]}
WINDOW_WORDS = 500


def refuses_long_prompts(heard):
    if heard.tokens > WINDOW_WORDS:
        return Refusal(400, "This model's maximum context length is 500 tokens.")
    return repeats_facts(heard)


def cuts_long_prompts(heard):
    reply = repeats_facts(heard)
    reply.prompt_tokens = min(heard.tokens, WINDOW_WORDS)
    return reply


def repeats_facts(heard):
    if "Summarise" in heard.prompt:
        return Stream([" ".join(re.findall(r"The gate \w+ is \d+\.", heard.prompt))])
    return helpful(heard)


def served(run, script, method):
    with scripted(script) as server:
        done = run([method], task=TASK, sender=server.end(dtype="auto"))
    (label,) = done.results.keys() - {"text"}
    assert not done.results[label].failed, done.ledger.first_error
    return done, done.facts(label)


def test_the_methods_that_can_answer_do_so_where_text_cannot(run):
    budgeted = [{name: {"budget": 40}} for name in ("summary", "retrieve", "truncate")]
    done = run(["text", "kv", *budgeted, {"evidence": {"budget": 200}}], task=TASK)
    assert {label for label, result in done.results.items() if result.failed} == {"text", "kv"}
    summary, evidence = done.facts("summary(budget=40)"), done.facts("evidence(budget=200)")
    assert summary["generations"] > 2 and summary["tokens_in"] > len(LONG.split())
    assert evidence["unread_chunks"] > 0 and evidence["tokens_out"] <= 200


@pytest.mark.parametrize("script", [refuses_long_prompts, cuts_long_prompts])
@pytest.mark.parametrize(("budget", "generations"), [(100, 5), (600, 4)])
def test_a_summary_covers_every_chunk(run, script, budget, generations):
    done, facts = served(run, script, {"summary": {"budget": budget}})
    (summary,) = done.received("summary")
    assert summary.text.split() == " ".join(FACTS).split()
    assert facts["generations"] in (generations, generations - 2)


def test_evidence_has_the_facts_of_every_chunk_with_their_spans(run):
    done, _ = served(run, refuses_long_prompts, {"evidence": {"budget": 600}})
    listed = json.loads(done.received("evidence")[0].text)["facts"]
    assert [f"The {LONG[slice(*fact['span'])]}." for fact in listed] == FACTS


def test_evidence_that_can_afford_one_chunk_reads_the_one_that_is_asked_about(run):
    done, facts = served(run, refuses_long_prompts, {"evidence": {"budget": 60, "aware": True}})
    assert facts["unread_chunks"] > 0 and "7006" in done.received("evidence")[0].text


def test_any_other_refusal_is_not_taken_for_length(run):
    def refuses(heard):
        return helpful(heard) if heard.is_probe else Refusal(400, "It breaks the rules.")

    with scripted(refuses) as server:
        done = run([{"summary": {"budget": 9}}], task=TASK, sender=server.end(dtype="auto"))
    assert len(server.asked) == 1 and "breaks the rules" in done.rows[0]["error"]
