"""Kinds of text to try a codec on, each as documents with questions."""

import json
import random
import re
import sysconfig
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from baton.fitting.cloze import draw_cloze
from baton.study.tasks.document import Document, Question
from baton.study.tasks.layouts import read_documents

MODULES = ("textwrap", "fractions", "shlex", "gettext", "statistics")
CHARACTERS, QUESTIONS, UUID_TOKENS = 3000, 24, 40


def joined(
    articles: list[Document], count: Callable[[str], int], tokens: int
) -> Iterator[Document]:
    """Articles end to end, as near to so many tokens as they come, with shuffled questions."""
    group: list[Document] = []
    for article in articles:
        group.append(article)
        if count(text := "\n\n".join(each.text for each in group)) > 0.92 * tokens:
            questions = [question for each in group for question in each.questions]
            yield Document(text, tuple(random.Random(0).sample(questions, len(questions))))
            group = []


def code() -> Iterator[Document]:
    """Stretches of Python's standard library, with questions about their assignments."""
    for module in MODULES:
        source = Path(sysconfig.get_path("stdlib"), f"{module}.py").read_text()
        text = source[source.index("def __") :][:CHARACTERS]
        assigned = dict(re.findall(r"^ *([\w.]+) = (.{1,30})$", text, re.MULTILINE))
        yield _asked(text, {f"What is {name} set to?": value for name, value in assigned.items()})


def records() -> Iterator[Document]:
    """Made-up sensor readings in JSON."""
    draw = random.Random(0)
    places = ("attic", "boiler room", "cellar", "dock", "garage", "kitchen", "roof", "stairwell")
    while True:
        rows = [
            {"sensor": f"S{number}", "place": draw.choice(places), "reading": draw.randrange(9999)}
            for number in draw.sample(range(100, 999), 30)
        ]
        asked = {f"What is the reading of {row['sensor']}?": str(row["reading"]) for row in rows}
        yield _asked(json.dumps(rows, indent=1), asked)


def identifiers() -> Iterator[Document]:
    """Lists of random UUIDs."""
    draw = random.Random(1)
    while True:
        names = [str(uuid.UUID(int=draw.getrandbits(128))) for _ in range(56)]
        pairs = dict(zip(names[::2], names[1::2], strict=True))
        text = "\n".join(f"{key} maps to {value}" for key, value in pairs.items())
        yield _asked(text, {f"What does {key} map to?": value for key, value in pairs.items()})


def all_needles(samples: list[Document]) -> Iterator[Document]:
    """RULER's samples, with each one's own question followed by others on its distractors."""
    for sample in samples:
        (own,) = sample.questions
        values = dict(re.findall(r"uuids for (\S+) is: (\S+)\.", sample.text))
        key = next(each for each in values if each in own.ask)
        others = random.Random(0).sample(sorted(values.keys() - {key}), QUESTIONS)
        asked = [
            Question(ask=own.ask.replace(key, each), answers=(values[each],)) for each in others
        ]
        yield Document(sample.text, (own, *asked), metric=sample.metric, answer_tokens=UUID_TOKENS)


def dialogues(messages: Path) -> Iterator[Document]:
    """Open Assistant's messages in their file's order, with cloze questions."""
    draw, text = random.Random(0), ""
    for row in map(json.loads, messages.read_text().splitlines()):
        text += f"{row['role']}: {row['text']}\n"
        if len(text) > CHARACTERS:
            yield _asked(text, dict(draw_cloze(text, draw) for _ in range(QUESTIONS)))
            text = ""


def kinds(data: Path, count: Callable[[str], int]) -> dict[str, Callable[[], Iterator[Document]]]:
    """Each kind by name. Only those that are asked for are read."""

    def file(name: str) -> Callable[[], Iterator[Document]]:
        return lambda: iter(read_documents(data / name))

    return {
        "English": file("xquad.en.json"),
        "long": lambda: joined(read_documents(data / "xquad.en.json"), count, 5000),
        "German": file("xquad.de.json"),
        "Chinese": file("xquad.zh.json"),
        "code": code,
        "JSON": records,
        "UUIDs": identifiers,
        "dialogue": lambda: dialogues(data / "oasst.messages.jsonl"),
        "RULER": lambda: all_needles(read_documents(data / "ruler.niah_multikey_3.jsonl")),
        "LongBench": file("longbench.2wikimqa.jsonl"),
    }


def _asked(text: str, answers: dict[str, str]) -> Document:
    return Document(text, tuple(Question(ask=ask, answers=(to,)) for ask, to in answers.items()))
