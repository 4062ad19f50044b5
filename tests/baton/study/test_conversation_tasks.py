import csv
import json

import pytest

from baton.errors import InputError
from baton.study.scores import contains
from baton.study.tasks.layouts import read_documents
from baton.study.tasks.messages import CALLBACK
from baton.study.tasks.task import Task
from baton.text.source import turns_of

HELLO = [{"role": "user", "content": "I live in Oslo."}, {"role": "assistant", "content": "Nice."}]
# Id, parent, role, text, deleted.
TREE = [
    ("a", None, "prompter", "Hello", False),
    ("b", "a", "assistant", "Hi there", False),
    ("c", "a", "assistant", "A far longer reply that was taken down", True),
    ("d", "b", "prompter", "And then?", False),
    ("e", "missing", "assistant", "An orphan with a great deal more to say", False),
    ("f", None, "prompter", "Another tree", False),
]


def words(text):
    return len(text.split())


def read(tmp_path, *rows):
    (file := tmp_path / "task.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return read_documents(file)


def said(document):
    return [tuple(turn) for turn in turns_of(document.text, document.turns)]


def test_rows_of_one_conversation_are_merged_however_they_are_spelt(tmp_path):
    loosely = [
        {"Role": "Human", "Content": [{"type": "text", "text": "I live in Oslo."}]},
        {"assistant": "Nice."},
    ]
    (document,) = read(
        tmp_path,
        {"messages": HELLO, "question": "Where?", "answers": ["Oslo"]},
        {"Messages": [*loosely, {"user": "Which city?"}], "Answer": "Oslo"},
    )
    assert said(document) == [("user", "I live in Oslo."), ("assistant", "Nice.")]
    assert [(q.ask, q.answers) for q in document.questions] == [
        ("Where?", ("Oslo",)),
        ("Which city?", ("Oslo",)),
    ]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ({"messages": [{"role": "critic", "content": "x"}]}, "messages.0.role"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            "only parts that are text",
        ),
        ({"messages": HELLO, "answers": ["Oslo"]}, "no `question`"),
        ({"messages": HELLO, "context": "More"}, "not both"),
        ({"messages": [], "question": "Where?"}, "messages"),
        ({"messages": HELLO, "qustion": "Where?"}, "`qustion` but no `question`"),
        ({"messages": [HELLO[1] | {"tool_calls": [{"id": "a"}]}]}, "a call of a tool"),
        ({"messages": HELLO, "question": "Where?", "answer": "a", "Answer 2": "b"}, "`Answer 2`"),
        ({"messages": "[" * 100_000}, "messages: expected a list"),
        ({"said": "Hi"}, "expected `context`, or a list of turns in `messages`.*`said`"),
    ],
)
def test_a_bad_conversation_is_refused_with_its_place(tmp_path, row, problem):
    with pytest.raises(InputError, match=f"line 1: .*{problem}"):
        read(tmp_path, row)


def test_a_misspelt_field_is_noticed_in_any_row(tmp_path):
    asked = {"messages": HELLO, "question": "Where?"}
    first = asked | {"answers": "Oslo", "answer_start": 10}
    assert len(read(tmp_path, first, asked | {"answer_start": None})[0].questions) == 2
    with pytest.raises(InputError, match="line 2: there is `anwsers`"):
        read(tmp_path, first, asked | {"anwsers": "Oslo"})


def test_a_spreadsheet_of_conversations_reads_as_json_lines_do(tmp_path):
    briefed = [{"system": "Be brief."}, *HELLO]
    (document,) = read(
        tmp_path,
        {"messages": briefed, "question": "About?", "answers": ["home", "a city"], "topic": True},
        {"messages": [*briefed, {"user": "Where?"}], "question": None},
    )
    assert [question.topic for question in document.questions] == [True, False]
    rows = [
        ["[Draft] Callbacks"],
        ["System", "Messages", "Question", "Answers", "Topic"],
        [
            "Be brief.",
            json.dumps(HELLO),
            "About?",
            "[\u201chome\u201d, \u201ca city\u201d]",
            "TRUE",
        ],
        ["Be brief.", json.dumps(HELLO), "Where?", "", "geography"],
    ]
    with (tmp_path / "table.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    assert read_documents(tmp_path / "table.csv") == [document]


def test_oasst_tables_and_trees_give_each_tree_s_longest_living_thread(tmp_path):
    names = "message_id", "parent_id", "role", "text", "deleted"
    rows = [dict(zip(names, row, strict=True)) for row in TREE]

    def nested(row):
        return row | {
            "replies": [nested(each) for each in rows if each["parent_id"] == row["message_id"]]
        }

    first, second = table = read(tmp_path, *rows)
    assert said(first) == [("user", "Hello"), ("assistant", "Hi there")]
    assert (first.questions[0].ask, second.questions[0].ask) == ("And then?", CALLBACK)
    assert read(tmp_path, *({"prompt": nested(rows[at])} for at in (0, 5))) == table
    with (tmp_path / "table.csv").open("w") as file:
        csv.writer(file, delimiter=";").writerows([names, *TREE])
    assert read_documents(tmp_path / "table.csv") == table
    assert Task(file=tmp_path / "table.csv", skip=1).load(words) == [second]


def test_callbacks_are_seeded_long_enough_and_hold_facts_from_both_speakers():
    task = Task(generate="callbacks", tokens=800, documents=30, seed=3)
    documents = task.load(words)
    assert documents == task.load(words) and len({each.text for each in documents}) == 30
    for document in documents:
        turns, (*facts, topic) = said(document), document.questions
        assert abs(sum(words(text) + 5 for _, text in turns) - 800) < 40
        assert sum(words(text) for speaker, text in turns if speaker == "user") > 200
        assert topic.topic and contains(turns[0][1], topic.answers) and len(facts) == 6
        tellers = [{speaker for speaker, text in turns if contains(text, q.answers)} for q in facts]
        assert all(tellers) and set().union(*tellers) == {"user", "assistant"}
        assert not any(contains(each.ask, each.answers) for each in facts)
