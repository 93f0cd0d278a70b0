"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, TypeAlias

import typer

Device: TypeAlias = Annotated[
    str | None, typer.Option(help="Where the networks run: cpu (the default), cuda or cuda:N.")
]
Ray: TypeAlias = Annotated[
    str | None,
    typer.Option(metavar="ADDR", help="Work on a Ray cluster: its HOST:PORT, or local to start one."),
]
JsonLogs: TypeAlias = Annotated[bool, typer.Option("--json-logs", help="Log one JSON object a line.")]
ViewerSink: TypeAlias = Annotated[
    str | None, typer.Option(metavar="ADDR", help="By default the key's, or tcp://127.0.0.1:5552.")
]
ViewerKey: TypeAlias = Annotated[
    Path | None, typer.Option(metavar="FILE", help="From `upsight keys add --viewer`, for a distant sink.")
]
