"""Locate what is in the middle of a rig's view, in metres: python perception.py [ADDRESS] [BASELINE]"""

import sys

import numpy as np

import upsight

address = sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5552"
baseline = float(sys.argv[2]) if len(sys.argv) > 2 else 0.1

with upsight.Subscriber(address, "left", include=["reference", "depth", "camera_matrix"]) as frames:
    for frame in frames:
        if frame.reference is None or frame.depth is None or frame.camera_matrix is None:
            print(f"frame {frame.sequence} lacks a reference, depth or a calibration")
            continue
        height, width = frame.image.shape[:2]
        z = frame.depth.numbers((height, width))[height // 2, width // 2]  # NaN where it is unknown
        if frame.depth.unit == "disparity":
            z = frame.camera_matrix[0, 0] * baseline / z
        x, y, z = z * np.linalg.solve(frame.camera_matrix, (width // 2, height // 2, 1))
        print(f"x {x:.2f} y {y:.2f} z {z:.2f}, with a reference of {frame.reference.shape}")
