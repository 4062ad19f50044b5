import csv
import json
import os
from pathlib import Path

import pytest

from baton.errors import InputError
from baton.study.tasks.columns import Columns
from baton.study.tasks.folder.secrets import holds_a_key
from baton.study.tasks.messages import CALLBACK
from baton.study.tasks.task import Task

TALK = [{"role": "user", "content": "I live in Oslo."}, {"role": "assistant", "content": "Nice."}]
# Put together here, so that no scanner takes this file for a leak.
TOKEN = "ghp" + "_" + "a1B2" * 9


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def notes(numbers):
    return {f"{at % 7}/note-{at}.md": f"Kiln {at} is hot." for at in numbers}


def material(path, first=(), **settings):
    return Task(file=path, **settings).material(len, first)


def titles(path, first=(), **settings):
    return [document.title for document in material(path, first, **settings).documents]


def questions_file(path, *rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def test_a_folder_s_files_are_documents_without_questions(tmp_path):
    files = {"a.md": "# Kiln\r\nHot.", "src/b.py": "x = 1", "c.json": {"kiln": 1.10}}
    read = material(write(tmp_path, files))
    assert {each.title: each.text for each in read.documents} == {
        "a.md": "# Kiln\nHot.",
        "src/b.py": "x = 1",
        "c.json": '{"kiln": 1.1}',
    }
    assert not read.has_questions and not list(read.sample.remarks())


@pytest.mark.parametrize(
    ("glob", "found"),
    [
        ("*.md", {"a.md"}),
        ("**/*.md", {"a.md", "x/b.md", "x/y/d.md"}),
        ("x/**", {"x/b.md", "x/c.txt", "x/y/d.md"}),
        ("*/[bc].*", {"x/b.md", "x/c.txt"}),
    ],
)
def test_a_glob_matches_as_a_shell_s_does(tmp_path, glob, found):
    names = ["a.md", "x/b.md", "x/c.txt", "x/y/d.md", ".git/e.md"]
    folder = write(tmp_path / "[2024] notes", {name: name for name in names})
    assert {each.text for each in material(folder / glob).documents} == found


def test_a_sample_is_seeded_and_grows_at_its_end(tmp_path):
    write(tmp_path, notes(range(150)))
    few = titles(tmp_path, documents=10)
    assert few != sorted(few) and few != titles(tmp_path, documents=10, seed=1)
    assert titles(tmp_path)[:10] == few and len(titles(tmp_path)) == 100
    assert titles(tmp_path, documents=4, skip=6) == few[6:]

    write(tmp_path, notes(range(150, 300)))
    later = titles(tmp_path, documents=20)
    kept = [title for title in later if title in notes(range(150))]
    assert kept[:10] == few[: len(kept)] and later[:10] != few
    grown = titles(tmp_path, few, documents=20)
    assert grown[:10] == few and len(set(grown)) == 20


def test_only_the_sampled_files_are_opened(tmp_path, monkeypatch):
    write(tmp_path, notes(range(200)))
    opened, read_bytes = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: opened.append(path) or read_bytes(path))
    (remark,) = material(tmp_path, documents=3).sample.remarks()
    assert len(opened) == 3 and "3 documents from 200 files" in remark


def test_what_is_private_or_unreadable_is_left_out_and_named(tmp_path):
    left_out = {
        ".env": "hidden",
        "~$plan.docx": "hidden",
        "prod.env": "named like a secret",
        "deploy/id_rsa": "named like a secret",
        "aws_credentials.json": "named like a secret",
        "logo.png": "binary",
    }
    files = {name: f"Private {name}" for name in left_out} | {
        ".git/config": "Private",
        "node_modules/a/b.js": "Private",
        "env/pyvenv.cfg": "Private",
        "secrets/database.txt": "Private",
        "settings.py": f'Private = "{TOKEN}"',
        "rotating-secrets.md": "Use a key like sk-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx.",
        "broken.pdf": b"%PDF-1.7\n",
        "latin.txt": "café".encode("latin-1"),
        "program": b"\x7fELF\0\0",
        "empty.md": "",
    }
    folder = write(tmp_path / "task", files)
    write(tmp_path, {"outside/private.txt": "Private"})
    (folder / "link.txt").symlink_to(tmp_path / "outside/private.txt")
    (folder / "linked").symlink_to(tmp_path / "outside")
    (folder / "shown.txt").symlink_to(folder / ".git/config")
    os.mkfifo(folder / "pipe")

    read = material(folder)
    assert [each.title for each in read.documents] == ["rotating-secrets.md"]
    assert {each.name: each.reason for each in read.sample.left_out} == left_out | {
        ".git/": "hidden",
        "node_modules/": "installed or generated",
        "env/": "installed or generated",
        "secrets/": "named like a secret",
        "settings.py": "seems to hold a key",
        "link.txt": "a link that leads outside",
        "linked/": "a link to a folder",
        "shown.txt": "hidden",
        "pipe": "not a regular file",
    }
    unreadable, _ = read.sample.remarks()
    assert unreadable.startswith("4 files could not be read: broken.pdf is a PDF, but cannot be")
    assert "empty.md is empty; latin.txt is not UTF-8" in unreadable
    assert str(tmp_path) not in read.sample.model_dump_json()


@pytest.mark.parametrize(
    ("text", "is_key"),
    [
        ("-----BEGIN " + "PRIVATE KEY-----\\n" + "MIIEvQ" * 10, True),
        ("key: sk" + "-proj-" + "aB3" * 14, True),
        ("AKIA" + "Q7RW" * 4, True),
        ("AKIA" + "IOSFODNN7EXAMPLE", False),
        ("It starts with -----BEGIN " + "PRIVATE KEY----- and goes on.", False),
        ("see task-2024-migrate-the-billing-service-to-the-new-Cluster", False),
        ("hf_" + "x" * 34, False),
    ],
)
def test_a_key_is_told_from_talk_of_one(text, is_key):
    assert holds_a_key(text) == is_key


def test_copies_count_once(tmp_path):
    read = material(write(tmp_path, {"a.md": "Same.", "b.md": "Same.\n", "c.md": "Other."}))
    assert len(read.documents) == 2
    assert [each.reason for each in read.sample.left_out] == ["a copy of another"]


def test_a_folder_with_nothing_to_read_says_why(tmp_path):
    with pytest.raises(InputError, match=r"has no file to read.*binary \(a.png\)"):
        material(write(tmp_path, {"a.png": "x"}))


def test_a_folder_is_of_conversations_or_of_documents(tmp_path):
    asked = [*TALK, {"role": "user", "content": "Where?"}]
    lines = "\n".join(json.dumps({"messages": [{"role": "user", "content": n}]}) for n in "12")
    write(tmp_path, {"a.json": TALK, "b.jsonl": lines, "c.json": asked[1:], "README.md": "Traces."})
    read = material(tmp_path)
    assert {each.title: each.questions[0].ask for each in read.documents} == {
        "a.json": CALLBACK,
        "b.jsonl#1": CALLBACK,
        "b.jsonl#2": CALLBACK,
        "c.json": "Where?",
    }
    assert [each.name for each in read.sample.left_out] == ["README.md"]
    assert not read.has_questions

    documents = {each.title: each for each in material(write(tmp_path, notes(range(20)))).documents}
    assert documents["a.json"].text == "User: I live in Oslo.\n\nAssistant: Nice."
    assert not any(each.turns for each in documents.values())


def test_questions_in_the_scenario_are_asked_of_every_document(tmp_path):
    read = material(write(tmp_path, notes(range(3))), questions=["Which kiln?"])
    assert [each.questions[0].ask for each in read.documents] == ["Which kiln?"] * 3


def test_a_file_of_questions_names_its_documents(tmp_path):
    folder = write(tmp_path / "notes", notes(range(30)) | {"cafe\u0301.md": "Tea."})
    asked = questions_file(
        tmp_path / "asked.csv",
        ["Page", "Question", "Answer"],
        ["1/note-1.md", "Which?", "1"],
        [" .\\2\\note-2.md", "Which?", "2"],
        ["café.md", "What?", "Tea"],
        ["1/note-1.md", "How is it?", "hot"],
    )
    settings = {"questions_file": asked, "columns": Columns(context="page")}
    read = material(folder, **settings)
    assert {each.text: [q.answers[0] for q in each.questions] for each in read.documents} == {
        "Kiln 1 is hot.": ["1", "hot"],
        "Kiln 2 is hot.": ["2"],
        "Tea.": ["Tea"],
    }
    order = [each.title for each in read.documents]
    assert order == [title for title in titles(folder) if title in order]
    assert titles(folder, documents=2, **settings) == order[:2]


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("gone.md", "there is no file gone.md"),
        ("../asked.csv", "there is no file"),
        (".env", r"left out \(hidden\)"),
        ("key.py", "seems to hold a key"),
        ("", "expected the name of the question's document"),
    ],
)
def test_a_file_of_questions_cannot_name_what_is_left_out(tmp_path, name, problem):
    folder = write(tmp_path / "notes", {"a.md": "Kiln.", ".env": "Private", "key.py": TOKEN})
    asked = questions_file(tmp_path / "asked.csv", ["file", "question"], [name, "Who?"])
    with pytest.raises(InputError, match=f"line 2: .*{problem}"):
        material(folder, questions_file=asked)


def test_a_file_of_questions_names_a_table_s_documents_by_title_or_number(tmp_path):
    rows = [{"context": "One.", "title": "first"}, {"context": "Two."}, {"context": "Three."}]
    asked = questions_file(
        tmp_path / "asked.csv", ["file", "question"], ["document 3", "C?"], ["first", "A?"]
    )
    read = material(write(tmp_path, {"t.json": rows}) / "t.json", questions_file=asked)
    assert [(each.text, each.questions[0].ask) for each in read.documents] == [
        ("One.", "A?"),
        ("Three.", "C?"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.md", "| context | question |\n| a | b |", "| context | question |\n| a | b |"),
        ("a.txt", "The kiln.\nIn context, a question.", "The kiln.\nIn context, a question."),
        ("table.txt", "context\tquestion\nThe kiln.\tWhat?", "The kiln."),
        ("trace.json", TALK, "User: I live in Oslo.\n\nAssistant: Nice."),
        ("share.json", [{"conversations": [{"from": "gpt", "value": "Hi"}]}], "Assistant: Hi"),
    ],
)
def test_one_file_may_be_a_document_a_trace_or_a_table(tmp_path, name, content, text):
    (document,) = material(write(tmp_path, {name: content}) / name).documents
    assert document.text == text


def test_the_questions_of_a_run_that_stopped_while_it_drafted_are_no_document(tmp_path):
    (tmp_path / "run").mkdir()
    for name in ("notes.md", "run/drafter.log", "run/questions.csv"):
        (tmp_path / name).write_text(f"The text of {name}.")
    assert [each.title for each in Task(file=tmp_path).load(len)] == ["notes.md"]
