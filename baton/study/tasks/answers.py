"""Gold answers, from a value as a person, a spreadsheet or a data set writes it."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator

from baton.study.tasks.cells import structure
from baton.study.tasks.rows import Filled, is_blank

_MEANT_AS_A_LIST = re.compile(r"""\s*(\[["'“‘].*["'”’]\]|\{["']text["']:.*\})\s*""", re.DOTALL)
# pandas makes floats of a column of whole numbers as soon as one is missing.
_FLOAT = re.compile(r"-?\d+\.0|-?\d(\.\d+)?[eE][+-]\d\d")
_MISSING = re.compile(r"nan|NaN|NA|<NA>|NULL|#N/A|#(DIV/0|NULL|NUM|REF|VALUE)!|#NAME\?")
_BETWEEN_FACTS = re.compile(r";|[\r\n][^\S\r\n]*+(?:(?:[-*•]|\d\d?[.)]) )?")


def _as_answers(cell: Any) -> Any:
    value = structure(cell)
    if isinstance(value, str) and _MEANT_AS_A_LIST.fullmatch(value):
        raise ValueError('expected a list, as in ["one", "another"]')
    if isinstance(value, dict) and "text" not in value:
        value = cell
    spelled = [str(each).lower() if isinstance(each, bool) else each for each in _texts(value)]
    answers = [each for each in spelled if not is_blank(each)]
    is_unanswerable = isinstance(value, dict) and value.get("text") == []
    return answers if answers or is_unanswerable else None


def _texts(value: Any) -> list[Any]:
    """SQuAD's answers are a dict of lists, or a list of dicts."""
    if isinstance(value, dict):
        value = value.get("text", value)
    values = value if isinstance(value, list) else [value]
    return [each.get("text", each) if isinstance(each, dict) else each for each in values]


Answers = Annotated[tuple[Filled, ...] | None, BeforeValidator(_as_answers)]
"""None where no gold answer was given; empty where the text is known to hold none."""


def _as_facts(cell: Any) -> Any:
    """A list, or one fact on each line or between semicolons, with or without bullets."""
    value = structure(cell)
    if isinstance(value, str):
        if _MEANT_AS_A_LIST.fullmatch(value):
            raise ValueError('expected a list, as in ["one", "another"]')
        value = [] if _MISSING.fullmatch(value.strip()) else _BETWEEN_FACTS.split(f"\n{value}")
    return [each for each in _texts(value) if not is_blank(each)]


Facts = Annotated[tuple[Filled, ...], BeforeValidator(_as_facts)]
"""What a long reply must say."""


def as_meant(cell: Any, text: str) -> Any:
    """A cell of answers without what an export did to it, unless the text itself spells it so.

    `7391.0` is 7391 and `NaN` is no answer, but a text may speak of version `3.0` or of `[0, 1]`.
    """
    value = structure(cell)
    if not isinstance(value, list):
        return _restored(cell, text)
    if value and isinstance(cell, str) and cell.strip() in text:
        return [cell]
    return [_restored(each, text) for each in value]


def _restored(answer: Any, text: str) -> Any:
    if not isinstance(answer, str):
        return answer
    written = answer.strip()
    is_float = _FLOAT.fullmatch(written)
    if not is_float and not _MISSING.fullmatch(written):
        return answer
    neighbour = r"\d" if is_float else r"\w"
    if written in text and re.search(f"(?<!{neighbour}){re.escape(written)}(?!{neighbour})", text):
        return answer
    return f"{Decimal(written).normalize():f}" if is_float else None
