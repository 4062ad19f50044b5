"""`baton unpack`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from baton.errors import InputError
from baton.models.architecture import match_mlx_lm
from baton.plugins import load_plugins
from channel.command import JsonOption, PluginOption, application, print_json
from channel.handoff.blobs import BlobFiles, in_words
from channel.handoff.llama_server import KeyOption, LlamaServer, SlotsOption
from channel.handoff.mlx_cache import write_prompt_cache
from channel.handoff.models import MODEL_HELP, find_model
from channel.tui.safe import say


def unpack(
    blobs: Annotated[
        list[Path],
        typer.Argument(
            metavar="BLOB [INCREMENT...]",
            help="A blob, then any increments in the order of packing.",
        ),
    ],
    model: Annotated[str | None, typer.Option("--model", metavar="MODEL", help=MODEL_HELP)] = None,
    mlx: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a prompt cache for mlx_lm.generate."),
    ] = None,
    llama_server: Annotated[
        str | None, typer.Option(metavar="URL", help="Restore it into this running llama-server.")
    ] = None,
    slots: SlotsOption = None,
    slot: Annotated[
        int | None,
        typer.Option(metavar="N", help="The slot to fill; by default, the one unused for longest."),
    ] = None,
    api_key_env: KeyOption = None,
    plugins: PluginOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put a blob into llama-server or an MLX prompt cache, or say what it holds."""
    load_plugins(plugins or ())
    server = LlamaServer.from_options(llama_server, slots, slot, api_key_env)
    if server and mlx is not None:
        raise InputError("give --llama-server or --mlx, and not both")
    files, mismatch, proviso = BlobFiles(blobs), None, ""
    if server:
        if model is None:
            raise InputError("--llama-server needs --model, the model that the blob was packed for")
        slot = server.restore(files, model)
    elif mlx is not None:
        if model is None:
            raise InputError("--mlx needs --model, the model that the blob was packed for")
        write_prompt_cache(files, model, mlx)
    elif model is not None:
        _, checkpoint = find_model(model)
        mismatch = files.mismatch(checkpoint)
        if mismatch and _is_for_mlx_lm(files, model):
            mismatch, proviso = None, " as mlx-lm runs it, which is not as transformers does"

    if as_json:
        print_json(
            {
                "blobs": files.describe(),
                "tokens": files.blobs[-1].end,
                "is_for_model": None if model is None else mismatch is None,
                "wrote": None if mlx is None else str(mlx),
                "slot": slot,
            }
        )
    else:
        for blob in files.describe():
            say(in_words(blob))
        if server:
            say(f"Restored into slot {slot} of {server.spec.url}, which reused every token.")
        elif mlx is not None:
            command = f"mlx_lm.generate --prompt-cache-file {shlex.quote(str(mlx))}"
            say(f"Wrote {mlx}. To ask a question: {command} --prompt QUESTION")
        elif model is not None and mismatch is None:
            say(f"It is for {model}{proviso}.")
    if mismatch:
        raise mismatch


def _is_for_mlx_lm(files: BlobFiles, model: str) -> bool:
    _, checkpoint = find_model(model)
    match_mlx_lm(checkpoint.config)
    return files.mismatch(checkpoint) is None


if __name__ == "__main__":
    application(unpack)()
