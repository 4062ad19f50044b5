"""A made-up transcript with round numbers, for what only reads one."""

from baton.models.spec import ModelSpec, Style
from baton.observations import ArtefactInfo, Caps, RetentionMap, Work
from baton.study.link import Link
from baton.study.record import events
from baton.study.record.transcript import event_line
from baton.study.scores import Scores
from baton.study.tasks.document import Question

HOSTILE = "=[/INST] [ref] :smile: \x1b[2J\u2028</script><img src=x>"
# Label, bytes, and the receiver's seconds.
METHODS = [("text", 1000, 2.1), ("kv", 10_000_000, 0.1), ("truncate(budget=9)", 100, 0.5)]


def run_started(labels, documents, unasked=(), fidelity=False):
    """A run of these methods. Those whose labels begin with `kv` send a cache."""
    spec = ModelSpec(name="some/model", folder="")
    return events.RunStarted(
        format=events.FORMAT_VERSION,
        scenario=HOSTILE,
        identity="",
        methods=[
            events.MethodInfo(
                label=label,
                wp30="",
                fidelity="",
                aware=False,
                sends_cache=label.startswith("kv"),
                is_hand_off=label != "none",
                caps=Caps(),
                recipes=["map"] if label == "kv" else [],
                asked_for=label not in unasked,
            )
            for label in labels
        ],
        documents=documents,
        link=Link(),
        sender_model=spec.name,
        receiver=events.ReceiverInfo(model=spec, style=Style(), takes_caches=True),
        fidelity=fidelity,
        environment={"hardware": HOSTILE},
    )


def record_trials(folder, trials, unasked=(), fidelity=False):
    """Record each method's trials, one for each document, as its bytes, seconds and scores.

    In place of the scores, a string is the error of a trial of one question. In place of a score
    there may be a whole outcome.
    """
    documents = list(zip(*trials.values(), strict=True))
    stream = [run_started(trials, len(documents), unasked, fidelity)]
    for document, row in enumerate(documents):
        outcomes = [_outcomes(scores) for _, _, scores in row]
        stream.append(
            events.DocumentStarted(
                document=document,
                title=f"Report {document + 1}",
                excerpt="",
                tokens=250,
                bytes=1000,
                questions=[
                    Question(ask=f"Who {n}?", answers=["a"]) for n in range(len(outcomes[0]))
                ],
                metric="contains",
            )
        )
        for method, (size, seconds, scores) in enumerate(row):
            stream.append(events.TrialStarted(document=document, method=method))
            stream.append(events.Crossed(down=True, kind="", bytes=size, making=Work(), taking_s=0))
            if not isinstance(scores, str):
                stream.append(events.FirstToken(receiver_s=seconds, wall_s=seconds))
            stream.append(
                events.TrialFinished(document=document, method=method, outcomes=outcomes[method])
            )
    (folder / "transcript.jsonl").write_bytes(b"".join(map(event_line, stream)))
    return folder


def _outcomes(scores):
    if isinstance(scores, str):
        return [events.Outcome(error=scores)]
    return [s if isinstance(s, events.Outcome) else _scored(s) for s in scores]


def _scored(score):
    return events.Outcome(scores=Scores(exact=score, f1=score, contains=score, score=score))


def made_up(documents=6):
    yield run_started([label for label, _, _ in METHODS], documents)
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
                yield events.Noted(
                    kept=RetentionMap(layers=["9" * 48 + "0" * 48] * 32, text=HOSTILE)
                )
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
