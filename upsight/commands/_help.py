"""Typer, with help in a user's words instead of Python's types, and errors that show no password."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

from upsight_common.logs import redact

Function = TypeVar("Function", bound=Callable[..., Any])

_PLACEHOLDERS = {"int": " N", "float": " NUMBER", "str": " TEXT", "path": " PATH", "file": " FILE"}


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        for kind in "argument", "option":
            parameters = (each for each in self.get_params(ctx) if each.param_type_name == kind)
            rows = filter(None, (each.get_help_record(ctx) for each in parameters))
            if labelled := [(_without_types(label, kind), text) for label, text in rows]:
                with formatter.section(f"{kind.title()}s"):
                    formatter.write_dl(labelled)


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _redacting():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _redacting():
            return super().invoke(ctx)


class App(typer.Typer):
    def __init__(self, summary: str) -> None:
        super().__init__(
            cls=Group,
            help=summary,
            no_args_is_help=True,
            add_completion=False,
            rich_markup_mode=None,
            pretty_exceptions_enable=False,
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
        )

    def command(self, name: str | None = None, **options: Any) -> Callable[[Function], Function]:
        return super().command(name, cls=Command, **options)


def _without_types(label: str, kind: str) -> str:
    def placeholder(found: re.Match[str]) -> str:
        if kind == "argument":
            return ""
        return f" {found[1]}" if "|" in found[1] else _PLACEHOLDERS.get(found[1].split()[0], " VALUE")

    return re.sub(r" +<(?:list\[)?([^]>]+)]?>", placeholder, label)


@contextmanager
def _redacting() -> Iterator[None]:
    """Usage errors quote what was typed. Their class differs between versions of Typer."""
    try:
        yield
    except Exception as error:
        if isinstance(message := vars(error).get("message"), str):
            vars(error)["message"] = redact(message)
        raise
