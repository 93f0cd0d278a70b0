"""Publish images from your own code: python publish.py [ADDRESS] [NAME]"""

import sys
import time

import cv2
import numpy as np

import upsight

address = sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5551"
name = sys.argv[2] if len(sys.argv) > 2 else "door"

with upsight.Publisher(address, name) as camera:
    while True:
        image = np.full((120, 160, 3), 40, np.uint8)
        cv2.putText(image, time.strftime("%H:%M:%S"), (8, 70), cv2.FONT_HERSHEY_SIMPLEX, 1, (90, 220, 90))
        camera.send(image)
        time.sleep(1 / 15)
