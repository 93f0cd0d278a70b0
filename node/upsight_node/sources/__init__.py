"""Where a node's images come from: one small module per kind, behind one interface."""

from upsight_node.sources.source import Capture, Source, SourceError, SourceOptions
from upsight_node.sources.table import open_source

__all__ = ["Capture", "Source", "SourceError", "SourceOptions", "open_source"]
