"""A method's label, as the report prints it and the library reads it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from baton.errors import InputError
from baton.labels import StepSpec, format_label, parse_label, short_label

NAMES = st.from_regex(r"[a-z][a-z0-9_]{0,8}", fullmatch=True)
VALUES = st.from_regex(r"[\w./%+-]([\w./%+, -]{0,10}[\w./%+-])?", fullmatch=True)
STEPS = st.builds(StepSpec, name=NAMES, settings=st.dictionaries(NAMES, VALUES, max_size=3))


@given(st.lists(STEPS, min_size=1, max_size=3).map(tuple))
def test_steps_come_back_from_their_label(steps):
    assert parse_label(format_label(steps)) == steps


@given(st.text("a (),=+\n\\'\"", min_size=1, max_size=12))
def test_a_prompt_comes_back_from_its_label_of_one_line(prompt):
    steps = (StepSpec(name="summary", settings={"prompt": prompt, "budget": "9"}),) * 2
    assert parse_label(label := format_label(steps)) == steps and "\n" not in label


@given(st.text("ab1(),=+% '", max_size=16))
def test_any_text_is_read_as_steps_or_refused(label):
    try:
        assert parse_label(label)
    except InputError as error:
        assert repr(label) in str(error)


def test_long_prompts_are_shown_short_but_apart():
    prompts = [f"You (the planner) are to brief the next agent in {n} words." for n in (10, 20)]
    labels = [f"{StepSpec(name='summary', settings={'prompt': each})}+zstd" for each in prompts]
    first, second = map(short_label, labels)
    assert first != second and len(first) < 60 and first.startswith('summary(prompt="You (the')


def test_spacing_case_and_quotes_make_no_difference():
    steps = parse_label(" SnapKV ( Budget = '25%' ,aware=true) + packed() ")
    assert format_label(steps) == "snapkv(budget=25%, aware=true)+packed"


def test_a_value_may_hold_brackets_and_commas():
    (step,) = parse_label("llmlingua(checkpoint=models (old), copy/base, budget=9)")
    assert step.settings == {"checkpoint": "models (old), copy/base", "budget": "9"}


@pytest.mark.parametrize(
    "label", ["", "kv+", "+kv", "kv packed", "kivi(", "kivi(2)", "kivi(bits=)"]
)
def test_what_is_no_label_is_refused(label):
    with pytest.raises(InputError, match="is not a method"):
        parse_label(label)


def test_a_setting_that_is_given_twice_is_refused():
    with pytest.raises(InputError, match="gives `bits` twice"):
        parse_label("kivi(bits=2, bits=4)")
