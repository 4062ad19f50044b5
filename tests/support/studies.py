"""Made-up runs as varied as real ones: chunks, lookups, failures, an artefact, conversations."""

import random
from dataclasses import dataclass

from baton.observations import (
    ArtefactInfo,
    ConversationTokens,
    Note,
    RetentionMap,
    RetentionSnapshot,
    Work,
)
from baton.study.link import Link
from baton.study.record import events
from baton.study.record.transcript import event_line
from baton.study.scores import Scores
from baton.study.tasks.document import Question
from tests.support.recordings import HOSTILE, run_started

FILLER = "The harbour office logged the tide, the wind and the ferry's cargo that day. "


@dataclass(frozen=True)
class Method:
    label: str
    bytes: int
    sender_s: float
    receiver_s: float
    keeps: float = 1
    """The chance that it is right where the full text is."""
    chunks: int = 0
    aware: bool = False
    lookups: int = 0
    fails_on: int | None = None
    stops_at: int | None = None


METHODS = [
    Method("text", 8000, 0, 2),
    Method("none", 0, 0, 0.1, keeps=0.1),
    Method("kv", 40_000_000, 0.02, 0.12, chunks=4),
    Method("transform", 600_000, 0.3, 0.25, chunks=3),
    Method("retrieve(budget=128)", 600, 0.01, 0.3, keeps=0.9, aware=True),
    Method("references(budget=256)", 900, 0.8, 0.4, keeps=0.75, lookups=2),
    Method("truncate(budget=128)", 600, 0, 0.3, keeps=0.3),
    Method("summary(budget=128)", 600, 3, 0.3, keeps=0.6, fails_on=2),
]


def record_study(folder, methods=METHODS, documents=40, questions=4, gold=True, **start):
    """Document d's question q asks for the code in `The code of gate q is 1000 d + q`."""
    rng = random.Random(0)
    started = run_started([each.label for each in methods], documents)
    infos = [
        info.model_copy(
            update={
                "aware": each.aware,
                "sends_cache": bool(each.chunks),
                "recipes": ("basis",) * (each.label == "transform"),
            }
        )
        for info, each in zip(started.methods, methods, strict=True)
    ]
    link = Link.model_validate("lte")
    usual = {"methods": tuple(infos), "link": link, "task": "gates.csv", "scenario": "gates"}
    basis = ArtefactInfo(recipe="basis", path="", bytes=30_000_000, fit_s=190, cached=False)
    stream = [started.model_copy(update=usual | start), events.ArtefactReady(artefact=basis)]
    for document in range(documents):
        stream += _document(rng, methods, document, questions, gold)
    return _write(folder, stream)


def _document(rng, methods, document, questions, gold):
    codes = [str(1000 * (document + 1) + gate) for gate in range(questions)]
    facts = [f"The code of gate {gate} is {code}. " for gate, code in enumerate(codes)]
    yield events.DocumentStarted(
        document=document,
        title=f"Harbour {document + 1}",
        excerpt=facts[0],
        tokens=2000,
        bytes=8000,
        questions=[
            Question(ask=f"What opens gate {gate}?", answers=[code] if gold else None)
            for gate, code in enumerate(codes)
        ],
        metric="contains",
    )
    known, length = [rng.random() < 0.9 for _ in codes], rng.uniform(0.6, 1.4)
    for number, method in enumerate(methods):
        if document == method.stops_at:
            yield events.MethodDropped(method=number, reason="it is slower than text")
        if method.stops_at is not None and document >= method.stops_at:
            continue
        yield events.TrialStarted(document=document, method=number)
        outcomes = [events.Outcome(error=f"no room for {HOSTILE}")] * questions
        if document != method.fails_on:
            rights = [each and rng.random() < method.keeps for each in known]
            kept = [fact for fact, right in zip(facts, rights, strict=True) if right]
            whole = FILLER * 30 + "".join(facts)
            yield from _messages(method, whole if method.keeps == 1 else "".join(kept), length)
            seconds = method.receiver_s * length * rng.uniform(0.9, 1.1)
            yield events.FirstToken(receiver_s=seconds, wall_s=seconds)
            outcomes = [_outcome(method, *each, gold) for each in zip(codes, rights, strict=True)]
        yield events.TrialFinished(document=document, method=number, outcomes=outcomes)


def _messages(method, text, length):
    size, seconds = round(method.bytes * length), method.sender_s * length

    def crossed(down, size, question=None, preview="", progress=None, **work):
        return events.Crossed(
            down=down,
            kind="",
            bytes=size,
            question=question,
            making=Work(**work),
            taking_s=0.004 * length,
            preview=preview,
            progress=progress,
        )

    if method.aware:
        yield crossed(False, 60, 0)
        yield crossed(True, size, 0, text, blind_s=seconds, live_s=seconds)
    elif method.chunks:
        yield events.Noted(kept=RetentionMap(layers=["9"], text=text))
        yield crossed(True, 90, read_s=2 * length)
        for _ in range(method.chunks):
            yield crossed(True, size // method.chunks, progress=1, blind_s=seconds / method.chunks)
    elif size:
        yield crossed(True, size, preview=text, blind_s=seconds)
    for _ in range(method.lookups):
        yield crossed(False, 30, 0, live_s=0.05)
        yield crossed(True, 200, 0, FILLER, live_s=0.001)


def _outcome(method, code, is_right, gold):
    return events.Outcome(
        answer=code if is_right else HOSTILE,
        stop="end" if is_right else "length",
        tokens=4,
        tokens_in=20 + (0 if method.chunks else method.bytes // 4),
        # `contains` is the opposite, so that a page that marks answers by it is caught.
        scores=Scores(exact=0, f1=0.5, contains=not is_right, score=is_right) if gold else None,
        survived=is_right or method.keeps == 1,
    )


def record_conversation(folder, turns=12):
    """Turn 3 has the fact. From turn 7, `recent` has lost it, as have most of `h2o`'s heads."""
    said = [[f" {word}" for word in FILLER.split()] + ["\n"] for _ in range(turns)]
    said[2][4], length = " Keswick", len(said[0])
    speakers = "".join("ua"[turn % 2] * (length - 1) + " " for turn in range(turns))
    old_turns_held = {"text": None, "kv": "9", "recent(budget=64)": "0", "h2o(budget=64)": "3"}
    stream = [
        run_started(old_turns_held, 1),
        events.DocumentStarted(
            document=0,
            title="The cottage",
            excerpt="",
            tokens=len(speakers),
            bytes=900,
            questions=[Question(ask="Where is the cottage?", answers=["Keswick"])],
            metric="contains",
            conversation=ConversationTokens(
                pieces=[piece for turn in said for piece in turn], speakers=speakers
            ),
        ),
    ]
    for number, digit in enumerate(old_turns_held.values()):
        stream.append(events.TrialStarted(document=0, method=number))
        for turn in range(turns) if digit else ():
            old = max(turn - 3, 0)
            shares = digit * old * length + "9" * (turn + 1 - old) * length
            stream.append(events.Evicted(held=RetentionSnapshot(turn=turn, shares=shares)))
        right = digit != "0"
        outcome = events.Outcome(
            answer="Keswick" if right else "Kendal",
            scores=Scores(exact=right, f1=right, contains=right, score=right),
            survived=digit in (None, "9"),
        )
        stream += [
            events.Noted(notes=[Note(step="", measures={"auc": 0.7} if digit else {})]),
            events.Crossed(
                down=True, kind="", bytes=900, making=Work(), taking_s=0, preview="In Keswick."
            ),
            events.FirstToken(receiver_s=1, wall_s=1),
            events.TrialFinished(document=0, method=number, outcomes=[outcome]),
        ]
    return _write(folder, stream)


def _write(folder, stream):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "transcript.jsonl").write_bytes(b"".join(map(event_line, stream)))
    return folder
