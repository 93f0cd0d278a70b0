import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness.network import ROOT

SYSTEM_PYTHON = "/usr/bin/python3"
LOGIN = "admin:hunter2"


@contextmanager
def rtsp_camera(pattern, port=0):
    """Gives the port of a server with the paths of harness/rtsp_camera.py, which asks for `LOGIN`."""
    check = "import gi; gi.require_version('GstRtspServer', '1.0')"
    if not Path(SYSTEM_PYTHON).exists() or subprocess.run([SYSTEM_PYTHON, "-c", check]).returncode:
        pytest.skip("needs python3-gi, gir1.2-gst-rtsp-server-1.0 and gstreamer1.0-plugins-ugly")
    flags = "--port", str(port), "--pattern", pattern, "--login", LOGIN
    command = [SYSTEM_PYTHON, "-I", ROOT / "harness/rtsp_camera.py", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield urlsplit(server.stdout.readline()).port
        finally:
            server.kill()
