"""Giving a plan's documents the questions that `questions: {draft: N}` asks for."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from baton.errors import InputError
from baton.progress import Countdown
from baton.study.drafting.questions import Drafter
from baton.study.drafting.saved import SavedQuestions
from baton.study.tasks.document import Document
from baton.study.tasks.rows import listed
from baton.study.units import format_count
from channel.runs.completion import completions
from channel.runs.digests import document_digest
from channel.runs.growth import recorded_digests
from channel.runs.plan import Plan

# So many questions fill a batch, and no more work than that is lost to an interruption.
_QUESTIONS_AT_ONCE = 64
_SHORTEST_GROUP_S = 0.001
_MOST_NAMED = 3


def draft_questions(
    plan: Plan,
    folder: Path,
    say: Callable[[str], None],
    has_remote_receiver: bool = False,
) -> None:
    """Draft what the folder's CSV lacks, and leave the plan with the questions that it then has.

    A document without questions is left out of the plan.
    """
    saved = SavedQuestions(folder)
    documents = {document_digest(document): document for document in plan.documents}
    names = saved.names(documents)
    due = [
        (name, digest, documents[digest])
        for digest, name in names.items()
        if not saved.has_had_its_turn(name, digest)
    ]
    if due:
        _draft(plan, due, saved, say, has_remote_receiver)
    asked, unknown = saved.read({name: documents[digest] for digest, name in names.items()})
    lacking = names.keys() - set(map(document_digest, asked))
    if emptied := [names[each] for each in recorded_digests(plan.earlier) if each in lacking]:
        raise InputError(
            f"{saved.path} has no question left on {listed(emptied[:_MOST_NAMED])}, and a run "
            "cannot lose a document. Put one back, or give this file as `questions` in a new run"
        )
    if not asked:
        raise InputError(
            "there are no questions: the sender's model wrote none that can be used. Give some "
            "under `questions`, or have a larger model write them"
        )
    if unknown:
        some = listed(unknown[:_MOST_NAMED])
        say(f"{saved.path} has rows that are not asked, since no document is called {some}.")
    if lacking:
        say(f"Left out for want of a question: {format_count(len(lacking), 'document')}.")
    questions = format_count(sum(len(each.questions) for each in asked), "question")
    say(f"{questions} on {format_count(len(asked), 'document')}, in {saved.path}")
    plan.take_questions(asked)


def _draft(
    plan: Plan,
    due: Sequence[tuple[str, str, Document]],
    saved: SavedQuestions,
    say: Callable[[str], None],
    has_remote_receiver: bool,
) -> None:
    count, writer = plan.settings.task.draft or 1, plan.model("sender")
    # What needs no document is for the receiver to show, if its model can be run from here.
    is_out_of_reach = has_remote_receiver or plan.settings.receiver.backend == "llama.cpp"
    guesser = writer if is_out_of_reach else plan.model("receiver")
    say(f"drafting questions with {writer.name}, for {format_count(len(due), 'document')}")
    with completions("drafter", saved.path.parent) as process:
        models = partial(process.complete, writer), partial(process.answer_unaided, guesser)
        drafter, at_once = Drafter(*models, writer.name), max(_QUESTIONS_AT_ONCE // count, 1)
        countdown = Countdown(len(due))
        for group in _groups(len(due), at_once, plan.drafting_deadline):
            names, digests, documents = zip(*due[group], strict=True)
            saved.add(zip(names, digests, drafter.draft(documents, count), strict=True))
            # Under a time limit, not every document will have its turn.
            left = countdown.remark(group.stop) if plan.drafting_deadline == math.inf else ""
            say(f"drafted for {group.stop:,} of {len(due):,}{left}")
    if drafter.dropped:
        reasons = ", ".join(f"{number:,} {why}" for why, number in drafter.dropped.most_common())
        say(f"Drafts that were dropped: {reasons}.")


def _groups(count: int, largest: int, deadline: float) -> Iterator[slice]:
    """Before a deadline, the first is one document, and each of the rest should end in time."""
    start, size = 0, largest if deadline == math.inf else 1
    while start < count:
        began = time.monotonic()
        yield slice(start, start := min(start + size, count))
        if (now := time.monotonic()) > deadline:
            return
        in_time = size * (deadline - now) / max(now - began, _SHORTEST_GROUP_S)
        size = max(int(min(largest, in_time)), 1)
