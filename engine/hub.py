"""Finding a model's files, by hub name or folder. Nothing here imports torch."""

import json
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from protocol.errors import InputError

_DESCRIPTION_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]
_OTHER_FORMATS = ["*/*", "consolidated*"]


def locate(name: str, *, weights: bool = True) -> Path:
    """The folder that holds the model. What is missing is downloaded, with a progress bar."""
    folder = Path(name) if Path(name).is_dir() else _download(name, weights)
    if not (folder / "config.json").is_file():
        raise InputError(f"{name} is not a model: it has no config.json")
    if weights and not any(folder.glob("*.safetensors")):
        raise InputError(f"{name} has no .safetensors weights, and pickled ones are never loaded")
    return folder.resolve()


def count_tokens(folder: Path, text: str) -> int:
    return len(_tokenizer(folder).encode(text, add_special_tokens=False))


def cache_row_bytes(folder: Path) -> int:
    """What one token's keys and values take in 16-bit floats, or 0 if the model has none."""
    config = json.loads((folder / "config.json").read_bytes())
    if not (heads := config.get("num_attention_heads")):
        return 0
    head_dim = config.get("head_dim") or config["hidden_size"] // heads
    return int(
        4 * config["num_hidden_layers"] * config.get("num_key_value_heads", heads) * head_dim
    )


@cache
def _tokenizer(folder: Path) -> Any:
    from tokenizers import Tokenizer

    if not (file := folder / "tokenizer.json").is_file():
        raise InputError(f"{folder} has no tokenizer.json to count tokens with")
    tokenizer = Tokenizer.from_file(str(file))
    tokenizer.encode_special_tokens = True
    tokenizer.no_truncation()
    return tokenizer


def _download(name: str, weights: bool) -> Path:
    from huggingface_hub import snapshot_download

    wanted = _DESCRIPTION_FILES + (["*.safetensors"] if weights else [])
    fetch = partial(snapshot_download, name, allow_patterns=wanted, ignore_patterns=_OTHER_FORMATS)
    try:
        # What is already here is used as it is: a run then needs no network, and does not change.
        with suppress(FileNotFoundError):
            folder = Path(str(fetch(local_files_only=True)))
            if any(folder.glob("*.safetensors" if weights else "tokenizer*")):
                return folder
        return Path(str(fetch()))
    except Exception as error:  # The hub's client raises its own, its transport's and the OS's.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"the model {name} is not a folder here, and could not be downloaded: {reason}"
        ) from error
