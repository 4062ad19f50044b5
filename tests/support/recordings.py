"""A made-up transcript with round numbers, for what only reads one."""

from protocol.control import ArtefactInfo, Kept, ModelSpec, ReceiverSetup, Style, Work
from protocol.order import Caps
from study.link import Link
from study.record import events
from study.record.transcript import event_line
from study.scores import Scores
from study.tasks.document import Question

HOSTILE = "=[/INST] [ref] :smile: \x1b[2J\u2028</script><img src=x>"
# Label, bytes, and the receiver's seconds.
METHODS = [("text", 1000, 2.1), ("kv", 10_000_000, 0.1), ("truncate(budget=9)", 100, 0.5)]


def made_up(documents=6):
    spec = ModelSpec(name="some/model", folder="")
    yield events.RunStarted(
        format=1,
        scenario=HOSTILE,
        identity="",
        methods=[
            events.MethodInfo(
                label=label,
                wp30="",
                fidelity="",
                aware=False,
                sends_cache=label == "kv",
                caps=Caps(),
                recipes=["map"] * (label == "kv"),
            )
            for label, _, _ in METHODS
        ],
        documents=documents,
        link=Link(),
        sender_model=spec.name,
        receiver=ReceiverSetup(model=spec, style=Style(), takes_caches=True),
        fidelity=False,
        environment={"hardware": HOSTILE},
    )
    artefact = ArtefactInfo(recipe="map", path="", bytes=125_000_000, fit_s=190, cached=False)
    yield events.ArtefactReady(artefact=artefact)
    questions = [Question(ask=HOSTILE, answers=["a"]), Question(ask="And?", answers=["b"])]
    for document in range(documents):
        yield events.DocumentStarted(
            document=document,
            title=HOSTILE,
            excerpt=HOSTILE * 9,
            tokens=250,
            bytes=1000,
            questions=questions,
            metric="contains",
        )
        for method, (label, size, seconds) in enumerate(METHODS):
            yield events.TrialStarted(document=document, method=method)
            if label == "kv":
                yield events.Noted(kept=Kept(layers=["9" * 48 + "0" * 48] * 32, text=HOSTILE))
            work = Work(read_s=3 * (label == "kv"))
            yield events.Crossed(
                down=True, kind="text", bytes=size, making=work, taking_s=0, preview=HOSTILE
            )
            yield events.FirstToken(receiver_s=seconds, wall_s=seconds)
            yield events.Drafted(drafts={1: "so far"})
            rights = 1, document % 2 * (method < 2)
            outcomes = [
                events.Outcome(answer=HOSTILE, scores=Scores(exact=r, f1=r, contains=r, score=r))
                for r in rights
            ]
            yield events.TrialFinished(document=document, method=method, outcomes=outcomes)
    yield events.RunEnded(status="done")


def record(folder, documents=6):
    (folder / "transcript.jsonl").write_bytes(b"".join(map(event_line, made_up(documents))))
    return folder
