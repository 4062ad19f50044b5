"""Finding and loading models as the Hugging Face Hub and their makers lay them out."""

import errno
import json
import shutil
from unittest.mock import Mock

import pytest
import torch
from huggingface_hub import constants, errors
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

from baton.errors import InputError, TrialError
from baton.models.cache_size import cache_row_bytes
from baton.models.chat import Chat
from baton.models.checkpoint import Checkpoint, check_cache_pair, check_shared_tokens
from baton.models.model_files import count_tokens, locate, window
from baton.text.source import Text
from tests.support.families import family_tokenizer
from tests.support.models import SOURCE, build, spec


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "model")


def edit(file, **settings):
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


def shard(folder):
    model = AutoModelForCausalLM.from_pretrained(folder)
    model.save_pretrained(folder / "shards", max_shard_size="400kB")
    (folder / "model.safetensors").unlink()
    shutil.copytree(folder / "shards", folder, dirs_exist_ok=True)
    return sorted(folder.glob("*.safetensors"))


@pytest.mark.parametrize("generation_config", [True, False])
def test_end_tokens_that_only_the_config_lists_end_a_reply(folder, generation_config):
    edit(folder / "config.json", eos_token_id=[1, 77])
    if not generation_config:
        (folder / "generation_config.json").unlink()
    assert Checkpoint.load(spec(folder)).end_tokens == {1, 77}


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gemma3_text", "gpt2"])
def test_a_folder_without_a_tokenizer_is_refused(tmp_path, architecture):
    for file in build(tmp_path, architecture).glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match="has no tokenizer"):
        locate(str(tmp_path))
    with pytest.raises(InputError, match="tokenizer"):
        Checkpoint.load(spec(tmp_path))


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "generation_config.json"])
def test_a_file_that_is_cut_short_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name} is damaged or cut short"):
        Checkpoint.load(spec(locate(str(folder))))


def test_a_missing_shard_is_named(folder):
    missing = shard(folder)[1]
    missing.unlink()
    with pytest.raises(InputError, match=f"{missing.name} is missing"):
        locate(str(folder))


def test_a_download_that_lacks_a_shard_is_resumed_and_a_whole_one_is_not(folder, monkeypatch):
    last = shard(folder)[-1]
    held_back = last.rename(folder.parent / last.name)

    def snapshot_download(name, local_files_only=False, **patterns):
        if not local_files_only:
            held_back.rename(last)  # Fails if it is asked for twice.
        return str(folder)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    assert locate("maker/model") == locate("maker/model") == folder.resolve()
    assert last.is_file()


def refusal(kind, status):
    return kind(f"{status} Client Error", response=Mock(status_code=status, headers={}))


@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        (refusal(errors.GatedRepoError, 401), "gated.*hf auth login"),
        (refusal(errors.RepositoryNotFoundError, 401), "Check its name.*hf auth login"),
        (refusal(errors.HfHubHTTPError, 403), "refused access.*hf auth login"),
        (OSError(errno.ENOSPC, "No space left on device"), f"{constants.HF_HUB_CACHE} is full"),
    ],
)
def test_a_failed_download_says_what_to_do(monkeypatch, failure, advice):
    download = Mock(side_effect=[FileNotFoundError(), failure])
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with pytest.raises(InputError, match=advice):
        locate("maker/model")


def test_a_fingerprint_ignores_shards_and_a_second_copy_of_the_weights(tiny, folder):
    shard(folder)
    save_file({"layers.0.attention.wq.weight": torch.ones(2)}, folder / "consolidated.safetensors")
    assert Checkpoint.load(spec(folder)).fingerprint == Checkpoint.load(spec(tiny)).fingerprint


@pytest.mark.parametrize(
    ("architecture", "change"),
    [("gpt2", {"scale_attn_weights": False}), ("gemma3_text", {"sliding_window": 7})],
)
def test_any_architecture_has_a_fingerprint_that_follows_its_settings(
    tmp_path, architecture, change
):
    first = build(tmp_path / "first", architecture)
    second = build(tmp_path / "second", architecture, dtype=torch.bfloat16)
    assert Checkpoint.load(spec(first)).fingerprint == Checkpoint.load(spec(second)).fingerprint
    edit(second / "config.json", **change)
    assert Checkpoint.load(spec(first)).fingerprint != Checkpoint.load(spec(second)).fingerprint


def test_another_chat_template_changes_its_digest_and_not_the_fingerprint(tiny, folder):
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}")
    before, after = Checkpoint.load(spec(tiny)), Checkpoint.load(spec(folder))
    assert before.template_digest != after.template_digest
    assert before.fingerprint == after.fingerprint


def test_a_nested_config_gives_the_window_and_the_size_of_a_row(tiny, folder):
    nested = {"text_config": json.loads((tiny / "config.json").read_text())}
    (folder / "config.json").write_text(json.dumps(nested))
    assert (window(folder), cache_row_bytes(folder)) == (1024, 2 * 2 * 3 * 2 * 64)


def test_a_pair_may_differ_by_added_tokens_which_the_sender_never_reads(tiny, folder):
    sender = Checkpoint.load(spec(tiny))
    larger = Checkpoint.load(spec(folder)).tokenizer
    larger.add_tokens(["<think>"])
    larger.save_pretrained(folder)
    receiver = Checkpoint.load(spec(folder))
    check_cache_pair(sender, receiver)
    check_cache_pair(receiver, sender)
    check_shared_tokens(sender, receiver, receiver.encode(SOURCE))
    with pytest.raises(TrialError, match="lacks the token '<think>'"):
        check_shared_tokens(sender, receiver, receiver.encode("I <think> so"))


@pytest.mark.parametrize("prefix", [None, "first"])
def test_a_long_text_is_counted_in_chunks_as_it_is_whole(folder, prefix):
    family_tokenizer("mistral", prefix).save_pretrained(folder)
    checkpoint, text = Checkpoint.load(spec(folder)), "\n".join([SOURCE] * 200)
    assert checkpoint.count(text) == (len(checkpoint.encode(text)), True)
    assert count_tokens(folder, text) == len(checkpoint.encode(text))


def test_a_huge_text_is_refused_and_cut_without_being_tokenized_whole(tiny, monkeypatch):
    checkpoint, huge = Checkpoint.load(spec(tiny)), f"{SOURCE} " * 30_000
    chat, start = Chat(checkpoint), checkpoint.cut(SOURCE, 50)
    monkeypatch.setattr(checkpoint, "tokenizer", spy := Mock(wraps=checkpoint.tokenizer))
    with pytest.raises(TrialError, match=r"needs about [\d,]+,000 tokens.* at most 1,024"):
        chat.check_fits(Text(text=huge))
    assert checkpoint.cut(huge, 50) == start
    assert sum(len("".join(call.args[0])) for call in spy.call_args_list) < len(huge) / 20
