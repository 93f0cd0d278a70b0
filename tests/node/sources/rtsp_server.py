"""Cameras on loopback, with a password. Run by the system's Python, which has PyGObject."""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

ENCODERS = {
    "door": "x264enc tune=zerolatency key-int-max=5 ! rtph264pay config-interval=1",
    "bare": "x264enc tune=zerolatency key-int-max=5 ! h264parse ! rtph264pay config-interval=0",
    "reordered": "x264enc rc-lookahead=0 threads=1 bframes=2 ! video/x-h264,profile=main ! rtph264pay",
    "mjpeg": "jpegenc ! rtpjpegpay",
}

port, colour = sys.argv[1:]
Gst.init(None)
permissions, token, guard = (
    GstRtspServer.RTSPPermissions(),
    GstRtspServer.RTSPToken(),
    GstRtspServer.RTSPAuth(),
)
for right in ("media.factory.access", "media.factory.construct"):
    permissions.add_permission_for_role("viewer", right, True)
token.set_string("media.factory.role", "viewer")
guard.add_basic(GstRtspServer.RTSPAuth.make_basic("admin", "hunter2"), token)

server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.set_auth(guard)
for name, encoder in ENCODERS.items():
    factory = GstRtspServer.RTSPMediaFactory()
    factory.set_launch(
        f"videotestsrc is-live=true pattern={colour} "
        f"! video/x-raw,format=I420,width=160,height=120,framerate=20/1 ! {encoder} name=pay0"
    )
    factory.set_permissions(permissions)
    server.get_mount_points().add_factory(f"/{name}", factory)
server.attach(None)
print(server.get_bound_port(), flush=True)
GLib.MainLoop().run()
