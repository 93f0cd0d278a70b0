"""`upsight keys`"""

import socket
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from upsight.commands._help import App

keys = App("Let nodes and viewers on other machines in. Run it on the sink.")

Folder: TypeAlias = Annotated[
    Path | None, typer.Option("--keys", metavar="FOLDER", help="The sink's keys, if not the default folder.")
]


@keys.command()
def add(
    name: Annotated[str, typer.Argument(help="Of the key, and by default of the node's stream.")],
    viewer: Annotated[
        bool, typer.Option("--viewer", help="A key to subscribe with, not to publish.")
    ] = False,
    stream: Annotated[
        list[str] | None,
        typer.Option(
            help="What it may publish (by default NAME) or see (by default all). Repeat it for more."
        ),
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(
            metavar="ADDR", help="Where it finds the sink; by default this machine's name, port 5551 or 5552."
        ),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="By default NAME.key.")] = None,
    folder: Folder = None,
) -> None:
    """Write the one file to copy to a node or a viewer. A running sink accepts it at once.

    upsight keys add door --address tcp://192.168.1.10:5551

    upsight keys add laptop --viewer
    """
    from upsight_common.transport.keys import Keyring

    address = address or f"tcp://{socket.gethostname()}:{5552 if viewer else 5551}"
    output = output or Path(f"{name}.key")
    key = Keyring(folder).add(name, "viewer" if viewer else "node", tuple(stream or ()), address, output)
    use = f"upsight.Subscriber(key={output.name!r})" if viewer else f"upsight node --key {output.name}"
    typer.echo(
        f"Wrote {output}, for the sink at {key.address}. Move it to the {key.role}, and there use: {use}"
    )


@keys.command("list")
def list_keys(folder: Folder = None) -> None:
    """Show the keys that the sink accepts.

    upsight keys list
    """
    from upsight_common.transport.keys import Keyring

    keyring = Keyring(folder)
    keyring.own_key()  # A folder that we may not read is an error, not an empty list.
    grants = keyring.grants().values()
    width = max((len(grant.name) for grant in grants), default=0)
    for grant in grants:
        typer.echo(f"{grant.name:{width}}  {grant.role:6}  {', '.join(grant.streams) or 'all streams'}")
    if not grants:
        typer.echo(f"There are no keys in {keyring.folder}. Make one: upsight keys add NAME")


@keys.command()
def revoke(name: Annotated[str, typer.Argument(help="Of the key.")], folder: Folder = None) -> None:
    """Withdraw a key. A running sink cuts its holder off within a second.

    upsight keys revoke door
    """
    from upsight_common.transport.keys import Keyring

    Keyring(folder).revoke(name)
    typer.echo(f"Revoked {name}.")
