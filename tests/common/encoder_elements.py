"""Stand-ins for the boards' GStreamer elements: x264 behind the real ones' properties, limits and defaults.

They follow the sources of the bcm2835-codec driver, GStreamer's v4l2h264enc and NVIDIA's nvv4l2h264enc.
"""

import gi

gi.require_version("Gst", "1.0")
from gi.repository import GObject, Gst  # noqa: E402

Gst.init([])

PI_CONTROLS = {
    "force_key_frame": range(2),
    "h264_i_frame_period": range(1 << 31),
    "h264_minimum_qp_value": range(52),
    "repeat_sequence_header": range(2),
    "sequence_header_mode": range(2),
    "video_bitrate": range(25_000, 25_000_001, 25_000),
}
_ALIVE = []


class StandIn(Gst.Bin):
    after = ""
    """Elements behind the encoder, with which a test can make it fail."""
    obeys_requests = True

    def __init__(self, key_interval):
        super().__init__()
        # PyGObject takes the reference that GStreamer expects for an element that it makes.
        _ALIVE.append(self)
        self.inside = Gst.parse_bin_from_description(
            "x264enc name=x264 tune=zerolatency speed-preset=superfast threads=1 byte-stream=true "
            f"key-int-max={key_interval} option-string=scenecut=0:level=42 {self.after}",
            True,
        )
        self.add(self.inside)
        self.x264 = self.inside.get_by_name("x264")
        for name in "sink", "src":
            self.add_pad(Gst.GhostPad.new(name, self.inside.get_static_pad(name)))

    def force_key_frame(self):
        if self.obeys_requests:
            request = Gst.Structure.new_from_string("GstForceKeyUnit,all-headers=true")
            self.x264.send_event(Gst.Event.new_custom(Gst.EventType.CUSTOM_UPSTREAM, request))


class PiElement(StandIn):
    def __init__(self):
        super().__init__(key_interval=60)

    @GObject.Property(type=Gst.Structure, flags=GObject.ParamFlags.WRITABLE)
    def extra_controls(self):
        pass

    @extra_controls.setter
    def extra_controls(self, controls):
        for name in map(controls.nth_field_name, range(controls.n_fields())):
            value = controls.get_int(name)[1]
            assert value in PI_CONTROLS[name]
            if name == "force_key_frame":
                self.force_key_frame()
            elif name == "video_bitrate":
                self.x264.set_property("bitrate", value // 1000)
            elif name == "h264_i_frame_period":
                self.x264.set_property("key-int-max", value)
            elif name == "h264_minimum_qp_value":
                self.x264.set_property("qp-min", value)


class JetsonElement(StandIn):
    idrinterval = GObject.Property(type=GObject.TYPE_UINT, default=256)
    insert_sps_pps = GObject.Property(type=bool, default=False)
    insert_vui = GObject.Property(type=bool, default=False)
    maxperf_enable = GObject.Property(type=bool, default=False)
    poc_type = GObject.Property(type=GObject.TYPE_UINT, maximum=2)
    profile = GObject.Property(type=GObject.TYPE_UINT)
    vbv_size = GObject.Property(type=GObject.TYPE_UINT)
    bitrate = GObject.Property(
        type=GObject.TYPE_UINT,
        getter=lambda self: 1000 * self.x264.get_property("bitrate"),
        setter=lambda self, value: self.x264.set_property("bitrate", value // 1000),
    )
    iframeinterval = GObject.Property(
        type=GObject.TYPE_UINT,
        getter=lambda self: self.x264.get_property("key-int-max"),
        setter=lambda self, value: self.x264.set_property("key-int-max", value),
    )
    qp_range = GObject.Property(
        type=str,
        getter=lambda self: None,
        setter=lambda self, value: self.x264.set_property("qp-min", int(value.partition(",")[0])),
    )

    def __init__(self):
        super().__init__(key_interval=30)

    @GObject.Signal(name="force-IDR", flags=GObject.SignalFlags.ACTION | GObject.SignalFlags.RUN_LAST)
    def force_idr(self):
        self.force_key_frame()


for name, element in ("v4l2h264enc", PiElement), ("nvv4l2h264enc", JetsonElement):
    element.set_metadata(name, "Codec/Encoder/Video", "A stand-in", "upsight")
    Gst.Element.register(None, name, Gst.Rank.NONE, element)


def parse_launch(description, parse=Gst.parse_launch):
    """There is no GPU memory here."""
    assert ("nvv4l2" in description) == ("nvvidconv ! video/x-raw(memory:NVMM)" in description)
    return parse(description.replace("nvvidconv", "videoconvert").replace("(memory:NVMM)", ""))
