"""Having the sender's model list a text's facts, within a budget of generated tokens.

The text is read in chunks that are decoded as one batch. A grammar holds each to the JSON schema,
and all the fields of a fact to words of one sentence, so the model can choose but not invent.
Tokens that the grammar forces are fed several to a step.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic_core import from_json

from baton.extraction.facts import FIELDS, QUOTABLE, Fact, Source
from baton.extraction.funding import affordable_chunks, usual_fact_tokens
from baton.extraction.grammar import GrammarWriter, TokenPool, grammar_tokenizer
from baton.extraction.served import list_facts
from baton.memo import cached_on_first_argument
from baton.models.chat import Chat
from baton.models.checkpoint import Checkpoint
from baton.models.decoding import decode_all
from baton.steps.chunks import in_fewest_chunks
from baton.steps.context import StepContext
from baton.steps.generation import Generation
from baton.text.sentences import Span, even_spans, sentence_spans
from baton.text.source import Text

REQUEST_TOKENS = 300
"""Roughly what the instruction and the worked examples take."""

_INSTRUCTION = "List the facts in the text as JSON, in the text's own words.\n\n"
_EXAMPLES = {
    "The harbour office in Tromvik opened in 1962. Its first manager was Elsa Brandt.": (
        ("harbour office in Tromvik", "opened in", "1962"),
        ("first manager", "was", "Elsa Brandt"),
    ),
    "The top speed of the Osprey launch is 31 knots.": (
        ("top speed of the Osprey launch", "is", "31 knots"),
    ),
    "The head gardener is Omar Lindt.": (("head gardener", "is", "Omar Lindt"),),
    "Because of a hailstorm, the apple harvest fell to 212 tonnes, which alarmed the growers.": (
        ("apple harvest", "fell to", "212 tonnes"),
        ("apple harvest", "Because of", "hailstorm"),
    ),
}
_FOCUS = "\n\nList first the facts that answer this question: {}"
_LEAD = '{"facts":['
_LONGEST_FIELD_BYTES = 64
# Each is an alternative in the grammar. Beyond this many, neighbouring sentences share one.
_MOST_SENTENCES = 24

_GRAMMAR = r"""
start: fact ("," fact)* "]}}"
fact: {alternatives}
"""
_SENTENCE_GRAMMAR = r"""
fact{n}: "{{\"entity\":\"" QUOTE{n} "\",\"attribute\":\"" QUOTE{n} "\",\"value\":\"" QUOTE{n} "\"}}"
QUOTE{n}: EXCERPT{n} & /[^ ].{{0,{longest}}}/
EXCERPT{n}: %regex {excerpts}
"""


@dataclass(frozen=True)
class Extraction:
    """The facts of a text, what writing them took, and counts for the transcript."""

    facts: list[Fact]
    generation: Generation
    counts: dict[str, int]


def prepare_extraction(context: StepContext) -> None:
    """Do the work that is the same for every text, so that no trial is charged for it."""
    if context.server:
        return
    grammar_tokenizer(context.checkpoint)
    context.model.prefix(tuple(_chat(context.checkpoint).prefix))


def extract(context: StepContext, text: str, budget: int, question: str | None) -> Extraction:
    """The text's facts. Given a question, the model is asked for those that answer it first."""
    run = _extract_on_server if context.server else _extract
    return context.shared(
        ("facts", text, budget, question), lambda: run(context, text, budget, question)
    )


def _extract_on_server(
    context: StepContext, text: str, budget: int, question: str | None
) -> Extraction:
    focus = _FOCUS.format(question) if question else ""
    # With no grammar, a model spends tokens on white space too.
    most = max(1, budget // (2 * usual_fact_tokens(context.checkpoint, text)))
    source, located, written = Source(text), list[Fact | None](), list[Generation]()

    def read(count: int) -> dict[str, int]:
        chunks, counts = affordable_chunks(text, count, most, question)
        located.clear()
        for start, end in chunks:
            request, limit = text[start:end].strip() + focus, budget // len(chunks)
            facts, generation = list_facts(context, _worked_examples(), request, limit)
            written.append(generation)
            spans = [(start + at, start + to) for at, to in sentence_spans(text[start:end])]
            located.extend(source.locate(each, spans) if all(each) else None for each in facts)
        return counts

    counts = in_fewest_chunks(context, text, read)
    facts = list(dict.fromkeys(filter(None, located)))
    counts |= {"facts": len(facts), "unresolved_quotes": located.count(None)}
    return Extraction(facts, Generation.total("", written), counts)


def _extract(context: StepContext, text: str, budget: int, question: str | None) -> Extraction:
    began, checkpoint = context.timer.now(), context.checkpoint
    chat = _chat(checkpoint)
    fact_tokens = usual_fact_tokens(checkpoint, text)
    most = max(1, round(budget / (fact_tokens * 1.25)))
    focus = checkpoint.encode(_FOCUS.format(question)) if question else []
    closing = focus + chat.reply_start(_LEAD)

    def prompted(count: int) -> tuple[list[Span], dict[str, int], list[list[int]]]:
        chunks, counts = affordable_chunks(text, count, most, question)
        prompts = []
        for start, end in chunks:
            chat.check_fits(chunk := Text(text=text[start:end].strip()))
            prompts.append(chat.tokenize(chunk).ids + closing)
            checkpoint.check_fits("a chunk", len(chat.prefix) + len(prompts[-1]) + 2 * fact_tokens)
        return chunks, counts, prompts

    chunks, counts, prompts = in_fewest_chunks(context, text, prompted, fewest=most)
    pool = TokenPool(budget, item_tokens=fact_tokens, item_end=b'"}')
    sentences = [even_spans(text, _MOST_SENTENCES, chunk) for chunk in chunks]
    writers = [GrammarWriter(checkpoint, _grammar(text, spans), pool) for spans in sentences]
    prefix = context.model.prefix(tuple(chat.prefix))
    decode_all(context.model.open([prefix] * len(chunks)), prompts, writers)
    replies = [_LEAD + writer.text for writer in writers]
    facts, unresolved = parse_replies(replies, sentences, text)
    generation = Generation(
        text="",
        tokens_in=len(chat.prefix) + sum(map(len, prompts)),
        tokens_out=sum(len(writer.tokens) for writer in writers),
        stop="length" if any(writer.stop == "length" for writer in writers) else "end",
        seconds=context.timer.now() - began,
    )
    counts |= {"facts": len(facts), "unresolved_quotes": unresolved}
    return Extraction(facts, generation, counts)


def parse_replies(
    replies: Sequence[str], sentences: Sequence[Sequence[Span]], text: str
) -> tuple[list[Fact], int]:
    """The whole facts of each chunk's JSON, however it was cut off, and how many were not found.

    `sentences` holds, for each reply, the spans that its facts may quote.
    """
    source = Source(text)
    located = [
        source.locate([written[name] for name in FIELDS], spans)
        for reply, spans in zip(replies, sentences, strict=True)
        for written in from_json(reply, allow_partial=True)["facts"]
        if "value" in written
    ]
    return list(dict.fromkeys(filter(None, located))), located.count(None)


def _grammar(text: str, sentences: Sequence[Span]) -> str:
    rules = [_GRAMMAR.format(alternatives=" | ".join(f"fact{n}" for n in range(len(sentences))))]
    for n, (start, end) in enumerate(sentences):
        sentence = text[start:end]
        units = [json.dumps(unit, ensure_ascii=False)[1:-1] for unit in QUOTABLE.findall(sentence)]
        characters = _LONGEST_FIELD_BYTES * len(sentence) // len(sentence.encode())
        longest = max(characters, min(len(unit) for unit in units if unit != " "))
        excerpts = json.dumps({"substring_chunks": units})
        rules.append(_SENTENCE_GRAMMAR.format(n=n, longest=longest, excerpts=excerpts))
    return "".join(rules)


@cached_on_first_argument
def _chat(checkpoint: Checkpoint) -> Chat:
    return Chat(checkpoint, _worked_examples())


def _worked_examples() -> list[tuple[str, str]]:
    turns: list[tuple[str, str]] = []
    for text, facts in _EXAMPLES.items():
        shown = [dict(zip(FIELDS, fact, strict=True)) for fact in facts]
        request = text if turns else _INSTRUCTION + text
        turns.append((request, json.dumps({"facts": shown}, separators=(",", ":"))))
    return turns
