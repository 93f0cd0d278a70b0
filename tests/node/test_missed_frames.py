"""What a node counts as frames that it was too slow for."""

from contextlib import closing

from harness.images import flat
from upsight_common.media.frame import VideoFrame
from upsight_node.capture import Node
from upsight_node.pacer import Pacer
from upsight_node.settings import NodeSettings
from upsight_node.sources import Capture, Source


class Gappy(Source):
    """It misses so many frames before each that it gives."""

    live = True

    def __init__(self, *gaps):
        self._gaps = list(gaps)

    def read(self, timeout=None):
        if not self._gaps:
            raise EOFError
        self.dropped += self._gaps.pop(0)
        return Capture(VideoFrame.of(flat(90)), 0.0)

    def close(self):
        pass


def test_the_wait_for_a_first_key_frame_is_no_loss_but_a_later_gap_is(network):
    settings = NodeSettings(name="door", source="0", sink=network.listen)
    with closing(Node(settings, Pacer())) as node:
        node.run(Gappy(14, 0, 2))
    assert (node.publisher.captured, node.publisher.dropped["slow_node"]) == (5, 2)
