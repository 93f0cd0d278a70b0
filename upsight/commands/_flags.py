"""Flags that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeAlias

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


def expand_flags(command: Callable[..., None]) -> Callable[..., None]:
    """The command's first parameter is a dataclass. Typer is shown its fields, after the other parameters."""
    group, *own = inspect.signature(command).parameters.values()
    fields = inspect.signature(group.annotation).parameters

    @wraps(command)
    def expanded(**values: Any) -> None:
        command(group.annotation(**{name: values.pop(name) for name in fields}), **values)

    parameters = [*own, *fields.values()]
    vars(expanded)["__signature__"] = inspect.Signature(parameters)
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    return expanded
