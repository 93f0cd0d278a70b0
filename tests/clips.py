"""Small videos, made and played by the system's own FFmpeg."""

import subprocess

import numpy as np

SCENE = "testsrc2=size=96x64:rate=10:duration=2"
PLAIN_H264 = "-c:v libx264 -preset veryfast -bf 0 -g 5 -sc_threshold 0 -pix_fmt yuv420p"
PLAIN_H265 = "-c:v libx265 -x265-params bframes=0:keyint=5:scenecut=0:open-gop=0:log-level=none"


def ffmpeg(*arguments):
    """Strings are split at their spaces; paths are not."""
    words = [word for each in arguments for word in (each.split() if isinstance(each, str) else [each])]
    return subprocess.run(["ffmpeg", "-v", "error", "-y", *words], check=True, capture_output=True).stdout


def clip(path, *options, scene=SCENE):
    ffmpeg(f"-f lavfi -i {scene}", *options, path)
    return path


def shown_luma(path, size, *options):
    """As FFmpeg shows it, turned and flipped."""
    frames = ffmpeg("-i", path, *options, "-fps_mode passthrough -pix_fmt yuv420p -f rawvideo -")
    return np.frombuffer(frames, np.uint8).reshape(-1, size[1] * 3 // 2, size[0])[:, : size[1]]
