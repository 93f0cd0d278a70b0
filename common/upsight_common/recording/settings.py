"""The `[record]` table, and the flags of `upsight record`."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, model_validator

from upsight_common.frames import Name
from upsight_common.recording import Limits
from upsight_common.settings import ONE_OR_MORE, FilePath, Settings, Table

LEAST_SIZE_LIMIT = 100_000

_BYTES = {"b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_SECONDS = {
    word: seconds
    for words, seconds in {
        "s sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "w week weeks": 7 * 86400,
        "month months": 31 * 86400,
        "y year years": 366 * 86400,
    }.items()
    for word in words.split()
}


def _quantity(given: object, units: Mapping[str, int], examples: str) -> float:
    """A number without its unit is refused, since a wrong guess would delete footage."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([a-z]+)", str(given).strip().lower())
    if not (match and match[2] in units and float(match[1])):
        raise ValueError(f"takes a positive number and its unit, such as {examples}")
    return float(match[1]) * units[match[2]]


def _size(given: object) -> float:
    return _quantity(given, _BYTES, '"500MB", "50GB" or "1.5TB"')


def _size_or_megabytes(given: object) -> float:
    return _size(f"{given}MB" if str(given)[-1:].isdecimal() else given)


def _age(given: object) -> float:
    if re.fullmatch(r"[\d. ]+m", str(given).strip().lower()):
        raise ValueError('m could be minutes or months: write it as in "30min" or "3months"')
    return _quantity(given, _SECONDS, '"30min", "12h" or "7d"')


class StorageSettings(Table):
    """Where recordings go, and how long they stay. Sizes are read into bytes, and ages into seconds."""

    folder: FilePath = Field(default=Path("recordings"), validate_default=True, description="Where files go.")
    rotate: Annotated[float, BeforeValidator(_size_or_megabytes)] = Field(
        default="500MB", validate_default=True, description="A new file begins past this size."
    )
    max_age: Annotated[float, BeforeValidator(_age)] | None = Field(
        default=None, description='Such as "7d". Older footage of this recorder is deleted.'
    )
    max_size: Annotated[float, BeforeValidator(_size)] | None = Field(
        default=None,
        description='Such as "50GB". The oldest files of this recorder are deleted to stay within it.',
    )

    @model_validator(mode="after")
    def _has_room(self) -> "StorageSettings":
        if self.max_size and self.max_size < LEAST_SIZE_LIMIT:
            raise ValueError("a limit on size must be at least 100kB")
        return self

    def limits(self, owner: str) -> Limits:
        return Limits(owner, self.max_age or math.inf, self.max_size or math.inf)


class RecordSettings(StorageSettings):
    """A recorder of a sink's streams."""

    streams: Annotated[tuple[Name, ...], ONE_OR_MORE] = Field(
        default=(), description="Those to record. By default all."
    )
    enhanced: bool = Field(default=False, description="Record the sink's results, not what the nodes sent.")
    lossless: bool = Field(default=False, description="With enhanced: the sink's exact pixels, as PNG.")

    @model_validator(mode="after")
    def _lossless_fits(self) -> "RecordSettings":
        if self.lossless and not self.enhanced:
            raise ValueError("a raw recording keeps the nodes' packets as they are: lossless needs enhanced")
        return self


class RecordFlags(RecordSettings, Settings):
    """The same, from the command line."""
