"""What will go wrong with a run, said before any model loads."""

from collections.abc import Iterator

from baton.errors import InputError
from baton.study.tasks.audit import questions_to_find, unfounded_questions
from baton.study.tasks.document import Document
from baton.study.tasks.folder.secrets import holds_a_key
from baton.study.tasks.rows import listed, plain_name
from baton.study.units import format_count
from baton.text.source import Role
from channel.runs.given import given_columns
from channel.runs.plan import Plan
from channel.runs.servers import destinations

_ROLES: tuple[Role, Role] = ("receiver", "sender")


def cautions(plan: Plan) -> list[str]:
    """Which hosts will see the documents, and what is allowed but probably was not meant."""
    checks = (_keys, _unused_settings, _unused_columns, _without_gold, _gold_not_found, _too_long)
    found = [caution for check in checks for caution in check(plan)]
    sample = plan.material.sample
    return [*destinations(plan.scenario), *(sample.remarks() if sample else ()), *found]


def _keys(plan: Plan) -> Iterator[str]:
    """A folder leaves such documents out, but a file that was named is read whole."""
    if numbers := [at for at, each in enumerate(plan.documents, start=1) if holds_a_key(each.text)]:
        yield (
            f"There seems to be a private key or an access token in {len(numbers):,} of "
            f"{format_count(len(plan.documents), 'document')}, first in document {numbers[0]}. "
            "The run's folder and report may get a copy, and so may any server."
        )


def _unused_settings(plan: Plan) -> Iterator[str]:
    for key in ("calibration", "fit_with"):
        if getattr(plan.settings, key) and not plan.fitted_steps:
            yield f"`{key}` is not used, since none of these methods is fitted on it."


def _unused_columns(plan: Plan) -> Iterator[str]:
    sent = given_columns(plan.chains)
    if unused := [heading for heading in plan.material.unused if plain_name(heading) not in sent]:
        yield f"Columns that are not used: {listed(unused)}. `columns:` under `task` can name them."


def _without_gold(plan: Plan) -> Iterator[str]:
    """Only for a table, where a column or a cell is easily missed."""
    questions = [question for document in plan.documents for question in document.questions]
    unscored = sum(question.answers is None and not question.facts for question in questions)
    if unscored and plan.material.headings and not (plan.scorer or plan.is_judged_against_text):
        yield (
            f"There is no gold answer for {unscored:,} of "
            f"{format_count(len(questions), 'question')}; those get only `agreement`."
        )


def _gold_not_found(plan: Plan) -> Iterator[str]:
    missing = [
        (number, question)
        for number, document in enumerate(plan.documents, start=1)
        for question in unfounded_questions(document)
    ]
    if not missing:
        return
    sought = sum(len(questions_to_find(document)) for document in plan.documents)
    number, first = missing[0]
    yield (
        f"For {len(missing):,} of {format_count(sought, 'question')}, the gold answer occurs "
        f"nowhere in its document. The first is {(first.answers or ())[0][:80]!r}, for "
        f"{first.ask[:80]!r} in document {number}."
    )


def _too_long(plan: Plan) -> Iterator[str]:
    """The sender is spoken of only where it holds less than the receiver."""
    windows = {role: plan.window(role) for role in _ROLES}
    for role in _ROLES:
        if role == "sender" and windows["sender"] >= windows["receiver"]:
            continue
        try:
            over = [
                (number, tokens)
                for number, document in enumerate(plan.documents, start=1)
                if (tokens := _tokens_over(plan, role, document, windows[role]))
            ]
        except InputError as error:  # The agents can load tokenizers that are not read here.
            yield f"Whether the documents fit the {role}'s model was not checked: {error}"
            continue
        if over:
            number, tokens = max(over, key=lambda each: each[1])
            yield (
                f"{len(over):,} of {format_count(len(plan.documents), 'document')} will not fit "
                f"the {role}'s model, whose window is {windows[role]:,} tokens: document {number} "
                f"is too long at about {tokens:,}. Nothing is cut, so methods that have the {role} "
                "read all of such a document at once will fail on it. `summary`, `evidence`, "
                "`retrieve` and `truncate` do not."
            )


def _tokens_over(plan: Plan, role: Role, document: Document, limit: int) -> int | None:
    """The tokens that an end needs for a document, if they are over the limit."""
    asking, answer_tokens = "", 0
    if role == "receiver":
        longest = max((question.ask for question in document.questions), key=len)
        asking, answer_tokens = f"{plan.style.instruction}\n{longest}", plan.style.answer_tokens
    # A token has at least one byte, so most documents need no tokenizer.
    if len(document.text.encode()) + len(asking.encode()) + answer_tokens <= limit:
        return None
    tokens = plan.source_tokens(role, document) + plan.count_tokens(role, asking)
    return tokens + answer_tokens if tokens + answer_tokens > limit else None
