"""The ready-made hand-offs that `given` sends. No other method's trial is shown them."""

from collections.abc import Iterable, Sequence

from baton.errors import InputError
from baton.methods.given import Given, question_key
from baton.steps.chain import Chain
from baton.study.tasks.document import Document, Material
from baton.study.tasks.given import given_hand_offs
from baton.study.tasks.rows import plain_name


def given_to(chain: Chain, document: Document) -> dict[str, str]:
    """What the sender gets at the start of this method's trial, which is usually nothing."""
    if not isinstance(step := chain.steps[0], Given):
        return {}
    hand_offs = given_hand_offs(document, step.column, step.aware)
    return {question_key(question): text for question, text in hand_offs.items()}


def given_columns(chains: Iterable[Chain]) -> set[str]:
    """The plain names of the columns that these methods send."""
    firsts = (chain.steps[0] for chain in chains)
    return {plain_name(step.column) for step in firsts if isinstance(step, Given)}


def check_given(chains: Sequence[Chain], material: Material, is_drafted: bool) -> None:
    """Refuse a hand-off that is missing, or whose column every method would be given."""
    for chain in chains:
        if is_drafted and isinstance(step := chain.steps[0], Given) and step.aware:
            raise InputError(
                "`given` with `aware: true` needs the table's own questions, and not drafted ones"
            )
        for document in material.documents:
            given_to(chain, document)
    read = {plain_name(heading) for heading in material.headings if heading not in material.unused}
    if both := read & given_columns(chains):
        raise InputError(
            f"the column `{min(both)}` is read as the task's text, questions or answers, so it "
            "cannot also be what `given` sends; rename it, or name the others in `columns:`"
        )
