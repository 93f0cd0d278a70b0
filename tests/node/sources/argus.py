"""Stands in for gst-launch-1.0 on a Jetson with one IMX219, as the source of nvarguscamerasrc has it.

Run as: argus.py LAUNCHER ARGUMENT...
"""

import os
import re
import sys

MODES = [(3264, 2464, 21), (3264, 1848, 28.000001), (1920, 1080, 29.999999), (1280, 720, 59.999999)]
SOURCE = "/dvs/git/dirty/git-master_linux/multimedia/nvgstreamer/gst-nvarguscamera/gstnvarguscamerasrc.cpp"

launcher, *words = sys.argv[1:]
pipeline = " ".join(words)
numbers = re.search(r"sensor-id=(\d+).*?width=(\d+),height=(\d+),framerate=(\d+)/(\d+)", pipeline).groups()
sensor, width, height, numerator, denominator = map(int, numbers)
if sensor:
    reason = f"Invalid camera device specified {sensor} specified, 0 max index"
    print(f"Error generated. {SOURCE}, execute:745 {reason}", file=sys.stderr)
    sys.exit()
for mode in MODES:
    print("GST_ARGUS: {} x {} FR = {:f} fps Duration = 47619048 ; Analog Gain range min 1.0\n".format(*mode))
rate = numerator // denominator
fitting = [mode for mode in MODES if mode[0] >= width and mode[1] >= height and mode[2] >= rate]
if not 0 < rate <= round((fitting or MODES)[0][2]):
    reason = "Frame Rate specified is greater than supported"
    print(f"ARGUS_ERROR: Error generated. {SOURCE}, execute: 969 {reason}")
    sys.exit()

# Orange in BT.601, which the caps do not state.
orange = "videotestsrc is-live=true pattern=solid-color foreground-color=0xffdc781e"
pipeline = pipeline.replace("nvarguscamerasrc sensor-id=0", orange)
pipeline = pipeline.replace("(memory:NVMM)", ",format=I420,colorimetry=bt601")
untagged = f"video/x-raw,format=I420,width={width},height={height},framerate={numerator}/{denominator}"
pipeline = pipeline.replace("nvvidconv", f"capssetter replace=true caps={untagged}")
os.execv(launcher, [launcher, *pipeline.split()])
