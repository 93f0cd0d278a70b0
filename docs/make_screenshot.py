"""Takes console.jpg from a running `upsight demo --seconds 0`: python -m docs.make_screenshot ADDRESS"""

import sys
import time
from contextlib import closing
from pathlib import Path

import cv2

from harness.browser import Browser

with closing(Browser("chromium", Path.cwd())) as browser:
    browser.open(f"{sys.argv[1]}#left", (1280, 860))
    browser.wait_for("#divider")
    time.sleep(15)  # For the plots to fill.
    cv2.imwrite(
        str(Path(__file__).with_name("console.jpg")), browser.screenshot(), [cv2.IMWRITE_JPEG_QUALITY, 88]
    )
