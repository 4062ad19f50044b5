"""Every registered step, as a real transfer, on both back ends."""

import json

import pytest

from baton.steps.step import Form, known_steps
from tests.support.models import QUESTIONS, SOURCE

STEPS = dict(known_steps())
BUDGET = 40
_TALK = "Boats lay still in the bay. Gulls flew past the old stone pier. " * 5
CALIBRATION = {"messages": [{"user": _TALK}, {"assistant": _TALK}] * 2}


def small_settings(step, classifier):
    small = {"budget": BUDGET, "checkpoint": classifier, "fit_tokens": 600, "fit_steps": 2}
    return {name: value for name, value in small.items() if name in step.model_fields}


def write_task(folder, kind, documents):
    rows = []
    for name in ["Ingrid", "Tomas"][:documents]:
        first, _, second = (text := SOURCE.replace("Ingrid", name)).partition("The pump")
        source = text if kind == "context" else [{"user": first}, {"assistant": second}]
        rows += [{kind: source, "given": first} | question for question in QUESTIONS]
    (file := folder / "task.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return {"file": file}


@pytest.mark.parametrize("kind", ["context", "messages"])
@pytest.mark.parametrize("name", STEPS)
def test_a_step_answers_within_its_budget(run, backend, tmp_path, classifier, name, kind):
    step, ends = STEPS[name], {"backend": backend}
    documents = step.sources_needed
    asked = documents * len(QUESTIONS)
    settings = small_settings(step, classifier)
    variants = [settings]
    if "aware" in step.model_fields:
        variants.append(settings | {"aware": True})
    done = run(
        [{name: each} for each in variants],
        task=write_task(tmp_path, kind, documents),
        sender=ends,
        receiver=ends,
        fidelity=True,
        calibration=CALIBRATION,
    )
    assert step.__doc__
    for result in done.results.values():
        assert (result.questions, result.failed) == (asked, 0), done.ledger.first_error
        crossed = list(done.events("crossed", result.method))
        assert result.bytes_down == sum(each.bytes for each in crossed if each.down)
        assert (result.bytes_down > 0) == (name != "none")
        assert result.ttft_s > 0
        assert (result.kl is None) == (name == "sender_alone")
        aware = "aware" in result.method or name in ("retrieve", "sender_alone")
        assert sum(each.kind == "question" for each in crossed) == asked * aware
    if "budget" not in settings:
        return
    if step.takes is Form.CACHE:
        for header in done.received("cache"):
            rows = [count for layer in header.head_rows for count in layer] or header.rows
            assert sum(rows) == BUDGET * len(rows)
    elif "tokens_out" in (facts := done.facts(result.method)):
        assert 0 < facts["tokens_out"] <= BUDGET
    else:
        encode = done.agents["sender"].agent.context.receiver.encode
        sent = [each.preview for each in crossed if each.down]
        assert all(0 < len(encode(text)) <= BUDGET for text in sent)
