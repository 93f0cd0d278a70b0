"""IP cameras on loopback. It needs the system's Python, which has PyGObject.

With a FILE, /camera plays that MP4's H.264 as it is, from its start for each client. Without one, each
of `ENCODERS` is a path with a live test pattern. It prints the address of the first.
"""

import argparse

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

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?")
parser.add_argument("--port", default="0")
parser.add_argument("--pattern", default="ball", help="of videotestsrc")
parser.add_argument("--login", metavar="USER:PASSWORD")
options = parser.parse_args()

pattern = (
    f"videotestsrc is-live=true pattern={options.pattern} "
    "! video/x-raw,format=I420,width=160,height=120,framerate=20/1"
)
pipelines = (
    {"camera": f'filesrc location="{options.file}" ! qtdemux ! rtph264pay config-interval=-1'}
    if options.file
    else {path: f"{pattern} ! {encoder}" for path, encoder in ENCODERS.items()}
)

Gst.init(None)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=options.port)
permissions = GstRtspServer.RTSPPermissions()
if options.login:
    for right in ("media.factory.access", "media.factory.construct"):
        permissions.add_permission_for_role("viewer", right, True)
    token, authenticator = GstRtspServer.RTSPToken(), GstRtspServer.RTSPAuth()
    token.set_string("media.factory.role", "viewer")
    authenticator.add_basic(GstRtspServer.RTSPAuth.make_basic(*options.login.split(":")), token)
    server.set_auth(authenticator)
for path, pipeline in pipelines.items():
    factory = GstRtspServer.RTSPMediaFactory()
    factory.set_launch(f"{pipeline} name=pay0")
    if options.login:
        factory.set_permissions(permissions)
    server.get_mount_points().add_factory(f"/{path}", factory)
server.attach(None)
print(f"rtsp://127.0.0.1:{server.get_bound_port()}/{next(iter(pipelines))}", flush=True)
GLib.MainLoop().run()
