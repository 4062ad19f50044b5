"""What people send today: their own summary, a text's end, or its last turns."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage

from baton import InputError, compress_text
from baton.models.tokenizer import TextTokenizer
from tests.support import traces
from tests.support.chat_server import Stream, scripted
from tests.support.models import QUESTIONS, SOURCE, tokenizer

MESSAGES = traces.openai()["messages"]


def heard_by_the_sender(run, **settings):
    with scripted(lambda heard: Stream(["Done."])) as server:
        task = {"text": "A gale.", "questions": QUESTIONS[:1]}
        run([{"summary": {"budget": 10, **settings}}], task=task, sender=server.end(dtype="auto"))
    return server.asked[0].prompt.partition("\n\n")[2]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"prompt": 'Give {"notes": []}.'}, 'A gale.\n\nGive {"notes": []}.'),
        ({"prompt": "Log: {text}\nUse {words} words."}, "Log: A gale.\n\nUse 7 words."),
        (
            {"prompt": "For {question} {text}", "aware": True},
            "For Who was the night supervisor? A gale.",
        ),
    ],
)
def test_a_summary_is_asked_for_in_the_user_s_own_words(run, settings, expected):
    assert heard_by_the_sender(run, **settings) == expected


def test_a_blind_summary_s_prompt_has_no_place_for_the_question():
    with pytest.raises(InputError, match="needs `aware: true`"):
        compress_text(SOURCE, "summary(budget=9, prompt=Answer {question})")


@given(st.text("The gale é黄🙂\n", max_size=900), st.integers(1, 12))
def test_a_text_s_end_fits_its_budget_and_nearly_fills_it(text, budget):
    counter = TextTokenizer(tokenizer())
    end = counter.cut_to_end(text, budget)
    assert text.endswith(end) and len(counter.encode(end)) <= budget
    assert end == text or len(counter.encode(end)) > budget - 4


def test_truncate_keeps_either_end():
    start, end = (
        compress_text(SOURCE * 50, f"truncate(budget=9, keep={keep})", tokenizer=tokenizer())
        for keep in ("start", "end")
    )
    assert start.startswith("The night") and end.endswith("at 10:30.")


@pytest.mark.parametrize(
    ("turns", "speakers"),
    [
        (1, ["User", "Assistant"]),
        (2, ["User", *["Tool call"] * 2, *["Tool result"] * 2, "Assistant"]),
        (7, ["User", "Assistant", *["Tool call"] * 2, *["Tool result"] * 2, "Assistant"]),
    ],
)
def test_the_last_turns_start_with_the_user_and_keep_results_with_their_calls(turns, speakers):
    kept = compress_text(traces.anthropic(), f"last_turns(turns={turns})").split("\n\n")
    assert [turn.partition(":")[0] for turn in kept] == speakers
    assert kept[0] == f"User: {traces.ASKED if turns == 7 else '[…]'}"


def test_the_last_turns_of_a_document_are_paragraphs():
    assert compress_text("One.\n\nTwo.\n \nThree.\nFour.", "last_turns(turns=2)").startswith("Two.")


def test_messages_may_be_the_objects_that_an_api_returned():
    returned = [*MESSAGES[:2], ChatCompletionMessage(**MESSAGES[2]), *MESSAGES[3:]]
    assert compress_text(returned, "text") == compress_text(MESSAGES, "text")


def test_a_trace_crosses_the_link_as_turns_and_its_cache_gives_the_same_answers(run, tmp_path):
    (file := tmp_path / "trace.json").write_text(json.dumps(traces.anthropic()))
    methods = ["text", "kv", "zstd", {"last_turns": {"turns": 2}}, {"temporal": {"budget": 40}}]
    done = run(methods, task={"file": file, "questions": QUESTIONS})
    assert not any(result.failed for result in done.results.values()), done.ledger.first_error
    assert done.answers("text") == done.answers("kv") == done.answers("zstd")
    whole, last = done.received("text")
    assert whole.turns[0][0] == "tools" and last.turns[1:] == whole.turns[4:]
