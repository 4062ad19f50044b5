"""What counts as a word, so that the sender, the receiver and the scorer agree."""

import unicodedata

import regex

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
"""A character of a script that is written without spaces. Each counts as a word."""

_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED}]"
_NUMBER = rf"(?:(?<!{_LETTER})-)?\d+(?:\.\d+)*{_LETTER}*"
_THOUSANDS = regex.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_WORD = regex.compile(rf"{UNSPACED}|{_NUMBER}|{_LETTER}+", regex.V1)


def words(text: str) -> list[str]:
    """Case-folded words. A number keeps its sign and its decimals: 7 is not in -7 or 0.7."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    found: list[str] = _WORD.findall(_THOUSANDS.sub("", folded))
    return found
