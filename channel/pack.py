"""`baton pack`"""

from pathlib import Path
from typing import Annotated

import typer

from baton.errors import InputError, TrialError
from baton.fitting.store import find_stored
from baton.handoff.blob import Blob, digest_of
from baton.handoff.cache_codec import CacheCodec
from baton.labels import parse_label
from baton.models.checkpoint import Checkpoint
from baton.models.spec import BackendName
from baton.plugins import load_plugins
from baton.steps.chain import Chain
from baton.study.units import format_count
from baton.text.source import Text
from channel.command import JsonOption, PluginOption, application, print_json
from channel.handoff.blobs import BlobFiles, describe, in_words
from channel.handoff.llama_server import KeyOption, LlamaServer, SlotsOption
from channel.handoff.models import MODEL_HELP, files_of, find_model, load_model
from channel.handoff.output import output_file
from channel.handoff.source import read_source, source_ids
from channel.tui.safe import say


def pack(
    model: Annotated[str, typer.Option("--model", metavar="MODEL", help=MODEL_HELP)],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="BLOB", help="The file to write.")],
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A text file, or chat messages as JSON.")
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="LABEL", help="The method's label, as in 'packed(bits=4)'.")
    ] = "transform",
    calibration: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Text to fit the method's artefact on.")
    ] = None,
    artefact: Annotated[
        str | None, typer.Option(metavar="DIGEST|FILE", help="An artefact that is already fitted.")
    ] = None,
    after: Annotated[
        list[Path] | None,
        typer.Option(metavar="BLOB", help="Pack only what FILE has gained since this blob."),
    ] = None,
    question: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The question, for a query-aware method.")
    ] = None,
    backend: Annotated[
        BackendName, typer.Option(help="What runs the model. auto is MLX on Apple silicon.")
    ] = "auto",
    llama_server: Annotated[
        str | None,
        typer.Option(metavar="URL", help="In place of FILE, pack a slot of this llama-server."),
    ] = None,
    slots: SlotsOption = None,
    slot: Annotated[
        int | None,
        typer.Option(metavar="N", help="The slot to pack; by default, the one used last."),
    ] = None,
    api_key_env: KeyOption = None,
    plugins: PluginOption = None,
    as_json: JsonOption = False,
) -> None:
    """Save the KV cache of a document, a conversation or llama-server's slot as a blob."""
    load_plugins(plugins or ())
    _check_method(method, question)
    server = LlamaServer.from_options(llama_server, slots, slot, api_key_env)
    if (file is None) == (server is None):
        raise InputError("give either FILE or --llama-server, to say what to pack")
    if server and backend == "mlx":
        raise InputError("--llama-server reads the slot with torch, so leave out --backend mlx")
    source = read_source(file) if file else Text(text="")
    earlier = BlobFiles(after) if after else None
    artefact_file = None if artefact is None else _artefact_file(artefact)
    inputs = [file, calibration, artefact_file, *(after or ()), *(plugins or ()), *files_of(model)]
    with output_file(out, inputs) as scratch:
        spec, checkpoint = find_model(model, "torch" if server else backend)
        if earlier and (mismatch := earlier.mismatch(checkpoint)):
            raise mismatch
        ids = _ids(file, source, checkpoint, earlier) if file else []
        loaded, cache = load_model(spec, checkpoint), None
        if server:
            slot, ids, cache = server.save(loaded, checkpoint.tokenizer)
        codec = CacheCodec(loaded, checkpoint.tokenizer, method, calibration, artefact_file)
        latest = earlier.contents[-1] if earlier else None
        data = codec.pack(ids, cache, after=latest, question=question)
        scratch.write_bytes(data)
    written = describe(out, Blob.read(data), len(data))
    if as_json:
        print_json(written | ({"slot": slot} if server else {"turns": len(source.turns)}))
    elif server:
        say(f"Packed slot {slot} as {in_words(written)}")
    else:
        turns = format_count(len(source.turns), "turn")
        kind = f"a conversation of {turns}" if source.turns else "a document"
        say(f"Packed {kind} as {in_words(written)}")


def _check_method(method: str, question: str | None) -> None:
    """Refuse a mistyped method, or a question that does not suit it, before the model loads."""
    chain = Chain.from_specs(parse_label(method))
    if chain.aware and question is None:
        raise InputError(f"{method} is query-aware: give --question")
    if question is not None and not chain.aware:
        raise InputError(f"--question would have no effect, since {method} is not query-aware")


def _artefact_file(name: str) -> Path:
    return Path(name) if Path(name).is_file() else find_stored(name)[0]


def _ids(file: Path, source: Text, checkpoint: Checkpoint, earlier: BlobFiles | None) -> list[int]:
    try:
        ids = source_ids(source, checkpoint, earlier.ids if earlier else ())
    except TrialError as error:
        raise InputError(f"{file}: {error}") from error
    if earlier and digest_of(ids[: earlier.blobs[-1].end]) != earlier.blobs[-1].history:
        advice = "give all of the text so far, unchanged and with more at its end"
        if not (source.turns or earlier.ids):
            advice = "a document needs --after for the first blob and each increment, in order"
        raise InputError(f"{file} does not go on from {earlier.paths[-1]}: {advice}")
    return ids


if __name__ == "__main__":
    application(pack)()
