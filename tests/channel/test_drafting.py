import csv
import json
import re

import pytest
from hypothesis import given, strategies

from baton.errors import InputError
from baton.study.drafting.saved import SavedQuestions
from baton.study.record.transcript import read_events
from baton.study.tasks.document import Document, Question
from channel import api
from channel.runs.conductor import Conductor
from channel.runs.dry_run import forecast
from channel.runs.plan import Plan
from channel.tui.display import Display
from tests.support.chat_server import Stream, helpful, scripted

THINGS = ("gate code", "dock number")
FILLER = "Nothing else of note was seen by anyone on this shift, or written down in the log book."


def drafting(heard):
    """Asks about `The X is N.`, and otherwise answers as a helpful receiver does."""
    messages = heard.body["messages"]
    if len(messages) == 1:
        return helpful(heard)
    fact = re.search(r"The (\w+ \w+) is (\d+)\.", messages[-1]["content"])
    return Stream([f"Question: What is the {fact[1]}?\nAnswer: {fact[2]}" if fact else "None."])


@pytest.fixture
def server(in_process):
    with scripted(drafting) as server:
        yield server


@pytest.fixture
def scenario(server, tmp_path):
    (tmp_path / "notes").mkdir()
    for number in (1, 2):
        add_note(tmp_path, number)
    task = {"file": "notes", "questions": {"draft": 2}}
    settings = {"task": task, "methods": ["text"], "sender": server.end(), "receiver": server.end()}
    (path := tmp_path / "scenario.yaml").write_text(json.dumps(settings))
    return path


def add_note(folder, number):
    facts = [f"The {thing} is {number}0{at}. {FILLER}" for at, thing in enumerate(THINGS)]
    (folder / "notes" / f"note-{number}.txt").write_text("\n".join(facts))


def saved(out):
    with (out / "questions.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def asked(run):
    return sorted((row["title"], row["question"], *row["answers"]) for row in run.rows())


def test_drafts_are_saved_marked_and_asked(scenario, tmp_path):
    assert forecast(Plan(scenario)).questions == 4
    run = api.run(scenario, out=(out := tmp_path / "run"))
    header, *rows = saved(out)
    assert header == ["file", "question", "answers", "written_by_model"]
    assert ["note-2.txt", "What is the dock number?", "201", "scripted"] in rows
    assert asked(run) == sorted(tuple(row[:3]) for row in rows) and len(rows) == 4
    assert run.results()["text"].score == 1
    assert "written by scripted" in " ".join(run.verdict().sentences)
    again = Plan(scenario, [f"task.questions={out / 'questions.csv'}"])
    assert [d.questions for d in again.documents] == [
        event.questions for event in read_events(out) if event.event == "document_started"
    ]


def test_a_resume_drafts_for_new_documents_alone_and_keeps_every_edit(scenario, server, tmp_path):
    api.run(scenario, out=(out := tmp_path / "run"))
    rows = [[*row, ""] for row in saved(out)[1:] if row[2] != "100"]
    rows.append(["note-1.txt", "Où est le café?", "ici", "", "mine"])
    with (out / "questions.csv").open("w", encoding="utf-8", newline="") as file:
        header = ["File", "Question", "Answer", "written_by_model", "Notes"]
        csv.writer(file, delimiter=";").writerows([header, *rows])
    add_note(tmp_path, 3)
    server.heard.clear()
    run = api.run(out=out, resume=True)
    assert saved(out)[1:5] == rows and len(saved(out)) == 7
    assert asked(run) == sorted(tuple(row[:3]) for row in saved(out)[1:])
    assert run.results()["text"].questions == 6
    assert not any("is 200" in each.prompt for each in server.asked)
    server.heard.clear()
    assert asked(api.run(out=out, resume=True)) == asked(run) and not server.asked


def test_a_document_that_has_been_run_must_keep_a_question(scenario, tmp_path):
    api.run(scenario, out=(out := tmp_path / "run"))
    lines = (out / "questions.csv").read_text().splitlines()
    (out / "questions.csv").write_text("\n".join(line for line in lines if "note-2" not in line))
    with pytest.raises(InputError, match="no question left on `note-2"):
        api.run(out=out, resume=True)


def test_a_document_without_a_usable_question_is_left_out_and_not_tried_again(
    scenario, server, tmp_path, capsys
):
    (tmp_path / "notes" / "dull.txt").write_text(FILLER)
    run = api.run(scenario, out=tmp_path / "run", progress=True)
    assert run.ledger.start.documents == 2
    assert "want of a question: 1 document" in capsys.readouterr().err
    server.heard.clear()
    api.run(out=tmp_path / "run", resume=True)
    assert not server.asked


def test_past_the_deadline_the_other_documents_wait_for_a_resume(scenario, tmp_path):
    plan = Plan(scenario, ["task.questions.draft=64"])
    plan.drafting_deadline = 0
    Conductor(plan, Display(), tmp_path / "run", resume=False, record_all=False).run()
    assert len(plan.documents) == 1
    assert len({row[0] for row in asked(api.run(scenario, out=tmp_path / "run", resume=True))}) == 2


def test_a_model_that_writes_no_usable_question_is_named_as_the_cause(run):
    task = {"text": f"The gate code is 17. {FILLER}", "questions": {"draft": 1}}
    with pytest.raises(InputError, match="wrote none that can be used"):
        run(["text"], task=task)


CELLS = strategies.sampled_from(
    ["=1+1", "-5", "@a", "007", "3.0", "1e+21", "May 5", "TRUE", "NaN", "[1]", 'a "b", c', "é;x"]
)


@given(CELLS, CELLS)
def test_the_file_is_safe_in_a_spreadsheet_and_is_read_back_exactly(
    tmp_path_factory, title, answer
):
    folder, document = tmp_path_factory.mktemp("saved"), Document(f"It is {answer}.", title=title)
    question = Question(ask='Who said "a, b"?', answers=[answer], written_by_model="m")
    name = SavedQuestions(folder).names({"digest": document})["digest"]
    SavedQuestions(folder).add([(name, "digest", [question])])
    (file, _, cell, _) = saved(folder)[1]
    assert file[0] not in "=+-@0123456789" and re.match(r'\[ "|[^\W\d]\D*$', cell)
    (read,), unknown = SavedQuestions(folder).read({name: document})
    assert read.questions == (question,) and not unknown


def test_columns_that_were_added_outlive_the_next_drafts(tmp_path):
    (tmp_path / "questions.csv").write_text(
        "file,question,answers,written_by_model,Key facts,title\na.txt,Why?,,m,rain; wind,Storm\n"
    )
    SavedQuestions(tmp_path).add([("b.txt", "digest", [Question(ask="Who?", answers=("Ines",))])])
    header, edited, _ = saved(tmp_path)
    assert (header[4:], edited[4:]) == (["Key facts", "title"], ["rain; wind", "Storm"])


def test_a_given_hand_off_is_asked_the_drafted_questions(scenario, server, tmp_path):
    text = f"The gate code is 17. {FILLER}\nThe dock number is 23. {FILLER}"
    row = {"context": text, "brief": "The gate code is 17, says the brief."}
    (table := tmp_path / "briefs.json").write_text(json.dumps([row]))
    settings = [f"task.file={table}", "methods=[text, given: {column: brief}]"]
    run = api.run(scenario, overrides=settings, out=tmp_path / "run")
    assert [each.score for each in run.results().values()] == [1, 0.5]
    assert not any("brief" in each.prompt and FILLER in each.prompt for each in server.asked)
    with pytest.raises(InputError, match="needs the table's own questions"):
        Plan(scenario, [settings[0], "methods=[given: {column: brief, aware: true}]"])
