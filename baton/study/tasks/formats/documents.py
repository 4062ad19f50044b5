"""The text of a file that is one document: plain text, HTML, a PDF or a Word file."""

import io
import logging
import re
import unicodedata
import warnings
from collections.abc import Callable
from pathlib import Path

from baton.errors import InputError
from baton.study.tasks.files import PDF_SIGNATURE, as_text, is_zip_with, read_bytes

MAX_DOCUMENT_BYTES = 16 * 2**20
HTML_SUFFIXES = (".html", ".htm", ".xhtml")

# Far above the text's limit, since most of a PDF is fonts and pictures.
_MAX_FILE_BYTES = 2**28
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# A PDF breaks its lines anywhere, and a line's end would be taken for a sentence's.
_WRAPPED = re.compile(r"(?<=[^\n]{30})(?:(?<=\w-)|(?<=[\w,;])( ?))\n(?=[a-z])")
_BLANK_LINES = re.compile(r"\n\s*\n")


def read_document(path: Path) -> str:
    """The text of a file. HTML and Word files become Markdown, which keeps lists and tables."""
    content = read_bytes(path, _MAX_FILE_BYTES)
    if content.startswith(PDF_SIGNATURE):
        text = _converted(_pdf_text, content, path, "a PDF")
    elif is_zip_with(content, "word/document.xml"):
        text = _converted(_word_text, content, path, "a Word file")
    elif path.suffix.lower() in HTML_SUFFIXES:
        text = _converted(_html_text, content, path, "HTML")
    elif not (text := as_text(content, path).strip()):
        raise InputError(f"{path} is empty")
    return text


def _converted(convert: Callable[[bytes], str], content: bytes, path: Path, kind: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about faults that were repaired.
            text = convert(content).strip()
    except Exception as error:  # These libraries raise whatever their parsers do.
        raise InputError(f"{path} is {kind}, but cannot be read: {error!s:.200}") from error
    if not text:
        raise InputError(f"{path} is {kind} without text, and pictures of text are not read")
    return text.encode(errors="replace").decode()


def _pdf_text(content: bytes) -> str:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    reader = PdfReader(io.BytesIO(content))
    if reader.is_encrypted and not reader.decrypt(""):
        raise ValueError("it needs a password")
    pages = (page.extract_text().strip() for page in reader.pages)
    text = "\n\n".join(filter(None, pages))
    text = _WRAPPED.sub(lambda found: "" if found[1] is None else " ", text)
    return _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)


def _word_text(content: bytes) -> str:
    import mammoth

    html = mammoth.convert_to_html(io.BytesIO(content), convert_image=lambda image: []).value
    return _html_text(html)


def _html_text(content: bytes | str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(content, "html.parser")
    for unseen in page(["template", "svg"]):
        unseen.decompose()
    for title in page("title"):
        title.name = "p"
    markdown = MarkdownConverter(
        strip=["a", "img", "b", "strong", "i", "em"],
        heading_style="atx",
        bullets="-",
        table_infer_header=True,
        escape_asterisks=False,
        escape_underscores=False,
    ).convert_soup(page)
    return _BLANK_LINES.sub("\n\n", markdown.replace("\r\n", "\n"))
