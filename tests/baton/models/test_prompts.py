"""Prompts under the templates and tokenizers of real model families, and reading the replies."""

import pytest

from baton.errors import InputError
from baton.models.chat import Chat
from baton.models.checkpoint import Checkpoint
from baton.models.prompt import Prompt
from baton.models.spec import Style
from baton.text.source import Text, Turn, written_out
from tests.support.families import TEMPLATES, family_tokenizer
from tests.support.models import SOURCE, spec

PREFIXES = ["first", "always", "legacy"]
ASK = "The code?"
SYSTEM, HELLO = Turn("system", "Be brief."), Turn("user", "The gate is shut.")
REPLY, MORE = Turn("assistant", "The code is 7391."), Turn("user", "A gale is expected.")


@pytest.fixture
def plain(tiny):
    return Checkpoint.load(spec(tiny))


@pytest.fixture
def family(tiny):
    def load(name, prefix=None):
        checkpoint = Checkpoint.load(spec(tiny))
        checkpoint.tokenizer = family_tokenizer(name, prefix)
        return checkpoint

    return load


def rendered(checkpoint, *turns):
    messages = [{"role": speaker, "content": text} for speaker, text in turns]
    return checkpoint.tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=False, enable_thinking=False
    )


def whole_ids(checkpoint, text):
    return checkpoint.tokenizer(text, add_special_tokens=False)["input_ids"]


def asked(prompt, source):
    return prompt.prefix + prompt.tokenize(source).ids + prompt.question(ASK)


def called_back(checkpoint, *turns):
    style = Style(instruction="", quoted=False, first_speakers=[turns[0].speaker])
    text, outline = written_out(turns)
    return asked(Prompt(checkpoint, style), Text(text=text, turns=outline))


@pytest.mark.parametrize("prefix", [None, *PREFIXES])
@pytest.mark.parametrize("name", TEMPLATES)
def test_a_prompt_s_parts_have_the_ids_of_the_whole_prompt(family, name, prefix):
    checkpoint = family(name, prefix)
    prompt = Prompt(checkpoint, Style(instruction="Be brief."))
    turn = Turn("user", f"{SOURCE}\n\nBe brief.\nQuestion: {ASK}")
    opens = {"mistral": " ", "gpt-oss": "<|channel|>final<|message|>"}.get(name, "")
    whole = f'{rendered(checkpoint, turn)}{opens}Short answer: "'
    assert asked(prompt, Text(text=SOURCE)) == whole_ids(checkpoint, whole)
    assert "".join(token.piece for token in prompt.tokenize(Text(text=SOURCE)).tokens) == SOURCE


@pytest.mark.parametrize("prefix", PREFIXES)
def test_worked_examples_have_the_ids_of_the_whole_prompt(family, prefix):
    checkpoint = family("mistral", prefix)
    chat = Chat(checkpoint, [(HELLO.text, REPLY.text)])
    ids = chat.prefix + chat.tokenize(Text(text=MORE.text)).ids + chat.reply_start("The")
    assert ids == whole_ids(checkpoint, f"{rendered(checkpoint, HELLO, REPLY, MORE)} The")


@pytest.mark.parametrize("prefix", [None, "first", "always"])
@pytest.mark.parametrize("first", [[], [SYSTEM]])
@pytest.mark.parametrize("name", ["qwen", "llama", "mistral"])
def test_a_conversation_has_the_ids_that_its_template_gives_it(family, name, first, prefix):
    checkpoint, turns = family(name, prefix), [*first, HELLO, REPLY]
    whole = rendered(checkpoint, *turns, Turn("user", ASK))
    assert called_back(checkpoint, *turns) == whole_ids(checkpoint, whole)


@pytest.mark.parametrize(
    ("turns", "shown"),
    [
        ([HELLO, REPLY, MORE], [HELLO, REPLY, ("user", f"{MORE.text}\n\n{ASK}")]),
        ([SYSTEM, HELLO, REPLY], [("user", f"Be brief.\n\n{HELLO.text}"), REPLY, ("user", ASK)]),
        ([REPLY], [("user", ""), REPLY, ("user", ASK)]),
    ],
)
def test_turns_that_a_template_refuses_are_regrouped(family, turns, shown):
    checkpoint = family("gemma")
    ids = called_back(checkpoint, *turns)
    assert checkpoint.tokenizer.decode(ids) == rendered(checkpoint, *shown)


@pytest.mark.parametrize(("name", "token"), [("gemma", "<end_of_turn>"), ("gpt-oss", "<|stop|>")])
def test_a_reply_ends_with_the_token_that_ends_a_turn_in_the_template(family, name, token):
    checkpoint = family(name)
    assert checkpoint.tokenizer.convert_tokens_to_ids(token) in Chat(checkpoint).end_tokens


@pytest.mark.parametrize(
    ("instruction", "turn"),
    [
        ("Notes: {text}\nQ: {question}\nAs {json}.", "Notes: TEXT\nQ: ASK\nAs {json}."),
        ('Say {"a": 1} to {question} ({question})', 'TEXT\n\nSay {"a": 1} to ASK (ASK)'),
        ("<doc>{text}</doc> Be brief.", "<doc>TEXT</doc> Be brief.\nQuestion: ASK"),
    ],
)
def test_the_text_and_question_are_filled_into_the_user_s_prompt(plain, instruction, turn):
    prompt = Prompt(plain, Style(instruction=instruction, quoted=False))
    text = "It says {question} and {text}."
    filled = Turn("user", turn.replace("TEXT", text).replace("ASK", ASK))
    shown = plain.tokenizer.decode(asked(prompt, Text(text=text)))
    assert shown == f"{rendered(plain, filled)}Answer:"


def test_a_conversation_stands_in_the_place_of_the_text(plain):
    style = Style(instruction="Log: {text}\nQ: {question}!", quoted=False, first_speakers=["user"])
    text, outline = written_out([HELLO, REPLY])
    ids = asked(Prompt(plain, style), Text(text=text, turns=outline))
    shown = [("user", f"Log: {HELLO.text}"), REPLY, ("user", f"Q: {ASK}!")]
    assert plain.tokenizer.decode(ids) == f"{rendered(plain, *shown)}Answer:"


def test_a_cache_answers_as_the_text_does_under_a_prompt_with_places(run):
    done = run(["text", "kv"], prompt="'Notes: {text} Q: {question} Be brief.'", fidelity=True)
    assert [row["kl"] for row in done.rows] == pytest.approx([0] * len(done.rows), abs=1e-4)


@pytest.mark.parametrize(
    ("instruction", "problem"), [("{question} {text}", "before"), ("{text} {text}", "only once")]
)
def test_a_prompt_that_no_cache_could_follow_is_refused(plain, instruction, problem):
    with pytest.raises(InputError, match=problem):
        Prompt(plain, Style(instruction=instruction))


@pytest.mark.parametrize(
    ("reply", "answer", "unwritten"),
    [
        ('47 knots." And so', "47 knots", " And so"),
        ('Ingrid" is on duty', "Ingrid", " is on duty"),
        ('7391". It is', "7391", " It is"),
        ('a 3" brass valve" is', 'a 3" brass valve', " is"),
        ('2" x 4" boards." So', '2" x 4" boards', " So"),
        ('27"" it is', '27"', " it is"),
        ('Ana "Red" Ruiz" sings', 'Ana "Red" Ruiz', " sings"),
        ('"Blue Harbour"" is', '"Blue Harbour"', " is"),
        ('mode="fast"" is', 'mode="fast"', " is"),
        ('a \\"b\\" c" is', 'a "b" c', " is"),
        ('7391"', "7391", ""),
        ('7391" is the code', "7391", " code"),
        ('3" Brass Valve', '3" Brass Valve', ""),
        ('Ana "Red" Ruiz', 'Ana "Red" Ruiz', ""),
    ],
)
def test_a_quoted_answer_ends_at_the_mark_that_closes_it(plain, reply, answer, unwritten):
    prompt = Prompt(plain, Style())
    writer = prompt.writer(99)
    for token in [*plain.encode(reply), plain.tokenizer.eos_token_id]:
        if writer.stop is None:
            writer.add(token)
    assert (prompt.read(writer.tokens), writer.stop) == (answer, "end")
    assert plain.decode(writer.tokens) + unwritten == reply
