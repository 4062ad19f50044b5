"""A blob as a prompt cache that stock mlx-lm reads."""

from importlib.util import find_spec
from pathlib import Path

from baton.errors import InputError, missing_extra
from baton.handoff.blob import read_in_order
from baton.handoff.cache_codec import CacheCodec
from baton.models.architecture import match_mlx_lm
from channel.handoff.blobs import BlobFiles
from channel.handoff.models import files_of, find_model
from channel.handoff.output import output_file


def write_prompt_cache(files: BlobFiles, model: str, path: Path) -> None:
    """Write the file for `mlx_lm.generate --prompt-cache-file`."""
    if path.suffix != ".safetensors":
        raise InputError(f"mlx-lm reads only names that end in .safetensors, and {path} does not")
    if not all(map(find_spec, ("mlx", "mlx_lm"))):
        raise missing_extra("`--mlx`", "mlx")
    read_in_order(files.contents, list(map(str, files.paths)))  # An increment alone is no cache.
    with output_file(path, [*files.paths, *files_of(model)]) as scratch:
        spec, checkpoint = find_model(model)
        import mlx_lm
        from mlx_lm.models.cache import save_prompt_cache

        match_mlx_lm(checkpoint.config)
        if error := files.mismatch(checkpoint):
            raise error
        # Loaded as `mlx_lm.generate` will load it, so that the cache has the same dtype.
        loaded, tokenizer = mlx_lm.load(spec.folder)
        _, cache = CacheCodec(loaded, tokenizer).unpack(*files.contents)
        # The file's layout changes between releases, so only the installed one may write it.
        save_prompt_cache(str(scratch), cache, {"model": model, "tokenizer_config": "{}"})
