"""The `upsight` command."""

import sys
import traceback
from typing import Annotated

import typer

from upsight import __version__
from upsight.commands._help import App
from upsight.commands.calibrate import calibrate
from upsight.commands.calibration import calibration
from upsight.commands.demo import demo
from upsight.commands.doctor import doctor
from upsight.commands.enhance import enhance
from upsight.commands.evaluate import evaluate
from upsight.commands.export import export
from upsight.commands.keys import keys
from upsight.commands.node import node
from upsight.commands.record import record
from upsight.commands.run import run
from upsight.commands.sink import sink
from upsight.commands.watch import watch
from upsight_common.errors import UpsightError
from upsight_common.logs import redact
from upsight_common.service import hide_passwords

app = App("Real-time super-resolution for networks of cheap cameras.")
app.command()(demo)
app.command()(run)
app.command()(sink)
app.command()(node)
app.command()(watch)
app.command()(record)
app.command()(export)
app.command()(enhance)
app.command()(evaluate)
app.command()(calibrate)
app.command()(doctor)
app.add_typer(calibration, name="calibration")
app.add_typer(keys, name="keys")


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        typer.echo(f"upsight {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    hide_passwords()
    try:
        app(prog_name="upsight")
    except UpsightError as error:
        sys.exit(f"upsight: {redact(str(error))}")
    except ModuleNotFoundError as error:
        sys.exit(
            f"upsight: this needs the module {error.name}, which is missing. Is this a node's slim install?"
        )
    except Exception:
        sys.exit(redact(traceback.format_exc().rstrip()))


if __name__ == "__main__":
    main()
