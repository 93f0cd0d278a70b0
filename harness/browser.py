"""Headless Chromium and Firefox under WebDriver, with no traffic of their own."""

import os
import shutil
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.command import Command
from selenium.webdriver.remote.webdriver import WebDriver
from selenium.webdriver.remote.webelement import WebElement

from harness.images import decoded
from harness.network import wait_until
from upsight_common.images import Image

PROGRAMS = {"chromium": ("chromium", "chromedriver"), "firefox": ("firefox-esr", "geckodriver")}
LAN_HOST = "sink.test"
"""The only name that they resolve, to loopback. Under it a page is no secure context, as on a LAN."""

_CHROMIUM_FLAGS = (
    "--headless",
    "--hide-scrollbars",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {LAN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_FIREFOX_PREFERENCES: dict[str, str | int | bool] = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.download.alwaysOpenPanel": False,
    "browser.download.folderList": 2,  # The folder that is named below.
    "browser.newtab.preload": False,
    "browser.region.network.url": "",
    "browser.topsites.contile.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.dns.localDomains": LAN_HOST,
    "network.proxy.type": 0,
    "network.trr.mode": 5,  # No DNS over HTTPS.
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.unified": False,
}

Point = tuple[float, float]
"""In fractions of an element's width and height."""


def is_installed(name: str) -> bool:
    return all(map(shutil.which, PROGRAMS[name]))


def _chromium(program: str, driver: str, downloads: Path) -> WebDriver:
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = program, True
    # As root it does not start with its sandbox.
    for flag in *_CHROMIUM_FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def _firefox(program: str, driver: str, downloads: Path) -> WebDriver:
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("--headless")
    for name, value in (_FIREFOX_PREFERENCES | {"browser.download.dir": str(downloads)}).items():
        options.set_preference(name, value)
    environment = os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}  # Or it ignores the settings' server.
    return webdriver.Firefox(options, webdriver.FirefoxService(driver, env=environment))


class Browser:
    """One tab. Elements are named by CSS selectors, and each wait has a generous deadline."""

    def __init__(self, name: str, downloads: Path) -> None:
        program, driver = (shutil.which(each) or each for each in PROGRAMS[name])
        self.driver = {"chromium": _chromium, "firefox": _firefox}[name](program, driver, downloads)
        self.downloads = downloads

    def open(self, url: str, size: tuple[int, int] = (1100, 640)) -> None:
        self.driver.get("about:blank")
        self.resize(*size)
        self.driver.get(url)

    def resize(self, width: int, height: int) -> None:
        """The window itself cannot be as narrow as a phone."""
        viewport = {"width": width, "height": height}
        self.driver.browsing_context.set_viewport(self.driver.current_window_handle, viewport)

    def evaluate(self, expression: str, *arguments: object) -> Any:
        return self.driver.execute_script(f"return {expression}", *arguments)

    def texts(self, selector: str) -> list[str]:
        """Of those that are displayed."""
        shown = "[...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility())"
        return list(self.evaluate(f"{shown}.map((each) => each.innerText)", selector))

    def wait_for(self, selector: str, text: str = "") -> WebElement:
        wait_until(lambda: any(text in each for each in self.texts(selector)), f"{text!r} in {selector}")
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def box(self, selector: str) -> dict[str, float]:
        return dict(self.evaluate("arguments[0].getBoundingClientRect().toJSON()", self.wait_for(selector)))

    def place(self, selector: str, *points: Point) -> list[tuple[int, int]]:
        """Where these points of the element are in the window."""
        box = self.box(selector)
        return [(int(box["x"] + x * box["width"]), int(box["y"] + y * box["height"])) for x, y in points]

    def screenshot(self) -> Image:
        return decoded(self.driver.get_screenshot_as_png())[..., :3]

    def press(self, *keys: str) -> None:
        """One after another. Those in one string are held down together."""
        steps = [
            {"type": step, "value": key} for chord in keys for step in ("keyDown", "keyUp") for key in chord
        ]
        self._perform({"type": "key", "id": "keyboard", "actions": steps})

    def drag(self, pointer: str, selector: str, *paths: list[Point], times: int = 1) -> None:
        """With the `mouse`, or by `touch` with a finger for each path. A path of one point is a click."""
        sources = []
        for number, path in enumerate(paths):
            start, *rest = ({"type": "pointerMove", "x": x, "y": y} for x, y in self.place(selector, *path))
            stroke = [{"type": "pointerDown", "button": 0}, *rest, {"type": "pointerUp", "button": 0}]
            source = {"type": "pointer", "id": f"{pointer}{number}", "parameters": {"pointerType": pointer}}
            sources.append(source | {"actions": [start, *times * stroke]})
        self._perform(*sources)

    def tap(self, selector: str) -> None:
        self.evaluate("arguments[0].scrollIntoView({block: 'nearest'})", self.wait_for(selector))
        self.drag("touch", selector, [(0.5, 0.5)])

    def turn_wheel(self, selector: str, point: Point, pixels: int) -> None:
        ((x, y),) = self.place(selector, point)
        scroll = {"type": "scroll", "x": x, "y": y, "deltaX": 0, "deltaY": pixels}
        self._perform({"type": "wheel", "id": "wheel", "actions": [scroll]})

    def close(self) -> None:
        self.driver.quit()

    def _perform(self, *sources: object) -> None:
        self.driver.execute(Command.W3C_ACTIONS, {"actions": sources})
