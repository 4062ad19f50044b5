"""PDF, Word and HTML files, as the text that a model reads."""

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from baton.errors import InputError
from baton.study.tasks.task import Task


def text_of(path):
    (document,) = Task(file=path).load(len)
    return document.text


def pdf(path, pages, password=None):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): each for key, each in entries.items()})

    writer = PdfWriter()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for words in pages:
        page, content = writer.add_blank_page(300, 200), DecodedStreamObject()
        content.set_data(b"BT /F 12 Tf 20 150 Td (%b) Tj ET" % words)
        page[NameObject("/Resources")] = named(Font=named(F=font))
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(path)
    return path


@pytest.mark.parametrize("password", [None, ""])
def test_a_pdf_s_pages_are_paragraphs_and_its_ligatures_are_letters(tmp_path, password):
    file = pdf(tmp_path / "a.pdf", [rb"The kiln was \256red.", b"", b"It cooled."], password)
    assert text_of(file) == "The kiln was fired.\n\nIt cooled."


def test_a_pdf_s_lines_are_joined_where_a_sentence_goes_on(tmp_path):
    lines = [
        b"The kiln was fired at dawn by the",
        b"night shift, who are all very well-",
        b"known.",
    ]
    file = pdf(tmp_path / "a.pdf", [b") Tj 0 -14 Td (".join([*lines, b"item cost", b"flue 7"])])
    assert text_of(file) == (
        "The kiln was fired at dawn by the night shift, who are all very well-known.\n"
        "item cost\nflue 7"
    )


@pytest.mark.parametrize(
    ("words", "password", "problem"),
    [(b"", None, "a PDF without text"), (b"Kiln", "secret", "it needs a password")],
)
def test_a_scanned_or_locked_pdf_is_refused_as_such(tmp_path, words, password, problem):
    with pytest.raises(InputError, match=problem):
        text_of(pdf(tmp_path / "a.pdf", [words], password))


def test_a_word_file_keeps_its_order_its_tables_and_its_tracked_changes(tmp_path):
    document = docx.Document()
    document.add_heading("Kiln", 1)
    table = document.add_table(2, 2)
    for cell, text in zip([*table.row_cells(0), *table.row_cells(1)], "ABCD", strict=True):
        cell.text = text
    paragraph = document.add_paragraph("Set max_heat * 2 to ")
    for change in ["del", "ins"]:
        run = {"del": "<w:delText>900</w:delText>", "ins": "<w:t>1,200</w:t>"}[change]
        paragraph._p.append(parse_xml(f"<w:{change} {nsdecls('w')}><w:r>{run}</w:r></w:{change}>"))
    document.save(tmp_path / "a.docx")
    assert text_of(tmp_path / "a.docx") == (
        "# Kiln\n\n| A | B |\n| --- | --- |\n| C | D |\n\nSet max_heat * 2 to 1,200"
    )


def test_html_is_what_a_reader_sees_in_the_encoding_that_it_declares(tmp_path):
    page = (
        '<meta charset="windows-1252"><title>Kiln</title><style>p {top: 0}</style><script>go()'
        '</script><!-- Draft --><p>The <a href="/x"><b>café</b></a> &amp; kiln.<ul><li>Hot</ul>'
        "<pre>if hot:\r\n    wait()</pre>"
    )
    (tmp_path / "a.HTML").write_bytes(page.encode("cp1252"))
    assert text_of(tmp_path / "a.HTML") == (
        "Kiln\n\nThe café & kiln.\n\n- Hot\n\n```\nif hot:\n    wait()\n```"
    )
