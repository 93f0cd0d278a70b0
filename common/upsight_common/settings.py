"""Settings from one TOML file and from flags, with errors that name the key."""

import difflib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import tomli
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from upsight_common.degradation import SCALES
from upsight_common.errors import InputError
from upsight_common.files import expand_home, naming
from upsight_common.limits import MAX_SETTINGS_BYTES
from upsight_common.transport.address import Address

Kind = TypeVar("Kind", bound="Settings")


def beside_the_file(path: Path, info: ValidationInfo) -> Path:
    """A relative path in a settings file starts from that file, wherever the command was started."""
    return Path((info.context or {}).get("folder", ""), expand_home(path))


def _one_or_more(value: object) -> object:
    return value if isinstance(value, list | tuple) else (value,)


Scale: TypeAlias = Annotated[int, Field(ge=1, le=max(SCALES))]
FilePath: TypeAlias = Annotated[Path, AfterValidator(beside_the_file)]
Endpoint: TypeAlias = Annotated[str, AfterValidator(lambda text: Address.parse(text).endpoint)]
ONE_OR_MORE = BeforeValidator(_one_or_more)
"""Lets a list of one be written without its brackets."""


class Table(BaseModel):
    """A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, fields: Any) -> Any:
        for key in fields if isinstance(fields, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(key, cls.model_fields, 1)
                cure = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(cls.model_fields)}"
                if isinstance(fields[key], dict) and not issubclass(cls, Settings):
                    cure = 'a name with a dot in it needs quotes, as in [streams."cam.1"]'
                raise ValueError(f"unknown key {key!r:.80}; {cure}")
        return fields

    @field_validator("*", mode="wrap")
    @classmethod
    def _as_meant(cls, given: object, validate: ValidatorFunctionWrapHandler) -> object:
        """Pydantic would read `true` as 1, and the name 1.10 as "1.1"."""
        value = validate(given)
        if isinstance(given, bool) and type(value) in (int, float):
            raise ValueError("takes a number, not true or false")
        if isinstance(given, float) and isinstance(value, str):
            raise ValueError("takes text: put it in quotes")
        return value


class Settings(Table):
    """The top of a file."""

    version: Literal[1] = Field(default=1, description="Of the file's format.")

    @classmethod
    def read(cls: type[Kind], path: Path | None, flags: Mapping[str, object] | None = None) -> Kind:
        """Flags that are not None take precedence. Paths among them must be absolute."""
        given = {key: value for key, value in (flags or {}).items() if value is not None}
        try:
            fields = (read_toml(path) if path else {}) | given
        except InputError as error:
            if path and path.suffix != ".toml" and "source" in cls.model_fields:
                hint = "That was read as the settings file: a camera, address or video goes after --source"
                raise InputError(f"{error}. {hint}") from None
            raise
        try:
            return cls.model_validate(fields, context={"folder": path.parent if path else ""})
        except ValidationError as error:
            problems = []
            # Values stay out of the message, since one may be a secret.
            for problem in error.errors()[:5]:
                key = ".".join(str(step) for step in problem["loc"] if step != "[key]")
                is_flag = problem["loc"] and problem["loc"][0] in given
                places = [f"--{key.replace('_', '-')}"] if is_flag else filter(None, (str(path or ""), key))
                problems.append(": ".join([*places, problem["msg"].removeprefix("Value error, ")]))
            raise InputError("\n".join(problems)) from None


def read_toml(path: Path) -> dict[str, Any]:
    with naming(path):
        with path.open(encoding="utf-8-sig") as file:
            try:
                text = file.read(MAX_SETTINGS_BYTES + 1)
            except UnicodeError:
                raise InputError("not UTF-8 text: save it as UTF-8") from None
        if len(text) > MAX_SETTINGS_BYTES:
            raise InputError("over 1 MB, which is too large for a settings file")
        try:
            return tomli.loads(text)
        except tomli.TOMLDecodeError as error:
            # Web pages and word processors bring in spaces and quotes that look like the plain ones.
            if (character := error.doc[error.pos : error.pos + 1]).isascii():
                raise
            name = unicodedata.name(character, "strange character").lower()
            raise InputError(f"{error}: that is a {name}; type it anew") from None
        except RecursionError:
            raise InputError("nested too deeply for a settings file") from None
