"""`baton pack` and `baton unpack`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

from baton import CacheCodec
from baton.handoff.blob import Blob
from tests.support import traces
from tests.support.commands import baton, modules_loaded_by
from tests.support.models import SOURCE, tokenizer

ROOT = Path(__file__).parents[2]
TALK = [
    {"role": "user", "content": "The gate code is 7391."},
    {"role": "assistant", "content": "Noted."},
    {"role": "user", "content": "The pump tripped."},
    {"role": "assistant", "content": "Why?"},
    {"role": "user", "content": "A cracked coupling."},
]
SHAREGPT = [
    {"from": "human", "value": "The gate code is 7391."},
    {"from": "gpt", "value": "Noted."},
]


@pytest.fixture
def pack(tiny, tmp_path, monkeypatch):
    """Packs a text from a file in the working directory, which also holds the blob."""
    monkeypatch.chdir(tmp_path)

    def packed(text, *options, out="a.baton", method="packed(bits=8)"):
        Path("source.txt").write_text(text)
        return baton("pack", "source.txt", "--model", tiny, "-o", out, "--method", method, *options)

    return packed


def text_of(*names):
    ids = [token for name in names for token in Blob.read(Path(name).read_bytes()).ids]
    return tokenizer().decode(ids)


def test_a_document_is_packed_inside_an_open_user_turn_and_stays_text(pack, tiny):
    done = pack(f"{SOURCE} <|end|>")
    assert done.exit_code == 0 and "Packed a document as a.baton" in done.stdout
    model = AutoModelForCausalLM.from_pretrained(tiny)
    ids, cache = CacheCodec(model, tokenizer()).unpack(Path("a.baton").read_bytes())
    assert tokenizer().decode(ids) == f"<s><|user|>{SOURCE} <|end|>\n\n"
    assert tokenizer().eos_token_id not in ids
    with torch.no_grad():
        after_cache = model(torch.tensor([[9]]), cache=cache).logits[0, -1]
        after_text = model(torch.tensor([[*ids, 9]])).logits[0, -1]
    assert torch.allclose(after_cache, after_text, atol=0.1)


def test_a_trace_is_packed_with_its_tools_calls_and_results(pack):
    assert "a conversation of 9 turns" in pack(json.dumps(traces.anthropic())).stdout
    packed = text_of("a.baton")
    assert packed.startswith("<s><|system|>Be brief.\n\nTools: [") and packed.endswith("<|user|>")
    assert packed.count("Tool call: {") == packed.count("Tool result: ") == 2


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(TALK[:2]),
        json.dumps({"model": "any", "messages": TALK[:2]}, indent=2),
        "\n".join(map(json.dumps, TALK[:2])),
        json.dumps({"conversations": SHAREGPT}),
    ],
)
def test_messages_are_a_conversation_however_they_were_saved(pack, saved):
    assert "a conversation of 2 turns" in pack(saved).stdout
    rendered = tokenizer().apply_chat_template(TALK[:2], tokenize=False)
    assert text_of("a.baton") == f"{rendered}<|user|>"


def test_other_json_is_a_document(pack):
    staff = json.dumps([{"name": "Ingrid", "role": "user"}])
    assert json.loads(pack(staff, "--json").stdout)["turns"] == 0
    assert staff in text_of("a.baton")


def test_a_conversation_goes_on_after_its_latest_blob_whoever_spoke_last(pack):
    pack(json.dumps(TALK[:1]), out="1")
    for turns, after in (("2", "1"), ("3", "2"), ("5", "3")):
        assert pack(json.dumps(TALK[: int(turns)]), "--after", after, out=turns).exit_code == 0
    rendered = tokenizer().apply_chat_template(TALK, tokenize=False)
    assert text_of(*"1235") == rendered.removesuffix("<|end|>")
    assert "after the first" in baton("unpack", "5").stdout
    assert "in the order" in baton("unpack", "1", "3").stderr
    assert "does not go on from 5" in pack(json.dumps(TALK[2:]), "--after", "5").stderr


def test_a_document_goes_on_after_all_its_blobs(pack):
    pack("A gale.", out="1")
    pack("A gale.\nSpray.", "--after", "1", out="2")
    longer = "A gale.\nSpray.\n\n  Dawn."
    assert "each increment" in pack(longer, "--after", "2", out="3").stderr
    assert pack(longer, "--after", "1", "--after", "2", out="3").exit_code == 0
    assert text_of(*"123") == "<s><|user|>A gale.\n\nSpray.\n\n  Dawn.\n\n"


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        (SOURCE, ["--question", "Who?"], "no effect"),
        (SOURCE, ["--method", "summary(budget=9)"], "works on text"),
        (SOURCE, ["--calibration", "source.txt"], "no effect"),
        (SOURCE, ["--artefact", "f00"], "no artefact `f00`"),
        (SOURCE * 40, [], "holds at most 1,024"),
        (" ", [], "is empty"),
        (json.dumps(TALK)[:-9], [], "line 1: not JSON"),
        (json.dumps([{"messages": TALK}] * 2), [], "2 conversations"),
        (json.dumps([*TALK, {"role": "critic", "content": "7"}]), [], "messages.5.role"),
    ],
    ids=range(9),
)
def test_bad_input_is_named_and_leaves_an_earlier_blob_as_it_was(pack, text, options, complaint):
    Path("a.baton").write_text("earlier")
    done = pack(text, *options)
    assert done.exit_code == 2 and complaint in done.stderr
    assert Path("a.baton").read_text() == "earlier"
    assert sorted(map(str, Path().iterdir())) == ["a.baton", "source.txt"]


@pytest.mark.parametrize("out", ["source.txt", "link", ".", "source.txt/blob"])
def test_an_output_that_must_not_be_written_is_refused_before_any_fit(pack, out):
    Path("link").symlink_to("source.txt")
    done = pack(SOURCE, out=out, method="transform(fit_tokens=321)")
    assert done.exit_code == 2 and out in done.stderr and "fitting" not in done.stderr
    assert Path("source.txt").read_text() == SOURCE


def test_unpack_says_what_a_blob_holds_and_whose_it_is(pack, tiny, checkpoint):
    written = json.loads(pack(SOURCE, "--json").stdout)
    told = json.loads(baton("unpack", "a.baton", "--json").stdout)
    assert told["blobs"][0] | {"turns": 0} == written and told["is_for_model"] is None
    assert written["bytes"] == Path("a.baton").stat().st_size
    assert f"It is for {tiny}" in baton("unpack", "a.baton", "--model", tiny).stdout
    other = baton("unpack", "a.baton", "--model", checkpoint(seed=1), "--json")
    assert other.exit_code == 2 and json.loads(other.stdout)["is_for_model"] is False
    assert "not a Baton blob" in baton("unpack", "source.txt").stderr
    assert modules_loaded_by("unpack", "a.baton").isdisjoint({"torch", "mlx"})


def test_a_blob_is_known_for_a_model_that_mlx_lm_runs_in_its_own_way(family_folder, tmp_path):
    mlx_lm = pytest.importorskip("mlx_lm")
    folder = family_folder("gemma2", "mlx")
    codec = CacheCodec(*mlx_lm.load(str(folder)), method="kv")
    (blob := tmp_path / "a.baton").write_bytes(codec.pack([5, 6, 7]))
    told = baton("unpack", blob, "--model", folder)
    assert told.exit_code == 0 and "as mlx-lm runs it" in " ".join(told.stdout.split())


def test_help_loads_no_torch():
    assert modules_loaded_by("pack", "--help").isdisjoint({"torch", "mlx"})


def test_stock_mlx_lm_answers_from_the_prompt_cache_as_from_the_text(pack, tiny, backend):
    mlx_lm = pytest.importorskip("mlx_lm")
    assert pack(SOURCE, "--backend", backend).exit_code == 0
    assert ".safetensors" in baton("unpack", "a.baton", "--model", tiny, "--mlx", "cache").stderr
    done = baton("unpack", "a.baton", "--model", tiny, "--mlx", "cache.safetensors")
    assert done.exit_code == 0, done.stderr
    options = "--prompt-cache-file cache.safetensors --prompt Who? --max-tokens 4 --verbose false"
    command = [Path(sys.executable).with_name("mlx_lm.generate"), *options.split()]
    answer = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    prompt = tokenizer().encode(f"<s><|user|>{SOURCE}\n\nWho?<|end|><|assistant|>")
    expected = mlx_lm.generate(*mlx_lm.load(str(tiny)), prompt, max_tokens=4)
    assert expected.strip() and answer.strip() == expected.strip()


def test_the_manual_s_plugins_work_outside_a_run(pack, new_process):
    from baton import compress_text
    from baton.plugins import load_plugins

    manual = (ROOT / "docs" / "python.md").read_text()
    _, text_step, _, selection = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    Path("numbers_only.py").write_text(text_step)
    Path("small_keys.py").write_text(selection)
    with new_process():
        load_plugins(["numbers_only.py"])
        assert compress_text(SOURCE, "numbers_only(digits=4)") == "The gate code is 7391."
        done = pack(SOURCE, "--plugin", "small_keys.py", method="small_keys(budget=9)+packed")
    assert done.exit_code == 0, done.stderr
    assert Blob.read(Path("a.baton").read_bytes()).parts[0].rows == 9
