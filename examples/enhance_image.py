"""Enhance an array, with no sink: python enhance_image.py IN OUT [METHOD]"""

import sys

import cv2

import upsight

enhancer = upsight.Enhancer(scale=2, method=sys.argv[3] if len(sys.argv) > 3 else "live")
cv2.imwrite(sys.argv[2], enhancer.enhance(cv2.imread(sys.argv[1])))
print(enhancer.report)
