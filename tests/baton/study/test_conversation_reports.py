"""How a conversation's results are scored and shown."""

import io
import json
import re

import pytest
from rich.console import Console

from baton.errors import InputError
from baton.models.prompt import Prompt
from baton.study.record.transcript import read_events
from baton.study.report.page.answers import Answers
from baton.study.report.sample import Sample
from channel.tui.player import Player
from channel.tui.screen import screen
from tests.support.models import QUESTIONS, SOURCE
from tests.support.steps import CONVERSATION, MESSAGES

K = 40


def strips_on_the_page(done, method):
    """For each document, a method's strips turn by turn, and its last one for each question."""
    shown = Answers(read_events(done.folder)).for_page(Sample(done.ledger, "score"))
    for document in shown["documents"]:
        trial = document["trials"][method]
        numbers = trial["strips"], [row[-1] for row in trial["rows"] if row[-1] is not None]
        yield [[shown["texts"][number] for number in each] for each in numbers]


def test_the_screen_and_the_report_show_each_policy_s_strip_and_mark_the_answer(run):
    done = run(
        ["text", {"recent": {"budget": K}}], task=CONVERSATION | {"questions": QUESTIONS[1:]}
    )
    player, console = (
        Player(done.folder),
        Console(width=80, height=24, record=True, file=io.StringIO()),
    )
    player.advance(1e6)
    console.print(screen(player.board, 80, 24))
    lines = console.export_text().splitlines()
    strip = next(line for line in lines if line.startswith("│ recent("))
    assert (
        len(lines) <= 24
        and re.search("[░▒▓█]·+×.*█ ", strip)
        and any("▼" in each for each in lines)
    )
    ((by_turn, (last,)),) = strips_on_the_page(done, 2)
    assert by_turn[-1] == last and last.count("9") == K
    assert list(strips_on_the_page(done, 1)) == [[[], []]]


def test_the_topic_is_scored_apart(run, monkeypatch):
    monkeypatch.setattr(Prompt, "read", lambda *_: "gales")
    questions = [QUESTIONS[0], {"ask": "What about?", "answers": ["gales"], "topic": True}]
    result = run(["text"], task=CONVERSATION | {"questions": questions}).results["text"]
    assert (result.contains, result.topic, result.questions) == (0, 1, 2)


def test_an_aware_policy_has_a_last_strip_for_each_question(run):
    task = CONVERSATION | {"questions": ["Who?", "And what was it that closed the walkway?"]}
    done = run([{"recent": {"budget": K, "aware": True}}], task=task)
    sent = [event.kept.held.shares for event in done.events("noted") if event.kept]
    ((_, last),) = strips_on_the_page(done, 1)
    assert last == sent and len(set(sent)) == 2


def test_another_conversation_s_strip_is_not_drawn_over_this_one(run, tmp_path):
    rows = [{"messages": MESSAGES[:length]} for length in (2, 8)]
    (file := tmp_path / "task.jsonl").write_text("\n".join(map(json.dumps, rows)))
    done = run([["wrong_document", {"h2o": {"budget": K}}]], task={"file": file})
    assert list(strips_on_the_page(done, 1)) == [[[], []]] * 2 and not done.ledger.first_error


def test_conversations_and_documents_are_not_mixed(run, tmp_path):
    rows = [{"messages": MESSAGES}, {"context": SOURCE, "question": "Who?"}]
    (file := tmp_path / "task.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(InputError, match="documents 1 and 2, only one is a conversation"):
        run(["text"], task={"file": file})


def test_the_recorded_prompt_of_a_conversation_has_turns_as_the_one_used_does(run):
    prompt = run(["text"], task=CONVERSATION).ledger.agents.agents["receiver"].prompt
    assert re.search(r"<\|user\|>\{.*<\|assistant\|>\{.*<\|user\|>\{question\}", prompt)
