"""A site's settings."""

from typing import Any

from pydantic import Field, field_validator, model_validator

from upsight_common.recording.settings import RecordSettings
from upsight_node.cameras import Cameras
from upsight_node.settings import NodeSettings
from upsight_sink.settings import SinkSettings, StreamSettings

_FOR_STREAMS = StreamSettings.model_fields.keys() - NodeSettings.model_fields.keys()


class SiteSettings(SinkSettings):
    cameras: Cameras = Field(
        default_factory=dict, description="A table of node settings for each camera, without sink or key."
    )
    record: RecordSettings | None = Field(default=None, description="With this table, the site records.")

    @field_validator("cameras", mode="before")
    @classmethod
    def _keys_belong(cls, tables: Any) -> Any:
        for name, table in tables.items() if isinstance(tables, dict) else ():
            for key in table if isinstance(table, dict) else ():
                if key in ("sink", "key"):
                    raise ValueError(f"{name}: {key} is for `upsight node`: these cameras feed this sink")
                if key in _FOR_STREAMS:
                    raise ValueError(f"{name}: {key} belongs in [streams.{name}], or at the top of the file")
                if key in cls.model_fields and key not in NodeSettings.model_fields:
                    raise ValueError(f"{name}: {key} belongs at the top of the file, before any table")
        return tables

    @model_validator(mode="after")
    def _cameras_are_streams(self) -> "SiteSettings":
        """So they are known from the start, and what a camera's table says beats the top of the file."""
        for name, camera in self.cameras.items():
            stream = self.streams.get(name, StreamSettings())
            declared = camera.model_fields_set & {"scale", "blur"} - stream.model_fields_set
            self.streams[name] = stream.model_copy(update=dict.fromkeys(declared))
        return self
