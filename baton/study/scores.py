"""How a reply is scored against its gold answers, or against the full text's answer."""

import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal

import regex

from baton.record import Record
from baton.study.matching import contains
from baton.text.words import UNSPACED, words

Metric = Literal["contains", "f1", "hotpot_f1", "recall", "any_found", "right_number", "choice"]

CHOICE_LETTERS = "ABCDEFGHIJ"

_ARTICLES = frozenset({"a", "an", "the"})
_PUNCTUATION = regex.compile(rf"[\p{{P}}{re.escape(string.punctuation)}]")
_UNSPACED = regex.compile(f"({UNSPACED})")
_ABSTENTION = re.compile(
    r"|\W*(unanswerable|unknown|no answer|not (mentioned|stated|given)|i do(n't| not) know)\W*",
    re.I,
)
_LETTER = f"(?P<letter>[{CHOICE_LETTERS}])"
# "A" and "I" are words too, so those count only where no word follows.
_NO_WORD = r"(?![\w+#'’]|\.\w|-\w)(?!(?<=[AI]) +(?!is\b)\w)"
_CHOSEN = (
    re.compile(rf"^\W*{_LETTER}[^\w+#]*$", re.I),
    re.compile(rf"(?i:answer|choice|option)(?: is)?\W+{_LETTER}{_NO_WORD}"),
    re.compile(rf"^\W*{_LETTER}{_NO_WORD}"),
    re.compile(rf"^\(?{_LETTER}\)", re.I),
    re.compile(rf"\({_LETTER}\)"),
)


class Scores(Record):
    """One reply's scores, each from 0 to 1. The first three need gold answers."""

    exact: float | None = None
    f1: float | None = None
    contains: float | None = None
    score: float | None = None
    """By the data set's own definition, by the facts that it holds, or by a judge or a scorer."""

    @property
    def is_right(self) -> bool | None:
        """Whether it holds a gold answer or has full marks, or None if neither is known."""
        if self.contains is None and self.score is None:
            return None
        return self.contains == 1 or self.score == 1


def score_reply(
    reply: str, answers: Sequence[str] | None, facts: Sequence[str], metric: Metric
) -> Scores | None:
    """A reply's scores by its gold answers and the facts that it must hold, if it has either."""
    scores = None if answers is None else judge(reply, answers, metric)
    if not facts:
        return scores
    held = sum(contains(reply, [fact]) for fact in facts) / len(facts)
    return (scores or Scores()).model_copy(update={"score": held})


def judge(reply: str, answers: Sequence[str], metric: Metric) -> Scores:
    """Score a reply. With no gold answers, the right reply is to say that there is none."""
    if not answers or metric == "choice":
        right = float(_is_chosen(reply, answers) if answers else _abstains(reply))
        return Scores(exact=right, f1=right, contains=right, score=right)
    f1 = _METRICS["hotpot_f1" if metric == "hotpot_f1" else "f1"]
    return Scores(
        exact=any(_squad_words(reply) == _squad_words(answer) for answer in answers),
        f1=f1(reply, answers),
        contains=contains(reply, answers),
        score=_METRICS[metric](reply, answers),
    )


def agreement(reply: str, reference: str, metric: Metric) -> float:
    """How far two replies say the same, from 0 to 1: the F1 of their words, or the same choice."""
    if reply == reference:
        return 1
    if metric == "choice" and (letter := _chosen_letter(reference)):
        return float(_chosen_letter(reply) == letter)
    said, expected = _compared_words(reply), _compared_words(reference)
    if not said and not expected:  # Nothing but symbols, as in "%" and "+".
        return float(reply.strip() == reference.strip())
    return _overlap(said, expected)


@lru_cache(maxsize=1024)
def _compared_words(text: str) -> list[str]:
    """Unlike SQuAD's rule, this tells 3.5 from 35, and keeps an "A" that is the whole answer."""
    found = words(text)
    return _less_articles(found) or found


def _abstains(reply: str) -> bool:
    return bool(_ABSTENTION.fullmatch(reply.strip()))


def _is_chosen(reply: str, letters: Sequence[str]) -> bool:
    """Whether the reply picks a right letter. Word overlap says nothing here: "a" is an article."""
    return _chosen_letter(reply) in letters


def _chosen_letter(reply: str) -> str | None:
    chosen = next(filter(None, (pattern.search(reply) for pattern in _CHOSEN)), None)
    return chosen["letter"].upper() if chosen else None


def _less_articles(run: list[str]) -> list[str]:
    return [word for word in run if word not in _ARTICLES]


def _squad_words(text: str) -> list[str]:
    """SQuAD's normalisation, with MLQA's rules for other scripts' punctuation and spacing."""
    return _less_articles(_UNSPACED.sub(r" \1 ", _PUNCTUATION.sub("", text.lower())).split())


def _overlap(reply: list[str], answer: list[str]) -> float:
    if not reply or not answer:
        return float(reply == answer)
    return 2 * (Counter(reply) & Counter(answer)).total() / (len(reply) + len(answer))


def _f1(reply: str, answers: Sequence[str]) -> float:
    return max(_overlap(_squad_words(reply), _squad_words(answer)) for answer in answers)


def _hotpot_f1(reply: str, answers: Sequence[str]) -> float:
    """HotpotQA gives no part marks where either side is yes, no or noanswer."""
    said, verdicts = _squad_words(reply), (["yes"], ["no"], ["noanswer"])
    return max(
        float(said == gold) if said in verdicts or gold in verdicts else _overlap(said, gold)
        for gold in map(_squad_words, answers)
    )


def _recall(reply: str, answers: Sequence[str]) -> float:
    """RULER's: the share of the answers that are substrings of the reply."""
    return sum(answer.lower() in reply.lower() for answer in answers) / len(answers)


def _right_number(reply: str, answers: Sequence[str]) -> float:
    """LongBench's, for counting and retrieval: the share of the reply's numbers that are right."""
    numbers = re.findall(r"\d+", reply)
    golds = (re.sub(r"\D", "", answer) for answer in answers)
    return max(numbers.count(gold) for gold in golds) / max(len(numbers), 1)


_METRICS: dict[Metric, Callable[[str, Sequence[str]], float]] = {
    "contains": contains,
    "f1": _f1,
    "hotpot_f1": _hotpot_f1,
    "recall": _recall,
    "any_found": lambda reply, answers: _recall(reply, answers) > 0,
    "right_number": _right_number,
}
