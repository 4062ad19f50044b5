import pytest

from baton.models.model import Model
from baton.study.drafting.passages import passages_by_place
from baton.study.drafting.prompt import UnusableError, read_draft
from baton.study.drafting.questions import Drafter
from baton.study.tasks.document import Document
from baton.text.chat_prompt import ChatPrompt, Written
from baton.text.source import Turn
from sender.completion.engines import LocalEngine
from tests.support.models import spec

PASSAGE = "The night shift at Kiln 4 was led by Ingrid Halvorsen until the third week of May."
REPORT = Document(
    "\n".join(f"Kiln {at} was fired by crew {at}7 and left to cool all night." for at in range(80))
)


def draft(reply, passage=PASSAGE, **more):
    return read_draft(Written(text=reply, **more), passage)


@pytest.mark.parametrize(
    "reply",
    [
        "Question: Who ran the kiln at night?\nAnswer: ingrid halvorsen.",
        'Sure!\n\n**Question:** Who ran the kiln at night?\n**Answer:** "Ingrid Halvorsen"\nMore?',
        "Who ran the kiln at night? Answer: Ingrid Halvorsen",
    ],
)
def test_a_draft_has_its_answer_as_the_source_spells_it(reply):
    assert draft(reply) == ("Who ran the kiln at night?", "Ingrid Halvorsen")


@pytest.mark.parametrize(
    ("ask", "answer", "reason"),
    [
        ("Who ran it?", "Ingrid Olsen", "no short phrase"),
        ("Who ran it?", "Halvor", "no short phrase"),
        ("What happened?", PASSAGE, "no short phrase"),
        ("Did Ingrid run Kiln 4?", "Kiln 4", "own answer"),
        ("Who is named in the passage?", "Ingrid", "without their passage"),
        ("Whom did Anna Brandt relieve?", "Ingrid", "examples"),
        ("The night shift at Kiln 4 had which head?", "Ingrid", "quoted"),
        ("Who ran \x1b[2J it?", "Ingrid", "no question"),
        ("Name the head.", "Ingrid", "no question"),
    ],
)
def test_a_draft_of_no_use_is_dropped_with_the_reason(ask, answer, reason):
    with pytest.raises(UnusableError, match=reason):
        draft(f"Question: {ask}\nAnswer: {answer}")


def test_an_answer_that_was_cut_off_is_not_taken_for_a_whole_one():
    with pytest.raises(UnusableError):
        draft("Question: Who ran it?\nAnswer: Ingrid", cut_off=True)


def test_a_quote_is_measured_in_words_where_there_are_no_spaces():
    passage = "四号窑的夜班由王小明负责，直到五月的第三周为止。"
    assert draft("Question: 谁管理四号窑的夜班？\nAnswer: 王小明", passage).answer == "王小明"
    with pytest.raises(UnusableError, match="quoted"):
        draft("Question: 直到五月的第三周为止谁在管？\nAnswer: 王小明", passage)


def test_passages_come_from_every_part_of_a_document():
    for place, passages in enumerate(passages_by_place(REPORT, 8, 3)):
        assert [int(passage.split()[1]) // 10 for passage in passages] == [place] * 3


def test_a_trace_is_asked_about_its_calls_and_results_but_not_its_standing_orders():
    turns = [
        Turn("tools", '[{"name": "look_up", "description": "Finds any order by its number"}]'),
        Turn("system", "You are a helpful agent of the Northern Parcel Company."),
        Turn("call", '{"name": "look_up", "arguments": {"order": "B-2291"}}'),
        Turn("result", '{"status": "held at customs", "depot": "Rotterdam"}'),
    ]
    places = passages_by_place(Document.of_conversation(turns, ()), 4, 3)
    assert places == [[turn.text] for turn in turns[2:]]


def test_what_needs_no_document_is_dropped_and_another_passage_takes_its_place():
    batches, guessed = [], []

    def complete(prompts):
        batches.append(len(prompts))
        kilns = [prompt.request.split()[1] for prompt in prompts]
        return [Written(text=f"Question: Who lit kiln {at}?\nAnswer: {at}7") for at in kilns]

    def answer_unaided(questions):
        if not guessed:
            guessed.extend(questions[:3])
        return [Written(text=f"{q[13:-1]}7" if q in guessed else "?") for q in questions]

    drafter = Drafter(complete, answer_unaided, "some/model")
    (questions,) = drafter.draft([REPORT], 8)
    assert [int(each.answers[0]) // 100 for each in questions] == list(range(8))
    assert batches == [8, 3] and not {each.ask for each in questions} & set(guessed)
    assert drafter.dropped == {"could be answered with nothing sent": 3}


def test_a_batch_gives_what_each_prompt_gives_alone_and_one_too_long_fails_alone(tiny, backend):
    engine = LocalEngine(Model.load(spec(tiny, backend)))
    requests = ["the gate", "a code is", "code " * 20_000]
    prompts = [
        ChatPrompt(examples=examples, request=request, limit=3, lead="It")
        for request in requests
        for examples in ((), (("the", "a"),))
    ]
    together = engine.complete(prompts)
    assert together == [engine.complete([prompt])[0] for prompt in prompts]
    assert [each.text[:2] if each.error is None else None for each in together] == ["It"] * 4 + [
        None
    ] * 2
