"""How a model is asked for a question, and what makes its draft of no use."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

import regex

from baton.study.matching import is_choice, occurs_in
from baton.text.chat_prompt import ChatPrompt, Written
from baton.text.words import UNSPACED, words

_REPLY_TOKENS = 32
_LONGEST_ANSWER_WORDS = 6
# People who write a question about a passage seldom repeat more of its words in a row.
_LONGEST_QUOTE_WORDS = 4

_TASK = "Write a short trivia question about the passage, with its answer.\n\n"
_EXAMPLES = (
    (
        _TASK + "The harbour at Velmouth was dredged in 1962 after a storm filled its channel.",
        "Question: In what year was Velmouth's harbour dredged?\nAnswer: 1962",
    ),
    (
        "If the billing job fails twice, page Ines Okafor and restart the worker.",
        "Question: Who gets paged when billing fails twice?\nAnswer: Ines Okafor",
    ),
    (
        '{"order": "A-7731", "status": "delayed", "carrier": "Nordpost"}',
        "Question: Which carrier has order A-7731?\nAnswer: Nordpost",
    ),
    (
        "Unlike its relatives in Peru, the marsh gecko feeds mostly on fallen figs.",
        "Question: What do marsh geckos mostly eat?\nAnswer: fallen figs",
    ),
    (
        "Led by Anna Brandt, the expedition lost eleven sledges before it reached Cape Orlov.",
        "Question: How many sledges did Brandt's expedition lose?\nAnswer: eleven",
    ),
)
_NAMES_IN_EXAMPLES = ("Velmouth", "Okafor", "7731", "Nordpost", "gecko", "Brandt", "Orlov")
_REPLY = re.compile(
    r"(?:Question\W*)?(?P<ask>¿?\w.*[?？؟])\W*Answer[*:]*(?P<answer>.+)(?P<end>\n)?"
)
_AROUND_ANSWER = ' .。*`"“”'
_ABOUT_THE_PASSAGE = re.compile(r"\b(?:the|this) (?:passage|sentence|excerpt)\b", re.IGNORECASE)
_UNSPACED = regex.compile(UNSPACED)


class Draft(NamedTuple):
    """A question, and its answer as the passage spells it."""

    ask: str
    answer: str


class UnusableError(Exception):
    """A draft is of no use. The message says why, and follows a number of such drafts."""


def question_prompt(passage: str) -> ChatPrompt:
    """The request for one question about a passage, with its answer."""
    return ChatPrompt(examples=_EXAMPLES, request=passage, limit=_REPLY_TOKENS, lead="Question:")


def read_draft(reply: Written, passage: str) -> Draft:
    """The question in a reply, if it is one that the passage answers and does not give away."""
    if reply.error is not None:
        raise UnusableError(f"failed ({reply.error})")
    found = _REPLY.search(reply.text)
    if not found or (reply.cut_off and not found["end"]) or not found["ask"].isprintable():
        raise UnusableError("were no question with an answer")
    ask, answer = found["ask"], _as_spelled(found["answer"].strip(_AROUND_ANSWER), passage)
    if answer is None or is_choice(answer) or _length(words(answer)) > _LONGEST_ANSWER_WORDS:
        raise UnusableError("had an answer that is no short phrase of the source")
    if occurs_in(ask, [answer]):
        raise UnusableError("held their own answer")
    if _ABOUT_THE_PASSAGE.search(ask):
        raise UnusableError("made no sense without their passage")
    if any(name in ask and name not in passage for name in _NAMES_IN_EXAMPLES):
        raise UnusableError("mixed their passage up with the prompt's examples")
    if longest_quote(ask, passage) > _LONGEST_QUOTE_WORDS:
        raise UnusableError("quoted their passage")
    return Draft(ask, answer)


def longest_quote(question: str, text: str) -> float:
    """The most words in a row that a question shares with a text."""
    asked = words(question)
    start, _, size = SequenceMatcher(None, asked, words(text), autojunk=False).find_longest_match()
    return _length(asked[start : start + size])


def _as_spelled(answer: str, passage: str) -> str | None:
    if not words(answer) or not answer.isprintable() or not occurs_in(passage, [answer]):
        return None
    found = re.search(re.escape(answer), passage) or re.search(re.escape(answer), passage, re.I)
    return found[0] if found else None


def _length(run: list[str]) -> float:
    """In scripts without spaces each character comes as a word, and two make about one."""
    return sum(0.5 if _UNSPACED.fullmatch(word) else 1 for word in run)
