"""Read a stream as OpenCV reads any network camera: python mjpeg_opencv.py [URL]"""

import sys

import cv2

camera = cv2.VideoCapture(sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:5550/streams/door.mjpg")
for number in range(10):
    found, image = camera.read()
    if not found:
        sys.exit("no image came: are the sink and a node named door running?")
    print(number, image.shape)
