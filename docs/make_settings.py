"""Writes settings.md from the settings' own schemas: python docs/make_settings.py"""

import json
from pathlib import Path
from typing import Any

from upsight.site.settings import SiteSettings
from upsight_common.recording.settings import RecordSettings
from upsight_common.settings import Table
from upsight_node.cameras import NodeFile
from upsight_sink.settings import SinkSettings, StreamSettings

PAGE = Path(__file__).with_name("settings.md")

INTRODUCTION = """\
# Settings

<!-- Generated from the schemas by `python docs/make_settings.py`. -->

A site, a sink and a node each take one TOML file: `upsight run site.toml`, `upsight sink sink.toml`,
`upsight node door.toml`. Flags take precedence over the top of the file, and a stream's or a camera's table
over both. Paths start from the file's folder, and an unknown key is an error.
`upsight doctor FILE` checks a file, and [deploy/](../deploy) has one of each to start from.
"""

SECTIONS: list[tuple[str, str, type[Table]]] = [
    ("Site", "A [site's](site.md) file takes all the sink's keys, and these.", SiteSettings),
    ("Sink", "", SinkSettings),
    ("A stream in the sink", "Under `[streams.NAME]`. The first five override the sink's.", StreamSettings),
    (
        "Node, or a camera",
        "At the top of a node's file, or under `[cameras.NAME]`. There `source` is needed and the table "
        "gives the name; a site's cameras take no `sink` or `key`.",
        NodeFile,
    ),
    (
        "Recorder",
        "Under `[record]` in a site's file; a node's takes the first four. "
        "[Recordings](recordings.md) has the rules.",
        RecordSettings,
    ),
]

KINDS = {"boolean": "true or false", "integer": "whole number", "number": "number", "string": "text"}
QUANTITIES = {"rotate": "size", "max_size": "size", "max_age": "duration"}
"""They are written with their units, and their schemas tell only of the numbers that those become."""


def kind(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return "table"
    if "anyOf" in schema:
        return " or ".join(kind(choice) for choice in schema["anyOf"] if choice.get("type") != "null")
    if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return ", ".join(f"`{choice}`" for choice in choices)
    if schema["type"] in ("array", "object"):
        return "list" if schema["type"] == "array" else "tables"
    words = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to"}
    bounds = [f"{word} {schema[key]:g}" for key, word in words.items() if key in schema]
    return " ".join(["path" if schema.get("format") == "path" else KINDS[schema["type"]], *bounds])


def table(model: type[Table]) -> str:
    rows = ["| key | takes | default | meaning |", "|---|---|---|---|"]
    for key, schema in model.model_json_schema()["properties"].items():
        if model is SiteSettings and key in SinkSettings.model_fields:
            continue
        default = "" if schema.get("default") in (None, []) else f"`{json.dumps(schema['default'])}`"
        takes = QUANTITIES.get(key) or kind(schema)
        rows.append(f"| `{key}` | {takes} | {default} | {schema['description']} |")
    return "\n".join(rows)


def page() -> str:
    pieces = (piece for title, note, model in SECTIONS for piece in (f"## {title}", note, table(model)))
    return "\n\n".join([INTRODUCTION.strip(), *filter(None, pieces)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
