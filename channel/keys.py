"""`baton keys`"""

from pathlib import Path
from typing import Annotated

import typer

from channel.command import application
from channel.tui.safe import say
from protocol.network.keys import RECEIVER, admit_new_receiver


def keys(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="By default, your configuration folder.")
    ] = None,
    name: Annotated[
        str, typer.Option(help="Names the receiver's file, for a second host.")
    ] = RECEIVER,
) -> None:
    """Make the keys for a run between two hosts."""
    channel_file, receiver_file = admit_new_receiver(folder, name)
    option = f" --keys {folder}" if folder else ""
    say(f"{channel_file} stays here: baton run SCENARIO --listen 0.0.0.0:5555{option}")
    say(
        f"{receiver_file} goes to the other host: "
        f"baton-receiver --connect THIS-HOST:5555 --keys {receiver_file.name}"
    )


if __name__ == "__main__":
    application(keys)()
