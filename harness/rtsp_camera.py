"""Plays an MP4 file's H.264 as it is, as an IP camera would, from its start for each client.

    /usr/bin/python3 rtsp_camera.py FILE

It listens on loopback and prints its address. It needs the system's Python, which has PyGObject.
"""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(f'filesrc location="{sys.argv[1]}" ! qtdemux ! rtph264pay name=pay0 config-interval=-1')
server = GstRtspServer.RTSPServer(address="127.0.0.1", service="0")
server.get_mount_points().add_factory("/camera", factory)
server.attach(None)
print(f"rtsp://127.0.0.1:{server.get_bound_port()}/camera", flush=True)
GLib.MainLoop().run()
