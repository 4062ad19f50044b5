"""Having the sender's model list a text's facts, within a budget of generated tokens.

The text is read in chunks that are decoded as one batch. A grammar holds each to the JSON schema,
and its entities and quotes to words that the chunk contains; tokens that the grammar forces are
fed several to a step.
"""

import json
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import regex
from pydantic_core import from_json

from engine.checkpoint import Checkpoint
from engine.decoding import decode_all
from engine.text.chat import Chat
from engine.text.grammar import GrammarWriter, TokenPool, grammar_tokenizer
from engine.text.sentences import sentence_spans
from protocol.words import UNSPACED
from sender.desk import Desk, Writing

_INSTRUCTION = "List the facts in the text as JSON, each with a short exact quote.\n\n"
_EXAMPLES = {
    "The harbour office in Tromvik opened in 1962. Elsa Brandt was its first manager.": (
        ("harbour office in Tromvik", "year opened", "1962", "opened in 1962"),
        ("harbour office", "first manager", "Elsa Brandt", "Elsa Brandt was"),
    ),
    "Because of a hailstorm, the apple harvest fell to 212 tonnes, which alarmed the growers.": (
        ("apple harvest", "cause of fall", "hailstorm", "Because of a hailstorm"),
        ("apple harvest", "size in tonnes", "212", "212 tonnes"),
    ),
}
_FOCUS = "\n\nList first the facts that answer this question: {}"
_LEAD = '{"facts":['
_USUAL_FIELD_BYTES, _LONGEST_FIELD_BYTES = 20, 48
_QUOTABLE = regex.compile(rf"[[\w]--{UNSPACED}]+|.", regex.V1 | regex.DOTALL)

_GRAMMAR = r"""
start: fact ("," fact)* "]" (",\"notes\":\"" TEXT "\"")? unknowns? "}}"
unknowns: ",\"unknowns\":[\"" TEXT "\"" (",\"" TEXT "\"")* "]"
fact: "{{\"entity\":\"" QUOTE "\"," {fields} "\"quote\":\"" QUOTE "\"}}"
TEXT: /[^"}}\\\x00-\x20][^"}}\\\x00-\x1f]{{0,{longest}}}/
QUOTE: EXCERPT & /[^ ].{{0,{longest}}}/
EXCERPT: %regex {excerpts}
"""


class Fact(NamedTuple):
    fields: dict[str, str]
    span: tuple[int, int]


@dataclass(frozen=True)
class Extraction:
    facts: list[Fact]
    remarks: dict[str, Any]
    """`notes` and `unknowns`, where the model wrote any."""
    writing: Writing
    counts: dict[str, int]


def prepare_extraction(desk: Desk, fields: tuple[str, ...]) -> None:
    grammar_tokenizer(desk.checkpoint)
    desk.opening(_chat(desk.checkpoint, fields).opening)


def extract(
    desk: Desk, text: str, fields: tuple[str, ...], budget: int, question: str | None
) -> Extraction:
    return desk.shared(
        ("facts", text, fields, budget, question),
        lambda: _extract(desk, text, fields, budget, question),
    )


def _extract(
    desk: Desk, text: str, fields: tuple[str, ...], budget: int, question: str | None
) -> Extraction:
    began, checkpoint = time.perf_counter(), desk.checkpoint
    chat = _chat(checkpoint, fields)
    fact_tokens = _usual_fact_tokens(checkpoint, text, fields)
    spans = _chunks(text, count=max(1, round(budget / (fact_tokens * 1.25))))
    focus = checkpoint.encode(_FOCUS.format(question)) if question else []
    closing = focus + chat.closing + checkpoint.encode(_LEAD)
    prompts = [checkpoint.encode(text[start:end].strip()) + closing for start, end in spans]
    for prompt in prompts:
        checkpoint.check_fits("a chunk", len(chat.opening) + len(prompt) + 2 * fact_tokens)
    pool = TokenPool(budget, item_tokens=fact_tokens, item_end=b'"}')
    writers = [
        GrammarWriter(checkpoint, _grammar(text[start:end], fields), pool) for start, end in spans
    ]
    decode_all(desk.model.open([desk.opening(chat.opening)] * len(spans)), prompts, writers)
    replies = [_LEAD + writer.text for writer in writers]
    facts, remarks, unresolved = parse_replies(replies, spans, text, fields)
    writing = Writing(
        text="",
        tokens_in=len(chat.opening) + sum(map(len, prompts)),
        tokens_out=sum(len(writer.tokens) for writer in writers),
        stop="length" if any(writer.stop == "length" for writer in writers) else "end",
        seconds=time.perf_counter() - began,
    )
    counts = {"chunks": len(spans), "facts": len(facts), "unresolved_quotes": unresolved}
    return Extraction(facts, remarks, writing, counts)


def parse_replies(
    replies: Sequence[str], spans: Sequence[tuple[int, int]], text: str, fields: Sequence[str]
) -> tuple[list[Fact], dict[str, Any], int]:
    """The whole facts of each chunk's JSON, however it was cut off; remarks; quotes not found."""
    facts: list[Fact] = []
    notes, unknowns, unresolved = [], [], 0
    for reply, span in zip(replies, spans, strict=True):
        parsed = from_json(reply, allow_partial=True)
        notes += [parsed["notes"]] if "notes" in parsed else []
        unknowns += parsed.get("unknowns", [])
        for written in (each for each in parsed["facts"] if "quote" in each):
            start = text.find(written["quote"], *span)
            fact = Fact({n: written[n] for n in fields}, (start, start + len(written["quote"])))
            unresolved += start < 0
            if start >= 0 and fact not in facts:
                facts.append(fact)
    remarks = {"notes": " ".join(notes), "unknowns": unknowns}
    return facts, {name: remark for name, remark in remarks.items() if remark}, unresolved


def _usual_fact_tokens(checkpoint: Checkpoint, text: str, fields: Sequence[str]) -> int:
    """Some scripts take three times the tokens, and must be given room to finish a fact."""
    skeleton = json.dumps(dict.fromkeys((*fields, "quote"), " "), separators=(",", ":"))
    tokens_per_byte = len(checkpoint.encode(text)) / max(len(text.encode()), 1)
    written = (len(fields) + 1) * _USUAL_FIELD_BYTES * tokens_per_byte
    return len(checkpoint.encode(skeleton)) + round(written)


def _chunks(text: str, count: int) -> list[tuple[int, int]]:
    """At most `count` spans of whole sentences, about equally long."""
    ends = [0] + [end for _, end in sentence_spans(text)]
    count = min(count, 2 * len(ends))

    def nearest(target: float) -> int:
        after = bisect_left(ends, target)
        return min(ends[max(after - 1, 0) : after + 1], key=lambda end: abs(end - target))

    cuts = sorted({nearest(len(text) * part / count) for part in range(count + 1)})
    return [(start, end) for start, end in pairwise(cuts) if text[start:end].strip()]


def _grammar(chunk: str, fields: Sequence[str]) -> str:
    escaped = [json.dumps(unit, ensure_ascii=False)[1:-1] for unit in _QUOTABLE.findall(chunk)]
    characters = _LONGEST_FIELD_BYTES * len(chunk) // len(chunk.encode())
    return _GRAMMAR.format(
        fields=" ".join(rf'"\"{name}\":\"" TEXT "\","' for name in fields[1:]),
        longest=max(characters, min(len(unit) for unit in escaped if unit != " ")),
        excerpts=json.dumps({"substring_chunks": escaped}),
    )


@cache
def _chat(checkpoint: Checkpoint, fields: tuple[str, ...]) -> Chat:
    names = ("entity", "attribute", "value", "quote")
    turns: list[tuple[str, str]] = []
    for text, facts in _EXAMPLES.items():
        rows = [dict(zip(names, fact, strict=True)) for fact in facts]
        shown = [{name: row[name] for name in (*fields, "quote")} for row in rows]
        request = text if turns else _INSTRUCTION + text
        turns.append((request, json.dumps({"facts": shown}, separators=(",", ":"))))
    return Chat(checkpoint, turns)
