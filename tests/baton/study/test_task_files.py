"""Users' own tables, as data tools and spreadsheets write them."""

import csv
import gzip
import io
import json
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from baton.errors import InputError
from baton.study.tasks.cells import structure
from baton.study.tasks.task import Task

KILN = "The kiln was lit in 1884 by Mara Voss."
NAMES = ["context", "question", "answers"]
CELLS = [[KILN, "When?", 1884.0], ["It burns oak.", "How hot?", None]]
RECORDS = [dict(zip(NAMES, cells, strict=True)) for cells in CELLS]
READ = [(KILN, "When?", ("1884",)), ("It burns oak.", "How hot?", None)]


def table(*rows, delimiter=","):
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter).writerows(rows)
    return written.getvalue()


def parquet(records):
    written = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), written)
    return written.getvalue()


def workbook(**sheets):
    book, written = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(written)
    return written.getvalue()


def archive(name):
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w") as file:
        file.writestr(name, "<x")
    return written.getvalue()


@pytest.fixture
def file(tmp_path):
    (tmp_path / "task").mkdir()

    def write(content):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (path := tmp_path / "task/data").write_bytes(
            text if isinstance(text, bytes) else text.encode()
        )
        return path

    return write


@pytest.fixture
def read(file):
    def asked(content, **settings):
        documents = Task(file=file(content), **settings).load(len)
        return [(d.text, each.ask, each.answers) for d in documents for each in d.questions]

    return asked


FORMS = {
    "records": RECORDS,
    "columns": {name: {"7": CELLS[0][at], "2": CELLS[1][at]} for at, name in enumerate(NAMES)},
    "index": {"first": RECORDS[0], "second": RECORDS[1]},
    "split": {"columns": NAMES, "index": [0, 1], "data": CELLS},
    "table": {"schema": {"fields": []}, "data": [{"index": 0} | each for each in RECORDS]},
    "lists": {name: [cells[at] for cells in CELLS] for at, name in enumerate(NAMES)},
    "NaN in JSON": [RECORDS[0], RECORDS[1] | {"answers": float("nan")}],
    "nan in CSV": table(NAMES, CELLS[0], [*CELLS[1][:2], "nan"]),
    "indexed CSV": table(["", *NAMES], [0, *CELLS[0]], [1, *CELLS[1]]),
    "message ids": table(["message_id", *NAMES], [4, *CELLS[0]], [5, *CELLS[1]]),
    "Parquet": parquet([RECORDS[0], RECORDS[1] | {"answers": float("nan")}]),
    "xlsx": workbook(Notes=[["Questions"], ["By Mara"]], Data=[["Kilns"], [], NAMES, *CELLS]),
    "a remark": workbook(Data=[NAMES, [*CELLS[0], "Checked"], NAMES, CELLS[1]]),
    "two sheets": workbook(One=[NAMES, CELLS[0]], Two=[NAMES[::-1], CELLS[1][::-1]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_the_same_in_every_form(read, form):
    assert read(FORMS[form]) == READ


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ("['Mara Voss' 'Voss']", ("Mara Voss", "Voss")),
        ("['Mara Voss'\n \"Voss's\"]", ("Mara Voss", "Voss's")),
        ("[1884, 1885]", ("1884", "1885")),
        ("[1884. 1885.]", ("1884", "1885")),
        ("[np.int64(1884), np.str_('Voss'), None]", ("1884", "Voss")),
        ("array(['Voss'], dtype='<U4')", ("Voss",)),
        ("{'text': array(['Voss'], dtype=object), 'answer_start': array([33])}", ("Voss",)),
        ("[{'text': 'Voss', 'answer_start': 33}]", ("Voss",)),
        ("[]", None),
        ("#REF!", None),
        ("1.8840E+03", ("1884",)),
        ("1800.0", ("1800",)),
        ("[citation needed]", ("[citation needed]",)),
        ("(1884)", ("(1884)",)),
    ],
)
def test_a_list_or_dict_in_a_cell_gives_its_answers(read, cell, answers):
    assert read(table(NAMES, [KILN, "Who?", cell])) == [(KILN, "Who?", answers)]


@given(st.lists(st.text("a '\",:[]\\\né"), max_size=30))
def test_any_list_of_texts_survives_being_printed(texts):
    assert structure(str(texts)) == structure(str(np.array(texts, dtype=object))) == texts


@pytest.mark.parametrize("answer", ["3.0", "NaN", "[0, 1]"])
def test_an_answer_that_the_text_spells_so_stays_as_it_is(read, answer):
    text = "Since v3.0 it gives NaN outside [0, 1]."
    assert read(table(NAMES, [text, "What?", answer])) == [(text, "What?", (answer,))]


def test_a_spreadsheet_s_dates_and_numbers_become_text(read):
    rows = [NAMES, [KILN, "When?", datetime(1884, 3, 9)], [KILN, "How many?", 12]]
    assert [answers for *_, answers in read(workbook(Data=rows))] == [("1884-03-09",), ("12",)]


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Who?", "contexts": ["One.\nTwo.", "Mara."], "Ground Truth": "Mara"},
        {
            "user_input": "Who?",
            "retrieved_contexts": ["One.\nTwo.", "Mara."],
            "response": "Nobody",
            "reference": "Mara",
        },
        {
            "input": "Who?",
            "actual_output": "Nobody",
            "expected_output": "Mara",
            "context": None,
            "retrieval_context": ["One.\nTwo.", "Mara."],
        },
    ],
    ids=["ragas 0.1", "ragas 0.2", "deepeval"],
)
def test_an_evaluation_tool_s_export_gives_its_chunks_and_its_gold(read, row):
    expected = [("One.\nTwo.\n\nMara.", "Who?", ("Mara",))]
    assert read([row]) == read(table(row, row.values())) == read(parquet([row])) == expected


def test_two_columns_that_could_be_the_gold_are_named_until_one_is_chosen(read):
    content = table(["context", "question", "Answer", "reference"], [KILN, "Who?", "Ann", "Voss"])
    with pytest.raises(InputError, match=r"`Answer` and `reference` could each be.*`columns:"):
        read(content)
    assert read(content, columns={"answers": "Reference"}) == [(KILN, "Who?", ("Voss",))]


@pytest.mark.parametrize("written", [lambda *rows: table(*rows), lambda *rows: workbook(A=rows)])
def test_unknown_headings_are_shown_and_can_be_named(read, written):
    content = written(["Body", "Prompt", "Wanted"], *CELLS)
    with pytest.raises(InputError, match="The headings are `Body`, `Prompt`, `Wanted`"):
        read(content)
    columns = {"context": "body", "question": "prompt", "answers": "wanted"}
    assert read(content, columns=columns) == READ
    with pytest.raises(InputError, match=r"no column `right`.*`Wanted`"):
        read(content, columns=columns | {"answers": "right"})


def test_a_file_of_questions_takes_columns_too(file):
    path = file(table(["Prompt", "Wanted", "context"], ["When?", 1884.0, "Other text."]))
    task = Task(text=KILN, questions=path, columns={"question": "prompt", "answers": "wanted"})
    material = task.material(len)
    assert material.documents[0].questions[0].answers == ("1884",)
    assert material.unused == ("context",)


def test_quotation_marks_in_a_tsv_are_text_unless_they_enclose_cells(read):
    cells = [['"Fire it, she said.', "Who?", "she"], ['The flue is 9"', "How wide?", "9"]]
    cells.append(['"Salt" is a glaze.', "What?", "a glaze"])
    for rows in (cells[:2], cells[2:]):
        expected = [(text, ask, (answer,)) for text, ask, answer in rows]
        assert read("\n".join(map("\t".join, [NAMES, *rows]))) == expected
        assert read(table(NAMES, *rows, delimiter="\t")) == expected
    code = "def fire():\n\treturn 9"
    quoted = table(NAMES[::-1], ["9", "What?", code], delimiter="\t")
    assert read(quoted) == [(code, "What?", ("9",))]


def test_a_cell_that_names_a_file_gives_its_text(file):
    rows = [["notes/kiln log.txt", "Who?"], ["notes\\kiln log.txt", "When?"], ["Oak.", "What?"]]
    path = file(table(["document", "question"], *rows))
    (path.parent / "notes").mkdir()
    (path.parent / "notes/kiln log.txt").write_text(f"{KILN}\n")
    named, plain = Task(file=path).load(len)
    assert (named.text, named.title, len(named.questions)) == (KILN, "kiln log", 2)
    assert plain.text == "Oak."


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("gone.txt", "there is no file gone.txt"),
        ("../private.txt", "outside the task file's folder"),
        ("{parent}/private.txt", "outside the task file's folder"),
        ("link.txt", "outside the task file's folder"),
        (".env", "a hidden file"),
        ("scan.pdf", "a PDF"),
    ],
)
def test_a_named_file_must_be_text_in_the_task_file_s_own_folder(read, tmp_path, name, problem):
    (tmp_path / "private.txt").write_text("Private.")
    (tmp_path / "task/.env").write_text("Private.")
    (tmp_path / "task/link.txt").symlink_to(tmp_path / "private.txt")
    (tmp_path / "task/scan.pdf").write_text("%PDF-1.4\n")
    with pytest.raises(InputError, match=f"line 2: .*{problem}"):
        read(table(NAMES, [name.format(parent=tmp_path), "Who?", "Mara"]))


def test_an_empty_system_turn_is_left_out(read):
    messages = [{"role": "system", "content": ""}, {"role": "user", "content": KILN}]
    row = {"messages": messages, "question": "When?", "answers": 1884.0}
    assert read([row]) == read(table(row, row.values())) == [(f"User: {KILN}", "When?", ("1884",))]


REFUSED = {
    "a PDF": b"%PDF-1.7\n%\xe2\xe3\n",
    "a ZIP archive": archive("word/document.xml"),
    "gzip": gzip.compress(b"context"),
    "a binary file": b"\x7fELF\x02\x00\x00",
    "is Parquet, but cannot be read": parquet(RECORDS)[:-30],
    "is a workbook, but cannot be read": archive("xl/workbook.xml"),
    "is empty": "\n",
    "line 1: not JSON": f"// Kilns\n{json.dumps(RECORDS)}",
    "without headings": CELLS,
    "title: the text holds half of a character": [RECORDS[0] | {"title": "Kiln \ud83d"}],
    "system: the text holds half": [{"messages": [{"user": "Hi"}], "system": "\udc00"}],
    "answers: expected a list": table(NAMES, [KILN, "Who?", "['a' ... 'z']"]),
    r"messages\.0: expected some text": [{"messages": [{"role": "user", "said": "Hi"}]}],
    "expected at least one turn": [{"messages": [{"user": ""}]}],
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_read_is_refused_for_the_true_reason(read, reason):
    with pytest.raises(InputError, match=reason):
        read(REFUSED[reason])
