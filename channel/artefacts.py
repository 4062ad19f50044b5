"""`baton artefacts`"""

import shutil
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from baton.errors import InputError
from baton.fitting.artefact import Artefact, Metadata
from baton.fitting.store import cache_path, find_stored, import_artefact, stored_files
from baton.memo import cache_folder
from baton.study.units import format_bytes
from channel.command import JsonOption, application, print_json, without_traceback
from channel.handoff.output import output_file
from channel.tui.safe import literal, output_console, say

DigestArgument = Annotated[
    str, typer.Argument(metavar="DIGEST", help="A unique start of a digest, or a file's name.")
]

artefacts = application(about="List the fitted artefacts, or export, import or remove one.")


@artefacts.callback(invoke_without_command=True)
@without_traceback
def list_artefacts(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the artefacts in the cache, unless a subcommand was given."""
    if context.invoked_subcommand:
        if as_json:
            raise InputError(f"--json is for the list, and not for {context.invoked_subcommand}")
        return
    listed = list(map(_describe, stored_files()))
    if as_json:
        print_json({"folder": str(cache_folder()), "artefacts": listed})
    elif listed:
        output_console().print(_table(listed))
        say(f"They are in {cache_folder()}.", "dim")
    else:
        say(f"There are no artefacts in {cache_folder()}.")


@artefacts.command("export")
@without_traceback
def export(
    name: DigestArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.")],
) -> None:
    """Copy an artefact to a file, for another machine."""
    stored, *_ = find_stored(name)
    with output_file(file, stored_files()) as scratch:
        digest = Artefact.load(stored).digest
        shutil.copyfile(stored, scratch)
    say(f"Wrote the artefact {digest} to {file} ({format_bytes(file.stat().st_size)}).")


@artefacts.command("import")
@without_traceback
def import_file(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An exported artefact.")],
) -> None:
    """Check an exported artefact, and put it in the cache."""
    path = import_artefact(file)
    about = Metadata.read(path)
    say(f"Imported the artefact {about.digest} as {path}.")
    if not about.origin:
        say("It is from before 0.3.0 and names no model, so no method will choose it.")
    elif path != cache_path(about.kind, about.origin):
        say(
            "One that was fitted in the same way was here already, and methods go on using that. "
            f"This one serves the blobs that name it, and `baton pack --artefact {about.digest}`."
        )


@artefacts.command("remove")
@without_traceback
def remove(name: DigestArgument) -> None:
    """Delete an artefact from the cache."""
    for path in find_stored(name):
        path.unlink()
        say(f"Removed {path}.")
    say("Blobs that were packed with it need it: to unpack one, import an exported copy.")


def _describe(path: Path) -> dict[str, Any]:
    digest, origin, problem = None, {}, None
    try:
        about = Metadata.read(path)
        digest, origin = about.digest, about.origin
    except InputError as error:
        problem = str(error)
    models = dict.fromkeys(origin[role] for role in ("sender", "receiver") if role in origin)
    status = path.stat() if path.exists() else path.lstat()  # It may be a broken link.
    return {
        "digest": digest,
        "recipe": origin.get("recipe"),
        "model": " → ".join(models) or None,
        "bytes": status.st_size,
        "date": datetime.fromtimestamp(status.st_mtime).astimezone().isoformat(timespec="seconds"),
        "path": str(path),
        "problem": problem,
    }


def _table(listed: list[dict[str, Any]]) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for heading in ("digest", "recipe", "model", "size", "date"):
        table.add_column(heading, overflow="fold", no_wrap=heading not in ("recipe", "model"))
    for each in listed:
        unknown = "cannot be read" if each["problem"] else "from before 0.3.0"
        cells = (
            each["digest"] or "?",
            each["recipe"] or f"{Path(each['path']).name} ({unknown})",
            each["model"] or "?",
            format_bytes(each["bytes"]),
            each["date"].partition("T")[0],
        )
        table.add_row(*map(literal, cells))
    return table


if __name__ == "__main__":
    artefacts()
