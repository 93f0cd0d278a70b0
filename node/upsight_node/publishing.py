"""One camera's settings, put to work."""

from collections.abc import Callable
from contextlib import closing

from upsight_common.files import expand_home
from upsight_common.recording import is_recording
from upsight_node.capture import Node
from upsight_node.pacer import Pacer
from upsight_node.settings import NodeSettings
from upsight_node.snapshots import fetching_snapshots
from upsight_node.sources import open_source


def publish(settings: NodeSettings, pacer: Pacer, opened: Callable[[], object]) -> None:
    """Until the source ends or the pacer is stopped. Before `opened` is called, there is nothing to close."""
    if is_recording(path := expand_home(settings.source)):
        from upsight_common.recording.reader import Recording
        from upsight_node.replay import REMAKING, Replay, chosen_stream
        from upsight_node.sources.recording import play_stream

        recording = Recording(path)
        if not settings.model_fields_set & REMAKING:
            opened()
            Replay(recording, settings, pacer).run()
            return
        camera = play_stream(recording, chosen_stream(recording, settings.name), settings.source_options)
    else:
        camera = open_source(settings.source, settings.source_options)
    with camera, closing(Node(settings, pacer)) as node, fetching_snapshots(settings, node.publisher):
        opened()
        node.run(camera)
