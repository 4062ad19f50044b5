"""Finding a model's files, by Hugging Face name or folder. Nothing here imports torch."""

import json
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from baton.errors import InputError
from baton.models.counting import count_in_chunks
from baton.models.spec import ModelSpec

_DESCRIPTION_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]
_OTHER_FORMATS = ["*/*", "consolidated*"]
_VOCABULARY_FILES = ["tokenizer.json", "*.model", "vocab.*", "tekken.json"]
_SHARD = re.compile(r"(.*)-(\d+)-of-(\d+)\.safetensors")
_OTHER_NAMES = {
    "max_position_embeddings": ("n_positions", "context_length"),
    "num_attention_heads": ("n_head",),
    "num_hidden_layers": ("n_layer",),
    "hidden_size": ("n_embd",),
}
"""What GPT-2 and its relatives call the same settings."""


def locate(name: str, *, weights: bool = True) -> Path:
    """The folder that holds the model. What is missing is downloaded, with a progress bar."""
    folder = Path(name) if Path(name).is_dir() else _download(name, weights)
    _check_complete(name, folder, weights)
    if weights:
        for file in weight_files(folder):
            _check_weights(file)
    return folder.resolve()


def located(spec: ModelSpec) -> ModelSpec:
    """The spec with the folder that this host has for it."""
    if not spec.is_text_only:
        folder = str(locate(spec.name))
    elif spec.server and spec.server.tokenizer:
        folder = str(locate_tokenizer(spec.server.tokenizer))
    else:
        folder = ""
    return spec.model_copy(update={"folder": folder})


def locate_tokenizer(name: str) -> Path:
    """The folder that holds a tokenizer, with or without the rest of its model."""
    folder = Path(name).resolve() if Path(name).is_dir() else locate(name, weights=False)
    load_tokenizer(folder)
    return folder


def weight_files(folder: Path) -> list[Path]:
    """The files that the model is loaded from, without Mistral's second copy of the weights."""
    if (whole := folder / "model.safetensors").is_file():
        return [whole]
    return sorted(set(folder.glob("*.safetensors")) - set(folder.glob("consolidated*")))


def read_json(file: Path) -> Any:
    """The contents of one of a model's JSON files."""
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise _damaged(file, error) from error


def check_json_files(folder: Path) -> None:
    """Name the first of a model's JSON files that cannot be read, if there is one."""
    for file in sorted(folder.glob("*.json")):
        read_json(file)


def count_tokens(folder: Path, text: str, enough: int = sys.maxsize) -> int:
    """How many tokens a text has. Far past `enough` of them, the rest is estimated."""
    encode = partial(load_tokenizer(folder).encode_batch_fast, add_special_tokens=False)
    return count_in_chunks(encode, text, enough).tokens


def window(folder: Path) -> int:
    """The most positions that the model reads, or `sys.maxsize` if its config sets no limit."""
    return setting(text_config(folder), "max_position_embeddings") or sys.maxsize


def text_config(folder: Path) -> dict[str, Any]:
    """The language model's settings, which a model that also reads images nests."""
    config = read_json(folder / "config.json")
    return dict(config.get("text_config") or config)


def setting(config: Mapping[str, Any], name: str) -> int:
    """A whole number among the settings, under any of its names, or 0."""
    names = (name, *_OTHER_NAMES.get(name, ()))
    return next((int(config[each]) for each in names if config.get(each)), 0)


@cache
def load_tokenizer(folder: Path) -> Any:
    """A folder's tokenizer.json, which takes a control token's spelling as plain text."""
    from tokenizers import Tokenizer

    if not (file := folder / "tokenizer.json").is_file():
        raise InputError(f"{folder} has no tokenizer.json to count tokens with")
    try:
        tokenizer = Tokenizer.from_file(str(file))
    except Exception as error:  # The library raises no narrower kind.
        raise _damaged(file, error) from error
    tokenizer.encode_special_tokens = True
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _check_complete(name: str, folder: Path, weights: bool) -> None:
    if not (folder / "config.json").is_file():
        raise InputError(f"{name} is not a model: it has no config.json")
    if not any(any(folder.glob(pattern)) for pattern in _VOCABULARY_FILES):
        raise InputError(f"{name} has no tokenizer: put its tokenizer.json in {folder}")
    if not weights:
        return
    if not (files := weight_files(folder)):
        raise InputError(
            f"{name} has no .safetensors weights in transformers' layout, and pickled ones are "
            "never loaded"
        )
    # The names are trusted and not the index, which converters often leave out of date.
    if shard := _SHARD.fullmatch(files[0].name):
        stem, number, total = shard.groups()
        if len(files) < int(total):
            names = (
                f"{stem}-{at + 1:0{len(number)}}-of-{total}.safetensors" for at in range(int(total))
            )
            missing = next(each for each in names if not (folder / each).is_file())
            raise InputError(f"{name} is incomplete: {missing} is missing from {folder}")


def _check_weights(file: Path) -> None:
    from safetensors import SafetensorError, safe_open

    try:
        safe_open(file, "numpy")  # Reads the header alone, and holds it against the file's length.
    except (SafetensorError, OSError) as error:
        raise _damaged(file, error) from error


def _damaged(file: Path, error: Exception) -> InputError:
    # The hub's cache links to its files, and would link to a damaged one again.
    return InputError(
        f"{file} is damaged or cut short ({error}): delete {file.resolve()} and fetch it again"
    )


def _download(name: str, weights: bool) -> Path:
    from huggingface_hub import snapshot_download

    wanted = _DESCRIPTION_FILES + (["*.safetensors"] if weights else [])
    fetch = partial(snapshot_download, name, allow_patterns=wanted, ignore_patterns=_OTHER_FORMATS)
    try:
        # What is already here is used as it is: a run then needs no network, and does not change.
        with suppress(FileNotFoundError, InputError):
            folder = Path(str(fetch(local_files_only=True)))
            _check_complete(name, folder, weights)
            return folder
        return Path(str(fetch()))
    except Exception as error:  # The hub's client raises its own, its transport's and the OS's.
        raise InputError(
            f"the model {name} is not a folder here, and could not be downloaded: {_why(error)}"
        ) from error


def _why(error: Exception) -> str:
    """Why a download failed, and what to do about it."""
    from huggingface_hub import constants, errors

    log_in = "log in with `hf auth login` or set HF_TOKEN"
    # The client reports some refusals as a file that it could not find in its cache.
    for cause in (error, error.__cause__):
        if isinstance(cause, errors.GatedRepoError):
            return f"it is gated. Accept its licence on its page at the hub, then {log_in}"
        if isinstance(cause, errors.RepositoryNotFoundError):
            return f"the hub shows no such model. Check its name, and if it is private, {log_in}"
        if isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (401, 403):
            return f"the hub refused access. Accept any licence that it has, then {log_in}"
    if "No space left on device" in str(error):
        return f"the disk of {constants.HF_HUB_CACHE} is full. Make room, or set HF_HOME"
    return str(error).strip().partition("\n")[0]
