"""The recommendation's words, and that the lines of Python which it gives really run."""

import json

import pytest

from baton.handoff.usage import usage_of
from baton.labels import parse_label
from baton.steps.step import known_steps
from baton.study.report.snippet import obstacle_to_use, snippet
from tests.support.commands import baton
from tests.support.models import SOURCE
from tests.support.recordings import record_trials

HALF = [1, 0] * 5
PLUGIN = '''
import baton

class Shout(baton.Step):
    """Send the text in capitals.

    It is no shorter."""

    name = "shout"

    def apply(self, source, context):
        return baton.Text(text=source.text.upper())
'''


def variables_after(code, **changed):
    """Run the lines, with these in place of the placeholders."""
    lines = [each for each in code.splitlines() if each.partition(" = ")[0] not in changed]
    exec("\n".join(lines), changed)
    return changed


def snippets(done):
    return {info.label: snippet(done.ledger, info) for info in done.ledger.start.methods}


def test_the_terminal_gives_one_method_with_its_confidence_gain_needs_and_code(tmp_path):
    method = "retrieve(budget=64)"
    record_trials(tmp_path, {"text": [(9000, 2, HALF)] * 40, method: [(900, 0.5, HALF)] * 40})
    said = json.loads(baton("report", tmp_path, "--json").stdout)["recommendation"]
    assert said["title"] == f"Send {method}." and "BM25" in said["about"]
    assert "keeps 100% of the full text's score of 0.50" in said["confidence"]
    assert "after 500 ms, against 2 s" in said["gain"] and "90 B" in said["gain"]
    assert "400 scored questions about 40 documents" in said["basis"]
    assert f'baton.compress_text(text, "{method}"' in said["code"]
    shown = baton("report", tmp_path).stdout
    assert all(line in shown for part in said.values() for line in part.splitlines())


def test_on_too_few_documents_the_code_is_the_most_promising_method_s(tmp_path):
    record_trials(tmp_path, {"text": [(900, 2, HALF)] * 6, "kv": [(9000, 1, HALF)] * 6})
    said = json.loads(baton("report", tmp_path, "--json").stdout)["recommendation"]
    assert (said["title"], said["method"]) == ("Send text in full, for now.", "kv")
    assert "same model" in said["needs"] and 'CacheCodec(model, tokenizer, "kv")' in said["code"]


def test_a_method_that_scores_under_the_bar_is_not_put_forward(tmp_path):
    record_trials(
        tmp_path, {"text": [(900, 2, [1])] * 6, "kv": [(9000, 1, [n % 6 > 0]) for n in range(6)]}
    )
    said = json.loads(baton("report", tmp_path, "--json").stdout)["recommendation"]
    assert "kv" in said["prospect"] and (said["method"], said["code"]) == ("text", "")


def test_the_lines_for_a_text_method_give_what_the_run_sent(run):
    short = {"truncate": {"budget": 9}}
    methods = [short, {"retrieve": {"budget": 24}}, {"summary": {"budget": 4}}, [short, "zstd"]]
    done = run([*methods, "gzip"])
    for label, code in list(snippets(done).items())[:5]:
        variables_after(code)
        made = variables_after(code, text=SOURCE, question="Who was the night supervisor?")
        sent = next(each.preview for each in done.events("crossed", label) if each.down)
        assert made.get("short", SOURCE) == sent and ("data" in made) == label.endswith(("d", "p"))


def test_the_lines_for_a_cache_pack_it_and_answer_from_it(run, backend):
    selection = [{"snapkv": {"budget": "50%", "aware": True}}, {"packed": {"bits": 4}}]
    done = run(["kv", selection], sender={"backend": backend}, receiver={"backend": backend})
    whole, selected = (variables_after(code) for code in list(snippets(done).values())[:2])
    assert ("mlx_lm" in whole) == (backend == "mlx")
    assert len(selected["blob"]) < len(whole["blob"]) / 3
    prompt = whole["tokenizer"].decode(whole["ids"] + whole["asked"])
    assert prompt == whole["prompt"] and prompt.endswith("<|assistant|>")


def test_the_lines_use_the_artefact_that_was_measured(run, capsys):
    done = run([{"transform": {"fit_tokens": 512}}])
    (artefact,) = done.ledger.artefacts.values()
    code = next(iter(snippets(done).values()))
    capsys.readouterr()
    assert variables_after(code)["blob"] and artefact.digest in code
    assert "fitting" not in capsys.readouterr().err


def test_a_plugin_is_explained_by_its_docstring_and_its_lines_load_it(run, tmp_path, new_process):
    (plugin := tmp_path / "shout.py").write_text(PLUGIN)
    with new_process():
        done = run(["shout"], plugins=[plugin])
    assert done.ledger.start.methods[0].usage.about == "Send the text in capitals."
    with new_process():
        assert variables_after(snippets(done)["shout"], text="Hush.")["short"] == "HUSH."


def test_a_method_that_the_library_refuses_gets_the_reason_and_no_lines(run):
    ledger = run([{"kvzip": {"budget": "50%"}}]).ledger
    assert "unequal length" in obstacle_to_use(ledger, ledger.start.methods[0])
    assert snippet(ledger, ledger.start.methods[0]) == ""


@pytest.mark.parametrize("name", sorted(known_steps()))
def test_every_step_explains_itself_in_a_line_or_two(name):
    fields = known_steps()[name].model_fields
    settings = ", ".join(f"{key}=8" for key, field in fields.items() if field.is_required())
    assert 15 < len(usage_of(parse_label(f"{name}({settings})")).about) < 200


def test_it_says_which_documents_it_does_not_hold_for(tmp_path):
    text = [(90, 1, [1])] * 2 + [(900, 0, "too long")] * 3
    record_trials(tmp_path, {"text": text, "gzip": text, "last_turns": [(90, 1, [1])] * 5})
    said = json.loads(baton("report", tmp_path, "--json").stdout)["recommendation"]
    assert "3 more documents on which text failed, where last_turns scores best" in said["basis"]


def test_the_lines_for_a_conversation_take_its_turns(run):
    said = ["Where to?", "North.\n\nThen east.", "How far?", "A mile.\n\nOr two."]
    roles = ["user", "assistant"] * 2
    messages = [{"role": role, "content": each} for role, each in zip(roles, said, strict=True)]
    codes = snippets(run([{"last_turns": {"turns": 2}}, "kv"], task={"messages": messages}))
    short = variables_after(codes["last_turns(turns=2)"], messages=messages)["short"]
    assert "How far?" in short and "east" not in short
    cached = variables_after(codes["kv"])
    assert [each["role"] for each in cached["chat"]] == roles[:3] and cached["blob"]
