"""Several cameras from one file: its `[cameras.NAME]` tables, and a task for each."""

import difflib
from functools import partial
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from upsight_common.frames import Name
from upsight_common.limits import MAX_STREAMS
from upsight_common.processes import Parent, Task
from upsight_node.pacer import Pacer
from upsight_node.publishing import publish
from upsight_node.settings import NodeSettings

PRELOAD = (__name__, "upsight_node.sources.network")
"""What the cameras' processes share."""

_EXAMPLE = 'as in [cameras.door] with source = "rtsp://..." on the next line'


def _has_source(table: object) -> object:
    if not isinstance(table, dict):
        raise ValueError(f"must be a table, {_EXAMPLE}")
    if "source" not in table and not difflib.get_close_matches("source", table):  # A typo is named later.
        is_dotted = any(
            isinstance(table[key], dict) for key in table.keys() - NodeSettings.model_fields.keys()
        )
        cure = '. A name with a dot in it needs quotes, as in [cameras."cam.1"]'
        raise ValueError(f'needs a source, such as source = "rtsp://..." or source = "0"{cure * is_dotted}')
    if "name" in table:
        raise ValueError("takes no name: the stream is named after its table")
    return table


def _is_named(tables: object) -> object:
    if not isinstance(tables, dict):
        raise ValueError(f"each camera has a table with its name, {_EXAMPLE}")
    return tables


Cameras: TypeAlias = Annotated[
    dict[Name, Annotated[NodeSettings, BeforeValidator(_has_source)]],
    Field(max_length=MAX_STREAMS),
    BeforeValidator(_is_named),
]


class NodeFile(NodeSettings):
    """One camera, or a table for each of several."""

    cameras: Cameras = Field(
        default_factory=dict, description="A table for each camera. The other keys are then their defaults."
    )

    @model_validator(mode="before")
    @classmethod
    def _hand_down(cls, fields: Any) -> Any:
        if not (isinstance(fields, dict) and isinstance(tables := fields.get("cameras"), dict) and tables):
            return fields
        if fields.keys() & {"name", "source"}:
            raise ValueError("with [cameras.NAME] tables, each camera has its own name and source")
        shared = {key: fields[key] for key in fields.keys() & NodeSettings.model_fields.keys()}
        tables = {name: shared | own if isinstance(own, dict) else own for name, own in tables.items()}
        return fields | {"cameras": tables}

    @model_validator(mode="after")
    def _share_the_disk(self) -> "NodeFile":
        """Each camera records by itself, but a limit on size is for all that it is handed down to."""
        sharing = [name for name, camera in self.cameras.items() if camera.record == self.record]
        if self.record and self.record.max_size:
            for name in sharing:
                share = self.record.model_copy(update={"max_size": self.record.max_size / len(sharing)})
                self.cameras[name] = self.cameras[name].model_copy(update={"record": share})
        return self


def camera_task(name: str, settings: NodeSettings) -> Task:
    return Task(f"camera {name}", partial(_run_camera, settings.model_copy(update={"name": name})))


def _run_camera(settings: NodeSettings, parent: Parent) -> None:
    pacer = Pacer(parent)
    parent.alive()
    publish(settings, pacer, lambda: parent.on_stop(pacer.stop))
